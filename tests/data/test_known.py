"""The published data sets, as generated files in their layouts, and the demo set."""

import json
import shutil

import layouts
import pytest
from helpers import command, noise_picture, woah_folder, write_jsonl
from layouts import TOYS, pictures, splits_by, table, toy

import memeutils
from memeutils import UserError, load_dataset
from memeutils.data import audit_dataset
from memeutils.settings import Settings
from memeutils.training.plan import plan


def test_harm_cs_own_target_task_finds_its_pictures_beside_the_other_task(root):
    levels = [["not harmful"], ["very harmful", "society"]]
    for split in ("train", "val", "test"):
        toys = [t for t in TOYS if t.split == split]
        rows = [{"id": f"covid_memes_{t.n}", "image": f"{t.n}.png", "labels": levels[t.harmful]} for t in toys]
        write_jsonl(root / "memes" / "annotations" / f"{split}.jsonl", rows)
        harmful = [row | {"labels": ["very harmful", ("society", "individual")[n % 2]]} for n, row in enumerate(rows)]
        write_jsonl(root / "memes_tgt" / "annotations" / f"target_{split}.jsonl", harmful)
    pictures(root, "memes/images/{n}.png")
    data = load_dataset("harmeme-official-targets", root)
    assert len(data.memes) == len(TOYS) and not data.harmless
    assert [meme.labels for meme in data.splits["test"][:2]] == [("society",), ("individual",)]


def test_harmp_keeps_a_second_target_and_names_the_row_with_no_level(root):
    layouts.harmp(root)
    lines = (root / "train_v1.jsonl").read_text().splitlines()
    lines[0] = lines[0].replace('"society"', '"society", "individual"')
    lines[3] = lines[3].replace("very harmful", "")
    (root / "train_v1.jsonl").write_text("\n".join(lines))
    data = load_dataset("", root)
    assert (len(data.memes), data.left_out) == (29, ("3.png (no label)",))
    assert data.memes[0].targets == ("society", "individual")


@pytest.mark.parametrize("absent", ["NA", "n/a", "NULL", "None"])
def test_a_missing_target_is_no_target(absent, root):
    rows = [[f"{t.n}.png", t.harmful, 1 if t.harmful else absent, t.split, t.text] for t in TOYS]
    table(root / "PrideMM.csv", ["name", "hate", "target", "split", "text"], rows)
    pictures(root, "Images/{n}.png")
    assert {meme.targets for meme in load_dataset("", root).memes} == {(), ("individual",)}


@pytest.mark.slow
def test_multi3hate_in_any_language_and_by_any_country_has_one_split_by_template(root):
    layouts.multi3hate(layouts.multi3hate(root), "de")
    english, german = load_dataset("", root), load_dataset("", root, language="de", label_column="DE")
    targets = load_dataset("multi3hate-targets", root)
    assert all(meme.caption == f"de {toy(int(meme.id)).text}" and "de" in meme.image.parts for meme in german.memes)
    assert sorted(int(meme.id) for meme in german.memes if meme.labels == ("hateful",)) == list(range(1, 60, 2))
    assert (
        splits_by(english, lambda meme: meme.id)
        == splits_by(german, lambda meme: meme.id)
        == splits_by(targets, lambda meme: meme.id)
    )
    assert {len(found) for found in splits_by(english, lambda meme: int(meme.id) // 3).values()} == {1}
    assert "model-labelled" in english.release and "model-labelled" in targets.release and not targets.harmless
    assert "american" in plan("dismultihate-named", english).settings.target_names
    run = memeutils.train("constant", english)
    assert "template" not in json.dumps(run.record).replace("splits by template", "")  # their names can be offensive
    with pytest.raises(UserError, match="has the languages de, en"):
        load_dataset("", root, language="hi")


def fhm(folder, phase):
    """Memes 2k and 2k + 1 share a caption, and 4k + 1 and 4k + 2 a picture."""
    rows = []
    for n in range(100):
        noise_picture(folder / "img" / f"{n:05}.png", n - (n % 4 == 2))
        name = n if phase == 1 else f"{n:05}"
        rows.append({"id": name, "img": f"img/{n:05}.png", "label": int(n % 3 == 0), "text": f"{n // 2}" * 9})
    bare = [{key: value for key, value in row.items() if key != "label"} for row in rows[94:]]
    files = {"dev": rows[80:90], "test": bare}
    if phase == 2:
        files = {"dev_seen": rows[80:90], "dev_unseen": rows[86:94], "test_seen": bare}
    for name, part in {"train": rows[:80], **files}.items():
        write_jsonl(folder / f"{name}.jsonl", part)
    return folder


@pytest.mark.parametrize("phase", [1, 2])
def test_fhm_tests_on_dev_and_carves_validation_without_parting_confounders(tmp_path, phase):
    data = load_dataset("", fhm(tmp_path, phase))
    assert data.name == "fhm" and f"phase {phase}" in data.release
    assert [meme.id for meme in data.splits["test"]] == [str(n) for n in range(80, 90)]
    assert [len(memes) for memes in data.unlabelled.values()] == [6]
    val = {int(meme.id) for meme in data.splits["val"]}
    assert len(val) == 8
    assert all(n // 4 * 4 + step in val for n in val for step in range(4))


def test_fhm_leaves_out_a_row_with_no_label(tmp_path):
    train = fhm(tmp_path, 1) / "train.jsonl"
    train.write_text(train.read_text().replace('"label": 1', '"label": null', 1))
    data = load_dataset("", tmp_path)
    assert (len(data.memes), data.left_out) == (89, ("00000.png (no label)",))


def test_fhm_can_test_on_another_labelled_file_only(tmp_path):
    fhm(tmp_path, 2)
    assert len(load_dataset("fhm", tmp_path, Settings(test_split="dev_unseen")).splits["test"]) == 8
    with pytest.raises(UserError, match="no labels.*dev_seen, dev_unseen"):
        load_dataset("fhm", tmp_path, Settings(test_split="test_seen"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hateful", "release"), [(3050, "phase 1 labels"), (3019, "phase 2 labels"), (9, "no published")]
)
def test_fhm_release_is_told_from_its_counts(tmp_path, hateful, release):
    rows = [{"id": n, "img": f"img/{n}.png", "label": int(n < hateful), "text": str(n)} for n in range(8502)]
    write_jsonl(tmp_path / "train.jsonl", rows[:8500])
    write_jsonl(tmp_path / "dev.jsonl", rows[8500:])
    assert release in audit_dataset("", tmp_path).dataset.release


def test_zip_folder_and_parent_read_alike_and_stay_unchanged(tmp_path, empty_cache):
    folder = fhm(tmp_path / "downloads" / "data", 1)
    archive = shutil.make_archive(tmp_path / "zips" / "memes", "zip", folder.parent)
    before = sorted(folder.parent.rglob("*"))
    assert (
        len({load_dataset("", path).fingerprint for path in (folder, folder.parent, archive, tmp_path / "zips")}) == 1
    )
    assert sorted(folder.parent.rglob("*")) == before


def test_woah_joins_its_dev_files_and_may_keep_its_labels_in_the_assets(tmp_path, demo_targets):
    folder = woah_folder(tmp_path / "data", demo_targets)
    data = load_dataset("", folder)
    assert (data.name, data.binary, len(data.splits["test"])) == ("woah", False, 27)
    assert ("race", "religion") in {meme.labels for meme in data.memes}
    shutil.move(folder / "annotations", tmp_path / "assets")
    assert load_dataset("woah", folder, Settings(assets=str(tmp_path / "assets"))).fingerprint == data.fingerprint


def test_multioff_takes_both_spellings_and_names_what_it_leaves_out(tmp_path, capsys):
    (tmp_path / "Split Dataset").mkdir()
    for n, name in enumerate(["Training", "Validation", "Testing"]):
        rows = [
            f"{n}{k}.png,words {n} {k},{label}"
            for k, label in enumerate(["offensive", "Non-offensiv", "Non-offensive"])
        ]
        (tmp_path / "Split Dataset" / f"{name}_meme_dataset.csv").write_text(
            "\n".join(["image_name,sentence,label", *rows])
        )
        for k in range(3):
            noise_picture(tmp_path / "Labelled Images" / f"{n}{k}.png", 3 * n + k)
    (tmp_path / "Labelled Images" / "11.png").unlink()
    (tmp_path / "Labelled Images" / "02.png").write_bytes(b"not a picture")
    _, [found], _ = command(capsys, "check", tmp_path)
    assert found["splits"]["val"] == {"memes": 3, "labels": {"not_offensive": 2, "offensive": 1}}
    assert (found["missing_images"], found["unreadable_images"]) == (["11.png"], ["02.png"])
    assert len(load_dataset("", tmp_path).memes) == 7
    assert "02.png (unreadable image), 11.png (missing image)" in capsys.readouterr().err


def test_the_demo_label_needs_both_picture_and_caption(demo, demo_targets):
    assert len(demo.memes) <= 100
    for meme in demo.memes:
        if meme.labels == ("teasing",):
            assert any(other.caption == meme.caption and other.labels == ("benign",) for other in demo.memes)
    assert all(any(len(meme.labels) == 2 for meme in memes) for memes in demo_targets.splits.values())

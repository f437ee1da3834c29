import shutil
import zipfile

import pytest
from helpers import command, noise_picture, woah_folder, write_jsonl

from memeutils import UserError
from memeutils.data import audit_dataset, load_dataset
from memeutils.settings import Settings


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


def test_a_zip_cannot_write_outside_its_folder(tmp_path, empty_cache):
    with zipfile.ZipFile(tmp_path / "odd.zip", "w") as archive:
        archive.writestr("../../../escaped.txt", "hello")
    with pytest.raises(UserError, match="No data set found"):
        load_dataset("", tmp_path / "odd.zip")
    assert [path.parent.parent.name for path in tmp_path.rglob("escaped.txt")] == ["unpacked"]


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


def own_folder(folder, labels, separator=",", encoding="utf-8", header="image,text,label", before="", newline="\n"):
    rows = [f"{n}.png{separator}café number {n}{separator}{labels[n % len(labels)]}" for n in range(30)]
    for n in range(30):
        noise_picture(folder / "pictures" / f"{n}.png", n)
    (folder / "table.csv").write_bytes(
        (before + newline.join([header.replace(",", separator), *rows, ""])).encode(encoding)
    )
    return folder


@pytest.mark.parametrize(
    "form",
    [
        {"separator": ";", "encoding": "cp1252", "newline": "\r\n"},
        {"separator": "\t", "encoding": "utf-16"},
        {"encoding": "utf-8-sig", "header": " File Name,CAPTION ,Label"},
        {"separator": ";", "before": "sep=;\nMy memes, 2026\n\n", "newline": "\n;;\n"},
        {"labels": ["No", " TRUE"]},
        {"labels": ["0.00E+00", "1.0"]},
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, form):
    clean = load_dataset("", own_folder(tmp_path / "clean", ["0", "1"]))
    assert [len(clean.splits[name]) for name in ("train", "val", "test")] in ([20, 4, 6], [22, 2, 6])
    assert (
        load_dataset("", own_folder(tmp_path / "other", **{"labels": ["0", "1"]} | form)).fingerprint
        == clean.fingerprint
    )


@pytest.mark.parametrize(
    ("labels", "classes", "binary"),
    [
        (["Hateful", "not hateful"], ("not_hateful", "hateful"), True),
        (["race|sex", "none", "sex"], ("none", "race", "sex"), False),
        (["cats;dogs", "", "dogs"], ("none", "cats", "dogs"), False),
    ],
)
def test_own_classes(tmp_path, labels, classes, binary):
    data = load_dataset("", own_folder(tmp_path, labels))
    assert (data.classes, data.binary) == (classes, binary)


def test_two_unknown_classes_need_the_positive_one_named(tmp_path):
    own_folder(tmp_path, ["rude", "polite"])
    with pytest.raises(UserError, match="positive_label"):
        load_dataset("", tmp_path)
    assert load_dataset("", tmp_path, Settings(positive_label="rude")).outputs == ("rude",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("label", "verdict", "no label column"),
        ("number 7,1", "number 7,maybe", "line 9 has an unknown label in the column label"),
        ("number 7", "number, 7", "line 9 has more cells"),
        ("\n7.png", "\n../../7.png", "outside the data folder"),
        ("\n7.png", "\n8.png", "more than once: 8.png"),
    ],
)
def test_a_wrong_table_exits_2_with_the_cause(tmp_path, capsys, old, new, message):
    table = own_folder(tmp_path, ["0", "1"]) / "table.csv"
    table.write_text(table.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    status, printed, error = command(capsys, "check", tmp_path)
    assert (status, printed) == (2, []) and message in error


def test_the_demo_label_needs_both_picture_and_caption(demo, demo_targets):
    assert len(demo.memes) <= 100
    for meme in demo.memes:
        if meme.labels == ("teasing",):
            assert any(other.caption == meme.caption and other.labels == ("benign",) for other in demo.memes)
    assert all(any(len(meme.labels) == 2 for meme in memes) for memes in demo_targets.splits.values())


def test_real_multioff(real_data, capsys):
    _, [found], _ = command(capsys, "check", real_data / "multioff")
    assert [(split["memes"], split["labels"]["offensive"]) for split in found["splits"].values()] == [
        (445, 187),
        (149, 58),
        (149, 58),
    ]
    assert found["missing_images"] == ["KbTk7Rq.png"]


def test_real_harmeme_and_its_resplit(real_data):
    official = audit_dataset("", real_data / "harmeme")
    assert list(official.counts()["harmful"]) == [1064, 61, 124] and len(official.crossing) >= 25
    targets = audit_dataset("harmeme-targets", real_data / "harmeme")
    counts = targets.counts()
    assert not targets.crossing and counts["memes"].sum() == 3544
    assert (counts.loc["test"] / counts.sum()).between(0.17, 0.23).all()


def test_real_woah_labels(real_data):
    data = audit_dataset("", real_data / "woah").dataset
    assert len(data.splits["test"]) == 640 and data.label_counts("test")["pc_empty"] == 394
    assert len(data.splits["train"]) + len(data.splits["val"]) == 8500

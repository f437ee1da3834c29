"""Researchers' data, as they bring it."""

import json
import re
import shutil
import zipfile
from collections import Counter
from difflib import SequenceMatcher

import layouts
import numpy as np
import pandas as pd
import pytest
from helpers import command, noise_picture, write_jsonl
from layouts import TOYS, pictures, plain, table, toy
from PIL import Image

import memeutils
from memeutils import Dataset, UserError, load_dataset
from memeutils.data import audit_dataset, duplicates, known
from memeutils.data.splits import fold_of
from memeutils.evaluation import split_counts
from memeutils.training.plan import plan


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "data"


def homes(data, key):
    found = {}
    for split, memes in data.splits.items():
        for meme in memes:
            found.setdefault(key(meme), set()).add(split)
    return found


@pytest.mark.parametrize(
    ("layout", "name", "kept_splits"),
    [
        ("mami", "mami", ["test"]),
        ("memotion", "memotion", []),
        ("mmhs150k", "mmhs150k", layouts.SPLITS),
        ("harmp", "harmp", layouts.SPLITS),
        ("harmp_renamed", "harmp", layouts.SPLITS),
        ("pridemm", "pridemm", layouts.SPLITS),
        *((layout, "folder", layouts.SPLITS) for layout in ["imagefolder", "split_folders", "split_files"]),
        *((layout, "folder", layouts.SPLITS) for layout in ["joined_tables", "parquet", "captions_alone"]),
        *((layout, "folder", []) for layout in ["label_studio", "label_studio_json", "decimal_comma"]),
    ],
)
def test_every_meme_gets_its_own_caption_label_picture_and_split(layout, name, kept_splits, root, tmp_path):
    getattr(layouts, layout)(root)
    data, by_text = load_dataset("", root), {one.text: one for one in TOYS}
    assert (data.name, data.binary, len(data.memes), data.left_out) == (name, True, 30, ())
    for split, memes in data.splits.items():
        for meme in memes:
            one = by_text.pop(meme.caption)
            assert meme.labels == (data.classes[one.harmful],)
            assert split == one.split or not {split, one.split} & {*kept_splits}
            own = np.asarray(Image.open(noise_picture(tmp_path / "own.png", one.n)), float)
            assert layout == "captions_alone" or abs(np.asarray(Image.open(meme.image)) - own).mean() < 15
    targets = {"mmhs150k": {"sexist"}, "harmp": {"society"}, "pridemm": {"community"}}.get(name, set())
    assert {target for meme in data.memes for target in meme.targets} == targets


@pytest.mark.parametrize("form", ["{kind}/{n}.png", "{split}/{kind}/{n}.png", "all/{kind}/{split}/{n}.png"])
def test_a_folder_for_each_class(form, root):
    for one in TOYS:
        noise_picture(root / form.format(kind=["not hateful", "Hateful"][one.harmful], **one._asdict()), one.n)
    data = load_dataset("", root)
    assert sorted(int(meme.image.stem) for meme in data.memes if meme.labels == ("hateful",)) == list(range(0, 30, 3))
    assert "split" not in form or sorted(int(meme.image.stem) for meme in data.splits["test"]) == list(range(24, 30))


def test_a_missing_picture_is_not_taken_from_another_split(root):
    layouts.imagefolder(root)
    for folder in ("test", "validation"):
        (root / folder / "1.png").unlink()
    assert len(audit_dataset("", root).missing) == 2


def test_columns_are_named_by_settings_or_in_a_frame_and_check_lists_them(root, capsys):
    rows = [[f"{t.n}.png", "a b", t.text, t.harmful, t.n % 2, t.split, t.n // 3, "cats"] for t in TOYS]
    table(root / "t.csv", ["pic", "text_ocr", "Text fixed", "rude", "funny", "part", "template", "about"], rows)
    pictures(root, "{n}.png")
    assert "text_ocr, text_fixed. Choose one with -p text_column" in command(capsys, "check", root)[2]
    assert (
        "rude, funny, part. Give -p label_column" in command(capsys, "check", root, "-p", "text_column", "text_ocr")[2]
    )
    assert "Did you mean 'rude'" in command(capsys, "check", root, "-p", "label_column", "rudee")[2]

    names = {"text": "Text fixed", "label": "rude", "split": "part", "group": "template", "target": "about"}
    values = {f"{role}_column": name for role, name in names.items()}
    [found] = command(capsys, "check", root, *(word for pair in values.items() for word in ("-p", *pair)))[1]
    assert found["columns"] == {
        "used": names | {"text": "text_fixed", "image": "pic"},
        "left_out": ["text_ocr", "funny"],
    }
    frame, data = pd.read_csv(root / "t.csv"), load_dataset("", root, **values)
    assert Dataset.from_frame(frame, root, **values).memes == data.memes and data.memes[4].targets == ("cats",)
    frame["pic"] = [root / name for name in frame["pic"]]
    several = Dataset.from_frame(frame, **values | {"label_column": "rude, funny"})
    assert [meme.labels for meme in several.memes[:4]] == [("rude",), ("funny",), ("none",), ("rude", "funny")]


@pytest.mark.parametrize(("header", "message"), [("label", "differ in label"), ("other", "no id to join them on")])
def test_tables_that_do_not_fit_together_are_refused(header, message, root):
    rows = [[f"{t.n}.png", 1] for t in TOYS]
    table(plain(root) / "more.csv", ["image" if header == "label" else "name", header], rows)
    with pytest.raises(UserError, match=f"several tables.*{message}"):
        load_dataset("", root)


def test_mostly_missing_images_are_counted_and_stop_training_unless_allowed(root, capsys):
    plain(root, split=lambda one: one.split)
    for n in (1, 2, 3, 4):
        (root / f"{n}.png").unlink()
    arguments = ["train", "--data-dir", root, "--system", "constant"]
    status, _, error = command(capsys, *arguments)
    assert status == 2 and "4 of 30 images" in error and command(capsys, *arguments, "-p", "allow_missing", 1)[0] == 0
    with pytest.raises(UserError, match="allow_missing"):
        memeutils.train("constant", load_dataset("", root))
    for n in range(6, 30):
        (root / f"{n}.png").unlink()
    summary = audit_dataset("", root).summary()
    assert "28 of 30 images are missing" in summary and "Usable memes with labels: 2 of 30" in summary


def test_unlabelled_rows_that_are_numbered_anew_stay_apart(root):
    rows = [
        [
            f"{t.n}.png",
            t.text,
            ["none", "cat", "rocket"][t.n % 3] * (t.n < 20),
            t.n % 20,
            "train" if t.n < 20 else "test",
        ]
        for t in TOYS
    ]
    table(plain(root) / "labels.csv", ["image", "text", "label", "id", "split"], rows)
    data = load_dataset("", root)
    assert len({meme.id for meme in data.used}) == 30 and len(data.unlabelled["test"]) == 10


@pytest.mark.parametrize(
    ("labels", "classes", "harmless"),
    [
        ([0, 1, 2], ("0", "1", "2"), False),
        ([-1, 0, 1], ("-1", "0", "1"), False),
        (["women", "men", "non-binary"], ("men", "non_binary", "women"), False),
        (["negative", "neutral", "normal"], ("negative", "neutral", "normal"), False),
        (["racist", "sexist", "Not hate"], ("not_hate", "racist", "sexist"), True),
    ],
)
def test_a_class_is_harmless_only_if_its_name_says_so(labels, classes, harmless, root):
    data = load_dataset("", plain(root, labels))
    assert (data.classes, data.harmless, data.binary) == (classes, harmless, False)
    if not harmless:
        with pytest.raises(UserError, match="no harmless class"):
            data.as_binary()


@pytest.mark.parametrize(("labels", "message"), [([1], "Every row has the label '1'"), ([-1, 1], "'-1' and '1'")])
def test_one_class_or_two_codes_of_unknown_sense_are_refused(labels, message, root):
    with pytest.raises(UserError, match=message):
        load_dataset("", plain(root, labels))


def test_classes_named_like_the_predictions_own_columns(root, tiny):
    data = load_dataset("", plain(root, ["id", "split", "gold", "memes"]))
    memeutils.train("tfidf", data, encoder=tiny)
    [run] = memeutils.load_runs("outputs")
    assert run.ids() == [meme.id for meme in data.splits["test"]] and run.scores().shape[1] == 4
    assert split_counts(run).iloc[:, 0].sum() == audit_dataset("", root).counts().iloc[:, 0].sum() == 30


def test_nan_is_no_class_and_half_an_emoji_does_not_stop_training(root, tiny):
    pictures(root, "{n}.png")
    rows = [{"image": f"{t.n}.png", "text": f"{t.text} \ud83d", "label": t.harmful} for t in TOYS]
    write_jsonl(root / "memes.jsonl", rows)
    data = load_dataset("", root)
    assert data.memes[0].caption.endswith(" \ufffd") and memeutils.train("tfidf", data, encoder=tiny).ids()
    write_jsonl(root / "memes.jsonl", [*rows[:7], rows[7] | {"label": float("nan")}, *rows[8:]])
    assert load_dataset("", root).left_out == ("7.png (no label)",)


def test_accented_names_in_a_zip_without_the_utf8_flag_and_a_damaged_unpacking(root, tmp_path, empty_cache):
    text = (plain(root) / "labels.csv").read_text().replace("\n7.png", "\ncafé.png")
    with zipfile.ZipFile(tmp_path / "memes.zip", "w") as archive:
        archive.writestr("labels.csv", text)
        for one in TOYS:
            archive.write(root / f"{one.n}.png", "cafeXY.png" if one.n == 7 else f"{one.n}.png")
    (tmp_path / "memes.zip").write_bytes(
        (tmp_path / "memes.zip").read_bytes().replace(b"cafeXY", "cafe\u0301".encode())
    )
    first = load_dataset("", tmp_path / "memes.zip")
    first.memes[0].image.write_bytes(b"cut")
    assert len(first.memes) == len(load_dataset("", tmp_path / "memes.zip").memes) == 30


def test_check_says_why_an_image_is_unreadable(root):
    Image.new("1", (10_000, 9_000)).save(plain(root) / "3.png")
    assert "3.png has over 80 million pixels" in audit_dataset("", root).summary()


def on_one_template(root, memes, sharing):
    plain(root, [0, 1], [toy(n) for n in range(memes)])
    with Image.open(root / "0.png") as template:
        for n in range(1, sharing):
            template.putpixel((n % 64, n // 64), (0, 0, 0))
            template.save(root / f"{n}.png")
    return root


@pytest.mark.parametrize("sharing", [300, 600])
def test_one_large_template_leaves_the_splits_balanced_and_few_captions_are_compared(sharing, root, monkeypatch):
    compared = []
    monkeypatch.setattr(duplicates, "SequenceMatcher", lambda *a, **k: compared.append(1) or SequenceMatcher(*a, **k))
    data = load_dataset("", on_one_template(root, 600, sharing))
    for split, share in {"train": 0.7, "val": 0.1, "test": 0.2}.items():
        counts = list(data.label_counts(split).values())
        assert counts[0] / sum(counts) == pytest.approx(0.5, abs=0.05) and sum(counts) == pytest.approx(
            600 * share, rel=0.2
        )
    assert 0 < len(compared) < 600
    assert sharing == 600 or len(homes(data, lambda meme: int(meme.image.stem) < 300)[True]) == 1


def test_a_group_stays_together_in_splits_folds_and_the_bootstrap(root):
    toys = [toy(n) for n in range(120)]
    data = load_dataset(
        "", plain(root, [0, 1, 1, 0, 0], toys, template=lambda one: one.n // 4), group_column="template"
    )
    folds = [fold_of(data, 4, fold) for fold in (1, 2, 3, 4)]
    assert Counter(meme for fold in folds for meme in fold.splits["test"]) == Counter(data.memes)
    for version in (data, *folds):
        assert {len(found) for found in homes(version, lambda meme: meme.group).values()} == {1}
        assert version.label_counts("test")["positive"] / len(version.splits["test"]) == pytest.approx(0.4, abs=0.05)
    run = memeutils.train("constant", data)
    assert len(set(run.groups())) == len(run.ids()) / 4


def test_folds_keep_shared_captions_together_where_the_splits_do(root):
    data = load_dataset("", plain(root, toys=[toy(n)._replace(text=toy(n // 2).text) for n in range(60)]))
    for fold in (1, 2, 3):
        assert {len(found) for found in homes(fold_of(data, 3, fold), lambda meme: meme.caption).values()} == {1}


def test_check_reports_templates_across_splits_and_a_class_that_a_split_lacks(root, capsys):
    plain(root, ["none", "cat"] * 9 + ["none"] * 12, split=lambda one: one.split)
    Image.open(root / "0.png").save(root / "29.png", compress_level=1)
    [found] = command(capsys, "check", root)[1]
    assert found["templates_across_splits"] == [["0.png", "29.png"]] and not found["duplicates_across_splits"]
    assert found["classes_lacking"] == {"train": [], "val": ["cat"], "test": ["cat"]}


def test_multi3hate_in_any_language_and_by_any_country_has_one_split_by_template(root):
    layouts.multi3hate(layouts.multi3hate(root), "de")
    english, german = load_dataset("", root), load_dataset("", root, language="de", label_column="DE")
    targets = load_dataset("multi3hate-targets", root)
    assert all(meme.caption == f"de {toy(int(meme.id)).text}" and "de" in meme.image.parts for meme in german.memes)
    assert sorted(int(meme.id) for meme in german.memes if meme.labels == ("hateful",)) == list(range(1, 60, 2))
    assert (
        homes(english, lambda meme: meme.id)
        == homes(german, lambda meme: meme.id)
        == homes(targets, lambda meme: meme.id)
    )
    assert {len(found) for found in homes(english, lambda meme: int(meme.id) // 3).values()} == {1}
    assert "model-labelled" in english.release and "model-labelled" in targets.release and not targets.harmless
    assert plan("dismultihate", english).settings.units == 15
    assert "american" in plan("dismultihate-named", english).settings.target_names
    run = memeutils.train("constant", english)
    assert "template" not in json.dumps(run.record).replace("splits by template", "")  # their names can be offensive
    with pytest.raises(UserError, match="has the languages de, en"):
        load_dataset("", root, language="hi")


def test_real_multi3hate_and_hatecheck(real_data):
    found = audit_dataset("", real_data / "multi3hate")
    data = found.usable()
    assert (len(data.memes), sum(found.counts()["hateful"]), len({meme.targets for meme in data.memes})) == (
        300,
        154,
        15,
    )
    assert not found.as_json()["templates_across_splits"] and not any("<" in meme.caption for meme in data.memes)
    for version in (data, *(fold_of(data, 5, fold) for fold in range(1, 6))):
        assert {len(found) for found in homes(version, lambda meme: meme.group).values()} == {1}
        assert version.label_counts("test")["hateful"] / len(version.splits["test"]) == pytest.approx(0.513, abs=0.05)
    sentences = load_dataset("", real_data / "hatecheck")
    assert Counter(meme.labels[0] for meme in sentences.memes) == {"hateful": 2563, "not_hateful": 1165}
    assert len({target for meme in sentences.memes for target in meme.targets}) == 7


@pytest.mark.parametrize("name", ["multioff", "harmeme", "harmeme-targets", "multi3hate", "multi3hate-targets"])
def test_the_real_data_sets_and_folds_are_those_of_the_published_runs(name, real_data, monkeypatch):
    """The published runs on Multi3Hate read the marker <emp> as a word, in three captions. All else is the same."""
    data = load_dataset(name, real_data / name.removesuffix("-targets"))
    published = data
    if name.startswith("multi3hate"):
        monkeypatch.setattr(known, "MARKERS", re.compile(r"\s*<sep>\s*"))
        published = load_dataset(name, real_data / "multi3hate")
        assert len(set(data.memes) - set(published.memes)) == 3
    for run in memeutils.load_runs(memeutils.core.files.shipped("results") / name / "cpu"):
        if run.experiment.system == "fusion":
            settings = run.experiment.settings
            assert run.record["data"]["fingerprint"] == published.fingerprint
            assert run.ids() == [meme.id for meme in fold_of(data, settings.folds, settings.fold).splits["test"]]


def test_two_folders_keep_their_own_results_also_when_edited_or_moved(root, tmp_path, capsys):
    def stored_as(folder, *more):
        _, [found], error = command(capsys, "train", "--data-dir", folder, "--system", "constant", *more)
        return found["model"].split("/")[-4], error

    other = plain(tmp_path / "my other", [0, 1])
    assert [stored_as(folder)[0] for folder in (plain(root), other, root)] == ["folder", "folder-my-other", "folder"]
    name, error = stored_as(plain(root, [0, 0, 1]))
    assert name == "folder" and "changed: data" in error
    assert stored_as(shutil.move(root, tmp_path / "moved"))[0] == "folder"
    assert stored_as(other, "-p", "data_name", "second")[0] == "second"
    assert len({run.record["data"]["name"] for run in memeutils.load_runs("outputs")}) == 3


def test_a_broken_json_array_is_refused_at_its_line(tmp_path):
    (tmp_path / "memes.json").write_text('[\n{"text": "a", "label": 0},\n{"text": "b" "label": 1}\n]')
    with pytest.raises(UserError, match="memes.json line 3 is not valid JSON"):
        load_dataset("folder", tmp_path)


def test_a_json_array_under_a_comment_is_refused_at_that_line(tmp_path):
    (tmp_path / "memes.json").write_text('// my memes\n[{"text": "a", "label": 0}]')
    with pytest.raises(UserError, match="memes.json line 1 is not valid JSON"):
        load_dataset("", tmp_path)


def test_a_column_of_nested_lists_is_left_out(tmp_path):
    rows = [{"text": t.text, "label": t.harmful, "boxes": [[0, 0, 9, 9], [1, 1, 5, 5]]} for t in TOYS]
    (tmp_path / "memes.json").write_text(json.dumps(rows))
    data = load_dataset("folder", tmp_path)
    assert len(data.memes) == len(TOYS) and data.unused_columns == ("boxes",)

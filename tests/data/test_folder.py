"""A user's own data, as a folder, a zip or a frame."""

import shutil
import zipfile

import layouts
import numpy as np
import pandas as pd
import pytest
from helpers import command, noise_picture
from layouts import TOYS, pictures, plain, table
from PIL import Image

import memeutils
from memeutils import Dataset, UserError, load_dataset
from memeutils.data import audit_dataset


def test_a_folder_for_each_class_names_the_files_that_it_passes_over(root):
    for one in TOYS:
        noise_picture(root / ["not_rude", "rude"][one.harmful] / f"{one.n}.png", one.n)
    for name in ("rude/clip.mp4", "rude/Thumbs.db", "rude/.DS_Store", "README.md"):
        (root / name).write_bytes(b"other")
    assert load_dataset("", root).left_out == ("rude/clip.mp4 (not a kind of picture that can be read)",)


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


@pytest.mark.slow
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


def test_a_zip_cannot_write_outside_its_folder(tmp_path, empty_cache):
    with zipfile.ZipFile(tmp_path / "odd.zip", "w") as archive:
        archive.writestr("../../../escaped.txt", "hello")
    with pytest.raises(UserError, match="No data set found"):
        load_dataset("", tmp_path / "odd.zip")
    assert [path.parent.parent.name for path in tmp_path.rglob("escaped.txt")] == ["unpacked"]


def test_data_that_is_only_scored_may_lack_a_training_split_and_a_picture(root):
    labels = plain(root, split=lambda one: "test") / "labels.csv"
    labels.write_text(labels.read_text().replace("\n7.png", "\n"))
    with pytest.raises(UserError, match="line 9 has no image"):
        audit_dataset("", root)
    data = audit_dataset("", root, for_training=False).dataset
    assert [len(memes) for memes in data.splits.values()] == [0, 0, 30]

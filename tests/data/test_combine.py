"""Several data sets as one."""

import shutil

import pandas as pd
import pytest
from helpers import command, noise_picture

import memeutils
from memeutils import UserError, load_dataset

SPLITS = ["train"] * 12 + ["val"] * 4 + ["test"] * 4


def folder_of(folder, first_seed, classes=("0", "1")):
    """Every such folder has the same file names and the same names of groups."""
    rows = []
    for number, split in enumerate(SPLITS):
        noise_picture(folder / f"{number}.png", first_seed + number)
        index = number % len(classes)
        text = f"{['cat', 'dog', 'cup'][index]} {first_seed + number}"
        rows.append([number, f"{number}.png", text, classes[index], split, f"g{number // 2}"])
    pd.DataFrame(rows, columns=["id", "image", "text", "label", "split", "group"]).to_csv(folder / "m.csv", index=False)
    return folder


def copy_meme(source, number, target, place):
    shutil.copy(source / f"{number}.png", target / f"{place}.png")
    table = pd.read_csv(target / "m.csv")
    table.loc[place, "text"] = pd.read_csv(source / "m.csv").loc[number, "text"]
    table.to_csv(target / "m.csv", index=False)


@pytest.fixture
def two(tmp_path):
    return folder_of(tmp_path / "a", 0, ("not_hateful", "hateful")), folder_of(
        tmp_path / "b", 100, ("safe", "offensive")
    )


def test_each_set_keeps_its_splits_and_its_names_in_either_order(two):
    data = load_dataset(data_dir=two, group_column="group")
    assert (data.name, data.parts, data.classes) == ("a+b", ("a", "b"), ("harmless", "harmful"))
    assert [meme.id for meme in data.splits["test"]] == [f"{part}/{n}" for part in "ab" for n in range(16, 20)]
    assert [meme.labels[0] for meme in data.splits["test"]] == ["harmless", "harmful"] * 4
    assert len({meme.group for meme in data.memes}) == 20
    assert load_dataset(data_dir=two[::-1], group_column="group").fingerprint == data.fingerprint


def test_folders_of_one_name_are_kept_apart(tmp_path):
    folders = [folder_of(tmp_path / name / "data", seed) for name, seed in (("x", 0), ("y", 100))]
    data = load_dataset(data_dir=folders)
    assert data.parts == ("data", "data-2") and len({meme.id for meme in data.memes}) == 40


def test_no_duplicate_crosses_into_a_later_split_of_the_other_set(two, capsys):
    a, b = two
    copy_meme(b, 16, a, 0)
    copy_meme(a, 17, b, 13)
    copy_meme(a, 12, b, 2)
    copy_meme(a, 4, b, 4)
    status, [found], _ = command(capsys, "check", "--data-dir", a, "--data-dir", b)
    assert status == 0 and not found["duplicates_across_splits"]
    assert sorted(found["left_out"]) == [
        "a/0 (a duplicate of the test meme b/16)",
        "b/13 (a duplicate of the test meme a/17)",
        "b/2 (a duplicate of the val meme a/12)",
    ]
    assert found["usable"] == {"train": 22, "val": 7, "test": 8}
    assert command(capsys, "check", a, b)[1] == [found]


def test_several_classes_match_by_name_or_are_refused(tmp_path, two):
    pets = folder_of(tmp_path / "pets", 200, ("none", "cat", "dog"))
    same = folder_of(tmp_path / "same", 300, ("dog", "none", "cat"))
    labels = {meme.id: meme.labels for meme in load_dataset(data_dir=[pets, same]).memes}
    assert (labels["pets/0"], labels["same/0"]) == (("none",), ("dog",))
    for other in (two[0], folder_of(tmp_path / "other", 400, ("none", "cat", "cup"))):
        with pytest.raises(UserError, match="different classes"):
            load_dataset(data_dir=[pets, other])


def test_a_folder_twice_and_an_output_folder_in_either_are_refused(two, tmp_path, capsys):
    a, b = two
    with pytest.raises(UserError, match="twice"):
        load_dataset(data_dir=[a, b / ".." / "a"])
    with pytest.raises(UserError, match="lies inside"):
        load_dataset(data_dir=[a, tmp_path])
    for folder in two:
        arguments = ["--data-dir", a, "--data-dir", b, "--out", folder / "out"]
        status, _, error = command(capsys, "train", "--system", "constant", *arguments)
        assert status == 2 and "inside the data folder" in error and not (folder / "out").exists()


def test_a_command_for_one_data_set_drops_none_in_silence(two, capsys):
    for second in (["--data-dir"], ["-p", "data_dir"]):
        status, _, error = command(capsys, "evaluate", "--model", "m", "--data-dir", two[0], *second, two[1])
        assert status == 2 and "takes one --data-dir" in error
    with pytest.raises(UserError, match="one data_dir"):
        memeutils.start(data_dir=two)


@pytest.mark.slow
def test_training_folds_and_a_rerun_work_on_both(two, tmp_path, capsys):
    both = ["--data-dir", two[0], "--data-dir", two[1]]
    assert command(capsys, "train", "--system", "constant", *both, "--out", tmp_path / "out")[0] == 0
    [run] = memeutils.load_runs(tmp_path / "out")
    assert {name: len(part.ids()) for name, part in run.parts().items()} == {"a": 4, "b": 4}

    rerun = ["rerun", next((tmp_path / "out" / "results").rglob("seed0.json")), "--out", tmp_path / "again"]
    status, [again], _ = command(capsys, *rerun, *both)
    assert status == 0 and again["largest_change"] == 0 and not any("data" in line for line in again["differences"])
    status, _, error = command(capsys, *rerun, *both[:2])
    assert status == 2 and "trained on a and b" in error

    assert command(capsys, "sweep", "--systems", "constant", "--folds", 2, *both, "--out", tmp_path / "folds")[0] == 0
    assert len({name for run in memeutils.load_runs(tmp_path / "folds") for name in run.ids()}) == 40

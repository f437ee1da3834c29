"""Labels as annotators and their tools write them, and the rows that are left out."""

import json

import layouts
import pyarrow
import pyarrow.parquet
import pytest
from helpers import command, noise_picture, write_jsonl
from layouts import TOYS, pictures, plain, table

import memeutils
from memeutils import UserError, load_dataset

EVERY_THIRD = list(range(0, 30, 3))


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "data"


def harmful(data):
    assert data.binary
    return sorted(int(meme.image.stem) for meme in data.memes if meme.labels == data.classes[1:])


def labels_by_number(data):
    return {int(meme.image.stem): meme.labels for meme in data.memes}


def write_parquet(path, features, **columns):
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), path)


def test_hugging_face_classes_are_read_by_their_names(root):
    pictures(root, "{n}.png")
    images, names = [f"{t.n}.png" for t in TOYS], {"_type": "ClassLabel", "names": ["hateful", "not_hateful"]}
    codes = [-1 if t.n == 4 else 1 - t.harmful for t in TOYS]
    write_parquet(root / "memes.parquet", {"label": names}, image=images, label=codes)
    data = load_dataset("", root)
    assert (data.classes[1], harmful(data), data.left_out) == ("hateful", EVERY_THIRD, ("4.png (no label)",))

    several = {"_type": "List", "feature": {"_type": "ClassLabel", "names": ["cats", "dogs"]}}
    write_parquet(root / "memes.parquet", {"label": several}, image=images, label=[[0, 1], [1], []] * 10)
    found = labels_by_number(load_dataset("", root))
    assert [found[n] for n in range(3)] == [("cats", "dogs"), ("dogs",), ("none",)]


def votes_on(one):
    """The last vote is always the minority's. Meme 1 is tied, and nobody has seen meme 2."""
    usual = ["Rude", "Rude", "Not rude"] if one.harmful else ["Not rude", "Not rude", "Rude"]
    return {1: ["Rude", "Not rude"], 2: []}.get(one.n, usual)


def as_label_studio_json(root):
    tasks = []
    for one in TOYS:
        annotations = [{"result": [{"value": {"choices": [vote]}}]} for vote in votes_on(one)]
        skipped = {"was_cancelled": True, "result": [{"value": {"choices": ["Rude"]}}]}
        tasks.append({"id": one.n, "data": {"image": f"{one.n}.png"}, "annotations": [*annotations, skipped]})
    (root / "export.json").write_text(json.dumps(tasks))


def as_a_row_for_each_vote(root):
    rows = [[who, vote, t.n, f"{t.n}.png"] for t in TOYS for who, vote in enumerate(votes_on(t))]
    table(root / "export.csv", ["annotator", "choice", "id", "image"], [*sorted(rows), ["", "", 2, "2.png"]])


def as_lists_of_names(root):
    write_jsonl(root / "memes.jsonl", [{"image": f"{t.n}.png", "labels": votes_on(t)} for t in TOYS])


def as_lists_of_codes(root):
    plain(root, [[int(vote == "Rude") for vote in votes_on(t)] for t in TOYS])


def as_numpy_prints_them(root):
    table = plain(root, [[int(vote == "Rude") for vote in votes_on(t)] for t in TOYS]) / "labels.csv"
    table.write_text(table.read_text().replace(", ", " "))


def as_shares(root):
    plain(root, [votes_on(t).count("Rude") / len(votes_on(t)) if votes_on(t) else "NA" for t in TOYS])


@pytest.mark.parametrize(
    "write",
    [
        as_label_studio_json,
        as_a_row_for_each_vote,
        as_lists_of_names,
        as_lists_of_codes,
        as_numpy_prints_them,
        as_shares,
    ],
)
def test_the_majority_decides_and_a_tie_is_left_out_by_name(write, root):
    pictures(root, "{n}.png")
    write(root)
    data = load_dataset("", root)
    assert (harmful(data), len(data.memes)) == (EVERY_THIRD, 28)
    assert data.left_out == ("1.png (tied votes)", "2.png (no label)")


def test_votes_with_several_labels_keep_those_that_most_chose(root):
    votes = [[["cats", "dogs"], ["cats"], ["cats", "dogs"]], [["cats", "dogs"], ["dogs"], []], [[], [], ["cats"]]]
    pictures(root, "{n}.png")
    write_jsonl(root / "memes.jsonl", [{"image": f"{t.n}.png", "label": votes[t.n % 3]} for t in TOYS])
    found = labels_by_number(load_dataset("", root))
    assert [found[n] for n in range(3)] == [("cats", "dogs"), ("dogs",), ("none",)]


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        (["0,8", "0", "0,25"], ""),
        (["80%", "0%", "40%"], ""),
        ([0.4, 0.2, 0], ">=0.3"),
        ([2.5, 1.25, -0.5], "> 2"),
        ([2, 0, 1, 3, 1, 0], ">=2"),
        ([2, 0, 1, 3, 1, 0], "2,3"),
        ([1, 5, 3], "<2"),
        (["very rude", "kind", "dull", "rude", "kind", "kind"], "Very rude, rude"),
        (["cats|dogs", "dogs", "birds"], "cats"),
        (["[2, 3, 0]", "[0, 0, 3]", "[1, 1, 1]"], ">=2"),
    ],
)
def test_shares_grades_and_names_become_a_binary_task(labels, positive, root):
    assert harmful(load_dataset("", plain(root, labels), positive_label=positive)) == EVERY_THIRD


def test_grades_are_classes_until_the_notice_is_followed(root, capsys):
    assert load_dataset("", plain(root, [2, 0, 0, 3, 0, 0, 1, 0, 0])).classes == ("0", "1", "2", "3")
    assert '-p positive_label ">=1"' in capsys.readouterr().err
    arguments = ["--data-dir", root, "--system", "constant", "-p", "positive_label", ">=1"]
    status, [trained], _ = command(capsys, "train", *arguments)
    [run] = memeutils.load_runs("outputs")
    assert status == 0 and run.record["data"]["binary"] and ">" not in trained["model"]


@pytest.mark.parametrize(
    ("labels", "positive", "message"),
    [
        ([0.5, 1.5, 3], "", "scores from 0.5 to 3.*positive_label"),
        (["[0.2, 0.8]", "[0.9, 0.1]"], "", "lists of fractions"),
        ([0, 1, 2], ">5", "into two classes"),
        (["cats", "dogs"], ">5", "labels that are numbers"),
        ([0, 1, 2], "2,7", "Unknown positive_label '7'"),
        (["rude", ""], "", "Only one class"),
    ],
)
def test_labels_of_unknown_sense_are_refused(labels, positive, message, root):
    with pytest.raises(UserError, match=message):
        load_dataset("", plain(root, labels), positive_label=positive)


@pytest.mark.parametrize(
    "labels", [["none", "cats|dogs", "cats", ""], ["benign", "cats", "dogs", "NA"], [0, 1, 0, ""], [0, 1, 2, "n/a"]]
)
def test_an_empty_label_is_left_out_everywhere_and_is_no_missing_image(labels, root, capsys):
    plain(root, labels)
    expected = [f"{n}.png (no label)" for n in range(3, 30, 4)]
    assert command(capsys, "check", root)[1][0]["left_out"] == expected
    assert ", ".join(expected) in memeutils.data.audit_dataset("", root).summary()
    run = memeutils.train("constant", load_dataset("", root))
    error = capsys.readouterr().err
    assert ", ".join(expected) in error and "missing" not in error
    assert list(run.record["data"]["left_out"]) == expected and sum(run.record["data"]["memes"].values()) == 23


def test_a_row_with_no_label_needs_no_split_and_no_picture_to_be_named(root):
    rows = [[t.text, t.harmful, t.split] for t in TOYS]
    table(root / "posts.csv", ["text", "label", "split"], [*rows, ["not yet seen", "", ""], ["", 1, "test"]])
    left_out = ("posts.csv line 32 (no label)", "posts.csv line 33 (no picture and no caption)")
    assert load_dataset("", root).left_out == left_out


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


def test_a_folder_for_each_class_names_the_files_that_it_passes_over(root):
    for one in TOYS:
        noise_picture(root / ["not_rude", "rude"][one.harmful] / f"{one.n}.png", one.n)
    for name in ("rude/clip.mp4", "rude/Thumbs.db", "rude/.DS_Store", "README.md"):
        (root / name).write_bytes(b"other")
    assert load_dataset("", root).left_out == ("rude/clip.mp4 (not a kind of picture that can be read)",)

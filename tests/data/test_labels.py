"""Labels as annotators and their tools write them, and the rows that are left out."""

import json

import pyarrow
import pyarrow.parquet
import pytest
from helpers import command, write_jsonl
from layouts import TOYS, pictures, plain, table

import memeutils
from memeutils import UserError, load_dataset
from memeutils.data import audit_dataset
from memeutils.evaluation.tables import split_counts
from memeutils.settings import Settings

EVERY_THIRD = list(range(0, 30, 3))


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


@pytest.mark.slow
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
def test_check_names_the_rows_with_an_empty_label(labels, root, capsys):
    plain(root, labels)
    expected = [f"{n}.png (no label)" for n in range(3, 30, 4)]
    assert command(capsys, "check", root)[1][0]["left_out"] == expected
    assert ", ".join(expected) in memeutils.data.audit_dataset("", root).summary()


@pytest.mark.slow
def test_the_notice_and_the_record_of_a_run_name_the_rows_with_no_label(root, capsys):
    expected = [f"{n}.png (no label)" for n in range(3, 30, 4)]
    run = memeutils.train("constant", load_dataset("", plain(root, [0, 1, 0, ""])))
    error = capsys.readouterr().err
    assert ", ".join(expected) in error and "missing" not in error
    assert list(run.record["data"]["left_out"]) == expected and sum(run.record["data"]["memes"].values()) == 23


def test_a_row_with_no_label_needs_no_split_and_no_picture_to_be_named(root):
    rows = [[t.text, t.harmful, t.split] for t in TOYS]
    table(root / "posts.csv", ["text", "label", "split"], [*rows, ["not yet seen", "", ""], ["", 1, "test"]])
    left_out = ("posts.csv line 32 (no label)", "posts.csv line 33 (no picture and no caption)")
    assert load_dataset("", root).left_out == left_out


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


@pytest.mark.slow
def test_classes_named_like_the_predictions_own_columns(root, tiny):
    data = load_dataset("", plain(root, ["id", "split", "gold", "memes"]))
    memeutils.train("tfidf", data, encoder=tiny)
    [run] = memeutils.load_runs("outputs")
    assert run.ids() == [meme.id for meme in data.splits["test"]] and run.scores().shape[1] == 4
    assert split_counts(run).iloc[:, 0].sum() == audit_dataset("", root).counts().iloc[:, 0].sum() == 30


@pytest.mark.slow
def test_nan_is_no_class_and_half_an_emoji_does_not_stop_training(root, tiny):
    pictures(root, "{n}.png")
    rows = [{"image": f"{t.n}.png", "text": f"{t.text} \ud83d", "label": t.harmful} for t in TOYS]
    write_jsonl(root / "memes.jsonl", rows)
    data = load_dataset("", root)
    assert data.memes[0].caption.endswith(" \ufffd") and memeutils.train("tfidf", data, encoder=tiny).ids()
    write_jsonl(root / "memes.jsonl", [*rows[:7], rows[7] | {"label": float("nan")}, *rows[8:]])
    assert load_dataset("", root).left_out == ("7.png (no label)",)


@pytest.mark.parametrize(
    ("labels", "classes", "binary"),
    [
        (["Hateful", "not hateful"], ("not_hateful", "hateful"), True),
        (["race|sex", "none", "sex"], ("none", "race", "sex"), False),
        (["cats;dogs", "", "dogs"], ("none", "cats", "dogs"), False),
    ],
)
def test_own_classes(tmp_path, labels, classes, binary):
    data = load_dataset("", plain(tmp_path, labels))
    assert (data.classes, data.binary) == (classes, binary)


def test_two_unknown_classes_need_the_positive_one_named(tmp_path):
    plain(tmp_path, ["rude", "polite"])
    with pytest.raises(UserError, match="positive_label"):
        load_dataset("", tmp_path)
    assert load_dataset("", tmp_path, Settings(positive_label="rude")).outputs == ("rude",)

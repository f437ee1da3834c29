"""`evaluate` scores any data set, and no meme that the model was made with."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import command, noise_picture, own_folder
from PIL import Image

import memeutils
from memeutils import UserError


@pytest.fixture
def trained(tmp_path, monkeypatch):
    """A data set of 60 memes in `memes`, and the folder of a model of it."""
    monkeypatch.chdir(tmp_path)
    data = memeutils.load_dataset("", own_folder(tmp_path / "memes", 60))
    return data, memeutils.train("tfidf", data).model_folder


def made_with(data):
    return len(data.splits["train"]) + len(data.splits["val"])


def test_after_a_row_is_appended_only_the_test_memes_and_that_row_are_scored(trained, capsys):
    data, model = trained
    noise_picture(Path("memes/new.png"), 999)
    with Path("memes/memes.csv").open("a") as table:
        table.write("\nnew.png,another cat,1")
    _, [found], error = command(capsys, "evaluate", "--model", model, "--data-dir", "memes")
    assert found["memes"]["test"] == len(data.splits["test"]) + 1
    assert found["left_out_as_trained_on"] == made_with(data) and f"{made_with(data)} of 61 memes" in error
    everything = memeutils.evaluate(model, "memes", split="all")
    assert (everything["memes"]["test"], everything["left_out_as_trained_on"]) == (61, 0)


@pytest.mark.parametrize("change", ["renamed", "resized", "no pictures", "captions corrected"])
def test_a_training_meme_is_known_by_its_content_even_in_a_test_split(change, trained):
    data, model = trained
    Path("copy").mkdir()
    rows = []
    for number, meme in enumerate(reversed(data.memes)):
        shutil.copy(meme.image, path := Path("copy", f"other{number}.png"))
        if change == "resized":
            Image.open(meme.image).resize((96, 72)).save(path)
        caption = f"well, {meme.caption}" if change == "captions corrected" else meme.caption.upper()
        rows.append({"image": path.name, "text": caption, "label": int(meme.labels == ("positive",)), "split": "test"})
    pd.DataFrame(rows).drop(columns=["image"] if change == "no pictures" else []).to_csv("copy/t.csv", index=False)
    if change == "no pictures":
        for path in Path("copy").glob("*.png"):
            path.unlink()
    found = memeutils.evaluate(model, "copy", split="test")
    assert (found["memes"]["test"], found["left_out_as_trained_on"]) == (len(data.splits["test"]), made_with(data))


def test_a_new_caption_on_a_training_memes_template_is_scored(trained):
    data, model = trained
    Path("new").mkdir()
    for number, meme in enumerate(data.splits["train"][:6]):
        Image.open(meme.image).resize((96, 72)).save(f"new/{number}.png")
    Path("new/t.csv").write_text("image,text,label\n" + "".join(f"{n}.png,new words {n},{n % 2}\n" for n in range(6)))
    assert memeutils.evaluate(model, "new")["memes"]["test"] == 6


def test_a_saved_model_holds_no_caption(trained):
    assert b"cat" not in (trained[1] / "trained_on.json").read_bytes()


def test_evaluate_on_its_own_data_gives_the_stored_runs_scores(own, capsys):
    folder, run = own
    _, [found], _ = command(capsys, "evaluate", "--model", run.model_folder, "--data-dir", folder)
    assert found["metrics"]["test"] == pytest.approx({name: x["value"] for name, x in run.metrics().items()})
    assert found["memes"]["test"] == len(run.ids()) < 40


@pytest.mark.parametrize("split", ["", ";test"])
def test_evaluate_scores_other_data_whole_by_any_column_and_harmful_as_harmful(split, own, tmp_path, capsys):
    rows = ["a cat;toxic;Plain", "the cat;toxic;Plain", "one dog;benign;Plain", "no cat;benign;Not so", "my dog;toxic;"]
    (tmp_path / "t.csv").write_text("\n".join(["Text;Label;Kind" + ";split" * bool(split), *(x + split for x in rows)]))
    arguments = ["evaluate", "--model", own[1].model_folder, "--data-dir", tmp_path, "--by"]
    status, [found], error = command(capsys, *arguments, "kind")
    assert status == 0 and found["metrics"]["test"]["accuracy"] == 0.6 and "blank one" in error
    assert {value: x["accuracy"] for value, x in found["by"].items()} == {"Plain": 1, "Not so": 0, "(none)": 0}
    status, _, error = command(capsys, *arguments, "kinds")
    assert status == 2 and "Did you mean 'kind'" in error


def test_evaluate_refuses_other_classes_until_they_are_mapped(own, tmp_path):
    (tmp_path / "t.csv").write_text("text,label,split\na cat,racist,test\nthe cat,sexist,test\na dog,none,test\n")
    with pytest.raises(UserError, match="--map none=CLASS,racist=CLASS,sexist=CLASS"):
        memeutils.evaluate(own[1].model_folder, tmp_path)
    classes = {"none": "negative", "racist": "positive", "Sexist": "positive"}
    found = memeutils.evaluate(own[1].model_folder, tmp_path, by="label", classes=classes)
    assert {name: x["accuracy"] for name, x in found["by"].items()} == {"none": 1, "racist": 1, "sexist": 1}


@pytest.mark.slow
def test_hatecheck_has_an_accuracy_for_each_functionality_and_group(own, real_data):
    found = memeutils.evaluate(own[1].model_folder, real_data / "hatecheck", by="functionality,target_ident")
    kinds = pd.Series([name.partition(":")[0] for name in found["by"]]).value_counts()
    assert found["memes"]["test"] == 3728 and kinds.to_dict() == {"functionality": 29, "target_ident": 8}

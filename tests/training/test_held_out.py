"""`evaluate` scores no meme that the model was made with, and nothing stale is reused."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import command, noise_picture, own_folder
from PIL import Image

import memeutils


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


def test_adding_a_target_column_gives_a_run_with_targets(trained):
    table = pd.read_csv("memes/memes.csv")
    table.assign(about=table["label"].map({0: "dogs", 1: "cats"})).to_csv("memes/memes.csv", index=False)
    run = memeutils.train("tfidf", memeutils.load_dataset("", "memes", target_column="about"))
    assert len(run.record["data"]["targets"]) == 60


def test_each_call_gives_its_own_notices(trained, capsys):
    capsys.readouterr()
    for _ in range(2):
        memeutils.train("tfidf", trained[0])
        assert capsys.readouterr().err.count("reusing the finished run") == 1

"""No command destroys a run, a model or a file of the user's."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import command, noise_picture, own_folder

import memeutils
from memeutils.core.messages import UserError

LIGHT = ["-p", "entities", "off", "-p", "demographics", "off", "-p", "emotion", "off", "--profile", "quick"]


@pytest.fixture(autouse=True)
def in_a_folder_with_memes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own_folder(tmp_path / "memes")


@pytest.fixture
def model():
    return memeutils.train("tfidf", memeutils.load_dataset("", "memes")).model_folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_training_on_other_data_at_the_same_path_keeps_each_earlier_run_and_model(capsys):
    runs, table = [], Path("memes/memes.csv")
    for old, new in (("", ""), ("cat", "cow"), ("dog", "hen")):
        table.write_text(table.read_text().replace(old, new))
        runs.append(memeutils.train("tfidf", data := memeutils.load_dataset("", "memes")))
        (runs[-1].model_folder / "notes.txt").write_text(new)
        if len(runs) == 1:
            first_model, meme = contents(runs[0].model_folder), data.splits["test"][0]
    kept = Path("outputs/earlier/1/models/folder/cpu/tfidf/seed0")
    assert str(kept) in capsys.readouterr().err and contents(kept) == first_model
    assert memeutils.Predictor(kept)(meme.image, meme.caption)["scores"]["positive"] == pytest.approx(
        runs[0].scores()[0, 1]
    )
    for run, folder in zip(runs, ("outputs/earlier/1", "outputs/earlier/2", "outputs"), strict=True):
        [stored] = memeutils.load_runs(folder)
        assert stored.predictions.equals(run.predictions)


def test_a_training_that_fails_leaves_the_finished_run_in_its_place(tiny):
    source = "from torch import nn\nclass Net(nn.Module):\n    def __init__(self, encoder, outputs, region_width):\n"
    source += "        super().__init__()\n        self.classify = nn.Linear(1, outputs)\n"
    source += "    def forward(self, batch):\n        return self.classify(batch.tokens[:, :1].float())"
    settings = {"encoder": tiny, "epochs": 1, "use_regions": False, "use_entities": False, "use_demographics": False}
    Path("my.py").write_text(source)
    run = memeutils.train("my.py:Net", data := memeutils.load_dataset("", "memes"), **settings)
    before = contents(run.model_folder)
    Path("my.py").write_text(source + " * float('nan')")
    with pytest.raises(memeutils.UserError):
        memeutils.train("my.py:Net", data, **settings)
    assert contents(run.model_folder) == before and len(memeutils.load_runs("outputs")) == 1


def test_copying_files_over_one_model_leaves_the_others_as_they_were(tiny):
    data = memeutils.load_dataset("", "memes")
    first, second = memeutils.sweep("bert", data, seeds=[0, 1], encoder=tiny, epochs=1, trained_layers=1)
    before = contents(second.model_folder)
    for path in filter(Path.is_file, first.model_folder.rglob("*")):
        path.write_bytes(b"another model's")
    assert contents(second.model_folder) == before


@pytest.mark.parametrize(
    ("arguments", "theirs"),
    [
        ("predict memes --model MODEL --csv memes/memes.csv", "memes/memes.csv"),
        ("predict memes/memes.csv --model MODEL --submission notes.csv", "notes.csv"),
        ("predict memes/memes.csv --model MODEL --explain why", "why/003.png"),
        ("predict memes/memes.csv --model MODEL --explain why", "why/003.json"),
        ("preprocess memes --out clean", "clean/003.png"),
        ("compare outputs --out paper", "paper/compare.tex"),
        ("compare outputs --out paper", "paper/compare.png"),
        ("sweep --data-dir memes --systems constant", "outputs/tables/sweep_folder.md"),
        ("run --only 00 --out mine", "mine/notebooks/00_data.ipynb"),
        ("run --only 09 --out mine", "mine/report.html"),
        ("init mine", "mine/00_data.ipynb"),
    ],
)
def test_a_file_of_the_users_is_refused_before_anything_is_written(arguments, theirs, model, capsys):
    if not Path(theirs).exists():
        Path(theirs).parent.mkdir(parents=True, exist_ok=True)
        Path(theirs).write_text("mine")
    before = contents(".")
    status, _, error = command(capsys, *(model if word == "MODEL" else word for word in arguments.split()))
    assert status == 2 and Path(theirs).name in error and contents(".") == before


def test_the_kits_own_file_is_replaced_until_the_user_edits_it(model):
    for caption in ("a cat", "a dog"):
        memeutils.predict(model, "memes/000.png", csv="scores.csv", text=caption)
        assert caption in Path("scores.csv").read_text()
    Path("scores.csv").write_text(corrected := Path("scores.csv").read_text().replace(",negative,", ",positive,"))
    with pytest.raises(memeutils.UserError, match="changed since: scores.csv"):
        memeutils.predict(model, "memes/000.png", csv="scores.csv", text="a cat")
    assert Path("scores.csv").read_text() == corrected


@pytest.mark.slow
def test_an_earlier_releases_comparison_is_replaced_and_its_predictions_are_kept(model):
    memeutils.compare("outputs", out="paper")
    memeutils.predict(model, "memes/000.png", csv="paper/scores.csv", text="a cat")
    shutil.rmtree("paper/.memeutils")  # earlier releases left no notes
    memeutils.train("constant", memeutils.load_dataset("", "memes"))
    memeutils.compare("outputs", out="paper")
    with pytest.raises(UserError, match=r"scores\.csv"):  # it may have been corrected into a table of labels
        memeutils.predict(model, "memes/000.png", csv="paper/scores.csv", text="a dog")
    assert "constant" in Path("paper/compare.csv").read_text() and "a cat" in Path("paper/scores.csv").read_text()


@pytest.mark.slow
def test_predict_scores_or_names_every_file_under_a_folder_but_not_its_own_figures(model, capsys):
    pictures = [noise_picture(Path("new", name), 1) for name in ("a.png", "monday/a.png", "monday/late/b.jpg")]
    Path("new/monday/c.svg").write_text("<svg/>")
    for _ in range(2):
        _, found, error = command(capsys, "predict", "new", "--model", model, "--text", "a cat", "--explain", "new/why")
        assert [Path(row["image"]) for row in found] == pictures and "c.svg" in error
    assert len(list(Path("new/why").glob("*.png"))) == 3


@pytest.mark.slow
def test_preprocess_keeps_each_cleaned_picture_in_its_subfolder(capsys):
    for name in ("a.png", "monday/a.png"):
        noise_picture(Path("new", name), len(name))
    assert command(capsys, "preprocess", "new", "--out", "clean", *LIGHT)[0] == 0
    assert Path("clean/a.png").read_bytes() != Path("clean/monday/a.png").read_bytes()


@pytest.mark.parametrize("reveal", [False, True])
def test_an_explanations_files_hold_the_captions_words_only_if_revealed(reveal, model):
    [found] = memeutils.predict(model, "memes/000.png", text="walrus cat", explain="why", reveal=reveal)
    assert any(b"walrus" in data for data in contents("why").values()) == reveal
    assert np.argmax([word["effect"] for word in found["explanation"]["words"]]) == 1

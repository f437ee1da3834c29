"""`evaluate --out`: a saved model's test on other data, as a stored run."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import command, noise_picture

import memeutils

pytestmark = pytest.mark.slow


def data_in(folder, first_seed, classes=("0", "1")):
    rows = []
    for number, split in enumerate(["train"] * 12 + ["val"] * 6 + ["test"] * 12):
        noise_picture(folder / f"{number}.png", first_seed + number)
        index = number % len(classes)
        rows.append([f"{number}.png", f"{['dog', 'cat', 'cup'][index]} {first_seed + number}", classes[index], split])
    pd.DataFrame(rows, columns=["image", "text", "label", "split"]).to_csv(folder / "memes.csv", index=False)
    return memeutils.load_dataset("", folder)


def files_under(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_models_from_anywhere_are_compared_with_one_that_was_trained_here(tmp_path, capsys):
    target, out = data_in(tmp_path / "target", 100), tmp_path / "out"
    trained = memeutils.train("tfidf", target, out)
    before = files_under(out)
    first = memeutils.train("tfidf", data_in(tmp_path / "a", 200, ("safe", "hateful")), tmp_path / "out-a")
    second = memeutils.train("tfidf", data_in(tmp_path / "b", 300), tmp_path / "out-b", profile="quick")
    moved = shutil.move(second.model_folder, tmp_path / "moved")
    for model in (first.model_folder, moved):
        status, [found], _ = command(capsys, "evaluate", "--model", model, "--data-dir", target.root, "--out", out)
        assert status == 0 and found["left_out_as_trained_on"] == 0

    runs = {run.experiment.name: run for run in memeutils.load_runs(out)}
    assert set(runs) == {"tfidf", "tfidf@trained_on=folder", "tfidf@trained_on=folder-2"}
    run = runs["tfidf@trained_on=folder-2"]
    assert run.ids() == trained.ids() and not run.ids("val") and run.record["trained_on_data"] == "folder"
    assert run.metrics()["f1"]["value"] == found["metrics"]["test"]["f1"]
    assert set(runs) <= set(memeutils.compare(out).index)
    assert before.items() <= files_under(out).items() and not (out / "earlier").exists()
    with pytest.raises(memeutils.UserError, match="memeutils evaluate"):
        memeutils.rerun(found["run"], tmp_path / "again", target)


def test_evaluating_again_loses_nothing(tmp_path):
    data, out = data_in(tmp_path / "data", 0, ("none", "cat", "cup")), tmp_path / "out"
    trained = memeutils.train("tfidf", data, out)
    before = files_under(out)
    for _ in range(2):
        memeutils.evaluate(trained.model_folder, data, out=out)
    assert not (out / "earlier").exists()
    memeutils.evaluate(trained.model_folder, data, split="all", out=out)
    [earlier] = memeutils.load_runs(out / "earlier")
    assert np.allclose(earlier.scores(), trained.scores()) and np.array_equal(earlier.gold(), trained.gold())
    assert before.items() <= files_under(out).items()
    assert sorted(len(run.ids()) for run in memeutils.load_runs(out)) == [12, 30]
    with pytest.raises(memeutils.UserError, match="inside the data folder"):
        memeutils.evaluate(trained.model_folder, data, out=data.root / "out")


def test_a_model_that_has_seen_a_test_meme_is_compared_on_the_others(tmp_path):
    target, out = data_in(tmp_path / "target", 100), tmp_path / "out"
    memeutils.train("tfidf", target, out)
    overlapping = memeutils.train("tfidf", data_in(tmp_path / "a", 128), tmp_path / "out-a")
    assert memeutils.evaluate(overlapping.model_folder, target, out=out)["left_out_as_trained_on"] == 2
    assert {"tfidf", "tfidf@trained_on=folder"} <= set(memeutils.compare(out).index)


def test_a_model_without_its_own_record_takes_that_of_its_run(tmp_path):
    data = data_in(tmp_path / "data", 0)
    model = memeutils.train("tfidf", data, tmp_path / "out", penalty=2).model_folder
    (model / "run.json").unlink()
    assert "tfidf@penalty=2.0,trained_on=folder" in memeutils.evaluate(model, data, out=tmp_path / "tested")["run"]
    with pytest.raises(memeutils.UserError, match="no record of its training"):
        memeutils.evaluate(shutil.move(model, tmp_path / "moved"), data, out=tmp_path / "tested")

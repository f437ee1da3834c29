"""A run is trained again from its record alone."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import command

import memeutils


def test_rerun_gives_the_same_predictions_from_the_record_alone_and_names_what_differs(own, tiny, tmp_path, capsys):
    folder = shutil.copytree(own[0], tmp_path / "data")
    values = {"encoder": tiny, "epochs": 2, "folds": 2, "fold": 2, "precision": "bfloat16", "data_name": "mine"}
    first = memeutils.train(
        "bert", memeutils.load_dataset("", folder, data_name="mine"), tmp_path / "out", seed=3, **values
    )
    [path] = (tmp_path / "out").rglob("seed3.json")
    alone = Path(shutil.copy(path, tmp_path / "record.json"))
    threads = torch.get_num_threads()
    torch.set_num_threads(threads + 1)
    again = memeutils.rerun(alone, tmp_path / "again", folder)
    torch.set_num_threads(threads)
    assert again.predictions.equals(first.predictions) and again.record["threads"] == threads
    assert again.record["software"]["memeutils"] == memeutils.__version__
    assert "--data-dir" in command(capsys, "rerun", alone, "--out", tmp_path / "b")[2]
    assert "never overwritten" in command(capsys, "rerun", path, "--out", tmp_path / "out")[2]

    path.write_text(path.read_text().replace('"numpy": "', '"numpy": "0.'))
    (folder / "memes.csv").write_text((folder / "memes.csv").read_text().replace("cat 1,", "cat one,"))
    _, [found], _ = command(
        capsys, "rerun", path, "--data-dir", folder, "--out", tmp_path / "c", "-p", "precision", "float32"
    )
    said = " ".join(found["differences"])
    assert all(words in said for words in ("data differs", "numpy was 0.", "was bfloat16, and is now float32"))
    assert "torch" not in said


@pytest.mark.slow
def test_an_ensemble_decides_as_its_members_do_and_can_be_run_again(tiny, demo_targets, tmp_path):
    values = {"encoder": tiny, "epochs": 1, "epoch_steps": 2}
    run = memeutils.sweep("vlbert-w,vlbert-w-e,u-vlbert-w,ensemble", demo_targets, tmp_path / "out", **values)[-1]
    assert np.array_equal(run.decisions(), run.scores() > run.record["threshold"]) and run.record["threshold_chosen"]
    [path] = (tmp_path / "out" / "results").rglob("ensemble*/seed0.json")
    again = memeutils.rerun(shutil.copy(path, tmp_path / "record.json"), tmp_path / "again")
    assert again.predictions.equals(run.predictions) and again.threshold == run.threshold

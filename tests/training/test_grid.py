"""A sweep over a grid of settings."""

import pytest
from helpers import command

import memeutils

pytestmark = pytest.mark.slow


def test_every_cell_is_a_run_and_a_system_that_ignores_a_setting_is_trained_once(own, tmp_path):
    data = memeutils.load_dataset("", own[0])
    memeutils.train("tfidf", data, tmp_path)
    grid = {"penalty": [1, 2.0, "2"], "epochs": [1, 2]}
    runs = memeutils.sweep(["constant", "tfidf"], data, tmp_path, grid=grid)
    expected = {"constant": (), "tfidf": ("penalty",), "tfidf@penalty=2.0": ("penalty",)}
    assert len(runs) == 3
    assert {run.experiment.name: run.experiment.grid for run in memeutils.load_runs(tmp_path)} == expected


def test_an_ensemble_takes_its_members_from_its_own_cell(few_targets, tiny, tmp_path):
    systems = ["vlbert", "vlbert-w", "vlbert-w-rg", "ensemble"]
    runs = memeutils.sweep(systems, few_targets, tmp_path, grid={"epochs": [1, 2]}, encoder=tiny)
    for epochs, run in enumerate(runs[-2:], 1):
        assert [f"epochs={epochs}" in name for name in run.record["members"]] == [True] * 3


@pytest.mark.parametrize("more", [[], ["--folds", 2]])
def test_the_command_shows_validation_scores_alone(own, tmp_path, capsys, more):
    arguments = ["--systems", "tfidf", "--data-dir", own[0], "--out", tmp_path, "--grid", "penalty=0.1,1000", *more]
    status, [found], _ = command(capsys, "sweep", *arguments)
    assert status == 0 and {tuple(run) for run in found["runs"]} == {("name", "seed", "val")}
    ranked = memeutils.compare(tmp_path, split="val")
    rows = (tmp_path / "tables" / "validation_folder.csv").read_text().splitlines()[1:]
    assert [row.partition(",")[0] for row in rows] == list(ranked.index)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--grid", "epoch=1,2"], "Did you mean 'epochs'"),
        (["--grid", "epochs=1,many"], "epochs cannot be 'many'"),
        (["--grid", "epochs"], "NAME=V1,V2"),
        (["--grid", "epochs=,"], "no values"),
        (["--grid", "epochs=1", "--grid", "epochs=2"], "each name once"),
        (["--grid", "epochs=1,2", "-p", "epochs", "3"], "both in the grid"),
        (["--grid", "epochs=1,2", "-p", "all_of_train", "true"], "all_of_train trains on"),
        (["--grid", "limit=10,20"], "outside the grid"),
        (["--grid", "checkpoint=none,absent.pt", "--systems", "constant,vlbert"], "absent.pt"),
    ],
)
def test_a_wrong_grid_is_refused_before_any_training(own, tiny, tmp_path, capsys, options, message):
    arguments = ["--systems", "constant,bert", "--data-dir", own[0], "--out", tmp_path, "-p", "encoder", tiny]
    status, _, error = command(capsys, "sweep", *arguments, *options)
    assert status == 2 and message in error and not list(tmp_path.rglob("seed*"))

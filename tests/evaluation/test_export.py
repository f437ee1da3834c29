"""What is written reads back whole, and text stays text."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import fake_run, store

from memeutils import UserError
from memeutils.evaluation import load_runs
from memeutils.evaluation.export import export_table
from memeutils.evaluation.store import load_run
from memeutils.evaluation.tables import split_counts


def test_a_stored_run_comes_back_whole_and_its_ids_stay_text(tmp_path):
    run = fake_run([0, 1, 0, 1], [0.1, 0.9, 0.2, 0.4])
    run.predictions.loc[4:, "id"] = ["007", "=1+1", "NA", "'é, \""]
    store(run, tmp_path)
    [back] = load_runs(tmp_path)
    assert back.predictions.equals(run.predictions) and back.experiment == run.experiment
    path = tmp_path / "results" / "toy" / "cpu" / "bert" / "seed0.json"
    assert "\n=" not in path.with_suffix(".csv").read_text(encoding="utf-8")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(UserError, match="format version 99"):
        load_run(path)


def test_text_stays_text_in_exported_tables(tmp_path):
    table = pd.DataFrame({"=name": ["<b>$x$ | a_b & 5%", "[a](b)"], "lead": [-1.5, np.nan]}, index=["@id", "\\end"])
    export_table(table, tmp_path / "a.b")
    assert (tmp_path / "a.b.csv").read_text().splitlines()[:2] == [",'=name,lead", "'@id,<b>$x$ | a_b & 5%,-1.5"]
    assert r"\<b\>\$x\$ \| a\_b \& 5%" in (markdown := (tmp_path / "a.b.md").read_text()) and r"[a\](b)" in markdown
    assert (
        r"\$x\$ \textbar{} a\_b \& 5\%" in (latex := (tmp_path / "a.b.tex").read_text())
        and "textbackslash{}end" in latex
    )


def test_a_stored_run_gives_its_data_sets_counts():
    run = fake_run([0, 0, 1], [0.1, 0.2, 0.3])
    run.record["data"]["memes"] = {"train": 10, "val": 3, "test": 3}
    assert split_counts(run).to_numpy().tolist() == [[10, 6, 4], [3, 2, 1], [3, 2, 1]]

"""The notebooks, run as users run them."""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import nbformat
import numpy as np
import pytest
from helpers import own_folder, python, woah_folder
from nbconvert.preprocessors import CoalesceStreamsPreprocessor
from notebook_code import run_cells

from memeutils.evaluation import load_runs
from memeutils.job import notebooks
from memeutils.models.systems import SYSTEMS

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def outputs_of(notebook):
    """A kernel may send one line in several pieces, so each cell's streams are joined first."""
    joined, _ = CoalesceStreamsPreprocessor().preprocess(notebook, {})
    return "".join(str(output) for cell in joined.cells for output in cell.get("outputs", []))


def printed(path):
    return outputs_of(nbformat.read(path, 4))


def saved_models(folder):
    """When each was written. Notebook 10's own models are left out."""
    paths = [path for path in folder.rglob("model.safetensors") if not {"product", "of-regions"} & set(path.parts)]
    return {path: path.stat().st_mtime_ns for path in paths}


def solutions_of(notebook):
    return re.findall(r"```python\n(.*?)```", notebook.cells[-1].source, re.S)


@pytest.fixture
def outputs(job, tmp_path):
    """A copy of the main job's output folder, which a test may add to."""
    return str(shutil.copytree(job / "outputs", tmp_path / "outputs", copy_function=os.link))


def test_the_main_job_trains_every_system_and_its_report_needs_no_network(job):
    runs = load_runs(job / "outputs" / "results")
    assert {run.experiment.system for run in runs} >= set(SYSTEMS) - {"visualbert-coco", "vilbert-cc"}
    assert "vilbert-cc needs checkpoint" in printed(job / "outputs" / "notebooks" / "05_baselines.ipynb")
    assert not any(run.experiment.system == "vilbert-cc" for run in runs)
    page = (job / "outputs" / "report.html").read_text(encoding="utf-8")
    assert all(
        text in page
        for text in (
            "dismultihate-released",
            "smoke run",
            "product",
            "majority-class baseline",
            "stand-in",
            "no result",
            "data:image/",
        )
    )
    assert "<script" not in page and not re.search(r'(src|href)="(?!data:|#)', page)


def test_nbval_passes_with_the_exercises_solutions_added_and_reuses_the_finished_runs(job, outputs, tmp_path):
    (tmp_path / "notebooks").mkdir()
    for path in (job / "notebooks").glob("*.ipynb"):
        notebook = nbformat.read(path, 4)
        for code in solutions_of(notebook):  # nbval fails on an error, though such a cell has no output to compare
            notebook.cells.append(nbformat.v4.new_code_cell(code, metadata={"tags": ["nbval-ignore-output"]}))
        nbformat.write(notebook, tmp_path / "notebooks" / path.name)
    before = saved_models(tmp_path)
    python("pytest", "--nbval", "-q", ".", cwd=tmp_path / "notebooks")
    after = saved_models(tmp_path)
    assert before and before.items() <= after.items()
    assert all("loss=softmax" in str(path) for path in after.keys() - before.keys())  # an exercise trains that one


@pytest.mark.parametrize("path", notebooks().values(), ids=lambda path: path.name)
def test_every_exercise_has_a_solution_with_an_assertion(path):
    notebook = nbformat.read(path, 4)
    solutions = solutions_of(notebook)
    assert len(solutions) == len(re.findall(r"^\*\*\d\.\*\*", notebook.cells[-1].source, re.M)) > 0
    assert all("assert " in code for code in solutions)


@pytest.mark.slow
def test_papermill_runs_notebook_04_on_woahs_format_and_hides_the_memes(tmp_path, demo_targets, tiny):
    folder = woah_folder(tmp_path / "data", demo_targets)
    values = {
        "data_dir": folder,
        "profile": "quick",
        "epochs": 1,
        "encoder": tiny,
        "systems": "vlbert-w,vlbert-w-e,u-vlbert-w,ensemble",
    }
    parameters = [word for pair in values.items() for word in ("-p", *pair)]
    python("papermill", NOTEBOOKS / "04_vlbert_plus.ipynb", "04.ipynb", *parameters, cwd=tmp_path)
    assert "On the 18 memes that the published predictions cover" in printed(tmp_path / "04.ipynb")
    assert "vlbert-w-e@encoder=" in printed(tmp_path / "04.ipynb")
    assert {run.experiment.settings.epochs for run in load_runs(tmp_path / "outputs" / "results")} == {1}


@pytest.mark.slow
def test_the_case_study_and_the_error_analysis_run_on_woahs_format_and_hide_the_memes(tmp_path, demo_targets, tiny):
    folder, query = woah_folder(tmp_path / "data", demo_targets), '<b>"$x" = 1'
    values = ["-p", "epochs", 1, "-p", "encoder", tiny, "-p", "query", query, "--profile", "quick"]
    python("memeutils", "run", "--only", "07,08", "--data-dir", folder, *values, cwd=tmp_path)
    study, analysis = (printed(path) for path in sorted((tmp_path / "outputs" / "notebooks").glob("*.ipynb")))
    assert f"gives \\'{query}\\'" in study and "Precision at" in study and "(hidden)" in analysis
    assert "Nothing matches" in study
    assert not any(word in study + analysis for word in ("useless", "lovely"))
    trained = {(run.record["data"]["name"], run.binary) for run in load_runs(tmp_path / "outputs" / "results")}
    assert trained == {("woah-binary", True), ("woah", False)}


def test_on_colab_the_first_cell_installs_the_kit_and_keeps_what_is_running(monkeypatch):
    calls, source = [], nbformat.read(NOTEBOOKS / "03_dismultihate.ipynb", 4).cells[1].source
    monkeypatch.setattr(subprocess, "run", lambda command, check: calls.append(command))
    installed = metadata.distributions
    monkeypatch.setattr(metadata, "distributions", lambda name: [] if name == "memeutils" else installed(name=name))
    exec(source, {})
    assert not calls
    monkeypatch.setitem(sys.modules, "google.colab", sys)
    exec(source, {})
    for name in ("torch", "ipykernel", "ipywidgets", "jupyter_client"):
        assert f"{name}=={metadata.version(name)}" in calls[0]


def test_an_edited_class_changes_the_scores_and_no_longer_matches_the_library(job, tmp_path, capsys):
    with pytest.raises(AssertionError, match="scores are no longer the library"):
        run_cells("03", {"out_dir": str(tmp_path)}, stop="03-24", edit=("F.relu(self.W_f2", "F.gelu(self.W_f2"))
    edited = re.findall("L_predict (.....)", capsys.readouterr().out)
    before = re.findall("L_predict (.....)", printed(job / "outputs" / "notebooks" / "03_dismultihate.ipynb"))
    assert len(edited) == len(before) and edited != before


def test_a_typed_setting_stands_beside_the_default(outputs, capsys):
    runs = run_cells("03", {"out_dir": outputs, "systems": "dismultihate", "epochs": 1}, start="03-26")["runs"]
    assert [run.name for run in runs] == ["dismultihate@epochs=1", "dismultihate"]
    assert "dismultihate@epochs=1 scores AUROC" in capsys.readouterr().out


@pytest.mark.parametrize(("number", "start"), [("03", "03-26"), ("05", "05-05"), ("06", "06-05"), ("07", "07-07")])
def test_a_notebook_that_does_not_fit_says_so_and_trains_nothing(number, start, tmp_path, capsys):
    unfit = {"systems": "vlbert-w"} if number == "07" else {"dataset": "demo-targets"}
    run_cells(number, unfit | {"out_dir": str(tmp_path)}, start, skip=["05-20"])  # that cell is a long simulation
    assert "Skipped: " in capsys.readouterr().out and not (tmp_path / "results").exists()


@pytest.mark.slow
def test_on_a_folder_without_targets_the_notebooks_say_what_they_skip(tiny, tmp_path, capsys):
    own = {"data_dir": str(own_folder(tmp_path / "data")), "out_dir": str(tmp_path / "out"), "profile": "quick"}
    run_cells("00", own)
    assert "demo" not in capsys.readouterr().out
    for number, start in {"04": "04-20", "07": "07-07"}.items():
        run_cells(number, own | {"encoder": tiny, "epochs": 1}, start)
        assert "Skipped: folder has no target" in capsys.readouterr().out


@pytest.mark.parametrize(("dataset", "system"), [("demo", "constant"), ("demo-targets", "ensemble")])
def test_the_error_analysis_looks_into_the_system_that_was_asked_for(dataset, system, outputs, capsys):
    run_cells("08", {"out_dir": outputs, "dataset": dataset, "systems": system})
    shown = capsys.readouterr().out
    assert f"{system} gets " in shown and "dismultihate" not in shown


def test_nbval_checks_most_outputs():
    cells = [cell for path in notebooks().values() for cell in nbformat.read(path, 4).cells if cell.get("outputs")]
    checked = ["nbval-ignore-output" not in cell.metadata.get("tags", []) for cell in cells]
    assert min(np.mean(checked), np.average(checked, weights=[len(cell.outputs) for cell in cells])) >= 0.6


@pytest.mark.slow
def test_papermill_refuses_a_misspelt_parameter(tmp_path):
    done = python("papermill", NOTEBOOKS / "00_data.ipynb", "00.ipynb", "-p", "datadir", "x", cwd=tmp_path, status=1)
    assert "Did you mean 'data_dir'" in done.stderr


@pytest.mark.parametrize("path", notebooks().values(), ids=lambda path: path.name)
def test_committed_notebooks_are_executed_small_and_checked(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert path.stat().st_size < 1_000_000 and all(cell.execution_count for cell in cells)
    assert [cell.metadata.tags for cell in cells[:2]] == [["colab"], ["parameters"]]
    assert cells[2].source.endswith("\n\nsession = start(globals())")
    for cell in cells[3:]:
        assert (
            "assert " in cell.source or not cell.outputs or "nbval-ignore-output" not in cell.metadata.get("tags", [])
        )

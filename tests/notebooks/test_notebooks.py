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
from matplotlib.text import Text
from nbclient import NotebookClient
from nbconvert.preprocessors import CoalesceStreamsPreprocessor

from memeutils.evaluation import load_runs
from memeutils.job import notebooks
from memeutils.kernel import Kernel
from memeutils.models.systems import SYSTEMS
from memeutils.viz import gallery

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def outputs_of(notebook):
    """A kernel may send one line in several pieces, so each cell's streams are joined first."""
    joined, _ = CoalesceStreamsPreprocessor().preprocess(notebook, {})
    return "".join(str(output) for cell in joined.cells for output in cell.get("outputs", []))


def printed(path):
    return outputs_of(nbformat.read(path, 4))


def kits_models(job):
    return [path for path in job.rglob("model.safetensors") if "product" not in path.parts]


@pytest.fixture(scope="module")
def step_through():
    """Run a notebook with some lines added to its parameters, some cells after it and perhaps an edit."""

    def run(number, parameters="", after=(), edit=("", "")):
        notebook = nbformat.read(notebooks()[number], 4)
        notebook.cells[2].source += "".join(f"\n{name} = {value!r}" for name, value in dict(parameters).items())
        notebook.cells += [nbformat.v4.new_code_cell(source) for source in after]
        for cell in notebook.cells:
            cell.source = cell.source.replace(*edit)
        try:
            NotebookClient(notebook, km=kernel, timeout=None, startup_timeout=300).execute()
        finally:
            kernel.forget()
        return outputs_of(notebook)

    with Kernel() as kernel:
        yield run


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


def test_nbval_passes_from_the_notebooks_folder_and_reuses_the_finished_runs(job):
    models = {path: path.stat().st_mtime_ns for path in kits_models(job)}
    python("pytest", "--nbval", "-q", ".", cwd=job / "notebooks")
    assert models and models == {path: path.stat().st_mtime_ns for path in kits_models(job)}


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


def test_the_case_study_and_the_error_analysis_run_on_woahs_format_and_hide_the_memes(tmp_path, demo_targets, tiny):
    folder, query = woah_folder(tmp_path / "data", demo_targets), '<b>"$x" = 1'
    values = ["-p", "epochs", 1, "-p", "encoder", tiny, "-p", "query", query, "--profile", "quick"]
    python("memeutils", "run", "--only", "07,08", "--data-dir", folder, *values, cwd=tmp_path)
    study, analysis = (printed(path) for path in sorted((tmp_path / "outputs" / "notebooks").iterdir()))
    assert f"gives \\'{query}\\'" in study and "Precision at" in study and "(hidden)" in analysis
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


@pytest.mark.parametrize("number", notebooks())
def test_every_exercise_has_a_solution_whose_assertion_holds(number, job, step_through, tmp_path):
    exercises = nbformat.read(notebooks()[number], 4).cells[-1].source
    solutions = re.findall(r"```python\n(.*?)```", exercises, re.S)
    assert len(solutions) == len(re.findall(r"^\*\*\d\.\*\*", exercises, re.M)) > 0
    assert all("assert " in code for code in solutions)
    shutil.copytree(job / "outputs", tmp_path / "outputs", copy_function=os.link)
    assert "'output_type': 'error'" not in step_through(number, {"out_dir": str(tmp_path / "outputs")}, solutions)


def test_a_typed_setting_stands_beside_the_default_and_an_edited_class_changes_the_scores(job, step_through, tmp_path):
    typed = {"out_dir": str(tmp_path), "systems": "dismultihate", "epochs": 1}
    shown = step_through("03", typed, ["print(*(run.name for run in runs))"], ("F.relu(self.W_f2", "F.gelu(self.W_f2"))
    assert "dismultihate@epochs=1 dismultihate\\n" in shown and "dismultihate@epochs=1 scores AUROC" in shown
    before = printed(job / "outputs" / "notebooks" / "03_dismultihate.ipynb")
    assert re.findall("L_predict (.....)", shown) != re.findall("L_predict (.....)", before)
    assert "scores are no longer the library" in shown


@pytest.mark.parametrize("number", ["03", "05", "06", "07"])
def test_a_notebook_that_does_not_fit_says_so_and_mutes_no_cell(number, job, step_through, tmp_path):
    unfit = {"systems": "vlbert-w"} if number == "07" else {"dataset": "demo-targets"}
    shown = step_through(number, unfit | {"out_dir": str(tmp_path)}, ["print('still', 'running')"])
    assert "Skipped: " in shown and "still running" in shown and not (tmp_path / "results").exists()


def test_on_a_folder_without_targets_the_notebooks_say_what_they_skip(job, step_through, tiny, tmp_path):
    own = {"data_dir": str(own_folder(tmp_path / "data")), "out_dir": str(tmp_path / "out"), "profile": "quick"}
    assert "demo" not in step_through("00", own)
    for number in ("04", "07"):
        assert "Skipped: folder has no target" in step_through(number, own | {"encoder": tiny, "epochs": 1})


@pytest.mark.parametrize(("dataset", "system"), [("demo", "constant"), ("demo-targets", "ensemble")])
def test_the_error_analysis_looks_into_the_system_that_was_asked_for(dataset, system, job, step_through):
    shown = step_through("08", {"out_dir": str(job / "outputs"), "dataset": dataset, "systems": system})
    assert f"{system} gets " in shown and "dismultihate" not in shown


def test_nbval_checks_most_outputs():
    cells = [cell for path in notebooks().values() for cell in nbformat.read(path, 4).cells if cell.get("outputs")]
    checked = ["nbval-ignore-output" not in cell.metadata.get("tags", []) for cell in cells]
    assert min(np.mean(checked), np.average(checked, weights=[len(cell.outputs) for cell in cells])) >= 0.6


def test_papermill_refuses_a_misspelt_parameter(tmp_path):
    done = python("papermill", NOTEBOOKS / "00_data.ipynb", "00.ipynb", "-p", "datadir", "x", cwd=tmp_path, status=1)
    assert "Did you mean 'data_dir'" in done.stderr


def test_real_memes_are_blurred_and_their_words_hidden_until_asked_for(demo, prepared):
    meme = demo.memes[0]
    for draw, word in (
        (lambda show: gallery.memes([meme], show), meme.caption.split()[0]),
        (lambda show: gallery.overlay(prepared[meme.id], show), "cat"),
    ):
        texts = [" ".join(text.get_text() for text in draw(show).findobj(Text)) for show in (False, True)]
        edges = [
            abs(np.diff(np.asarray(draw(show).axes[0].images[0].get_array(), dtype=int), axis=1)).max()
            for show in (False, True)
        ]
        assert word not in texts[0] and word in texts[1]
        assert edges[0] < 15 < edges[1]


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

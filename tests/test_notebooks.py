"""The notebooks, run as users run them."""

import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import nbformat
import numpy as np
import pytest
from helpers import python, woah_folder
from matplotlib.text import Text

from memeutils.app.job import notebooks
from memeutils.evaluation import load_runs
from memeutils.models.systems import SYSTEMS
from memeutils.viz import gallery

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def printed(path):
    return "".join(str(output) for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", []))


def kits_models(job):
    return [path for path in job.rglob("model.safetensors") if "product" not in path.parts]


def test_the_main_job_trains_every_system_and_its_report_needs_no_network(job):
    runs = load_runs(job / "outputs" / "results")
    assert {run.experiment.system for run in runs} >= set(SYSTEMS) - {"visualbert-coco", "vilbert-cc"}
    assert "vilbert-cc needs checkpoint" in printed(job / "outputs" / "notebooks" / "05_baselines.ipynb")
    assert not any(run.experiment.system == "vilbert-cc" for run in runs)
    page = (job / "outputs" / "report.html").read_text(encoding="utf-8")
    assert all(
        text in page
        for text in ("dismultihate-released", "smoke run", "product", "floor", "stand-in", "no result", "data:image/")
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
    assert "[CLS]" not in printed(tmp_path / "04.ipynb")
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


def test_on_colab_the_first_cell_installs_the_kit_and_keeps_torch(monkeypatch):
    calls, source = [], nbformat.read(NOTEBOOKS / "03_dismultihate.ipynb", 4).cells[1].source
    monkeypatch.setattr(subprocess, "run", lambda command, check: calls.append(command))
    monkeypatch.setattr(metadata, "distributions", lambda name: [])
    exec(source, {})
    assert not calls
    monkeypatch.setitem(sys.modules, "google.colab", sys)
    exec(source, {})
    assert f"torch=={metadata.version('torch')}" in calls[0]


def test_a_notebook_that_does_not_fit_says_so_and_skips(tmp_path):
    python("papermill", NOTEBOOKS / "03_dismultihate.ipynb", "03.ipynb", "-p", "dataset", "demo-targets", cwd=tmp_path)
    assert "Skipped: demo-targets" in printed(tmp_path / "03.ipynb") and not (tmp_path / "outputs").exists()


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
    for cell in cells[3:]:
        assert "assert " in cell.source or "nbval-ignore-output" not in cell.metadata.get("tags", [])

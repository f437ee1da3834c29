"""The notebooks, run as users run them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from helpers import woah_folder
from matplotlib.text import Text

from memeutils.evaluation import load_runs
from memeutils.job import notebooks
from memeutils.training.systems import SYSTEMS
from memeutils.viz import gallery

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def python(*arguments, cwd, status=0):
    """With a PATH that does not lead to this environment, as if it were not activated."""
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=cwd,
        capture_output=True,
        text=True,
        env=os.environ | {"PATH": os.defpath},
    )
    assert done.returncode == status, done.stdout[-5000:] + done.stderr[-5000:]
    return done


def printed(path):
    return "".join(str(output) for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", []))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A folder in which the main job has run."""
    folder = tmp_path_factory.mktemp("a {job} $here")
    assert json.loads(python("memeutils", "run", "--json", cwd=folder).stdout)["report"] == str(
        folder / "outputs" / "report.html"
    )
    return folder


def test_the_main_job_trains_every_system_and_its_report_needs_no_network(job):
    runs = load_runs(job / "outputs" / "results")
    assert {run.experiment.system for run in runs} == set(SYSTEMS)
    page = (job / "outputs" / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("dismultihate-released", "floor", "stand-in", "no result", "data:image/"))
    assert "<script" not in page and not re.search(r'(src|href)="(?!data:|#)', page)


def test_nbval_passes_from_the_notebooks_folder_and_reuses_the_finished_runs(job):
    shutil.copytree(NOTEBOOKS, job / "notebooks")
    models = {path: path.stat().st_mtime_ns for path in job.rglob("model.safetensors")}
    python("pytest", "--nbval", "-q", ".", cwd=job / "notebooks")
    assert models and models == {path: path.stat().st_mtime_ns for path in job.rglob("model.safetensors")}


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
    assert cells[0].metadata.tags == ["parameters"]
    for cell in cells[2:]:
        assert "assert " in cell.source or "nbval-ignore-output" not in cell.metadata.get("tags", [])

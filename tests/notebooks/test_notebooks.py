"""The notebooks, run as users run them."""

import os
import re
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pytest
from helpers import own_folder, python, woah_folder
from nbconvert.preprocessors import CoalesceStreamsPreprocessor
from notebook_code import run_cells

from memeutils.evaluation import by_system, load_runs
from memeutils.job import notebooks
from memeutils.notebook import Skipped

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
    """Each solution's code, what it says that the code prints (if it says so), and its explanation."""
    pattern = r"```python\n(.*?)```\n+(?:```text\n(.*?)```)?(.*?)</details>"
    return re.findall(pattern, notebook.cells[-1].source, re.S)


@pytest.fixture
def outputs(job, tmp_path):
    """A copy of the main job's output folder, which a test may add to."""
    return str(shutil.copytree(job / "outputs", tmp_path / "outputs", copy_function=os.link))


def test_the_main_job_trains_in_full_and_its_report_needs_no_network(job):
    runs = load_runs(job / "outputs" / "results")
    assert {run.experiment.system for run in runs} >= {"dismultihate", "vlbert-w-rg-e", "ensemble", "product"}
    assert all(len(run.record["curves"]) in (0, 10, 20) and not run.experiment.settings.epoch_steps for run in runs)
    page = (job / "outputs" / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("product", "majority-class baseline", "stand-in", "no result", "data:image/"))
    assert "<script" not in page and not re.search(r'(src|href)="(?!data:|#)', page)


def test_the_demo_needs_both_inputs_by_more_than_the_seeds_noise_and_leaves_errors(job):
    systems = by_system(load_runs(job / "outputs" / "results" / "demo"))
    scores = {name: [run.metrics()["auroc"]["value"] for run in seeds] for name, seeds in systems.items()}
    for ablation in ("dismultihate-text-only", "dismultihate-picture-only"):
        assert len(scores[ablation]) == 3 and max(scores[ablation]) < min(scores["dismultihate"])
    assert all((run.decisions() != run.gold()).any() for seeds in systems.values() for run in seeds)


def test_nbval_passes_with_the_exercises_solutions_added_and_reuses_the_finished_runs(job, outputs, tmp_path):
    (tmp_path / "notebooks").mkdir()
    for path in (job / "notebooks").glob("*.ipynb"):
        notebook = nbformat.read(path, 4)
        solutions = solutions_of(notebook)
        notebook.cells.append(nbformat.v4.new_code_cell("import io, sys; sys.stderr = io.StringIO()"))  # for notices
        for code, prints, _ in solutions:  # nbval fails on an error even where it compares no output
            cell = nbformat.v4.new_code_cell(code, metadata={"tags": [] if prints else ["nbval-ignore-output"]})
            cell.execution_count, cell.outputs = 1, [nbformat.v4.new_output("stream", name="stdout", text=prints)]
            notebook.cells.append(cell)
        nbformat.write(notebook, tmp_path / "notebooks" / path.name)
    before = saved_models(tmp_path)
    python("pytest", "--nbval", "-q", ".", cwd=tmp_path / "notebooks")
    after = saved_models(tmp_path)
    assert before and before.items() <= after.items()
    assert all("@" in str(path) for path in after.keys() - before.keys())  # exercises train with other settings


@pytest.mark.parametrize("path", notebooks().values(), ids=lambda path: path.name)
def test_every_exercise_has_a_solution_that_is_explained(path):
    notebook = nbformat.read(path, 4)
    solutions = solutions_of(notebook)
    assert len(solutions) == len(re.findall(r"^\*\*\d\.\*\*", notebook.cells[-1].source, re.M)) > 0
    assert all("assert " not in code and explanation.strip() for code, _, explanation in solutions)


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
    assert "vlbert-w-e@encoder=" in printed(tmp_path / "04.ipynb")
    assert {run.experiment.settings.epochs for run in load_runs(tmp_path / "outputs" / "results")} == {1}


@pytest.mark.slow
def test_the_case_study_and_the_error_analysis_run_on_woahs_format_and_hide_the_memes(tmp_path, demo_targets, tiny):
    folder, query = woah_folder(tmp_path / "data", demo_targets), '<b>"$x" = 1'
    values = ["-p", "epochs", 1, "-p", "encoder", tiny, "-p", "query", query, "--profile", "quick"]
    python("memeutils", "run", "--only", "07,08", "--data-dir", folder, *values, cwd=tmp_path)
    study, analysis = (printed(path) for path in sorted((tmp_path / "outputs" / "notebooks").glob("*.ipynb")))
    assert f"Nothing matches \\'{query}\\'" in study and "memes of a search" in study and "(hidden)" in analysis
    assert not any(word in study + analysis for word in ("useless", "lovely"))
    trained = {(run.record["data"]["name"], run.binary) for run in load_runs(tmp_path / "outputs" / "results")}
    assert trained == {("woah-binary", True), ("woah", False)}


def test_an_edited_class_changes_the_scores_and_no_longer_matches_the_library(job, tmp_path, capsys):
    with pytest.raises(AssertionError, match="scores are no longer the library"):
        run_cells("03", {"out_dir": str(tmp_path)}, stop="released", edit=("F.relu(self.W_f2", "F.gelu(self.W_f2"))
    edited = re.findall("L_predict (.....)", capsys.readouterr().out)
    before = re.findall("L_predict (.....)", printed(job / "outputs" / "notebooks" / "03_dismultihate.ipynb"))
    assert len(edited) == len(before) and edited != before


@pytest.mark.parametrize(("number", "setting"), [("03", "mu"), ("04", "visual_gain")])
def test_a_typed_setting_reaches_the_model_that_the_notebook_writes(number, setting, prepared, tmp_path, capsys):
    losses = []
    for value in (0.03, 0.5):
        run_cells(number, {"out_dir": str(tmp_path), "epochs": 1, setting: value, "dropout": 0.2}, stop="same-model")
        shown = capsys.readouterr()
        losses += re.findall("epoch .*", shown.out)
        assert "dropout: this applies under 'Results'" in shown.err and f"{setting} = {value}" in shown.out
    assert len(losses) == len(set(losses)) == 2


def test_a_typed_setting_stands_beside_the_default(outputs, capsys):
    runs = run_cells("03", {"out_dir": outputs, "systems": "dismultihate", "epochs": 1}, start="results")["runs"]
    assert [run.name for run in runs] == ["dismultihate@epochs=1", "dismultihate"]
    assert re.search("of dismultihate@epochs=1 is .* lower than that of dismultihate", capsys.readouterr().out)


def test_a_single_system_gets_its_finding(outputs, capsys):
    run_cells("03", {"out_dir": outputs, "systems": "bert"}, start="results")
    assert "bert scores AUROC" in capsys.readouterr().out


@pytest.mark.parametrize("number", ["03", "05", "06"])
@pytest.mark.parametrize("unfit", [{"systems": "vlbert-w"}, {"dataset": "demo-targets"}], ids=["systems", "data"])
def test_a_notebook_that_does_not_fit_stops_and_trains_nothing(number, unfit, tmp_path):
    with pytest.raises(Skipped):
        run_cells(number, unfit | {"out_dir": str(tmp_path)}, "results" if number == "03" else None)
    assert not (tmp_path / "results").exists()


@pytest.mark.slow
def test_on_a_folder_without_targets_the_job_says_what_it_skips_and_goes_on(tiny, tmp_path):
    own = ["--data-dir", own_folder(tmp_path / "data"), "--profile", "quick", "-p", "encoder", tiny, "-p", "epochs", 1]
    done = python("memeutils", "run", "--only", "04,07,08", *own, "-p", "allow_stand_ins", "true", cwd=tmp_path)
    targets, study, errors = map(printed, sorted((tmp_path / "outputs" / "notebooks").glob("*.ipynb")))
    assert "is skipped. folder has no target" in targets and "is skipped. folder has no target" in study
    assert "test memes wrong" in errors and "unknown parameter" not in done.stderr
    assert done.stderr.count("is skipped. folder has no target") == 2


@pytest.mark.parametrize(("dataset", "system"), [("demo", "constant"), ("demo-targets", "vlbert-w")])
def test_the_error_analysis_looks_into_the_system_that_was_asked_for(dataset, system, outputs, capsys):
    run_cells("08", {"out_dir": outputs, "dataset": dataset, "systems": system})
    assert f"On {dataset}, {system} gets " in capsys.readouterr().out


def test_nbval_checks_most_outputs():
    cells = [cell for path in notebooks().values() for cell in nbformat.read(path, 4).cells if cell.get("outputs")]
    checked = ["nbval-ignore-output" not in cell.metadata.get("tags", []) for cell in cells]
    assert min(np.mean(checked), np.average(checked, weights=[len(cell.outputs) for cell in cells])) >= 0.6


@pytest.mark.slow
def test_papermill_refuses_a_misspelt_parameter(tmp_path):
    done = python("papermill", NOTEBOOKS / "00_data.ipynb", "00.ipynb", "-p", "datadir", "x", cwd=tmp_path, status=1)
    assert "Did you mean 'data_dir'" in done.stderr


@pytest.mark.parametrize("path", notebooks().values(), ids=lambda path: path.name)
def test_committed_notebooks_are_executed_and_small(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert path.stat().st_size < 1_000_000 and all(cell.execution_count for cell in cells)
    assert cells[0].metadata.tags == ["parameters"] and cells[1].source.endswith("\n\nsession = start(globals())")

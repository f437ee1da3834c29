"""What a release promised holds: its names, flags, notebooks and stored work, as `released/pin.py` saved them."""

import json
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pytest
from helpers import python
from released import pin

from memeutils.app.cli import parser
from memeutils.core.files import shipped
from memeutils.evaluation import load_run
from memeutils.prediction import Predictor
from memeutils.settings import Settings, resolve
from memeutils.training import add_system, plan

RELEASE = Path(__file__).parent / "released" / "ba5bd22"
PROMISES, EXPECTED = (json.loads((RELEASE / name).read_text()) for name in ("promises.json", "expected.json"))
ALWAYS = ("03_dismultihate.ipynb", "10_your_model.ipynb")


def assert_kept(thing, promised, where):
    if isinstance(promised, str):
        then, now = promised.split(), pin.arguments(thing)
        usual = [name for name in then if name[0] != "*"]
        if thing is not Settings:  # its 85 arguments are given by name
            assert [name.rstrip("=") for name in now[: len(usual)]] == [name.rstrip("=") for name in usual], where
        assert {name for name in then if name[0] == "*" or name[-1] == "="} <= set(now), where
        assert {name for name in now if name[0] != "*" and name[-1] != "="} <= set(then), where
    elif promised:
        for name, member in promised.items():
            assert_kept(thing if name == "()" else getattr(thing, name), member, f"{where}.{name}")


def test_every_name_imports_with_its_members_and_arguments():
    assert len(PROMISES["names"]) > 80
    for path, promised in PROMISES["names"].items():
        assert_kept(pin.imported(*path.split(":")), promised, path)


def test_every_command_and_flag_stays():
    now = pin.flags(parser())
    assert not [(name, flag) for name, flags in PROMISES["flags"].items() for flag in flags if flag not in now[name]]


def test_every_notebook_keeps_its_name_and_parameters():
    for name, promised in PROMISES["parameters"].items():
        assert promised.items() <= pin.parameters(nbformat.read(shipped("notebooks") / name, 4)).items()


def test_every_setting_and_system_stays():
    values = PROMISES["settings"]
    for settings in (Settings(**values), resolve("cpu", values)):
        assert {name: getattr(settings, name) for name in values} == values
    assert [plan(name, "demo").system for name in PROMISES["systems"]] == PROMISES["systems"]


@pytest.mark.parametrize("system", EXPECTED["systems"])
def test_its_stored_run_and_its_model_over_its_cache_give_the_same_scores(system, tmp_path, monkeypatch):
    expected, run = EXPECTED["systems"][system], load_run(RELEASE / "results" / system / "seed0.json")
    for name, score in expected["metrics"].items():
        assert run.metrics()[name] == pytest.approx(score, nan_ok=True)

    monkeypatch.setenv("MEMEUTILS_CACHE", str(cache := shutil.copytree(RELEASE / "cache", tmp_path / "cache")))
    add_system("product", pin.Product)
    predictor, entries = Predictor(RELEASE / "models" / system), sorted(cache.rglob("*"))
    scores = [list(predictor(RELEASE / name, text)["scores"].values()) for name, text in EXPECTED["captions"].items()]
    assert np.array(scores) == pytest.approx(np.array(expected["scores"]), abs=1e-5)
    computed = {path.parts[-3] for path in set(cache.rglob("*.npz")) - set(entries)}
    assert computed <= {"patches"}  # that stage has been corrected since


@pytest.mark.parametrize("name", PROMISES["parameters"])
def test_its_notebooks_run_unchanged(name, job, tmp_path, request):
    if name not in ALWAYS and not request.config.getoption("--all-released"):
        pytest.skip("--all-released runs this notebook too")
    python("papermill", RELEASE / "notebooks" / name, tmp_path / name, "-p", "out_dir", job / "outputs", cwd=tmp_path)
    cells = [cell for cell in nbformat.read(tmp_path / name, 4).cells if cell.cell_type == "code"]
    assert any(cell.outputs for cell in cells[-2:]) and "Skipped" not in str(cells[3].outputs)

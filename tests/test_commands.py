import importlib.util
import io
import re
import subprocess
import sys
import tomllib
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import command

from memeutils.cli import parser
from memeutils.session import Session
from memeutils.settings import FIELDS

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check nowhere", "no folder or zip at"),
        ("run --dataset multiof", "Did you mean 'multioff'"),
        ("run --dataset fhm", "--data-dir"),
        ("run --profile fast", "quick, cpu, paper"),
        ("run -p epoch 2", "Did you mean 'epochs'"),
        ("run -p epochs many", "Give a whole number"),
        ("run -p mu -1", "at least 0"),
        ("run -p seeds one", "whole numbers"),
        ("run -p systems dismultihat", "Did you mean 'dismultihate'"),
        ("run --only 42", "Unknown notebook"),
        ("run --assets nowhere", "does not exist"),
        ("run -p similar folder", "similar_dir"),
        ("run --dataset demo-targets -p systems dismultihate", "cannot run dismultihate on targets"),
        # These systems pass, so the next mistake is named.
        ("run --dataset demo-targets --only 07,08 -p systems dismultihate,vlbert-w -p similar folder", "similar_dir"),
        ("run --profile paper", "res34_fair_align_multi_7_20190809.pt"),
        ("train --dataset demo --system vlbert-w --profile paper", "vl-bert-large-e2e.model"),
        ("train --dataset demo --system brt", "Did you mean 'bert'"),
        ("train --dataset demo --system vilbert-cc", "needs checkpoint vilbert.pretrained.cc_original.tar.gz"),
        ("train --dataset demo --system bert -p folds 5", "memeutils sweep"),
        ("sweep --systems bert --folds 1", "2 or more"),
        ("run -p folds 5", "memeutils sweep"),
        ("run -p top 0", "from 1 to 6"),
        ("predict nowhere.png --model nowhere", "not a saved model"),
        ("preprocess nowhere.png", "no image at"),
        ("score nowhere.json nowhere.json", "Cannot read"),
    ],
)
def test_a_mistake_exits_2_before_any_work(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed, error = command(capsys, *arguments.split())
    assert (status, printed) == (2, []) and message in error
    assert not list(tmp_path.iterdir())


def test_help_loads_no_heavy_library():
    code = "import sys; from memeutils import cli; cli.parser(); print({'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"


def test_every_dependency_is_pinned_and_every_parameter_documented():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pinned = set(re.findall(r"^([\w-]+)==", (ROOT / "requirements.txt").read_text(), re.M))
    assert {
        re.split("[<>=]", line)[0] for line in project["dependencies"] + project["optional-dependencies"]["test"]
    } <= pinned
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "parameters.md").read_text(encoding="utf-8")))
    assert {*FIELDS, *(field.name for field in fields(Session))} <= documented


def test_opencv_is_the_build_that_needs_no_libgl():
    if not Path(sys.prefix, "memeutils-installed").exists() or sys.platform != "linux":
        pytest.skip("this is not a Linux environment made by run.py")
    import cv2

    assert re.search(r"GUI:\s+NONE", cv2.getBuildInformation())


@pytest.fixture
def installer(tmp_path, monkeypatch):
    """run.py, with pip replaced by a list of its calls."""
    spec = importlib.util.spec_from_file_location("installer", ROOT / "run.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.STAMP, module.PYTHON, module.calls = tmp_path / "stamp", Path(sys.executable), []
    module.VENV, module.works = tmp_path, lambda *arguments: True
    module.nvidia_smi = {"driver_version": [580.65], "compute_cap": [8.6]}.get
    module.pip = lambda *arguments: module.calls.append(" ".join(arguments)) or True
    return module


def test_an_interrupted_install_is_finished_by_the_next_call_and_then_left_alone(installer, capsys):
    working, installer.pip = installer.pip, lambda *arguments: False
    with pytest.raises(SystemExit, match="again"):
        installer.install()
    assert "GB" in capsys.readouterr().err
    installer.pip = working
    installer.install()
    installer.install()
    assert len(installer.calls) == 2 and "opencv-python-headless" in installer.calls[-1]


@pytest.mark.parametrize(
    ("system", "driver", "card", "build"),
    [
        ("linux", [], [], "cpu"),
        ("linux", [580.65], [7.0], "cu126"),
        ("linux", [580.65], [7.5], ""),
        ("linux", [535.1], [8.0], "cu126"),
        ("linux", [570.1], [12.0], "cpu"),
        ("linux", [470.2], [], "cpu"),
        ("win32", [581.1], [8.6], "cu130"),
        ("win32", [560.9], [8.6], "cu126"),
        ("win32", [], [], ""),
    ],
)
def test_each_machine_gets_a_build_of_torch_that_runs_there(
    system, driver, card, build, installer, monkeypatch, capsys
):
    installer.sys = SimpleNamespace(platform=system, stderr=sys.stderr)
    installer.nvidia_smi = {"driver_version": driver, "compute_cap": card}.get
    installer.platform = SimpleNamespace(machine=lambda: "x86_64" if system == "linux" else "AMD64")
    monkeypatch.setattr(installer.urllib.request, "urlopen", lambda *given, timeout: io.BytesIO())
    installer.install()
    assert re.findall(r"torch==[\d.]+\+(\w+)", installer.calls[0]) == ([build] if build else [])
    assert ("install driver 580" in capsys.readouterr().err) == bool(driver and build == "cpu")


@pytest.mark.parametrize(
    ("python", "mac", "processor", "advice"),
    [
        ((3, 14), "15.1", "arm64", "python3.13 run.py"),
        ((3, 10), "15.1", "arm64", "needs one of 3.11, 3.12, 3.13"),
        ((3, 13), "15.1", "x86_64", "conda create"),
        ((3, 12), "13.6", "arm64", "needs macOS 14"),
    ],
)
def test_a_machine_that_the_pins_do_not_fit_is_refused_at_once(python, mac, processor, advice, installer, capsys):
    installer.sys = SimpleNamespace(platform="darwin", version_info=python, stderr=sys.stderr)
    installer.platform = SimpleNamespace(machine=lambda: processor, mac_ver=lambda: [mac], python_version=str)
    assert installer.main([]) == 2 and advice in capsys.readouterr().err and not installer.calls


def test_every_command_and_flag_in_the_manual_is_accepted():
    pages = "".join(page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    lines = re.findall(r"^memeutils ([^#\n]+)", pages, re.M) + re.findall(r"`memeutils (\w+ [^`]*)`", pages)
    table = (ROOT / "docs" / "parameters.md").read_text("utf-8").partition("## Profiles")[0]
    lines += [f"run {flag}" + " X" * (flag != "--allow-stand-ins") for flag in re.findall(r"`(--[\w-]+)`", table)]
    assert len(lines) > 25
    for line in lines:
        parser().parse_args(re.sub(r"[][]", "", line).split())


def test_the_reference_is_the_docstrings():
    made = subprocess.run([sys.executable, ROOT / ".ci" / "reference.py"], capture_output=True, check=True).stdout
    assert made.decode().split() == (ROOT / "docs" / "reference.md").read_text("utf-8").split()

"""`run.py` installs what fits the machine."""

import importlib.util
import io
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[1]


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

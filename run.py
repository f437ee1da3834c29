"""Set up the kit and run it. This file needs only Python 3.11, 3.12 or 3.13.

python run.py [OPTIONS]        the main job; the options are those of `memeutils run`
python run.py test [OPTIONS]   the tests; the options are pytest's
python run.py lab              JupyterLab, on notebook 03
python run.py setup            install only
python run.py setup --models   also fetch every model into weights/, to work offline
"""

import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STAMP = VENV / "memeutils-installed"  # written last, so that an interrupted install is taken up again
PINS = ROOT / "requirements.txt"
WHEELS = "https://download.pytorch.org/whl"
PYTHONS = ("3.11", "3.12", "3.13")  # those that the pinned packages have wheels for
# PyTorch's default build has CUDA 13. Its other build, CUDA 12.6, suits older drivers and cards, but not the newest.
CUDA_13_DRIVER, CUDA_12_DRIVER = 580, 525  # the oldest NVIDIA driver that each runs on
CUDA_13_OLDEST_CARD, CUDA_12_NEWEST_CARD = 7.5, 9.0  # compute capabilities: a V100 has 7.0, and an H100 has 9.0


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def works(*arguments: str) -> bool:
    return PYTHON.exists() and subprocess.run([PYTHON, *arguments], capture_output=True).returncode == 0


def pip(*arguments: str) -> bool:
    command = [str(PYTHON), "-m", "pip", "install", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode == 0


def pinned(name: str) -> str:
    """A package's line in requirements.txt."""
    return next(line for line in PINS.read_text(encoding="utf-8").splitlines() if line.startswith(f"{name}=="))


def default_torch_has_cuda() -> bool:
    return sys.platform == "linux" and platform.machine() == "x86_64"


def refusal() -> str:
    """Why the pinned packages cannot be installed here, and what to do instead. Empty if they can."""
    if "{}.{}".format(*sys.version_info) not in PYTHONS:
        return (
            f"This is Python {platform.python_version()}, and the kit needs one of {', '.join(PYTHONS)}. "
            f"Run this file with one of those, as in: python{PYTHONS[-1]} run.py"
        )
    if sys.platform == "darwin" and platform.machine() != "arm64":
        return (
            "PyTorch no longer has wheels for an Intel Mac, or for a Python that runs as one. conda-forge builds it:\n"
            "  conda create -n memeutils -c conda-forge python=3.12 pytorch torchvision onnxruntime pyarrow pip\n"
            f"  conda activate memeutils && pip install -e {shlex.quote(str(ROOT))} && memeutils run"
        )
    if sys.platform == "darwin" and int(platform.mac_ver()[0].partition(".")[0] or 14) < 14:
        return (
            "The pinned PyTorch needs macOS 14. Without the pins, pip takes an older one that runs here:\n"
            "  python3 -m venv older && older/bin/pip install --prefer-binary "
            f"-e {shlex.quote(str(ROOT))} && older/bin/memeutils run"
        )
    return ""


def nvidia_smi(field: str) -> "list[float]":
    """A version number for each of this machine's NVIDIA cards."""
    if not shutil.which("nvidia-smi"):
        return []
    question = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    answer = subprocess.run(question, capture_output=True, text=True)
    return [float(number) for number in re.findall(r"^\d+\.\d+", answer.stdout or "", re.MULTILINE)]


def torch_build() -> str:
    """The build of PyTorch's own index that suits this machine. Empty if the default one does."""
    drivers = nvidia_smi("driver_version")
    if drivers and platform.machine() in ("x86_64", "AMD64"):
        driver, cards = drivers[0], nvidia_smi("compute_cap") or [CUDA_13_OLDEST_CARD]
        if driver >= CUDA_13_DRIVER and min(cards) >= CUDA_13_OLDEST_CARD:
            return "" if default_torch_has_cuda() else "cu130"
        if driver >= CUDA_12_DRIVER and min(cards) <= CUDA_12_NEWEST_CARD:
            return "cu126"
        say(
            f"No build of PyTorch can use your GPU with NVIDIA's driver {driver:.0f}, so the kit will use the CPU. "
            f"To use the GPU, install driver {CUDA_13_DRIVER} or later, delete {VENV}, and run this again."
        )
    return "cpu" if default_torch_has_cuda() else ""  # the default would bring CUDA for nothing


def install_torch(build: str) -> None:
    """If that fails, the next step takes the default build."""
    wanted = [pinned(name).partition(";")[0].strip() + f"+{build}" for name in ("torch", "torchvision")]
    options = ["--no-deps", "--index-url", f"{WHEELS}/{build}", *wanted]
    try:
        urllib.request.urlopen(f"{WHEELS}/{build}/torch/", timeout=10).close()
        done = pip(*options)
    except OSError:
        done = False
    if not done:
        say(f"PyTorch's {build} build cannot be had, so the default build runs on the CPU.")
        if build != "cpu":
            say(f"To use your GPU, run this later: {PYTHON} -m pip install {' '.join(options[1:])}")


def install() -> None:
    wanted = hashlib.sha256(PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if STAMP.exists() and STAMP.read_text() == wanted and PYTHON.exists():
        return
    STAMP.unlink(missing_ok=True)
    say(f"Installing into {VENV}: 1 GB of packages, or 4 GB with CUDA. The first run adds 2 GB of models.")
    if (
        not works("-m", "pip", "--version")
        and subprocess.run([sys.executable, "-m", "venv", "--clear", VENV], stdout=sys.stderr).returncode
    ):
        sys.exit("Cannot make a virtual environment. On Debian or Ubuntu, install python3-venv and run this again.")
    build = torch_build()
    if build:
        install_torch(build)
    # Some dependencies ask for OpenCV's desktop build, which needs libGL. Both builds write the same files,
    # so the headless one goes in last.
    done = pip("-c", PINS.name, "-e", ".[test]") and pip(
        "--force-reinstall", "--no-deps", pinned("opencv-python-headless")
    )
    if not done:
        sys.exit("The install did not finish (see above). Run the same command again to go on.")
    if not works("-c", "import cv2, torch, torchvision, transformers, memeutils"):
        shutil.rmtree(VENV)
        sys.exit("The environment was damaged, and has been removed. Run the same command again.")
    STAMP.write_text(wanted)


def main(arguments: "list[str]") -> int:
    if refusal():
        say(refusal())
        return 2
    command = arguments[0] if arguments and not arguments[0].startswith("-") else "run"
    options = arguments[1:] if arguments[:1] == [command] else arguments
    commands = {
        "run": ["-m", "memeutils", "run"],
        "test": ["-m", "pytest", "-n", "2", "--dist", "loadgroup"],
        "lab": ["-m", "jupyterlab", "notebooks/03_dismultihate.ipynb", f"--ServerApp.root_dir={ROOT}"],
        "setup": ["-m", "memeutils", "fetch" if "--models" in options else "--version"],
    }
    if command not in commands or arguments in (["-h"], ["--help"]):
        say(("" if command in commands else f"Unknown command {command!r}.\n\n") + (__doc__ or ""))
        return 0 if command in commands else 2
    if command == "lab" and hasattr(os, "geteuid") and os.geteuid() == 0:  # as in most containers
        options = ["--allow-root", *options]
    if command == "setup":
        options = [option for option in options if option != "--models"]
    install()
    path = os.pathsep.join([str(PYTHON.parent), os.environ.get("PATH", "")])
    environment = {**os.environ, "PATH": path, "JUPYTER_PREFER_ENV_PATH": "1"}
    with subprocess.Popen(
        [PYTHON, *commands[command], *options], cwd=None if command in ("run", "setup") else ROOT, env=environment
    ) as child:
        while True:
            try:
                return child.wait()
            except KeyboardInterrupt:  # the child has had it too, and ends in its own way
                continue


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command again to go on.")

"""Set up the kit and run it. This file needs only Python 3.11 or later.

python run.py [OPTIONS]        the main job; the options are those of `memeutils run`
python run.py test [OPTIONS]   the tests; the options are pytest's
python run.py lab              JupyterLab, on notebook 03
python run.py setup            install only
python run.py setup --models   also fetch every model into weights/, to work offline
"""

import hashlib
import os
import platform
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
CPU_WHEELS = "https://download.pytorch.org/whl/cpu"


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


def wants_cpu_torch() -> bool:
    """True if the default build would bring CUDA for nothing, and PyTorch's own CPU builds can be reached."""
    if not default_torch_has_cuda() or (
        shutil.which("nvidia-smi") and subprocess.run("nvidia-smi", capture_output=True).returncode == 0
    ):
        return False
    try:
        urllib.request.urlopen(f"{CPU_WHEELS}/torch/", timeout=10).close()
    except OSError:
        say("PyTorch's CPU builds cannot be reached, so the larger default build is used. It runs on a CPU too.")
        return False
    return True


def install() -> None:
    wanted = hashlib.sha256(PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if STAMP.exists() and STAMP.read_text() == wanted and PYTHON.exists():
        return
    STAMP.unlink(missing_ok=True)
    cpu_torch = wants_cpu_torch()
    size = "4 GB" if default_torch_has_cuda() and not cpu_torch else "1 GB"
    say(f"Installing into {VENV}: about {size} of packages. The first run then downloads about 2 GB of models.")
    if (
        not works("-m", "pip", "--version")
        and subprocess.run([sys.executable, "-m", "venv", "--clear", VENV], stdout=sys.stderr).returncode
    ):
        sys.exit("Cannot make a virtual environment. On Debian or Ubuntu, install python3-venv and run this again.")
    if cpu_torch:  # if this fails, the next step takes the default build
        builds = [pinned(name).partition(";")[0].strip() + "+cpu" for name in ("torch", "torchvision")]
        pip("--no-deps", "--index-url", CPU_WHEELS, *builds)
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


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (this file is what an older Python would run)
        say(f"This is Python {platform.python_version()}. Run this file with Python 3.11 or later.")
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

"""Whole commands, each timed in a process of its own: the start-up, the main job, and the kit's speed tricks."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import pandas as pd

from benchmarks.tricks import TRICKS
from memeutils.core.cache import cache_dir
from memeutils.core.messages import UserError
from memeutils.preprocess import Pipeline
from memeutils.session import Session

THIS_CHECKOUT = Path(__file__).resolve().parents[1]
NEEDED_BY_THE_JOB = ("memeutils", "notebooks", "results")
PREDICTED_IMAGES = 12
PREPROCESSED_IMAGES = 48


def time_python(*arguments: Any, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> float:
    """Run Python with these arguments, and return the seconds that it took."""
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, env=env, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


@contextmanager
def empty_cache(keep_phrases: bool = False) -> Iterator[Path]:
    """Use a new cache. It may keep the entities' phrases, which are embedded once for any number of memes."""
    phrases = cache_dir() / "phrase"
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, MEMEUTILS_CACHE=folder):
        if keep_phrases and phrases.is_dir():
            shutil.copytree(phrases, cache_dir() / "phrase")
        yield Path(folder)


def start() -> pd.DataFrame:
    """Time each way to start, and keep the best of three tries."""
    commands = {
        "python alone": ["-c", ""],
        "import memeutils": ["-c", "import memeutils"],
        "memeutils --help": ["-m", "memeutils", "--help"],
    }
    return pd.DataFrame({"s": {name: min(time_python(*words) for _ in range(3)) for name, words in commands.items()}})


def tricks(session: Session) -> pd.DataFrame:
    """Time a whole command, start-up and all, with each trick and without it."""
    data = session.data
    images = [meme.image for meme in data.splits["train"][:PREPROCESSED_IMAGES]]
    source = ["--dataset", data.name, "--data-dir", session.data_dir]
    options = ["--profile", session.profile]
    for name, value in session.overrides.items():
        options += ["-p", name, value]
    Pipeline(session.settings).prepare_all(data.memes)

    def seconds(program: list[str], command: str) -> float:
        if command == "preprocess":
            with empty_cache(keep_phrases=True):
                return time_python("-m", *program, command, *images, *options)
        with tempfile.TemporaryDirectory() as out:
            return time_python("-m", *program, *command.split(), *source, *options, "--out", out)

    rows = {}
    for name, trick in TRICKS.items():
        with_it = seconds(["memeutils"], trick.job)
        without = seconds(["benchmarks.tricks", name], trick.job)
        rows[name] = {"job": trick.job, "with, s": with_it, "without, s": without, "saved": 1 - with_it / without}
    return pd.DataFrame.from_dict(rows, orient="index")


def checked_checkout(folder: Path) -> Path:
    for name in NEEDED_BY_THE_JOB:
        if not (folder / name).is_dir():
            raise UserError(f"{folder} has no folder {name}. Give --beside a checkout of memeutils.")
    return folder


def job(other: Path | None) -> pd.DataFrame:
    """Time the main job on the demo set, for this checkout and perhaps another, such as the last release.

    The models are already downloaded. Each side has a cache of its own, which starts empty.
    """
    checkouts = {"this": THIS_CHECKOUT, "other": other} if other else {"this": THIS_CHECKOUT}
    table = pd.DataFrame()
    for side, checkout in checkouts.items():
        with tempfile.TemporaryDirectory() as folder:
            for name in NEEDED_BY_THE_JOB:  # a copy is run, so that not even bytecode is written into the checkout
                shutil.copytree(
                    checkout / name, Path(folder, "code", name), ignore=shutil.ignore_patterns("__pycache__")
                )
            table[side] = pd.Series(_time_the_job(Path(folder)))
    if other:
        table["ratio"] = table["this"] / table["other"]
    return table


def _time_the_job(folder: Path) -> dict[str, float]:
    """Run the commands of the code in `folder/code`. All that they write goes under `folder`."""
    own_choices = ("GOMP_SPINCOUNT", "KMP_BLOCKTIME")  # each side sets these for itself
    environment = {name: value for name, value in os.environ.items() if name not in own_choices}
    environment["PYTHONPATH"] = str(folder / "code")
    out = folder / "outputs"

    def seconds(*words: Any, cache: str = "cache", **variables: str) -> float:
        variables["MEMEUTILS_CACHE"] = str(folder / cache)
        return time_python("-m", "memeutils", *words, cwd=folder, env=environment | variables)

    found = {"the main job, s": seconds("run"), "the same again, s": seconds("run")}
    sizes = {file.stat().st_ino: file.stat().st_size for file in out.rglob("*") if file.is_file()}
    found["its output folder, MB"] = sum(sizes.values()) / 1e6  # a hard link counts once
    found["notebook 03 alone, s"] = seconds("run", "--only", "03", "--out", "alone", cache="another")

    # To this cache every image is new, but the phrases, which are embedded only once, are not.
    for phrases in folder.glob("cache/*/phrase"):
        shutil.copytree(phrases, folder / "new" / phrases.relative_to(folder / "cache"))
    images = sorted(folder.glob("cache/*/demo/*/test*.png"))
    predict = ["predict", "--model", out / "models" / "demo" / "quick" / "dismultihate" / "seed0"]
    one = seconds(*predict, images[0], cache="new", OMP_NUM_THREADS="1")
    several = seconds(*predict, *images[1 : 2 + PREDICTED_IMAGES], cache="new", OMP_NUM_THREADS="1")
    each_image = (several - one) / PREDICTED_IMAGES
    found["predict on one thread, each image, s"] = each_image
    found["its start-up, s"] = one - each_image

    train = ["train", "--system", "dismultihate", "-p", "epochs", 30, "--out"]
    alone = seconds(*train, "idle")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            found["training beside a busy program, times slower"] = seconds(*train, "busy") / alone
        finally:
            busy.kill()
    return found

"""Whole commands on the demo set, timed for this checkout and for another, such as the last release."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

HERE = Path(__file__).parents[3]
IMAGES = 12


def beside(other: Path | None) -> pd.DataFrame:
    """The models are already downloaded. Each side has a cache of its own, which starts empty."""
    sides = {"this": HERE} | ({"other": other.resolve()} if other else {})
    table = pd.DataFrame({name: _measured(checkout) for name, checkout in sides.items()})
    return table.assign(ratio=table["this"] / table["other"]) if other else table


def _measured(checkout: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = Path(scratch), Path(scratch, "outputs")

        def seconds(*words: Any, cache: str = "cache", **more: str) -> float:
            environment = os.environ | {"PYTHONPATH": str(checkout), "MEMEUTILS_CACHE": str(folder / cache)} | more
            for name in ("GOMP_SPINCOUNT", "KMP_BLOCKTIME"):  # each side sets its own
                environment.pop(name, None)
            start = time.perf_counter()
            command = [sys.executable, "-m", "memeutils", *map(str, words)]
            subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)
            return time.perf_counter() - start

        found = {"the main job, s": seconds("run"), "the same again, s": seconds("run")}
        files = {(status := file.stat()).st_ino: status.st_size for file in out.rglob("*") if file.is_file()}
        found["its output folder, MB"] = sum(files.values()) / 1e6  # a hard link counts once
        found["notebook 03 alone, s"] = seconds("run", "--only", "03", "--out", "alone", cache="another")

        images = sorted(folder.glob("cache/*/demo/*/test*.png"))
        shutil.copytree(folder / "cache", folder / "new", ignore=_all_but_phrases)
        predict = ["predict", "--model", out / "models" / "demo" / "quick" / "dismultihate" / "seed0"]
        one, more = (
            seconds(*predict, *part, cache="new", OMP_NUM_THREADS="1") for part in (images[:1], images[1 : 2 + IMAGES])
        )
        found["predict on one thread, each image, s"] = (more - one) / IMAGES
        found["its start-up, s"] = one - (more - one) / IMAGES

        train = ["train", "--system", "dismultihate", "-p", "epochs", 30, "--out"]
        alone = seconds(*train, "idle")
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                found["training beside a busy program, times slower"] = seconds(*train, "busy") / alone
            finally:
                busy.kill()
        return found


def _all_but_phrases(folder: str, names: list[str]) -> list[str]:
    """What to leave out of a copy of the cache, so that every image is new to it. Phrases are embedded only once."""
    return [name for name in names if name != "phrase"] if "demo" in names else []

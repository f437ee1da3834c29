"""How time and memory grow with the number of memes. `python -m benchmarks.scale FOLDER` measures one folder.

Running the picture networks on 12,000 memes would take hours, and costs the same for each meme. So they run on three
memes, which loads them all, and every other meme is given a copy of the first one's cache entries under its own key.
All that could grow with the size is real: the audit, the duplicate search, the cache, the prepared memes, training and
the scores.
"""

import json
import random
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import pandas as pd
from PIL import Image

from benchmarks.commands import empty_cache
from memeutils.core import cache
from memeutils.data import Meme, audit_dataset
from memeutils.data.duplicates import duplicate_groups, signatures
from memeutils.preprocess import Pipeline, stages
from memeutils.settings import Settings
from memeutils.training.plan import plan
from memeutils.training.train import train_or_reuse

KINDS = {  # two sizes, the classes, and the share of the memes that stand on one picture
    "different pictures": ((1200, 12_000), 2, 0.0),
    "half on one template": ((1200, 6000), 2, 0.5),
    "200 classes": ((1200, 4000), 200, 0.0),
}


def scale(settings: Settings, meme: Meme) -> pd.DataFrame:
    """Measure generated memes of each kind at two sizes, each in a process of its own."""
    Pipeline(settings).prepare_all([meme])  # this embeds the entities' phrases
    rows = {}
    for kind, (sizes, classes, on_one_template) in KINDS.items():
        for count in sizes:
            with empty_cache(keep_phrases=True) as folder:
                write_memes(folder / "data", count, classes, round(on_one_template * count))
                printed = subprocess.check_output([sys.executable, "-m", "benchmarks.scale", folder / "data"])
            rows[f"{kind}, {count}"] = json.loads(printed)
        small, large = (rows[f"{kind}, {count}"] for count in sizes)
        rows[f"{kind}, ratio"] = {name: large[name] / small[name] for name in large}
    return pd.DataFrame.from_dict(rows, orient="index")


def write_memes(folder: Path, count: int, classes: int, on_one_template: int) -> None:
    rng = random.Random(0)
    lines = ["image,text,label"]
    folder.mkdir()
    template = rng.randbytes(192)
    for number in range(count):
        picture = Image.frombytes("RGB", (8, 8), template if number < on_one_template else rng.randbytes(192))
        picture.resize((160, 160)).save(folder / f"{number}.jpg", comment=str(number))
        words = rng.choices(["cat", "coffee", "rocket", "again", "monday", "so", "very", "awful"], k=12)
        lines.append(f"{number}.jpg,{' '.join(words)} {number},{number % classes}")
    (folder / "memes.csv").write_text("\n".join(lines), encoding="utf-8")


def peak_gigabytes() -> float:
    if sys.platform == "win32":
        return float("nan")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def measure_folder(folder: str) -> dict[str, float]:
    seconds = {}
    first: dict[str, cache.Entry] = {}  # the first meme's entry for each stage

    def step(name: str, work: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = work()
        seconds[name] = time.perf_counter() - start
        return result

    def copied(stage: str, key: str, compute: Callable[[], cache.Entry]) -> cache.Entry:
        return first.setdefault(stage, cache.cached(stage, key, lambda: first.get(stage) or compute()))

    data = step("audit", lambda: audit_dataset("folder", folder)).usable()
    hashes = signatures(data.memes)
    step("duplicate search", lambda: duplicate_groups(data.memes, hashes))
    spec = plan("dismultihate", data.name, "cpu", 0, {"epochs": 1, "epoch_steps": len(data.memes) // 400})
    pipeline = Pipeline(spec.settings)
    pipeline.prepare_all([replace(meme, caption=None) for meme in data.memes[:3]])
    with mock.patch.object(stages, "cached", copied):
        step("cache and assembly", lambda: pipeline.prepare_all(data.memes))
    run = step("training and predicting", lambda: train_or_reuse(spec, data, cache.cache_dir() / "out"))
    step("scores", lambda: [run.metrics(split) for split in ("val", "test")])
    each = {f"{name}, ms each": 1000 * total / len(data.memes) for name, total in seconds.items()}
    return each | {"peak GB": peak_gigabytes()}


if __name__ == "__main__":
    print(json.dumps(measure_folder(sys.argv[1])))

"""One side of the benchmark of size: `python -m benchmarks.scale FOLDER` prints its figures as JSON.

Running the picture networks on 12,000 memes would take hours, and costs the same for each meme. So they run on three
memes, which loads them all, and every other meme is given a copy of the first one's cache entries under its own key.
All that could grow with the size is real: the audit, the duplicate search, the cache, the prepared memes, training and
the scores.
"""

import json
import random
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

from PIL import Image

from memeutils.core import cache
from memeutils.data import audit_dataset
from memeutils.data.duplicates import duplicate_groups, signatures
from memeutils.preprocess import Pipeline, clock
from memeutils.training.plan import plan
from memeutils.training.train import train_or_reuse

KINDS = {  # two sizes, the classes, and the share of the memes that stand on one picture
    "different pictures": ((1200, 12_000), 2, 0.0),
    "half on one template": ((1200, 6000), 2, 0.5),
    "200 classes": ((1200, 4000), 200, 0.0),
}


def write_memes(folder: Path, count: int, classes: int, on_one_template: int) -> None:
    rng, lines = random.Random(0), ["image,text,label"]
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


def main(folder: str) -> dict[str, float]:
    seconds, first = {}, dict[str, cache.Entry]()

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
    experiment = plan("dismultihate", data.name, "cpu", 0, {"epochs": 1, "epoch_steps": len(data.memes) // 400})
    pipeline = Pipeline(experiment.settings)
    pipeline.prepare_all([replace(meme, caption=None) for meme in data.memes[:3]])
    with mock.patch.object(clock, "cached", copied):
        step("cache and assembly", lambda: pipeline.prepare_all(data.memes))
    run = step("training and predicting", lambda: train_or_reuse(experiment, data, cache.cache_dir() / "out"))
    step("scores", lambda: [run.metrics(split) for split in ("val", "test")])
    return {f"{name}, ms each": 1000 * s / len(data.memes) for name, s in seconds.items()} | {
        "peak GB": peak_gigabytes()
    }


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))

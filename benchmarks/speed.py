"""The benchmark: the kit beside the plain recipe, on the same memes in the same run. `docs/speed.md` has the method."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from benchmarks.plain import Found, PlainPreprocessing, plain_training
from benchmarks.quality import word_f1
from benchmarks.scale import KINDS, write_memes
from benchmarks.tricks import TRICKS
from memeutils.core.cache import cache_dir
from memeutils.core.devices import pick_device, use_bfloat16
from memeutils.core.files import digest
from memeutils.data import Meme
from memeutils.data.splits import subsample
from memeutils.preprocess import Pipeline, Prepared
from memeutils.session import Session
from memeutils.training.build import new_network
from memeutils.training.inputs import training_data
from memeutils.training.loop import fit
from memeutils.training.plan import plan
from memeutils.training.train import labelled

MEMES, PAPER_MEMES = 16, 64


def machine() -> str:
    device = pick_device()
    half = "with" if use_bfloat16("auto", device) else "without"
    return f"{platform.machine()}, {torch.get_num_threads()} threads, {device} {half} bfloat16"


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


@contextmanager
def empty_cache(vocabulary: bool = False) -> Iterator[Path]:
    """It may keep the entities' vocabulary, which is embedded once for any number of memes."""
    before, phrases = dict(os.environ), cache_dir() / "phrase"
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MEMEUTILS_CACHE"] = folder
        try:
            if vocabulary and phrases.is_dir():
                shutil.copytree(phrases, cache_dir() / "phrase")
            yield Path(folder)
        finally:
            os.environ.clear()
            os.environ.update(before)


def preprocessing(session: Session) -> pd.DataFrame:
    """Seconds for each meme. Both sides load their networks beforehand, on memes that are not timed."""
    memes = sorted(session.data.splits["train"], key=lambda meme: digest("benchmark", meme.id))
    memes, warm_up = memes[:MEMES], memes[-1]
    pipeline, plain, rows = Pipeline(session.settings), PlainPreprocessing(session.settings), {}
    plain(warm_up.image, None)
    with empty_cache():
        pipeline.prepare(warm_up.image)
        for each in (pipeline.backends, plain.use):  # that meme may have no face
            each.emotion([face := Image.new("RGB", (48, 48))])
            each.demographics.tag(each.demographics.describe([face]))
    for name, given in {"captions given": memes, "text read": [replace(meme, caption=None) for meme in memes]}.items():
        slow, theirs = timed(list, (plain(meme.image, meme.caption) for meme in given))
        with empty_cache():
            fast, prepared = timed(pipeline.prepare_all, given)
        rows[name] = {"plain, s": slow / len(memes), "kit, s": fast / len(memes), "ratio": slow / fast}
        rows[name] |= _agreement(theirs, list(prepared.values()), memes)
    return pd.DataFrame.from_dict(rows, orient="index")


def _agreement(theirs: Sequence[Found], prepared: Sequence[Prepared], memes: Sequence[Meme]) -> dict[str, float]:
    """What the shortcuts cost: the share of the plain recipe's tags that the kit gives too, and each side's reading."""
    ours = [
        Found(one.caption, {*sum(one.entities, ())}, {*one.region_names}, {(p.race, p.gender) for p in one.people})
        for one in prepared
    ]
    figures = {}
    for kind in ("entities", "objects", "people"):
        kept = [tag in getattr(b, kind) for a, b in zip(theirs, ours, strict=True) for tag in getattr(a, kind)]
        figures[f"{kind} kept"] = sum(kept) / len(kept) if kept else np.nan
    for side, found in {"plain": theirs, "kit": ours}.items():
        scores = [word_f1(one.text, meme.caption or "") for one, meme in zip(found, memes, strict=True)]
        figures[f"word F1, {side}"] = float(np.mean(scores))
    return figures


def _training(session: Session, profile: str, memes: int, more: Mapping[str, Any]) -> pd.DataFrame:
    """DisMultiHate from the same weights on the same prepared memes, with validation after each epoch."""
    data, rows = subsample(session.data, memes), {}
    inputs = training_data(plan("dismultihate", data.name, session.profile, 0, session.overrides), data)
    for seed in [item.seed for item in session.plan(["dismultihate"], data)]:
        settings, row = (
            plan("dismultihate", data.name, profile, seed, {**session.overrides, **more}).settings,
            dict[str, float](),
        )
        for side, chosen in {"plain": replace(settings, trained_layers=0, freeze_words=False), "kit": settings}.items():
            torch.manual_seed(seed)
            network = new_network("dismultihate", chosen, [0.5] * len(data.outputs))
            network.model.to(pick_device(settings.device))
            train, val = (labelled(network, inputs, data.splits[split], seed) for split in ("train", "val"))
            if side == "plain":
                seconds, best = timed(plain_training, network, train, val)
            else:
                seconds, history = timed(fit, network, train, val, seed, "kit")
                best = max(epoch["val_auroc"] for epoch in history.curves)
            row |= {f"{side}, s": seconds, f"validation AUROC, {side}": best}
        rows[f"seed {seed}, {len(train.examples)} training memes"] = row | {"ratio": row["plain, s"] / row["kit, s"]}
    return pd.DataFrame.from_dict(rows, orient="index")


def training(session: Session) -> pd.DataFrame:
    return _training(session, session.profile, 0, {})


def paper(session: Session) -> pd.DataFrame:
    """One epoch of BERT-base on about one batch: enough for the pace, and too little for a score."""
    return _training(session, "paper", PAPER_MEMES * 5 // 3, {"epochs": 1, "choose_epoch": "last"}).filter(
        regex="s$|ratio"
    )


def _python(*arguments: Any) -> tuple[float, str]:
    command = [sys.executable, *map(str, arguments)]
    seconds, done = timed(lambda: subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True))
    return seconds, done.stdout


def start(session: Session) -> pd.DataFrame:
    commands = {"python alone": ["-c", ""], "import memeutils": ["-c", "import memeutils"]}
    commands["memeutils --help"] = ["-m", "memeutils", "--help"]
    return pd.DataFrame({"s": {name: min(_python(*words)[0] for _ in range(3)) for name, words in commands.items()}})


def scale(session: Session) -> pd.DataFrame:
    """Generated memes of each kind at two sizes, each in a process of its own. See `scale.py`."""
    Pipeline(session.settings).prepare_all(session.data.memes[:1])
    rows = {}
    for kind, (sizes, classes, on_one_template) in KINDS.items():
        for count in sizes:
            with empty_cache(vocabulary=True) as folder:
                write_memes(folder / "data", count, classes, round(on_one_template * count))
                rows[f"{kind}, {count}"] = json.loads(_python("-m", "benchmarks.scale", folder / "data")[1])
        small, large = (rows[f"{kind}, {count}"] for count in sizes)
        rows[f"{kind}, ratio"] = {name: large[name] / small[name] for name in large}
    return pd.DataFrame.from_dict(rows, orient="index")


def tricks(session: Session) -> pd.DataFrame:
    """Whole commands, start-up and all, with each trick and without it."""
    data, rows = session.data, {}
    images = [meme.image for meme in data.splits["train"][: 3 * MEMES]]
    options = ["--profile", session.profile, *(word for pair in session.overrides.items() for word in ("-p", *pair))]
    source = ["--dataset", data.name, "--data-dir", session.data_dir]
    Pipeline(session.settings).prepare_all(data.memes)

    def seconds(program: list[str], job: list[str], folder: Path) -> float:
        if job == ["preprocess"]:
            with empty_cache(vocabulary=True):
                return _python("-m", *program, *job, *images, *options)[0]
        return _python("-m", *program, *job, *source, *options, "--out", tempfile.mkdtemp(dir=folder))[0]

    with tempfile.TemporaryDirectory() as folder:
        for name, trick in TRICKS.items():
            sides = {"with, s": ["memeutils"], "without, s": ["benchmarks.tricks", name]}
            row = {side: seconds(program, trick.job.split(), Path(folder)) for side, program in sides.items()}
            rows[name] = {"job": trick.job, **row, "saved": 1 - row["with, s"] / row["without, s"]}
    return pd.DataFrame.from_dict(rows, orient="index")


BENCHMARKS = {each.__name__: each for each in (preprocessing, training, paper, start, scale, tricks)}

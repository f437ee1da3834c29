"""The kit's speed beside the plain recipe, on the same memes in the same run. `docs/speed.md` has the method."""

import platform
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from benchmarks.commands import empty_cache
from benchmarks.plain import Found, PlainPreprocessing, plain_training
from benchmarks.quality import word_f1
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

MEMES = 16  # that are preprocessed
PAPER_MEMES = 106  # of which 64, which is one batch, are training memes


def machine() -> str:
    device = pick_device()
    has_bfloat16 = "with" if use_bfloat16("auto", device) else "without"
    return f"{platform.machine()}, {torch.get_num_threads()} threads, {device} {has_bfloat16} bfloat16"


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def preprocessing(session: Session) -> pd.DataFrame:
    """Time the preprocessing of a meme. Both sides load their networks beforehand, on memes that are not timed."""
    memes = sorted(session.data.splits["train"], key=lambda meme: digest("benchmark", meme.id))
    memes, warm_up = memes[:MEMES], memes[-1]
    pipeline = Pipeline(session.settings)
    plain = PlainPreprocessing(session.settings)
    plain(warm_up.image, None)
    with empty_cache():
        pipeline.prepare(warm_up.image)
        face = Image.new("RGB", (48, 48))  # that meme may have none
        for backends in (pipeline.backends, plain.use):
            backends.emotion([face])
            backends.demographics.tag(backends.demographics.describe([face]))
    rows = {}
    for name, given in {"captions given": memes, "text read": [replace(meme, caption=None) for meme in memes]}.items():
        slow, theirs = timed(list, (plain(meme.image, meme.caption) for meme in given))
        with empty_cache():
            fast, prepared = timed(pipeline.prepare_all, given)
        rows[name] = {"plain, s": slow / len(memes), "kit, s": fast / len(memes), "ratio": slow / fast}
        rows[name] |= _agreement(theirs, list(prepared.values()), memes)
    return pd.DataFrame.from_dict(rows, orient="index")


def _agreement(theirs: Sequence[Found], prepared: Sequence[Prepared], memes: Sequence[Meme]) -> dict[str, float]:
    """Measure what the shortcuts cost: the share of the plain recipe's tags that the kit keeps, and the word F1."""
    ours = []
    for meme in prepared:
        entities = {name for patch in meme.entities for name in patch}
        people = {(person.race, person.gender) for person in meme.people}
        ours.append(Found(meme.caption, entities, set(meme.region_names), people))
    figures = {}
    for kind in ("entities", "objects", "people"):
        kept = []
        for plain, kit in zip(theirs, ours, strict=True):
            kept += [tag in getattr(kit, kind) for tag in getattr(plain, kind)]
        figures[f"{kind} kept"] = sum(kept) / len(kept) if kept else np.nan
    for side, found in {"plain": theirs, "kit": ours}.items():
        scores = [word_f1(one.text, meme.caption or "") for one, meme in zip(found, memes, strict=True)]
        figures[f"word F1, {side}"] = float(np.mean(scores))
    return figures


def _training(session: Session, profile: str, memes: int, more: Mapping[str, Any]) -> pd.DataFrame:
    """Train DisMultiHate from the same weights on the same prepared memes, with validation after each epoch."""
    data = subsample(session.data, memes)
    rows = {}
    inputs = training_data(plan("dismultihate", data.name, session.profile, 0, session.overrides), data)
    for seed in [item.seed for item in session.plan(["dismultihate"], data)]:
        settings = plan("dismultihate", data.name, profile, seed, {**session.overrides, **more}).settings
        row: dict[str, float] = {}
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
    """Time one epoch of BERT-base on about one batch, which is enough for the pace and too little for a score."""
    table = _training(session, "paper", PAPER_MEMES, {"epochs": 1, "choose_epoch": "last"})
    return table[["plain, s", "kit, s", "ratio"]]

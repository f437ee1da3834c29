"""Telling a difference from noise. There are two kinds of luck: which memes are in the test split, and the seed.

A paired bootstrap over duplicate groups measures the first. The second is the spread between seeds, less the part of
it that the bootstrap has already counted. Their sum gives a t interval. Where two systems share seeds, the
spread is that of their differences, seed by seed. `simulation.py` checks the coverage.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import t

from memeutils.core.messages import UserError
from memeutils.evaluation.contrasts import contrast
from memeutils.evaluation.metrics import interval
from memeutils.evaluation.types import Run

ALPHA = 0.05
DETECTABLE = 2.8  # standard errors that a true difference must span to be found 4 times in 5, at the 5 % level
Seeds = Sequence[Run]  # one system's runs


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    error: float  # the standard error
    p: float  # against zero


def estimate(first: np.ndarray, second: np.ndarray | None = None, shared: int = 0) -> Estimate:
    """A system's mean score, or that less another's. Each is (seeds, draws), with the split itself as draw 0.

    The first `shared` rows of both are of the same seeds.
    """
    sides = [first] if second is None else [first, -second]
    usable = np.isfinite(np.vstack(sides)).all(axis=0)
    if not usable[0]:
        return Estimate(*[np.nan] * 5)
    terms = [side[:, usable] / len(side) for side in sides]  # the estimate is the sum of all these rows
    mean, shared = np.vstack(terms).sum(axis=0), shared if shared > 1 else 0
    samples = [(rows, len(rows) - shared) for rows in terms]  # rows that vary alike, and how many such the sum has
    pairs = np.sum([rows[:shared] for rows in terms], axis=0)
    variance, noise = mean[1:].var(), 0.0
    for rows, count in (sample for sample in [*samples, (pairs, shared)] if len(sample[0]) > 1):
        between = count * rows[:, 0].var(ddof=1)
        counted = count * (rows - rows.mean(axis=0))[:, 1:].var(axis=1).sum() / (len(rows) - 1)
        variance += (added := max(0.0, between - counted))
        # Pairs give one small sample and not two. Unless half of its spread counts as unsure, coverage falls to 93 %.
        noise += max(added, between / 2 * (rows is pairs)) * between / (len(rows) - 1)
    value, error = float(mean[0]), float(np.sqrt(variance))
    freedom = variance**2 / noise if noise else np.inf  # Satterthwaite's, for the part that the seeds add
    reach = error * t.ppf(1 - ALPHA / 2, freedom)
    p = 2 * t.sf(abs(value) / error, freedom) if error > 1e-12 else float(abs(value) < 1e-12)
    return Estimate(value, value - reach, value + reach, error, float(p))


def holm(p: Sequence[float]) -> np.ndarray:
    """p values, corrected for how many there are. One that is missing counts as 1.

    statsmodels' gives the same, but collects the garbage on every call, which takes a second beside torch.
    """
    known = np.nan_to_num(np.array(p, float), nan=1.0)
    order = np.argsort(known)
    return np.maximum.accumulate(known[order] * np.arange(len(p), 0, -1)).clip(max=1)[np.argsort(order)]


def draws(runs: Seeds, metric: str, split: str = "test") -> np.ndarray:
    """Every run is scored on the same resamples, which is what makes a comparison paired."""
    return np.array([run.resampled(split)[metric] for run in runs])


def mean_score(runs: Seeds, metric: str, split: str = "test") -> dict[str, float]:
    """Like `Run.metrics`, for the mean over seeds, and with their standard deviation as `spread`."""
    scores, floor = draws(runs, metric, split), runs[0].metrics(split)[metric]["floor"]
    if len(runs) == 1:
        return interval(scores[0]) | {"floor": floor, "spread": np.nan}
    value, low, high, *_ = estimate(scores)
    return {
        "value": value,
        "low": max(low, 0),
        "high": min(high, 1),
        "floor": floor,
        "spread": scores[:, 0].std(ddof=1),
    }


def check_same_memes(runs: Sequence[Run], split: str = "test") -> None:
    for run in runs[1:]:
        same = run.ids(split) == runs[0].ids(split) and np.array_equal(run.gold(split), runs[0].gold(split))
        if not same or run.record["data"]["name"] != runs[0].record["data"]["name"]:
            one, other = (f"{x.experiment.name} on {x.record['data']['name']}" for x in (run, runs[0]))
            raise UserError(
                f"{one} was scored on other memes or labels than {other}. Give runs of one data set and one way of "
                "splitting it, or use `compare`, which keeps them apart."
            )


def shared_seeds(first: Seeds, second: Seeds) -> list[int]:
    """Those that each side has once."""
    ours, theirs = ([run.experiment.seed for run in side] for side in (first, second))
    return [seed for seed in ours if ours.count(seed) == theirs.count(seed) == 1]


def difference(first: Seeds, second: Seeds, metric: str, split: str = "test") -> Estimate:
    check_same_memes([*first, *second], split)
    shared = shared_seeds(first, second)
    ours, theirs = (
        draws(sorted(side, key=lambda run: (run.experiment.seed not in shared, run.experiment.seed)), metric, split)
        for side in (first, second)
    )
    return estimate(ours, theirs, len(shared))


def differences(pairs: Mapping[str, tuple[Seeds, Seeds]], metric: str, split: str = "test") -> pd.DataFrame:
    """For each named pair, the first's score less the second's, in points. `corrected p` allows for their number."""
    found = [difference(first, second, metric, split) for first, second in pairs.values()]
    table = pd.DataFrame(found, index=list(pairs), columns=Estimate._fields, dtype=float).rename(
        columns={"value": "difference"}
    )
    table[["difference", "low", "high", "error"]] *= 100
    table["corrected p"] = holm(table["p"])
    table["differs"] = table["corrected p"] < ALPHA
    table["detectable"] = DETECTABLE * table.pop("error")
    table["seeds"] = [f"{len(first)}, {len(second)}" for first, second in pairs.values()]
    table["sides differ in"] = [contrast(*pair) for pair in pairs.values()]
    return table


def differences_from(systems: Mapping[str, Seeds], reference: str, metric: str) -> pd.DataFrame:
    """One system's score less that of each of the others."""
    return differences(
        {name: (systems[reference], runs) for name, runs in systems.items() if name != reference}, metric
    )


def detectable_accuracy(memes: int, disagreement: float = 0.25) -> float:
    """From a test set's size alone, for two systems that disagree on that share of it. Seeds are not counted."""
    return DETECTABLE * float(np.sqrt(disagreement / memes))


def pool_folds(runs: Sequence[Run]) -> list[Run]:
    """Each whole cross-validation as one run, in which every meme is a test meme once. Other runs stay as they are."""
    folds: dict[tuple[Any, ...], list[Run]] = {}
    for run in (run for run in runs if run.experiment.settings.fold):
        slug = ",".join(part for part in run.experiment.slug.split(",") if not part.startswith("fold="))
        whole = replace(run.experiment, slug=slug, settings=replace(run.experiment.settings, fold=0))
        same = whole.settings if "~" in slug else slug  # 0.1.0 stored a long slug cut short, with a hash of the rest
        key = (whole.system, whole.profile, whole.seed, same, run.record["data"]["fingerprint"])
        folds.setdefault(key, []).append(replace(run, experiment=whole))
    pooled = []
    for parts in (parts for parts in folds.values() if len(parts) == parts[0].experiment.settings.folds):
        parts = [run.only(run.rows("test")) for run in parts]
        predictions = pd.concat([run.predictions for run in parts], ignore_index=True)
        arrays = {name: np.concatenate([run.arrays[name] for run in parts]) for name in parts[0].arrays}
        arrays["thresholds"] = np.vstack([np.full((len(run.predictions), 1), run.threshold) for run in parts])
        arrays["folds"] = np.concatenate([np.full(len(run.predictions), fold) for fold, run in enumerate(parts, 1)])
        joined = replace(parts[0], predictions=predictions, arrays=arrays)
        pooled.append(joined.only(np.argsort(predictions["id"].to_numpy(), kind="stable")))
    return [run for run in runs if not run.experiment.settings.fold] + pooled

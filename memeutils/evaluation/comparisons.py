"""Telling a difference from chance, which enters twice: through the test memes, and through the seed.

The method is Obuchowski and Rockette's, with Hillis's degrees of freedom. It was made for several readers who rate the
same cases; here the seeds are the readers. `docs/statistics.md` has the formulas, and `simulation.py` checks them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import t

from memeutils.core.messages import notice
from memeutils.evaluation.contrasts import contrast
from memeutils.evaluation.grouping import check_same_memes, on_shared_memes
from memeutils.evaluation.metrics import interval, why_no_interval
from memeutils.evaluation.names import encoder_of
from memeutils.evaluation.run import Run

ALPHA = 0.05
DETECTABLE = 2.8  # standard errors that a true difference must span to be found 4 times in 5, at the 5 % level
ENOUGH_SEEDS = 3
FEW_SEEDS = "too few seeds"
MORE_SEEDS = (
    "Where the seed changes a system, a difference needs three seeds for an interval, a p value or a verdict. "
    'To get them, add `--seeds 0,1,2` to `memeutils sweep` or `memeutils run`, or set `seeds = "0,1,2"` in a notebook.'
)
Seeds = Sequence[Run]  # one system's runs


class Estimate(NamedTuple):
    value: float
    low: float = np.nan
    high: float = np.nan
    error: float = np.nan  # the standard error
    p: float = np.nan  # against zero
    freedom: float = np.nan  # the degrees of freedom of the standard error
    why: str = ""  # why there is no interval, if there is none


def estimate(first: np.ndarray, second: np.ndarray | None = None, paired: bool = False) -> Estimate:
    """A system's mean score, or that minus another's. Each is (seeds, draws), with the split itself as draw 0.

    If they are `paired`, their rows are of the same seeds.
    """
    if second is None:
        samples = [first]
    elif paired:
        samples = [first - second]
    else:
        samples = [first, -second]
    mean = np.sum([rows.mean(axis=0) for rows in samples], axis=0)
    value, usable = float(mean[0]), np.isfinite(mean)
    if why := why_no_interval(mean, need_spread=False):
        return Estimate(value, why=why)

    from_memes, from_seeds, uncertainty = mean[usable][1:].var(), 0.0, 0.0
    for rows in (rows[:, usable] for rows in samples if len(rows) > 1):
        seeds = len(rows)
        between = rows[:, 0].var(ddof=1) / seeds
        from_seeds += between
        uncertainty += between**2 / (seeds - 1)
        # Seeds that err on different memes differ for that reason alone, so `between` has counted this part already.
        from_memes -= (rows - rows.mean(axis=0))[:, 1:].var(axis=1).sum() / (seeds * (seeds - 1))
    variance = from_seeds + max(from_memes, 0.0)
    if variance < 1e-18:
        return Estimate(value, why=why_no_interval(mean))
    return _t_interval(value, variance, uncertainty)


def combined(gains: Sequence[Estimate], memes: Sequence[int]) -> Estimate:
    """The mean of independent gains, such as one claim's on several data sets, weighted by their numbers of memes.

    Inverse-variance weights would favour a data set whose three seeds agree by chance, and cover only 88 % of the time.
    """
    weights = np.array(memes) / sum(memes)
    variances = (weights * [gain.error for gain in gains]) ** 2
    uncertainty = np.sum(variances**2 / [gain.freedom for gain in gains])
    return _t_interval(float(weights @ [gain.value for gain in gains]), variances.sum(), uncertainty)


def _t_interval(value: float, variance: float, uncertainty: float) -> Estimate:
    """The degrees of freedom are Satterthwaite's: `uncertainty` sums each part's squared variance over its own."""
    error, freedom = float(np.sqrt(variance)), variance**2 / uncertainty if uncertainty else np.inf
    reach, p = error * t.ppf(1 - ALPHA / 2, freedom), float(2 * t.sf(abs(value) / error, freedom))
    return Estimate(value, value - reach, value + reach, error, p, freedom)


def holm(p: Sequence[float]) -> np.ndarray:
    """p values, corrected for how many there are. One that is missing stays so, and is not counted.

    statsmodels' gives the same, but collects the garbage on every call, which takes a second beside torch.
    """
    values = np.array(p, float)
    order = np.argsort(values)[: np.isfinite(values).sum()]
    values[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return values


def draws(runs: Seeds, metric: str, split: str = "test") -> np.ndarray:
    """Every run is scored on the same resamples, which is what makes a comparison paired."""
    return np.array([run.resampled(split)[metric] for run in runs])


def mean_score(runs: Seeds, metric: str, split: str = "test") -> dict[str, Any]:
    """Like `Run.metrics`, for the mean over seeds, and with their standard deviation as `spread`."""
    scores, floor = draws(runs, metric, split), runs[0].metrics(split)[metric]["floor"]
    if len(runs) == 1:
        return interval(scores[0]) | {"floor": floor, "spread": np.nan}
    found = estimate(scores)
    low, high = np.clip([found.low, found.high], 0, 1)
    spread = scores[:, 0].std(ddof=1)
    return {"value": found.value, "low": low, "high": high, "why": found.why, "floor": floor, "spread": spread}


def lacks_seeds(runs: Seeds) -> bool:
    """Whether the seed changes a system, and there are too few seeds to tell how much."""
    record, settings = runs[0].record, runs[0].experiment.settings
    samples_memes = bool(record["started_from"]) and (settings.augment != "none" or settings.undersample > 0)
    random = record.get("curves") != [] or "members" in record or samples_memes or settings.shuffle_regions
    return random and len(runs) < ENOUGH_SEEDS


def over_seeds(first: Seeds, second: Seeds, ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """The difference of two systems' draws, which have a row for each of their runs."""
    if lacks_seeds(first) or lacks_seeds(second):
        return Estimate(float(ours[:, 0].mean() - theirs[:, 0].mean()), why=FEW_SEEDS)
    our_seeds, their_seeds = ([run.experiment.seed for run in side] for side in (first, second))
    paired = sorted(our_seeds) == sorted(their_seeds)
    return estimate(ours[np.argsort(our_seeds)], theirs[np.argsort(their_seeds)], paired)


def difference(first: Seeds, second: Seeds, metric: str, split: str = "test") -> Estimate:
    """The first system's mean score minus the second's."""
    runs = on_shared_memes([*first, *second])
    check_same_memes(runs, split)
    scores = draws(runs, metric, split)
    return over_seeds(first, second, scores[: len(first)], scores[len(first) :])


def differences(pairs: Mapping[str, tuple[Seeds, Seeds]], metric: str, split: str = "test") -> pd.DataFrame:
    """For each named pair, the first's score minus the second's, in points. `corrected p` allows for their number."""
    found = [difference(first, second, metric, split) for first, second in pairs.values()]
    if any(each.why == FEW_SEEDS for each in found):
        notice(MORE_SEEDS)
    numbers = [each[:5] for each in found]
    table = pd.DataFrame(numbers, list(pairs), ["difference", "low", "high", "error", "p"], dtype=float)
    table[["difference", "low", "high", "error"]] *= 100
    table["corrected p"] = holm(table["p"])
    table["differs"] = pd.Series(table["corrected p"] < ALPHA, dtype="boolean").mask(table["p"].isna())
    table["detectable"] = DETECTABLE * table.pop("error")
    table["why no interval"] = [each.why for each in found]
    table["seeds"] = [f"{len(first)}, {len(second)}" for first, second in pairs.values()]
    encoders = [dict.fromkeys(encoder_of(side[0]) or "none" for side in pair) for pair in pairs.values()]
    table["encoder"] = [" vs ".join(names) for names in encoders]
    table["sides differ in"] = [contrast(*pair) for pair in pairs.values()]
    return table


def differences_from(systems: Mapping[str, Seeds], reference: str, metric: str) -> pd.DataFrame:
    """One system's score minus that of each of the others."""
    pairs = {name: (systems[reference], runs) for name, runs in systems.items() if name != reference}
    return differences(pairs, metric)


def detectable_accuracy(memes: int, disagreement: float = 0.25) -> float:
    """From a test set's size alone, for two systems that disagree on that share of it. Seeds are not counted."""
    return DETECTABLE * float(np.sqrt(disagreement / memes))

"""Telling a difference between two systems from chance, which enters through the test memes and through the seed.

The method is Obuchowski and Rockette's, with Hillis's degrees of freedom. It was made for several readers who rate the
same cases; here the seeds are the readers. `docs/statistics.md` has the formulas, and `simulation.py` checks them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from memeutils.evaluation.grouping import (
    Systems,
    backend_revisions,
    by_system,
    check_same_memes,
    on_shared_memes,
    origin,
)
from memeutils.evaluation.metrics import interval, why_no_interval
from memeutils.evaluation.names import encoder_of
from memeutils.evaluation.run import Run
from memeutils.evaluation.spec import Record, RunSpec

ALPHA = 0.05
DETECTABLE = 2.8  # A true difference of this many standard errors is found four times in five, at the 5 % level.
ENOUGH_SEEDS = 3
FEW_SEEDS = "too few seeds"
MORE_SEEDS = (
    "Training is random, so a difference needs three seeds for an interval, a p value or a verdict. "
    'To get them, add `--seeds 0,1,2` to `memeutils sweep` or `memeutils run`, or set `seeds = "0,1,2"` in a notebook.'
)
INPUTS = {  # Each of these settings switches an input on, in a model that reads the setting.
    "use_caption": "caption",
    "use_entities": "entity tags",
    "use_demographics": "race and gender tags",
    "use_emotion": "emotion tags",
    "use_regions": "regions",
}
Seeds = Sequence[Run]  # one system's runs


# The statistics, on arrays of scores


class Estimate(NamedTuple):
    """A score or a difference, with its 95 % interval."""

    value: float
    low: float = np.nan
    high: float = np.nan
    error: float = np.nan  # the standard error
    p: float = np.nan  # against zero
    freedom: float = np.nan  # the degrees of freedom of the standard error
    why: str = ""  # why there is no interval, if there is none


def estimate(first: np.ndarray, second: np.ndarray | None = None, paired: bool = False) -> Estimate:
    """Estimate a system's mean score, or that minus another system's.

    Each array is (seeds, draws), with the split itself as draw 0. If they are `paired`, their rows have the same seeds.
    """
    if second is None:
        terms = [first]
    elif paired:
        terms = [first - second]
    else:
        terms = [first, -second]
    mean = np.sum([term.mean(axis=0) for term in terms], axis=0)
    value = float(mean[0])
    if why := why_no_interval(mean, need_spread=False):
        return Estimate(value, why=why)

    usable = np.isfinite(mean)
    meme_variance = mean[usable][1:].var()
    seed_variance = 0.0
    satterthwaite_sum = 0.0
    for term in terms:
        seeds = len(term)
        if seeds > 1:
            scores = term[:, usable]
            between_seeds = scores[:, 0].var(ddof=1) / seeds
            seed_variance += between_seeds
            satterthwaite_sum += between_seeds**2 / (seeds - 1)
            # Seeds that err on different memes differ for that reason alone, so `between_seeds` holds this part.
            meme_variance -= (scores - scores.mean(axis=0))[:, 1:].var(axis=1).sum() / (seeds * (seeds - 1))
    variance = seed_variance + max(meme_variance, 0.0)
    if variance < 1e-18:
        return Estimate(value, why=why_no_interval(mean))
    return _t_interval(value, variance, satterthwaite_sum)


def combined(gains: Sequence[Estimate], memes: Sequence[int]) -> Estimate:
    """Average independent gains, such as one claim's on several data sets, weighted by their numbers of memes.

    Inverse-variance weights would favour a data set whose three seeds agree by chance, and cover only 88 % of the time.
    """
    weights = np.array(memes) / sum(memes)
    variances = (weights * [gain.error for gain in gains]) ** 2
    satterthwaite_sum = np.sum(variances**2 / [gain.freedom for gain in gains])
    return _t_interval(float(weights @ [gain.value for gain in gains]), variances.sum(), satterthwaite_sum)


def _t_interval(value: float, variance: float, satterthwaite_sum: float) -> Estimate:
    """Build a t interval. `satterthwaite_sum` adds up each part of the variance, squared, over its own freedom."""
    error = float(np.sqrt(variance))
    freedom = variance**2 / satterthwaite_sum if satterthwaite_sum else np.inf
    half_width = error * stats.t.ppf(1 - ALPHA / 2, freedom)
    p = float(2 * stats.t.sf(abs(value) / error, freedom))
    return Estimate(value, value - half_width, value + half_width, error, p, freedom)


def holm(p: Sequence[float]) -> np.ndarray:
    """Correct p values for their number, by Holm's method. A missing one stays missing, and is not counted.

    statsmodels gives the same, but it collects the garbage on every call, which takes a second once PyTorch is loaded.
    """
    values = np.array(p, float)
    order = np.argsort(values)[: np.isfinite(values).sum()]
    values[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return values


# The same, on runs


def draws(runs: Seeds, metric: str, split: str = "test") -> np.ndarray:
    """Return the scores as (runs, draws). Every run has the same resamples, which makes a comparison paired."""
    return np.array([run.resampled(split)[metric] for run in runs])


def mean_score(runs: Seeds, metric: str, split: str = "test") -> dict[str, Any]:
    """Return the mean over seeds in the form of `Run.metrics`, with their standard deviation as `spread`."""
    scores = draws(runs, metric, split)
    baseline = runs[0].majority_baseline(split)[metric]
    if len(runs) == 1:
        return interval(scores[0]) | {"floor": baseline, "spread": np.nan}
    mean = estimate(scores)
    low, high = np.clip([mean.low, mean.high], 0, 1)
    spread = scores[:, 0].std(ddof=1)
    return {"value": mean.value, "low": low, "high": high, "why": mean.why, "floor": baseline, "spread": spread}


def best_first(systems: Systems, metric: str, split: str = "test") -> Systems:
    """Sort systems by their mean score. Equal ones come in the order of their names."""
    means = {name: np.nan_to_num(draws(seeds, metric, split)[:, 0].mean()).round(12) for name, seeds in systems.items()}
    return {name: systems[name] for name in sorted(systems, key=lambda name: (-means[name], name))}


def difference(first: Seeds, second: Seeds, metric: str, split: str = "test") -> Estimate:
    """Estimate the first system's mean score minus the second's."""
    runs = on_shared_memes([*first, *second])
    check_same_memes(runs, split)
    scores = draws(runs, metric, split)
    return difference_of_draws(first, second, scores[: len(first)], scores[len(first) :])


def difference_of_draws(first: Seeds, second: Seeds, first_draws: np.ndarray, second_draws: np.ndarray) -> Estimate:
    """Estimate the difference from each system's draws, which have a row for each of its runs."""
    if has_too_few_seeds(first) or has_too_few_seeds(second):
        return Estimate(float(first_draws[:, 0].mean() - second_draws[:, 0].mean()), why=FEW_SEEDS)
    first_seeds = [run.experiment.seed for run in first]
    second_seeds = [run.experiment.seed for run in second]
    paired = sorted(first_seeds) == sorted(second_seeds)
    return estimate(first_draws[np.argsort(first_seeds)], second_draws[np.argsort(second_seeds)], paired)


def has_too_few_seeds(runs: Seeds) -> bool:
    """Say whether the seed changes a system, and there are too few seeds to tell how much."""
    record = runs[0].record
    settings = runs[0].experiment.settings
    samples_memes = bool(record["started_from"]) and (settings.augment != "none" or settings.undersample > 0)
    depends_on_seed = _trains_a_network(record) or samples_memes or settings.shuffle_regions
    return depends_on_seed and len(runs) < ENOUGH_SEEDS


def _trains_a_network(record: Record) -> bool:
    return bool(record["curves"]) or "members" in record


def differences(pairs: Mapping[str, tuple[Seeds, Seeds]], metric: str, split: str = "test") -> pd.DataFrame:
    """Tabulate each pair's first score minus its second, in points. `corrected p` allows for the number of pairs."""
    estimates = [difference(first, second, metric, split) for first, second in pairs.values()]
    table = pd.DataFrame(
        [(100 * gain.value, 100 * gain.low, 100 * gain.high, gain.p) for gain in estimates],
        index=list(pairs),
        columns=["difference", "low", "high", "p"],
        dtype=float,
    )
    table["corrected p"] = holm(table["p"])
    table["differs"] = pd.Series(table["corrected p"] < ALPHA, dtype="boolean").mask(table["p"].isna())
    table["detectable"] = [DETECTABLE * (100 * gain.error) for gain in estimates]
    table["why no interval"] = [gain.why for gain in estimates]
    table["seeds"] = [f"{len(first)}, {len(second)}" for first, second in pairs.values()]
    table["encoder"] = [_encoders(first, second) for first, second in pairs.values()]
    table["sides differ in"] = [what_differs(first, second) for first, second in pairs.values()]
    return table


def differences_from(systems: Mapping[str, Seeds], reference: str, metric: str) -> pd.DataFrame:
    """Tabulate one system's score minus that of each of the others."""
    pairs = {name: (systems[reference], runs) for name, runs in systems.items() if name != reference}
    return differences(pairs, metric)


def against_first(runs: Sequence[Run], metric: str = "auroc") -> pd.DataFrame:
    """Tabulate the score of the first run's system minus that of each other system among the runs."""
    systems = by_system(runs)
    return differences_from(systems, next(iter(systems)), metric)


# What else differs between the two sides of a comparison


def what_differs(first: Seeds, second: Seeds) -> str:
    """List each fact on which the sides differ, such as `max_tokens 64 vs 128`, and then those that only one has."""
    if "outside" in first[0].record or "outside" in second[0].record:
        return ""  # Nothing is known of how outside predictions were made.
    expected = set()  # These hashes differ as a matter of course.
    if first[0].experiment.system != second[0].experiment.system:
        expected |= {"model's code", "weights", "tokenizer"}
    if first[0].record["backends"] != second[0].record["backends"]:
        expected.add("preprocessing")
    ours = {name: value for name, value in _facts(first).items() if name not in expected}
    theirs = {name: value for name, value in _facts(second).items() if name not in expected}

    parts = [f"{name} {ours[name]} vs {theirs[name]}" for name in ours if name in theirs and ours[name] != theirs[name]]
    for side, facts, other_facts in (("first", ours, theirs), ("second", theirs, ours)):
        only_here = [f"{name}={value}" for name, value in facts.items() if name not in other_facts]
        if only_here:
            parts.append(f"only the {side} has: {', '.join(only_here)}")
    return "; ".join(parts)


def precision_of(record: Record) -> str:
    """Name a run's floating-point precision. The name is empty if it neither trains a network nor runs one."""
    if not _trains_a_network(record) and "precision" not in record["made_from"]:
        return ""
    return "bfloat16" if "bfloat16" in record["device"] else "float32"


def _encoders(first: Seeds, second: Seeds) -> str:
    ours = encoder_of(first[0]) or "none"
    theirs = encoder_of(second[0]) or "none"
    return ours if ours == theirs else f"{ours} vs {theirs}"


def _facts(seeds: Seeds) -> dict[str, str]:
    """Describe a system. Where its seeds or an ensemble's members differ, a fact lists all of their values."""
    values: dict[str, set[str]] = {}
    for run in seeds:
        members = [RunSpec.from_json(stored) for stored in run.record.get("member_experiments", [])]
        for spec in members or [run.experiment]:
            for name, value in (_inputs_and_settings(run, spec) | _made_with(run)).items():
                values.setdefault(name, set()).add(str(value))
    return {name: " or ".join(sorted(seen)) for name, seen in values.items()}


def _inputs_and_settings(run: Run, spec: RunSpec) -> dict[str, Any]:
    settings = spec.settings_read
    inputs = [title for name, title in INPUTS.items() if settings.get(name)]
    if "embeddings" in run.record["backends"] or "picture vector" in run.record["backends"]:
        inputs.append("frozen embeddings")
    told_otherwise = {*INPUTS, "choose_threshold"}  # `_made_with` says how the run decides.
    others = {name: value for name, value in settings.items() if name not in told_otherwise}
    return {"inputs": f"({', '.join(inputs) or 'none'})"} | others


def _made_with(run: Run) -> dict[str, Any]:
    record = run.record
    facts: dict[str, Any] = backend_revisions(run)
    for name, value in origin(run).items():
        if name in record["made_from"]:
            facts[name] = str(value)[:8]
    if "trained_on_data" in record:
        facts["trained on"] = record["trained_on_data"]
    if precision := precision_of(record):
        facts["precision"] = precision
    if "votes" in run.arrays:
        facts["deciding by"] = "a vote"
    elif not record["single_label"]:
        facts["deciding by"] = "a chosen threshold" if record["threshold_chosen"] else "0.5"
    facts["version"] = record["software"].get("memeutils")
    return facts

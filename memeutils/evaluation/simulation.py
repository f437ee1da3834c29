"""Checking the intervals and the verdicts on simulated systems, for which the answer is known.

A simulated system scores a meme as strength x label + noise, which has an AUROC that can be written down. Half of the
noise is the meme's own and shared by all systems. Some memes are exact duplicates, and each model has its own strength.
Twins, such as a system and its ablation, have nearly the same strength and noise under the same seed.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

from memeutils.evaluation.claims import FAILS, HOLDS, verdict
from memeutils.evaluation.comparisons import ALPHA, Estimate, combined, estimate
from memeutils.evaluation.metrics import auroc, interval, resamples, wilson, within_folds

BASE_STRENGTH = 0.7
BETTER_STRENGTH = 0.85
POSITIVE_SHARE = 0.39  # as in MultiOFF's test split
TWIN_VARIANCE = 0.01  # the share of a twin's own variance that it does not have in common with the other


class Design(NamedTuple):
    groups: np.ndarray  # of each meme. The memes of a group are exact duplicates
    folds: np.ndarray  # of each meme
    weights: np.ndarray  # of the bootstrap


def simulate(
    trials: int = 1000, memes: int = 149, seeds: int = 3, seed_spread: float = 0.15, seed: int = 0
) -> pd.DataFrame:
    """Count how often each interval holds the truth, and how often a test or a verdict is wrong.

    A trial has three data sets: test splits of `memes` and of twice as many, and twice as many in five folds.
    """
    rng = np.random.default_rng(seed)
    designs = [_design(memes, folds=1), _design(2 * memes, folds=1), _design(2 * memes, folds=5)]
    counts = pd.DataFrame([_trial(rng, designs, seeds, seed_spread) for _ in range(trials)]).sum()
    shares = pd.DataFrame([wilson(count, trials) for count in counts], index=counts.index)
    return 100 * shares.rename(columns={"value": "%"})


def true_auroc(strength: float, seed_spread: float = 0.0) -> float:
    return float(norm.cdf(strength / np.sqrt(2 + seed_spread**2)))


def _design(memes: int, folds: int) -> Design:
    copies = memes // 4
    groups = np.concatenate([np.arange(memes - copies), np.arange(copies) // 2])  # Some memes come three times.
    return Design(groups, groups % folds, resamples(list(map(str, groups)), draws=300))


def _trial(rng: np.random.Generator, designs: list[Design], seeds: int, seed_spread: float) -> dict[str, bool]:
    data_sets, first_models = zip(*[_data_set(rng, design, seeds, seed_spread) for design in designs], strict=True)
    small, _, folded = data_sets
    true_score = true_auroc(BASE_STRENGTH, seed_spread)
    true_gain = true_auroc(BETTER_STRENGTH, seed_spread) - true_score

    def gain(system: str, data_set: dict[str, np.ndarray]) -> Estimate:
        return estimate(data_set[system], data_set["base"], paired=True)

    def overall(system: str) -> Estimate:
        return combined([gain(system, each) for each in data_sets], [len(design.groups) for design in designs])

    one_run = interval(small["base"][0])
    better = overall("better")
    return {
        "one run's interval holds its AUROC": one_run["low"] <= first_models[0] <= one_run["high"],
        "the interval of a mean over seeds holds it": _covers(estimate(small["base"]), true_score),
        "so does that of a mean over seeds and folds": _covers(estimate(folded["base"]), true_score),
        "the interval of a difference holds it": _covers(gain("better", small), true_gain),
        "so does that of a difference between twins": _covers(gain("better twin", small), true_gain),
        "so does that of a difference in folds": _covers(gain("better", folded), true_gain),
        "so does that over three data sets": _covers(better, true_gain),
        "so does that over three data sets, for twins": _covers(overall("better twin"), true_gain),
        "a claim holds though its gain is zero": verdict(overall("equal"), margin=0.01) == HOLDS,
        "a claim does not hold though its gain is the margin": verdict(better, margin=true_gain) == FAILS,
        "equal systems are called different": gain("equal", small).p < ALPHA,
        "they would be, if one seed were enough": estimate(small["equal"][:1], small["base"][:1]).p < ALPHA,
    }


def _covers(result: Estimate, truth: float) -> bool:
    return result.low <= truth <= result.high


def _data_set(
    rng: np.random.Generator, design: Design, seeds: int, seed_spread: float
) -> tuple[dict[str, np.ndarray], float]:
    """Return each system's AUROCs as (seeds, draws), and the true AUROC of the base system's first model."""
    groups, folds, weights = design
    gold = (rng.random(len(groups)) < POSITIVE_SHARE)[groups].astype(float)
    difficulty = rng.normal(size=len(groups))[groups]
    models = (seeds, folds.max() + 1)

    def draw_errors() -> np.ndarray:
        """Draw two values for each seed and meme: how far its model's strength is off, and that model's own noise."""
        strength_error = rng.normal(0, seed_spread, models)[:, folds]
        noise = rng.normal(size=(seeds, len(groups)))[:, groups]
        return np.array([strength_error, noise])

    base_errors = draw_errors()
    twin_errors = np.sqrt(1 - TWIN_VARIANCE) * base_errors + np.sqrt(TWIN_VARIANCE) * draw_errors()
    systems = {
        "base": (BASE_STRENGTH, base_errors),
        "equal": (BASE_STRENGTH, draw_errors()),
        "better": (BETTER_STRENGTH, draw_errors()),
        "better twin": (BETTER_STRENGTH, twin_errors),
    }
    aurocs = {}
    for name, (strength, (strength_error, noise)) in systems.items():
        offset = rng.normal(size=models)[:, folds]  # No two models score on the same scale.
        scores = (strength + strength_error) * gold + (difficulty + noise) / np.sqrt(2) + offset
        aurocs[name] = np.array([within_folds(auroc, gold, one_seed, weights, folds) for one_seed in scores])
    return aurocs, true_auroc(BASE_STRENGTH + base_errors[0, 0, 0])

"""Checking the intervals and the verdicts where the answer is known.

A simulated system scores a meme as strength x label + noise, which has an AUROC that can be written down. Half of the
noise is the meme's own and shared by all systems. Some memes are exact duplicates, and each model has its own strength.
Twins, such as a system and its ablation, have nearly the same strength and noise under the same seed.
"""

import numpy as np
import pandas as pd
from scipy.stats import norm

from memeutils.evaluation.claims import FAILS, HOLDS, verdict
from memeutils.evaluation.comparisons import ALPHA, Estimate, combined, estimate
from memeutils.evaluation.metrics import auroc, interval, resamples, wilson, within_folds

STRENGTH, BETTER = 0.7, 0.85
TWINS = 0.01  # the share of a twin's own variance that it does not have in common with the other


def true_auroc(strength: float, seed_spread: float = 0.0) -> float:
    return float(norm.cdf(strength / np.sqrt(2 + seed_spread**2)))


def simulate(
    trials: int = 1000, memes: int = 149, seeds: int = 3, seed_spread: float = 0.15, seed: int = 0
) -> pd.DataFrame:
    """How often each interval holds the truth, and how often a test or a verdict is wrong.

    A trial has three data sets: test splits of `memes` and of twice as many, and twice as many in five folds.
    """
    rng, outcomes = np.random.default_rng(seed), []
    level = true_auroc(STRENGTH, seed_spread)
    gain = true_auroc(BETTER, seed_spread) - level
    designs = []
    for size, folds in ((memes, 1), (2 * memes, 1), (2 * memes, 5)):
        groups = np.concatenate([np.arange(size - size // 4), np.arange(size // 4) // 2])  # some come three times
        designs.append((groups, groups % folds, resamples(list(map(str, groups)), draws=300)))

    for _ in range(trials):
        sets, truths = zip(*[_data_set(rng, *design, seeds, seed_spread) for design in designs], strict=True)
        one, folded = sets[0], sets[2]
        gains = {name: [estimate(each[name], each["base"], True) for each in sets] for name in one if name != "base"}
        overall = {name: combined(each, [len(groups) for groups, *_ in designs]) for name, each in gains.items()}
        run, mean = interval(one["base"][0]), estimate(one["base"])
        outcomes.append(
            {
                "one run's interval holds its AUROC": run["low"] <= truths[0] <= run["high"],
                "the interval of a mean over seeds holds it": _covers(mean, level),
                "so does that of a mean over seeds and folds": _covers(estimate(folded["base"]), level),
                "the interval of a difference holds it": _covers(gains["better"][0], gain),
                "so does that of a difference between twins": _covers(gains["better twin"][0], gain),
                "so does that of a difference in folds": _covers(gains["better"][2], gain),
                "so does that over three data sets": _covers(overall["better"], gain),
                "so does that over three data sets, for twins": _covers(overall["better twin"], gain),
                "a claim holds though its gain is zero": verdict(overall["equal"], 0.01) == HOLDS,
                "a claim does not hold though its gain is the margin": verdict(overall["better"], gain) == FAILS,
                "equal systems are called different": gains["equal"][0].p < ALPHA,
                "they would be, if one seed were enough": estimate(one["equal"][:1], one["base"][:1]).p < ALPHA,
            }
        )
    counts = pd.DataFrame(outcomes).sum()
    rows = [list(wilson(count, trials).values()) for count in counts]
    return 100 * pd.DataFrame(rows, index=counts.index, columns=["%", "low", "high"])


def _covers(found: Estimate, truth: float) -> bool:
    return found.low <= truth <= found.high


def _data_set(
    rng: np.random.Generator, groups: np.ndarray, folds: np.ndarray, weights: np.ndarray, seeds: int, spread: float
) -> tuple[dict[str, np.ndarray], float]:
    """Each system's AUROCs, (seeds, draws), and the true AUROC of the base system's first model."""
    gold, difficulty = (rng.random(len(groups)) < 0.39)[groups].astype(float), rng.normal(size=len(groups))[groups]
    models = (seeds, folds.max() + 1)

    def chance() -> np.ndarray:
        """For each seed and meme: how far its model's strength is off, and that model's own noise."""
        return np.array([rng.normal(0, spread, models)[:, folds], rng.normal(size=(seeds, len(groups)))[:, groups]])

    base = chance()
    twin = np.sqrt(1 - TWINS) * base + np.sqrt(TWINS) * chance()
    systems = {"base": (STRENGTH, base), "equal": (STRENGTH, chance()), "better": (BETTER, chance())}
    systems["better twin"] = (BETTER, twin)
    found = {}
    for name, (strength, (off, noise)) in systems.items():
        bias = rng.normal(size=models)[:, folds]  # no two models score on the same scale
        scores = (strength + off) * gold + (difficulty + noise) / np.sqrt(2) + bias
        found[name] = np.array([within_folds(auroc, gold, run, weights, folds) for run in scores])
    return found, true_auroc(STRENGTH + base[0, 0, 0])

"""Checking the intervals where the answer is known.

A simulated system scores a meme as strength x label + noise, which has an AUROC that can be written down. Half of the
noise is the meme's own and shared by all systems. Some memes are exact duplicates, and each seed has its own strength.
"""

import numpy as np
import pandas as pd
from scipy.stats import norm

from memeutils.evaluation.comparisons import ALPHA, estimate
from memeutils.evaluation.metrics import auroc, interval, resamples, wilson


def true_auroc(strength: float, seed_spread: float = 0.0) -> float:
    return float(norm.cdf(strength / np.sqrt(2 + seed_spread**2)))


def simulate(
    trials: int = 1000, memes: int = 149, seeds: int = 3, seed_spread: float = 0.15, seed: int = 0
) -> pd.DataFrame:
    """How often each interval holds the truth, and how often equal systems are called different."""
    rng, outcomes = np.random.default_rng(seed), []
    group = np.concatenate([np.arange(memes - memes // 4), np.arange(memes // 4) // 2])  # some come three times
    grouped, single = (resamples(list(map(str, names)), draws=400) for names in (group, range(memes)))

    for _ in range(trials):
        gold, own = (rng.random(memes) < 0.39)[group].astype(float), rng.normal(size=memes)
        strengths = rng.normal([[0.7], [0.7], [0.7], [1.1]], seed_spread, (4, seeds))  # three equal systems, one better
        noise = (own + rng.normal(size=(4, seeds, memes)))[..., group] / np.sqrt(2)
        scores = strengths[..., None] * gold + noise
        a, b, c, better = (np.array([auroc(gold, run, grouped) for run in system]) for system in scores)

        one, mean, gap = interval(a[0]), estimate(a), estimate(better, a)
        true_gap = true_auroc(1.1, seed_spread) - true_auroc(0.7, seed_spread)
        careless = estimate(auroc(gold, scores[0, 0], single)[None], auroc(gold, scores[1, 0], single)[None])
        p = [estimate(*pair).p for pair in ((a, b), (a, c), (b, c))]
        outcomes.append(
            {
                "one run's interval holds its AUROC": one["low"] <= true_auroc(strengths[0, 0]) <= one["high"],
                "the interval of a mean over seeds holds it": mean.low <= true_auroc(0.7, seed_spread) <= mean.high,
                "the interval of a difference holds it": gap.low <= true_gap <= gap.high,
                "two equal systems are called different": p[0] < ALPHA,
                "any of three equal systems are, after correction": len(p) * min(p) < ALPHA,  # Holm's first step
                "two equal ones are, with one seed and duplicates ignored": careless.p < ALPHA,
            }
        )
    counts = pd.DataFrame(outcomes).sum()
    rows = [list(wilson(n, trials).values()) for n in counts]
    return 100 * pd.DataFrame(rows, index=counts.index, columns=["%", "low", "high"])

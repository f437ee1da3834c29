"""Checking the intervals where the answer is known.

A simulated system scores a meme as strength x label + noise, which has an AUROC that can be written down. Half of the
noise is the meme's own and shared by all systems. Some memes are exact duplicates, and each seed has its own strength.
A twin of a system, such as its ablation, has nearly the same strength and noise as that system under the same seed.
"""

import numpy as np
import pandas as pd
from scipy.stats import norm

from memeutils.evaluation.comparisons import ALPHA, estimate
from memeutils.evaluation.metrics import auroc, interval, resamples, wilson

TWINS = 0.1  # how much twins differ, as a share of the noise and of the spread between seeds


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
        lead = 0.1 + rng.normal(0, TWINS * seed_spread, (seeds, 1))
        twin_scores = scores[0] + lead * gold + TWINS * rng.normal(size=(seeds, memes))[:, group]
        twin = np.array([auroc(gold, run, grouped) for run in twin_scores])
        paired, unpaired, strangers = estimate(twin, a, seeds), estimate(twin, a), estimate(better, a, seeds)
        wider = np.hypot(np.hypot(1, TWINS) * seed_spread, np.sqrt(2) * TWINS)  # of a twin's scores
        true_lead = true_auroc(0.8, wider) - true_auroc(0.7, seed_spread)
        outcomes.append(
            {
                "one run's interval holds its AUROC": one["low"] <= true_auroc(strengths[0, 0]) <= one["high"],
                "the interval of a mean over seeds holds it": mean.low <= true_auroc(0.7, seed_spread) <= mean.high,
                "the interval of a difference holds it": gap.low <= true_gap <= gap.high,
                "two equal systems are called different": p[0] < ALPHA,
                "any of three equal systems are, after correction": len(p) * min(p) < ALPHA,  # Holm's first step
                "with paired seeds, a twin's lead is held": paired.low <= true_lead <= paired.high,
                "so is a difference where the seeds share nothing": strangers.low <= true_gap <= strangers.high,
                "the twin's lead is found with paired seeds": paired.p < ALPHA,
                "it is found without": unpaired.p < ALPHA,
                "two equal ones are called different, with one seed and duplicates ignored": careless.p < ALPHA,
            }
        )
    counts = pd.DataFrame(outcomes).sum()
    rows = [list(wilson(n, trials).values()) for n in counts]
    return 100 * pd.DataFrame(rows, index=counts.index, columns=["%", "low", "high"])

"""Runs whose scores are drawn at random, with a chosen strength."""

import numpy as np
from helpers import fake_run

GOLD = np.arange(200) % 2


def system(name, strength, seeds=(0, 1, 2), shared=0.0):
    """Make up a system's seeds. `shared` is the part of its noise that every system has."""
    common, rng = np.random.default_rng(1).normal(size=200), np.random.default_rng(list(name.encode()))
    noises = [shared * common + (1 - shared) * rng.normal(size=200) for _ in seeds]
    scores = [1 / (1 + np.exp(-(strength * (GOLD - 0.5) + noise))) for noise in noises]
    runs = [fake_run(GOLD, values, system=name, seed=seed) for seed, values in zip(seeds, scores, strict=True)]
    for run in runs:
        run.record["curves"] = [{"epoch": 1}]  # It trains a network, so the seed changes it.
    return runs

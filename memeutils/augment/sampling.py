"""Undersampling, and class-balanced sampling."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from memeutils.data import Dataset, Meme


def has_target(meme: Meme, dataset: Dataset) -> bool:
    """Tell whether a meme attacks a protected group or, in a binary task, is a positive."""
    return not dataset.harmless or any(label != dataset.classes[0] for label in meme.labels)


def undersample(dataset: Dataset, ratio: float = 1.0, seed: int = 0) -> Dataset:
    """Keep at most `ratio` harmless training memes for each one with a target. The authors' ratio is unknown."""
    train = dataset.splits["train"]
    harmless = [meme for meme in train if not has_target(meme, dataset)]
    keep = max(1, round(ratio * (len(train) - len(harmless))))
    dropped = {harmless[index].id for index in np.random.default_rng(seed).permutation(len(harmless))[keep:]}
    return dataset.with_train(meme for meme in train if meme.id not in dropped)


def shuffled_order(memes: int, rng: np.random.Generator, length: int) -> np.ndarray:
    """Return one epoch's indices. No meme comes again before all have come."""
    return np.concatenate([rng.permutation(memes) for _ in range(0, length, memes)])[:length]


def balanced_order(labels: Sequence[int], rng: np.random.Generator, length: int = 0) -> np.ndarray:
    """Return one epoch's indices, drawn with replacement so that every class is as likely as any other."""
    counts = Counter(labels)
    chances = np.array([1 / counts[label] for label in labels])
    return rng.choice(len(labels), length or len(labels), p=chances / chances.sum())

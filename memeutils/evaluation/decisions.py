"""From probabilities to labels."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from memeutils.core.groups import Learning
from memeutils.evaluation.metrics import THRESHOLD, f1

if TYPE_CHECKING:
    from memeutils.evaluation.types import Run

CANDIDATES = 500  # at most


def decide(scores: np.ndarray, threshold: float | np.ndarray, binary: bool, single_label: bool = False) -> np.ndarray:
    """Zeros and ones, (memes, classes) like the scores: a softmax's best class, or every class above the threshold."""
    if binary:
        return np.eye(2)[(scores > threshold)[:, 1].astype(int)]
    return np.eye(scores.shape[1])[scores.argmax(axis=1)] if single_label else (scores > threshold).astype(float)


def with_threshold(run: "Run", settings: Learning) -> "Run":
    """The run with the `threshold` that it decides by in its record."""
    chooses = settings.choose_threshold and not run.record["single_label"]
    threshold = best_threshold(run.gold("val"), run.scores("val"), run.binary) if chooses else THRESHOLD
    return replace(run, record=run.record | {"threshold": threshold, "threshold_chosen": chooses})


def best_threshold(gold: np.ndarray, scores: np.ndarray, binary: bool) -> float:
    """The one with the best F1 on these memes, which are the validation split's. Of equals, the nearest to 0.5."""
    if not (gold.any(axis=0).sum() > 1):  # with one class, the best would be to give it to every meme
        return THRESHOLD
    seen = np.unique(scores[:, 1] if binary else scores)
    between = ((seen[1:] + seen[:-1]) / 2)[:: 1 + len(seen) // CANDIDATES]
    nearest_first, once = sorted([THRESHOLD, *between], key=lambda x: abs(x - THRESHOLD)), np.ones((1, len(gold)))
    return float(max(nearest_first, key=lambda x: f1(gold, decide(scores, x, binary), binary, once)[0].round(12)))

"""Scores over a whole split, each with a bootstrap interval.

The functions here take `weights`, (draws, memes): how often each meme appears in each draw, with the split itself
as row 0. That makes 2,000 resamples one matrix product. The tests hold them to scikit-learn's values.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

DRAWS = 2000
THRESHOLD = 0.5


def group_names(ids: Iterable[str], duplicates: Iterable[Sequence[str]]) -> list[str]:
    """For each meme, a name that it shares with its duplicates."""
    leader = {name: group[0] for group in duplicates for name in group}
    return [leader.get(name, name) for name in ids]


def resamples(groups: Sequence[str], draws: int = DRAWS) -> np.ndarray:
    """Bootstrap weights. Duplicates are drawn together, since they are not independent evidence."""
    names, index = np.unique(list(groups), return_inverse=True)
    return np.vstack([np.ones(len(index)), _counts(len(names), draws)[:, index]])


@lru_cache(maxsize=2)  # every run on a split asks for the same ones
def _counts(groups: int, draws: int) -> np.ndarray:
    return np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), size=draws)


def interval(values: np.ndarray) -> dict[str, Any]:
    """The score on the split itself, and the middle 95 % of its resamples. If those give no interval, `why` not."""
    if why := why_no_interval(values):
        return {"value": float(values[0]), "low": np.nan, "high": np.nan, "why": why}
    low, high = np.nanpercentile(values[1:], [2.5, 97.5])
    return {"value": float(values[0]), "low": float(low), "high": float(high)}


def why_no_interval(values: np.ndarray, need_spread: bool = True) -> str:
    """Why these resamples say nothing about how far a score could move, or nothing if they do."""
    # A resample that lacks a class has no score. With fewer than four memes in a class, those would fill a whole tail.
    if np.isnan(values).mean() > 0.025:
        return "a class is too rare"
    if need_spread and np.ptp(np.nanpercentile(values[1:], [2.5, 97.5])) < 1e-8:
        return "no errors" if values[0] > 1 - 1e-8 else "same in every resample"
    return ""


def wilson(count: int, total: int) -> dict[str, float]:
    """A plain share, in the same form, with its 95 % Wilson interval."""
    from scipy.stats import binomtest

    if not total:
        return {"value": np.nan, "low": np.nan, "high": np.nan}
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return {"value": count / total, "low": float(low), "high": float(high)}


def auroc(gold: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a positive outscores a negative, ties counting half. It is NaN with only one class."""
    order = np.argsort(scores)
    positive, negative = order[gold[order] > 0], order[gold[order] == 0]
    lowest = np.zeros((len(weights), len(negative) + 1))  # column k: how often the k lowest negatives are drawn
    np.cumsum(weights[:, negative], axis=1, out=lowest[:, 1:])
    under, up_to = (np.searchsorted(scores[negative], scores[positive], side) for side in ("left", "right"))
    drawn = weights[:, positive]
    wins = (drawn * (lowest[:, under] + lowest[:, up_to])).sum(axis=1) / 2
    return _ratio(wins, drawn.sum(axis=1) * lowest[:, -1], np.nan)


def micro_auroc(gold: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`auroc` over all pairs of a meme and a class. It counts by meme, so many classes take no more memory."""
    (has, ours), (lacks, others) = ((np.nonzero(cells)[0], scores[cells]) for cells in (gold > 0, gold == 0))
    order = np.argsort(ours)
    highest = np.zeros((len(weights), len(ours) + 1))  # column k: how often all but the k lowest positives are drawn
    highest[:, :-1] = np.cumsum(weights[:, has[order][::-1]], axis=1)[:, ::-1]
    places = np.concatenate([np.searchsorted(ours[order], others, side) for side in ("left", "right")])
    beaten = sparse.coo_array((np.full(len(places), 0.5), (places, np.tile(lacks, 2))), (len(ours) + 1, len(gold)))
    wins = ((highest @ beaten.tocsr()) * weights).sum(axis=1)
    return _ratio(wins, highest[:, 0] * (weights @ (gold == 0).sum(axis=1)), np.nan)


def within_folds(
    metric: Callable[..., np.ndarray],
    gold: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray | None,
) -> np.ndarray:
    """A ranking metric in each fold that has one, averaged. The scores of two folds' models are not on one scale.

    In a resample, a fold counts by the pairs of a positive and a negative that were drawn, relative to those it has.
    """
    if folds is None:
        return metric(gold, scores, weights)
    total, count = np.zeros(len(weights)), np.zeros(len(weights))
    for fold in np.unique(folds):
        inside = folds == fold
        labels, drawn = gold[inside].reshape(inside.sum(), -1), weights[:, inside]
        if 0 < labels.mean() < 1:
            pairs = (drawn @ labels.sum(axis=1)) * (drawn @ (1 - labels).sum(axis=1))
            share = pairs / (labels.sum() * (1 - labels).sum())
            total += share * np.nan_to_num(metric(gold[inside], scores[inside], drawn))
            count += share
    return _ratio(total, count, np.nan)


def all_metrics(
    gold: np.ndarray,
    scores: np.ndarray,
    predicted: np.ndarray,
    classes: Sequence[str],
    binary: bool,
    weights: np.ndarray,
    folds: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Gold labels, probabilities and predicted labels are all (memes, classes). `folds` has each meme's fold.

    A binary task's F1, precision and recall are weighted by class size, as DisMultiHate reports them. Any other task
    has the shared task's micro F1 and micro AUROC, then the macro AUROC and each class's own.
    """
    found = {"f1": f1(gold, predicted, binary, weights)}
    if binary:
        hits, actual, flagged = weights @ (gold * predicted), weights @ gold, weights @ predicted
        size = actual / actual.sum(axis=1, keepdims=True)
        return found | {
            "precision": (size * _ratio(hits, flagged)).sum(axis=1),
            "recall": (size * _ratio(hits, actual)).sum(axis=1),
            "auroc": within_folds(auroc, gold[:, 1], scores[:, 1], weights, folds),
            "accuracy": hits.sum(axis=1) / weights.sum(axis=1),
        }
    each = np.array([within_folds(auroc, gold[:, k], scores[:, k], weights, folds) for k in range(len(classes))])
    present = each[np.isfinite(each[:, 0])]
    found["auroc"] = within_folds(micro_auroc, gold, scores, weights, folds)
    found["macro_auroc"] = present.mean(axis=0) if len(present) else each[0]
    return found | {f"auroc_{name}": values for name, values in zip(classes, each, strict=True)}


def floors(
    gold: np.ndarray,
    frequencies: Sequence[float],
    classes: Sequence[str],
    binary: bool,
    coin: bool = False,
    folds: np.ndarray | None = None,
) -> dict[str, float]:
    """Each metric for the majority-class baseline, whose scores are the class priors of the training split.

    With `coin` it is the random baseline, which draws classes from those priors. Its expected counts are scored.
    """
    scores, commonest = (
        np.tile(row, (len(gold), 1)) for row in (frequencies, np.eye(len(classes))[np.argmax(frequencies)])
    )
    found = all_metrics(gold, scores, scores if coin else commonest, classes, binary, np.ones((1, len(gold))), folds)
    return {name: float(values[0]) for name, values in found.items()}


def f1(gold: np.ndarray, predicted: np.ndarray, binary: bool, weights: np.ndarray) -> np.ndarray:
    """For a binary task it is weighted by class size, and otherwise it is the micro F1."""
    hits, actual, flagged = weights @ (gold * predicted), weights @ gold, weights @ predicted
    if binary:
        return (actual * _ratio(2 * hits, actual + flagged)).sum(axis=1) / actual.sum(axis=1)
    return _ratio(2 * hits.sum(axis=1), (actual + flagged).sum(axis=1))


def _ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, otherwise), where=bottom > 0)

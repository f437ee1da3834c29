"""The metrics, and their bootstrap intervals.

The functions here take `weights` of shape (draws, memes), which says how often each meme appears in each draw. Row 0 is
the split itself, and the other rows are its resamples. That makes 2,000 resamples one matrix product. The tests compare
every metric with scikit-learn's.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

DRAWS = 2000
THRESHOLD = 0.5


# Resamples and intervals


def group_names(ids: Iterable[str], groups: Iterable[Sequence[str]]) -> list[str]:
    """Return a name for each meme, which it shares with the other memes of its group, such as its duplicates."""
    first_of_group = {name: group[0] for group in groups for name in group}
    return [first_of_group.get(name, name) for name in ids]


def resamples(groups: Sequence[str], draws: int = DRAWS) -> np.ndarray:
    """Return bootstrap weights. The memes of a group are drawn together, since they are not independent evidence."""
    names, group_of_meme = np.unique(list(groups), return_inverse=True)
    return np.vstack([np.ones(len(groups)), _times_drawn(len(names), draws)[:, group_of_meme]])


@lru_cache(maxsize=2)  # Every run on a split asks for the same draws.
def _times_drawn(groups: int, draws: int) -> np.ndarray:
    return np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), size=draws)


def interval(values: np.ndarray) -> dict[str, Any]:
    """Return the score on the split itself and the middle 95 % of its resamples, or `why` there is no interval."""
    if why := why_no_interval(values):
        return {"value": float(values[0]), "low": np.nan, "high": np.nan, "why": why}
    low, high = np.nanpercentile(values[1:], [2.5, 97.5])
    return {"value": float(values[0]), "low": float(low), "high": float(high)}


def why_no_interval(values: np.ndarray, need_spread: bool = True) -> str:
    """Say why these resamples cannot bound a score. The answer is empty if they can."""
    # A resample that lacks a class has no score. With fewer than four memes in a class, those would fill a whole tail.
    if np.isnan(values).mean() > 0.025:
        return "a class is too rare"
    if need_spread and np.ptp(np.nanpercentile(values[1:], [2.5, 97.5])) < 1e-8:
        return "no errors" if values[0] > 1 - 1e-8 else "same in every resample"
    return ""


def wilson(count: int, total: int) -> dict[str, float]:
    """Return a proportion with its 95 % Wilson interval, in the same form as `interval`."""
    from scipy.stats import binomtest  # scipy.stats is slow to import.

    if not total:
        return {"value": np.nan, "low": np.nan, "high": np.nan}
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return {"value": count / total, "low": float(low), "high": float(high)}


# The metrics. Each gives one value for each draw.


def all_metrics(
    gold: np.ndarray,
    scores: np.ndarray,
    predicted: np.ndarray,
    classes: Sequence[str],
    binary: bool,
    weights: np.ndarray,
    folds: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Compute every metric. `gold`, `scores` and `predicted` are (memes, classes), and `folds` has each meme's fold.

    A binary task's F1, precision and recall are weighted by class size, as DisMultiHate reports them. Any other task
    has the shared task's micro F1 and micro AUROC, then the macro AUROC and each class's own AUROC.
    """
    if binary:
        correct, in_gold, in_predicted = _counts_by_class(gold, predicted, weights)
        class_share = in_gold / in_gold.sum(axis=1, keepdims=True)
        return {
            "f1": f1(gold, predicted, binary, weights),
            "precision": (class_share * _ratio(correct, in_predicted)).sum(axis=1),
            "recall": (class_share * _ratio(correct, in_gold)).sum(axis=1),
            "auroc": within_folds(auroc, gold[:, 1], scores[:, 1], weights, folds),
            "accuracy": correct.sum(axis=1) / weights.sum(axis=1),
        }
    by_class = {
        f"auroc_{name}": within_folds(auroc, gold[:, column], scores[:, column], weights, folds)
        for column, name in enumerate(classes)
    }
    defined = [values for values in by_class.values() if np.isfinite(values[0])]
    return {
        "f1": f1(gold, predicted, binary, weights),
        "auroc": within_folds(micro_auroc, gold, scores, weights, folds),
        "macro_auroc": np.mean(defined, axis=0) if defined else np.full(len(weights), np.nan),
        **by_class,
    }


def floors(
    gold: np.ndarray,
    priors: Sequence[float],
    classes: Sequence[str],
    binary: bool,
    random: bool = False,
    folds: np.ndarray | None = None,
) -> dict[str, float]:
    """Compute each metric for the majority-class baseline, whose scores are the class priors of the training split.

    With `random`, it is the random baseline, which draws classes from those priors. Its expected counts are scored.
    """
    scores = np.tile(priors, (len(gold), 1))
    predicted = scores if random else np.eye(len(classes))[scores.argmax(axis=1)]
    values = all_metrics(gold, scores, predicted, classes, binary, np.ones((1, len(gold))), folds)
    return {name: float(value[0]) for name, value in values.items()}


def f1(gold: np.ndarray, predicted: np.ndarray, binary: bool, weights: np.ndarray) -> np.ndarray:
    """Compute the F1 weighted by class size for a binary task, and the micro F1 for any other."""
    correct, in_gold, in_predicted = _counts_by_class(gold, predicted, weights)
    if binary:
        return (in_gold * _ratio(2 * correct, in_gold + in_predicted)).sum(axis=1) / in_gold.sum(axis=1)
    return _ratio(2 * correct.sum(axis=1), (in_gold + in_predicted).sum(axis=1))


def auroc(gold: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute the chance that a positive outscores a negative. A tie counts half. With one class only, it is NaN."""
    order = np.argsort(scores)
    positives = order[gold[order] > 0]
    negatives = order[gold[order] == 0]

    # Column k says how often the k negatives with the lowest scores were drawn.
    lowest_negatives = np.zeros((len(weights), len(negatives) + 1))
    np.cumsum(weights[:, negatives], axis=1, out=lowest_negatives[:, 1:])
    below = np.searchsorted(scores[negatives], scores[positives], "left")
    below_or_tied = np.searchsorted(scores[negatives], scores[positives], "right")

    drawn_positives = weights[:, positives]
    wins = (drawn_positives * (lowest_negatives[:, below] + lowest_negatives[:, below_or_tied])).sum(axis=1) / 2
    pairs = drawn_positives.sum(axis=1) * lowest_negatives[:, -1]
    return _ratio(wins, pairs, np.nan)


def micro_auroc(gold: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute the AUROC over all pairs of a meme and a class. It counts by meme, so many classes take little memory."""
    is_positive = gold > 0
    positive_memes, positive_scores = np.nonzero(is_positive)[0], scores[is_positive]
    negative_memes, negative_scores = np.nonzero(~is_positive)[0], scores[~is_positive]
    order = np.argsort(positive_scores)

    # Column k says how often all but the k positives with the lowest scores were drawn.
    highest_positives = np.zeros((len(weights), len(order) + 1))
    highest_positives[:, :-1] = np.cumsum(weights[:, positive_memes[order][::-1]], axis=1)[:, ::-1]

    # Each negative is ranked among the positives twice, before and after its ties, and each rank counts half.
    ranks = np.concatenate(
        [np.searchsorted(positive_scores[order], negative_scores, side) for side in ("left", "right")]
    )
    negatives_by_rank = sparse.coo_array(
        (np.full(len(ranks), 0.5), (ranks, np.tile(negative_memes, 2))), shape=(len(order) + 1, len(gold))
    )
    wins = ((highest_positives @ negatives_by_rank.tocsr()) * weights).sum(axis=1)
    pairs = highest_positives[:, 0] * (weights @ (~is_positive).sum(axis=1))
    return _ratio(wins, pairs, np.nan)


def within_folds(
    metric: Callable[..., np.ndarray],
    gold: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray | None,
) -> np.ndarray:
    """Average a ranking metric over the folds, because the scores of two folds' models are not on one scale.

    In a resample, a fold is weighted by its drawn pairs of a positive and a negative, relative to the pairs it has.
    """
    if folds is None:
        return metric(gold, scores, weights)
    total = np.zeros(len(weights))
    total_weight = np.zeros(len(weights))
    for fold in np.unique(folds):
        in_fold = folds == fold
        labels = gold[in_fold].reshape(in_fold.sum(), -1)
        if 0 < labels.mean() < 1:
            drawn = weights[:, in_fold]
            drawn_pairs = (drawn @ labels.sum(axis=1)) * (drawn @ (1 - labels).sum(axis=1))
            fold_weight = drawn_pairs / (labels.sum() * (1 - labels).sum())
            total += fold_weight * np.nan_to_num(metric(gold[in_fold], scores[in_fold], drawn))
            total_weight += fold_weight
    return _ratio(total, total_weight, np.nan)


def _counts_by_class(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Count the true positives, the gold labels and the predicted labels. Each count is (draws, classes)."""
    return weights @ (gold * predicted), weights @ gold, weights @ predicted


def _ratio(numerator: np.ndarray, denominator: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.full(numerator.shape, otherwise), where=denominator > 0)

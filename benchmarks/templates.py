"""What Multi3Hate's templates give away: the same systems in folds that keep a template together, and in blind ones."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

from memeutils.data import Dataset, load_dataset
from memeutils.data.splits import fold_of, split_groups
from memeutils.evaluation.metrics import all_metrics, interval, resamples
from memeutils.preprocess import Pipeline
from memeutils.training.plan import plan
from memeutils.training.train import train_or_reuse

FOLDS = 5
METRICS = {"multi3hate": "auroc", "multi3hate-targets": "macro_auroc"}


def _blind_folds(data: Dataset) -> Iterator[Dataset]:
    """Yield folds that share out each class like the kit's own, but put a template's memes on both sides."""
    labels = [meme.labels[0] for meme in data.memes]
    for rest, test in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(labels, labels):
        parts = split_groups([data.memes[row] for row in rest], (), {"val": 0.1})
        yield replace(data, splits=parts | {"test": tuple(data.memes[row] for row in test)})


def _held_out_scores(system: str, data: Dataset, folds: Sequence[Dataset]) -> tuple[np.ndarray, np.ndarray]:
    """Return each meme's scores from the fold in which it is a test meme, and the number of that fold."""
    scores: dict[str, np.ndarray] = {}
    numbers: dict[str, int] = {}
    for number, fold in enumerate(folds):
        with tempfile.TemporaryDirectory() as out:
            run = train_or_reuse(plan(system, fold), fold, out)
        scores |= zip(run.ids(), run.scores(), strict=True)
        numbers |= dict.fromkeys(run.ids(), number)
    return np.array([scores[meme.id] for meme in data.memes]), np.array([numbers[meme.id] for meme in data.memes])


def templates(_: Pipeline, folder: Path) -> dict[str, Any]:
    """Measure the AUROC in each fold, and average it. For the categories it is the macro AUROC.

    The intervals draw whole templates.
    """
    figures: dict[str, Any] = {}
    for name, metric in METRICS.items():
        data = load_dataset(name, folder / "multi3hate")
        own = [fold_of(data, FOLDS, fold) for fold in range(1, FOLDS + 1)]
        ways = {"by template": own, "by meme": list(_blind_folds(data))}
        gold = np.array([[label in meme.labels for label in data.classes] for meme in data.memes], float)
        weights = resamples([meme.group for meme in data.memes])
        for system in ("tfidf", "fusion"):
            drawn = {}
            for way, folds in ways.items():
                scores, numbers = _held_out_scores(system, data, folds)
                metrics = all_metrics(gold, scores, scores.round(), data.classes, data.binary, weights, numbers)
                drawn[way] = metrics[metric]
            drawn["the leak"] = drawn["by meme"] - drawn["by template"]
            for way, values in drawn.items():
                figures[f"{name}, {system}: {way}"] = interval(values) | {"n": len(gold)}
    return figures

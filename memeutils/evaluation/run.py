"""A run: the predictions and the record that come of a `RunSpec`. Every table and figure is drawn from stored runs."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from memeutils.evaluation import metrics
from memeutils.evaluation.metrics import THRESHOLD, f1
from memeutils.evaluation.spec import Record, RunSpec


@dataclass(frozen=True, eq=False)
class Run:
    """One system's predictions for the validation and test memes, and the record of how they were made.

    >>> memeutils.train("constant", demo).metrics("test")["auroc"]["value"]
    0.5
    """

    experiment: RunSpec
    predictions: pd.DataFrame  # id, split, gold, then the probabilities
    record: Record
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # latents and votes, a row for each prediction
    model_folder: Path | None = None  # known for a run that was trained or reused just now
    title: str = ""  # its name in tables, if not the shortest that tells it from the other rows
    _known: dict[str, Any] = field(default_factory=dict, init=False, repr=False)  # by split: its resampled metrics

    def __repr__(self) -> str:
        return f"<Run {self.experiment.name}, seed {self.experiment.seed}, on {self.record['data']['name']}>"

    @property
    def name(self) -> str:
        return self.title or self.experiment.system

    @property
    def binary(self) -> bool:
        return bool(self.record["data"]["binary"])

    @property
    def classes(self) -> list[str]:
        return list(self.record["data"]["classes"])

    def rows(self, split: str) -> np.ndarray:
        return (self.predictions["split"] == split).to_numpy()

    def ids(self, split: str = "test") -> list[str]:
        return self.predictions["id"][self.rows(split)].tolist()

    def only(self, rows: np.ndarray) -> "Run":
        """The same run with some of its predictions, given by a mask or by their places."""
        arrays = {name: values[rows] for name, values in self.arrays.items()}
        return replace(self, predictions=self.predictions.iloc[rows], arrays=arrays)

    def groups(self, split: str = "test") -> list[str]:
        return metrics.group_names(self.ids(split), self.record["data"]["groups"])

    def gold(self, split: str = "test") -> np.ndarray:
        """Zeros and ones for every class, both of a binary task included: (memes, classes)."""
        names = ["0", "1"] if self.binary else self.classes
        labels = [str(cell).split("|") for cell in self.predictions["gold"][self.rows(split)].tolist()]
        return np.array([[name in given for name in names] for given in labels], dtype=float)

    def scores(self, split: str = "test") -> np.ndarray:
        """Probabilities, in the same shape."""
        values = self.predictions.iloc[:, 3:].to_numpy(float)[self.rows(split)]
        return np.hstack([1 - values, values]) if self.binary else values

    @property
    def threshold(self) -> float:
        return self.record["threshold"]

    def decisions(self, split: str = "test") -> np.ndarray:
        """The labels that it gives, in the same shape. Pooled folds each keep their own threshold."""
        if "votes" in self.arrays:
            return np.eye(len(self.classes))[self.arrays["votes"][self.rows(split)]]
        threshold = self.arrays["thresholds"][self.rows(split)] if "thresholds" in self.arrays else self.threshold
        return decide(self.scores(split), threshold, self.binary, self.record["single_label"])

    def draws(self, weights: np.ndarray, split: str = "test") -> dict[str, np.ndarray]:
        """Each metric in each resample of the split."""
        answers = self.gold(split), self.scores(split), self.decisions(split)
        return metrics.all_metrics(*answers, self.classes, self.binary, weights, self.folds(split))

    def folds(self, split: str = "test") -> np.ndarray | None:
        """Each meme's fold, if this is a pooled cross-validation."""
        return self.arrays["folds"][self.rows(split)] if "folds" in self.arrays else None

    def resampled(self, split: str = "test") -> dict[str, np.ndarray]:
        """`draws` on the split's usual resamples. Runs on the same memes share those, which makes them comparable."""
        if split not in self._known:
            self._known[split] = self.draws(metrics.resamples(self.groups(split)), split)
        return self._known[split]

    def metrics(self, split: str = "test") -> dict[str, dict[str, Any]]:
        """Each metric's `value`, the `low` and `high` of its 95 % interval, and the majority-class baseline's `floor`.

        Where there is no interval, its ends are NaN and `why` gives the reason.
        """
        priors = self.record["data"]["frequencies"]
        floors = metrics.floors(self.gold(split), priors, self.classes, self.binary, folds=self.folds(split))
        return {name: metrics.interval(x) | {"floor": floors[name]} for name, x in self.resampled(split).items()}


# From probabilities to labels.

CANDIDATES = 500  # at most


def decide(scores: np.ndarray, threshold: float | np.ndarray, binary: bool, single_label: bool = False) -> np.ndarray:
    """Zeros and ones, (memes, classes) like the scores: a softmax's best class, or every class above the threshold."""
    if binary:
        return np.eye(2)[(scores > threshold)[:, 1].astype(int)]
    return np.eye(scores.shape[1])[scores.argmax(axis=1)] if single_label else (scores > threshold).astype(float)


def with_best_threshold(run: Run) -> Run:
    """The run with the threshold that does best on its validation memes."""
    threshold = best_threshold(run.gold("val"), run.scores("val"), run.binary)
    return replace(run, record={**run.record, "threshold": threshold, "threshold_chosen": True})


def best_threshold(gold: np.ndarray, scores: np.ndarray, binary: bool) -> float:
    """The one with the best F1 on these memes, which are the validation split's. Of equals, the nearest to 0.5."""
    if not (gold.any(axis=0).sum() > 1):  # with one class, the best would be to give it to every meme
        return THRESHOLD
    seen = np.unique(scores[:, 1] if binary else scores)
    between = ((seen[1:] + seen[:-1]) / 2)[:: 1 + len(seen) // CANDIDATES]
    nearest_first, once = sorted([THRESHOLD, *between], key=lambda x: abs(x - THRESHOLD)), np.ones((1, len(gold)))
    return float(max(nearest_first, key=lambda x: f1(gold, decide(scores, x, binary), binary, once)[0].round(12)))

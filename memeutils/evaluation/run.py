"""A run: the predictions and the record that come of a `RunSpec`. Every table and figure is drawn from stored runs."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from memeutils.core.messages import UserError
from memeutils.evaluation.metrics import THRESHOLD, all_metrics, f1, floors, group_names, interval, resamples
from memeutils.evaluation.spec import Record, RunSpec

MAX_THRESHOLDS = 500  # About this many are tried on the validation split, at most.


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
    _resampled: dict[str, dict[str, np.ndarray]] = field(default_factory=dict, init=False, repr=False)  # by split

    def __repr__(self) -> str:
        return f"<Run {self.experiment.name}, seed {self.experiment.seed}, on {self.record['data']['name']}>"

    @property
    def name(self) -> str:
        return self.title or self.experiment.system

    @property
    def binary(self) -> bool:
        return self.record["data"]["binary"]

    @property
    def classes(self) -> list[str]:
        return list(self.record["data"]["classes"])

    @property
    def threshold(self) -> float:
        return self.record["threshold"]

    @property
    def has_validation(self) -> bool:
        """Whether it scored validation memes that it did not train on, so that they can choose among runs."""
        trained_on_them = any(note.startswith("It trained on the validation memes") for note in self.record["notes"])
        return bool(self.rows("val").any()) and not trained_on_them

    def frame(self, split: str = "test") -> pd.DataFrame:
        """Return a row for each meme: its `id`, its `gold` label, a score for each class, and the `decision`.

        A meme's several labels are joined by `|`.

        >>> memeutils.train("constant", demo).frame().columns.tolist()
        ['id', 'gold', 'score benign', 'score teasing', 'decision']
        """
        self._check_split(split)
        classes = np.array(self.classes)
        frame = pd.DataFrame(self.scores(split), columns=[f"score {name}" for name in classes])
        frame.insert(0, "id", self.ids(split))
        frame.insert(1, "gold", ["|".join(classes[labels > 0]) for labels in self.gold(split)])
        frame["decision"] = ["|".join(classes[labels > 0]) for labels in self.decisions(split)]
        return frame

    def _check_split(self, split: str) -> None:
        if not self.rows(split).any():
            splits = " or ".join(self.predictions["split"].unique())
            raise UserError(f"{self.name} has no predictions for the split {split!r}. Ask for {splits}.")

    def rows(self, split: str) -> np.ndarray:
        """Return a mask of the predictions that belong to a split."""
        return self.predictions["split"].to_numpy() == split

    def only(self, rows: np.ndarray) -> "Run":
        """Return the same run with some of its predictions, given by a mask or by their positions."""
        arrays = {name: values[rows] for name, values in self.arrays.items()}
        return replace(self, predictions=self.predictions.iloc[rows], arrays=arrays)

    def parts(self) -> dict[str, "Run"]:
        """Return a run for each of the data sets that were joined, by its name. There are none for a single one."""
        part_of = self.predictions["id"].str.partition("/")[0].to_numpy()
        return {part: self.only(part_of == part) for part in self.record["data"].get("parts", ())}

    def ids(self, split: str = "test") -> list[str]:
        return self.predictions["id"].to_numpy()[self.rows(split)].tolist()

    def groups(self, split: str = "test") -> list[str]:
        """Return each meme's group. The bootstrap draws the memes of a group together."""
        return group_names(self.ids(split), self.record["data"]["groups"])

    def folds(self, split: str = "test") -> np.ndarray | None:
        """Return each meme's fold, if this run is a pooled cross-validation."""
        return self.arrays["folds"][self.rows(split)] if "folds" in self.arrays else None

    def gold(self, split: str = "test") -> np.ndarray:
        """Return the true labels as zeros and ones, (memes, classes). A binary task has two columns."""
        names = ["0", "1"] if self.binary else self.classes
        codes, cells = pd.factorize(self.predictions["gold"].to_numpy()[self.rows(split)])  # parse each label once
        labels = [[name in str(cell).split("|") for name in names] for cell in cells]
        return np.array(labels, dtype=float).reshape(-1, len(names))[codes]

    def scores(self, split: str = "test") -> np.ndarray:
        """Return the probabilities, (memes, classes)."""
        values = self.predictions.iloc[:, 3:].to_numpy(float)[self.rows(split)]
        return np.hstack([1 - values, values]) if self.binary else values

    def decisions(self, split: str = "test") -> np.ndarray:
        """Return the predicted labels as zeros and ones, (memes, classes). Pooled folds keep their own thresholds."""
        if "votes" in self.arrays:
            return np.eye(len(self.classes))[self.arrays["votes"][self.rows(split)]]
        threshold = self.arrays["thresholds"][self.rows(split)] if "thresholds" in self.arrays else self.threshold
        return decide(self.scores(split), threshold, self.binary, self.record["single_label"])

    def resampled(self, split: str = "test") -> dict[str, np.ndarray]:
        """Return each metric on the split and then on its resamples. Runs on the same memes share their resamples."""
        if split not in self._resampled:
            self._check_split(split)
            self._resampled[split] = all_metrics(
                self.gold(split),
                self.scores(split),
                self.decisions(split),
                self.classes,
                self.binary,
                resamples(self.groups(split)),
                self.folds(split),
            )
        return self._resampled[split]

    def metrics(self, split: str = "test") -> dict[str, dict[str, Any]]:
        """Each metric's `value`, the `low` and `high` of its 95 % interval, and the majority-class baseline's `floor`.

        Where there is no interval, its ends are NaN and `why` gives the reason.
        """
        resampled, baseline = self.resampled(split), self.majority_baseline(split)
        return {name: interval(values) | {"floor": baseline[name]} for name, values in resampled.items()}

    def majority_baseline(self, split: str = "test") -> dict[str, float]:
        """Return each metric for a model that knows only the class priors of the training split."""
        priors = self.record["data"]["frequencies"]
        return floors(self.gold(split), priors, self.classes, self.binary, folds=self.folds(split))


# From probabilities to labels


def decide(scores: np.ndarray, threshold: float | np.ndarray, binary: bool, single_label: bool = False) -> np.ndarray:
    """Turn probabilities into zeros and ones: a softmax's likeliest class, or every class above the threshold."""
    if binary:
        is_positive = (scores > threshold)[:, 1]
        return np.eye(2)[is_positive.astype(int)]
    if single_label:
        return np.eye(scores.shape[1])[scores.argmax(axis=1)]
    return (scores > threshold).astype(float)


def with_best_threshold(run: Run) -> Run:
    """Return the run with the threshold that does best on its validation memes."""
    threshold = best_threshold(run.gold("val"), run.scores("val"), run.binary)
    return replace(run, record={**run.record, "threshold": threshold, "threshold_chosen": True})


def best_threshold(gold: np.ndarray, scores: np.ndarray, binary: bool) -> float:
    """Return the threshold with the best F1 on these memes. Of equally good ones, it is the nearest to 0.5."""
    if gold.any(axis=0).sum() < 2:  # With one class only, the best threshold would give that class to every meme.
        return THRESHOLD

    def f1_at(threshold: float) -> float:
        return f1(gold, decide(scores, threshold, binary), binary, np.ones((1, len(gold))))[0].round(12)

    values = np.unique(scores[:, 1] if binary else scores)
    midpoints = (values[1:] + values[:-1]) / 2
    step = 1 + len(values) // MAX_THRESHOLDS
    nearest_first = sorted([THRESHOLD, *midpoints[::step]], key=lambda threshold: abs(threshold - THRESHOLD))
    return float(max(nearest_first, key=f1_at))

"""An experiment, and the run that comes of it. Every table and figure is drawn from stored runs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from memeutils.evaluation import metrics
from memeutils.files import atomic, check_format, shipped, write_json
from memeutils.messages import UserError
from memeutils.settings import Settings, portable

FORMAT = 1
FORMULA = ("=", "+", "-", "@", "'", "\t")  # a spreadsheet would run a cell that starts with one of these


@dataclass(frozen=True)
class Experiment:
    system: str
    profile: str
    seed: int
    settings: Settings
    slug: str = ""  # names the user's overrides, if there are any

    @property
    def name(self) -> str:
        return f"{self.system}@{self.slug}" if self.slug else self.system

    def path(self, folder: Path, dataset: str) -> Path:
        """Where it is stored under a results or models folder, without a suffix."""
        return folder / dataset / self.profile / self.name / f"seed{self.seed}"


@dataclass(frozen=True, eq=False)
class Run:
    experiment: Experiment
    predictions: pd.DataFrame  # id, split, gold, then the probabilities
    record: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # latents and votes, a row for each prediction

    @property
    def binary(self) -> bool:
        return bool(self.record["data"]["binary"])

    @property
    def classes(self) -> list[str]:
        return list(self.record["data"]["classes"])

    def rows(self, split: str) -> np.ndarray:
        return (self.predictions["split"] == split).to_numpy()

    def ids(self, split: str = "test") -> list[str]:
        return list(self.predictions["id"][self.rows(split)])

    def only(self, rows: np.ndarray) -> "Run":
        """The same run with some of its predictions, given by a mask or by their places."""
        arrays = {name: values[rows] for name, values in self.arrays.items()}
        return replace(self, predictions=self.predictions.iloc[rows], arrays=arrays)

    def groups(self, split: str = "test") -> list[str]:
        return metrics.group_names(self.ids(split), self.record["data"]["duplicates"])

    def gold(self, split: str = "test") -> np.ndarray:
        """Zeros and ones for every class, both of a binary task included: (memes, classes)."""
        names = ["0", "1"] if self.binary else self.classes
        labels = [str(cell).split("|") for cell in self.predictions["gold"][self.rows(split)]]
        return np.array([[name in given for name in names] for given in labels], dtype=float)

    def scores(self, split: str = "test") -> np.ndarray:
        """Probabilities, in the same shape."""
        values = self.predictions.iloc[:, 3:].to_numpy(float)[self.rows(split)]
        return np.hstack([1 - values, values]) if self.binary else values

    def decisions(self, split: str = "test") -> np.ndarray:
        """The labels that it gives, in the same shape: votes, a softmax's best class, or all above 0.5."""
        if "votes" in self.arrays:
            return np.eye(len(self.classes))[self.arrays["votes"][self.rows(split)]]
        if self.binary or self.record["single_label"]:
            return np.eye(len(self.classes))[self.scores(split).argmax(axis=1)]
        return (self.scores(split) > metrics.THRESHOLD).astype(float)

    def draws(self, weights: np.ndarray, split: str = "test") -> dict[str, np.ndarray]:
        """Each metric in each resample of the split."""
        return metrics.all_metrics(
            self.gold(split), self.scores(split), self.decisions(split), self.classes, self.binary, weights
        )

    def resampled(self, split: str = "test") -> dict[str, np.ndarray]:
        """`draws` on the split's usual resamples. Runs on the same memes share those, which makes them comparable."""
        if split not in self._resampled:
            self._resampled[split] = self.draws(metrics.resamples(self.groups(split)), split)
        return self._resampled[split]

    def metrics(self, split: str = "test") -> dict[str, dict[str, float]]:
        """Each metric's `value`, the `low` and `high` of its 95 % interval, and the constant predictor's `floor`."""
        if split not in self._metrics:
            gold, prior = self.gold(split), np.array(self.record["data"]["frequencies"])
            constant, commonest = (np.tile(row, (len(gold), 1)) for row in (prior, np.eye(len(prior))[prior.argmax()]))
            floor = metrics.all_metrics(gold, constant, commonest, self.classes, self.binary, np.ones((1, len(gold))))
            self._metrics[split] = {
                name: metrics.interval(values) | {"floor": float(floor[name][0])}
                for name, values in self.resampled(split).items()
            }
        return self._metrics[split]

    @cached_property
    def _resampled(self) -> dict[str, Any]:
        return {}

    @cached_property
    def _metrics(self) -> dict[str, Any]:
        return {}

    def save(self, results: Path) -> None:
        """The record is written last, so its presence means that the run is whole."""
        experiment = self.experiment
        path = experiment.path(results, self.record["data"]["name"])
        table = self.predictions.rename(columns=quote)
        table[["id", "gold"]] = table[["id", "gold"]].map(quote)
        with atomic(path.with_suffix(".csv")) as partial:
            table.to_csv(partial, index=False, lineterminator="\n")
            path.with_suffix(".json").unlink(missing_ok=True)
            path.with_suffix(".npz").unlink(missing_ok=True)
        if self.arrays:
            with atomic(path.with_suffix(".npz")) as partial:
                np.savez_compressed(partial, allow_pickle=False, **self.arrays)
        stored = vars(experiment) | {"settings": portable(experiment.settings)}
        write_json(path.with_suffix(".json"), {"format": FORMAT, "experiment": stored, **self.record})


def load_run(path: str | Path) -> Run:
    """A run, from the path of its `seed<k>.json`."""
    path = Path(path)
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        check_format(record.pop("format"), FORMAT, path)
        stored = record.pop("experiment")
        experiment = Experiment(**stored | {"settings": Settings(**stored["settings"])})
        table = pd.read_csv(path.with_suffix(".csv"), dtype={"id": str, "gold": str}, keep_default_na=False)
        table[["id", "gold"]] = table[["id", "gold"]].map(_unquote)
        arrays = {}
        if path.with_suffix(".npz").exists():
            with np.load(path.with_suffix(".npz"), allow_pickle=False) as file:
                arrays = dict(file)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"The stored run {path} cannot be read ({error}). Delete it and run again.") from error
    return Run(experiment, table.rename(columns=_unquote), record, arrays)


def load_runs(results: str | Path) -> list[Run]:
    """Every finished run under a results folder, or under a part of one."""
    return [load_run(path) for path in sorted(Path(results).rglob("seed*.json"))]


def with_published(own: Sequence[Run] = ()) -> list[Run]:
    """A user's runs, and those published with the kit. Where both have the same experiment, the user's counts."""

    def which(run: Run) -> tuple[Any, ...]:
        return run.record["data"]["fingerprint"], run.experiment.profile, run.experiment.name, run.experiment.seed

    return list({which(run): run for run in (*load_runs(shipped("results")), *own)}.values())


def quote(text: str) -> str:
    return f"'{text}" if text.startswith(FORMULA) else text


def _unquote(text: str) -> str:
    return text.removeprefix("'")

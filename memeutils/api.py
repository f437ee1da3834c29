"""A study in four calls: prepare, train, sweep, compare. Any setting of `docs/parameters.md` is a keyword."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from memeutils.core.messages import UserError, unknown
from memeutils.data import Dataset
from memeutils.data.splits import subsample
from memeutils.evaluation import Run, by_system, differences, main_metric, seed_table
from memeutils.evaluation.tables import titles_for
from memeutils.preprocess import Pipeline, Prepared
from memeutils.session import Session

__all__ = ["compare", "prepare", "sweep", "train"]


def _session(data: Dataset, profile: str, parameters: dict[str, Any]) -> Session:
    return Session.from_parameters({"profile": profile or ("quick" if data.generated else "cpu"), **parameters})


def prepare(data: Dataset, profile: str = "", **settings: Any) -> dict[str, Prepared]:
    """What preprocessing finds in each meme, by id. It is cached, and training does it by itself if need be.

    The profile is `quick` for the demo set and otherwise `cpu`, here and in `train` and `sweep`.

    >>> "cat" in memeutils.prepare(demo)["train00a"].entities[0]
    True
    """
    chosen = _session(data, profile, settings).settings
    return Pipeline(chosen).prepare_all(subsample(data, chosen.limit).memes)


def train(
    system: str, data: Dataset, out: str | Path = "", profile: str = "", seed: int | None = None, **settings: Any
) -> Run:
    """Train one system, by its name or as `my.py:Net`, and store it under `out`. A finished run is reused.

    >>> run = memeutils.train("bert", demo, epochs=2)
    >>> run.experiment.name, len(run.record["curves"])
    ('bert@epochs=2', 2)
    """
    session = _session(data, profile, {"systems": system, "seeds": seed, "out_dir": out, **settings})
    return session.run_one(subsample(data, session.settings.limit))


def sweep(
    systems: str | Sequence[str],
    data: Dataset,
    out: str | Path = "",
    profile: str = "",
    seeds: Sequence[int] = (),
    ray: str = "",
    **settings: Any,
) -> list[Run]:
    """Train every system with every seed, and in every fold if `folds` is set. `ray` is a cluster's address.

    If a run fails, this raises, but only once the others are done and stored.

    >>> len(memeutils.sweep(["constant", "tfidf"], demo, seeds=[0, 1], folds=3))
    12
    """
    session = _session(data, profile, {"systems": systems, "seeds": seeds, "out_dir": out, "ray": ray, **settings})
    return session.run(session.chosen([]), subsample(data, session.settings.limit))


def compare(runs: Sequence[Run], baseline: str = "", metric: str = "") -> pd.DataFrame:
    """Each system's test score beside the floor, and its paired difference from the baseline, in points.

    Seeds are averaged and folds pooled. By default the baseline is the first system, and the metric the papers' own.

    >>> table = memeutils.compare(memeutils.sweep(["constant", "tfidf"], demo))
    >>> list(table.index)
    ['floor (constant predictor)', 'constant', 'tfidf']
    >>> table.loc["constant", "AUROC"]
    '50.0 [50.0, 50.0]'
    """
    if not (systems := by_system(runs)):
        raise UserError("There is no finished run or whole cross-validation to compare. Train some first.")
    baseline = baseline or next(iter(systems))
    if baseline not in systems:
        raise unknown("baseline", baseline, systems)
    metric, titles = metric or main_metric(runs[0]), titles_for(runs[0])
    if metric not in titles:
        raise unknown("metric", metric, titles)
    pairs = {name: (seeds, systems[baseline]) for name, seeds in systems.items()}
    found = differences({name: pair for name, pair in pairs.items() if name != baseline}, metric)
    return seed_table(runs, [metric]).join(found[["difference", "low", "high", "corrected p"]].round(3))

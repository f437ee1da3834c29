"""A study, one call for each step. Any setting of `docs/parameters.md` is a keyword."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from memeutils.core.messages import each_notice_once, notice, some
from memeutils.core.options import as_text
from memeutils.data import Dataset, audit_dataset
from memeutils.data.load import data_settings
from memeutils.data.splits import subsample
from memeutils.evaluation import Run
from memeutils.preprocess import Pipeline, Prepared
from memeutils.session import Session
from memeutils.settings import checked_values
from memeutils.training.checks import check_complete
from memeutils.training.evaluate import evaluate_on
from memeutils.training.rerun import run_again
from memeutils.training.scorer import Scorer


@each_notice_once()
def prepare(data: Dataset, profile: str = "", **settings: Any) -> dict[str, Prepared]:
    """What preprocessing finds in each meme, by id. It is cached, and training does it by itself if need be.

    The profile is `quick` for the demo set and otherwise `cpu`, here and in `train` and `sweep`.

    >>> "cat" in memeutils.prepare(demo)["train00a"].entities[0]
    True
    """
    chosen = _session(data, profile, settings).settings
    return Pipeline(chosen).prepare_all(subsample(data, chosen.limit).memes)


@each_notice_once()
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


@each_notice_once()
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
    return session.run(session.chosen(), subsample(data, session.settings.limit))


@each_notice_once()
def evaluate(
    model: str | Path,
    data: Dataset | str | Path = "",
    by: str | Sequence[str] = "",
    split: str = "",
    classes: str | Mapping[str, str] = "",
    dataset: str = "",
    system: str = "",
    **settings: Any,
) -> dict[str, Any]:
    """A saved model's scores on a data set or its folder: under `metrics`, and under `by` for each value of a column.

    Memes that the model was made with are left out and counted, unless `split` is `train` or `all`.
    Two binary tasks match harmful to harmful. Otherwise `classes` says which of the model's each other class counts as.

    >>> found = memeutils.evaluate(memeutils.train("constant", demo).model_folder, demo, by="label")
    >>> {label: scores["accuracy"] for label, scores in found["by"].items()}
    {'benign': 1.0, 'teasing': 0.0}
    """
    settings = checked_values(settings)
    reading = data_settings(settings)
    settings.pop("limit", None)  # it samples this data. The model's own limit tells which memes it was trained on
    scorer = Scorer(Path(model).expanduser(), system, settings)
    if not isinstance(data, Dataset):
        data = audit_dataset(dataset, data, reading, for_training=False).without_unusable_images()
        check_complete(data, reading)
        if data.left_out:
            notice(f"left out: {some(data.left_out, 20)}.")
    mapping = classes if isinstance(classes, str) else ",".join(map("=".join, classes.items()))
    return evaluate_on(scorer, subsample(data, reading.limit), as_text(by), split, mapping)


@each_notice_once()
def rerun(
    record: str | Path, out: str | Path, data: Dataset | str | Path = "", system: str = "", **settings: Any
) -> Run:
    """A run again, from its `seed<k>.json` and the data or its folder. Notices name whatever differs from the record.

    >>> first = memeutils.train("tfidf", demo, out="first")
    >>> again = memeutils.rerun("first/results/demo/quick/tfidf/seed0.json", out="again")
    >>> again.predictions.equals(first.predictions)
    True
    """
    return run_again(Path(record).expanduser(), Path(out).expanduser(), data, system, settings).run


def _session(data: Dataset, profile: str, parameters: dict[str, Any]) -> Session:
    return Session.from_parameters({"profile": profile or ("quick" if data.generated else "cpu"), **parameters})

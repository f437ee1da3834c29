"""A saved model's test on some data, stored as a run that `compare` takes like any other."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from memeutils.core.files import digest, locked
from memeutils.core.options import listed
from memeutils.data import Dataset, Meme
from memeutils.evaluation.run import Run
from memeutils.evaluation.spec import DataRecord, RunSpec
from memeutils.evaluation.store import DamagedRun, Store, load_record, load_run, reserve_name
from memeutils.settings import STORED, Data, names_in
from memeutils.training.plan import slug_of
from memeutils.training.record import describe_data, prediction_table
from memeutils.training.saved import training_record
from memeutils.training.scorer import Scorer


class Tested(NamedTuple):
    """What `evaluate` scored, and with what result."""

    data: Dataset  # with its own labels
    mapped: Dataset  # in the model's classes
    candidates: Sequence[Meme]  # the whole split
    memes: Sequence[Meme]  # those that were scored
    scores: np.ndarray  # (memes, the model's classes)
    predicted: np.ndarray
    priors: Sequence[float]


def store_transfer(scorer: Scorer, tested: Tested, out: Path) -> Path:
    """Store the run, and return the path of its record. An earlier run in its place moves to `earlier`."""
    trained, record = training_record(scorer.path)
    source = record["data"]
    changed = {name: value for name, value in scorer.given.items() if name in STORED and name not in names_in(Data)}
    training = digest(source["fingerprint"], trained.profile, trained.settings.folds, trained.settings.fold)

    # The classes take the data's order, so that the runs of all models have the same columns.
    data, classes = tested.data, scorer.classes
    if not scorer.binary and set(classes) == set(data.classes):
        classes = list(data.classes)
    order = [scorer.classes.index(name) for name in classes]
    mapped = replace(tested.mapped, classes=tuple(classes), name=reserve_name(data, out).name)
    scores = tested.scores[:, order]
    table = prediction_table(mapped, {"test": tested.memes}, scores[:, 1:] if scorer.binary else scores)

    record["data"] = _describe(tested, mapped, [tested.priors[index] for index in order])
    record["trained_on_data"] = source["name"]
    record["made_from"] |= {"data": record["data"]["fingerprint"], "training data": training}
    record["key"] = digest(record["key"], record["data"], changed, table.to_csv())
    votes = {"votes": tested.predicted[:, order].argmax(axis=1)} if scorer.votes else {}

    # The profile and the splitting are those of a plain `train` on this data, beside whose runs it belongs.
    slug = dict(change.split("=", 1) for change in listed(trained.slug))
    spec = replace(
        trained,
        profile="quick" if data.generated else "cpu",
        settings=replace(trained.settings, folds=0, fold=0, spare_test=False, **changed),
        slug=slug_of(slug | changed),
        grid=(),
    )
    store = Store(out, mapped.name)
    with locked(out / "results"):
        spec = _with_source(spec, source["name"], training, store)
        path = store.record_path(spec)
        with suppress(DamagedRun):  # which it also is if there is none
            if load_run(path).record["key"] == record["key"]:
                return path
        store.save(Run(spec, table, record, votes), write_model=lambda folder: None)
    return path


def _describe(tested: Tested, mapped: Dataset, priors: Sequence[float]) -> DataRecord:
    """Data that keeps its labels keeps its fingerprint, by which `compare` finds the runs that were trained on it."""
    data, gold = tested.data, mapped.targets(mapped.memes)
    has_own_labels = data.binary == mapped.binary and np.array_equal(gold, data.targets(data.memes))
    fingerprint = data.fingerprint if has_own_labels else digest(data.fingerprint, gold.tolist())
    described = describe_data(mapped, fingerprint, priors)
    if has_own_labels:
        described["classes"] = data.classes
    scored = {meme.id for meme in tested.memes}
    unscored = [meme.id for meme in tested.candidates if meme.id not in scored]
    described["left_out"] = [*data.left_out, *(f"{name} (not scored by this model)" for name in unscored)]
    described["memes"] = {"train": 0, "val": 0, "test": len(scored)}
    return described


def _with_source(spec: RunSpec, source: str, training: str, store: Store) -> RunSpec:
    """Add `trained_on=NAME` to the run's name, with a number if that name stands for other training data here."""
    for number in itertools.count(1):
        name = source if number == 1 else f"{source}-{number}"
        named = replace(spec, slug=",".join([*listed(spec.slug), f"trained_on={name}"]))
        seeds = store.record_path(named).parent.glob("seed*.json")
        if all(load_record(path)[1]["made_from"].get("training data") == training for path in seeds):
            break
    return named

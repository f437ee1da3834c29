"""Which runs belong together: the folds of a cross-validation, the seeds of a system, and the systems of a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from memeutils.core.files import digest
from memeutils.core.messages import UserError, notice, some
from memeutils.evaluation.contrasts import origin
from memeutils.evaluation.names import SMOKE, titled
from memeutils.evaluation.run import Run


def pool_folds(runs: Sequence[Run]) -> list[Run]:
    """Each whole cross-validation as one run, in which every meme is a test meme once. Other runs stay as they are.

    Folds are left out unless there is one of each number, and all have the same origin.
    """
    found: dict[str, list[Run]] = {}
    for run in runs:
        if run.experiment.settings.fold:
            shared = origin(run)
            shared.pop("preprocessing", None)  # this hash follows the order of the memes, so each fold has its own
            key = digest(run.experiment.system, run.experiment.profile, run.experiment.seed, shared)
            found.setdefault(key, []).append(run)
    pooled = [run for run in runs if not run.experiment.settings.fold]
    for folds in found.values():
        folds.sort(key=lambda run: run.experiment.settings.fold)
        first = folds[0].experiment
        if [run.experiment.settings.fold for run in folds] == list(range(1, first.settings.folds + 1)):
            pooled.append(_pooled(folds))
        else:
            notice(
                f"left out {len(folds)} fold(s) of {first.system}, seed {first.seed}: a cross-validation needs one of "
                f"each of its {first.settings.folds} folds, made from the same code, data and weights. Sweep it again."
            )
    return pooled


def _pooled(folds: Sequence[Run]) -> Run:
    parts = [run.only(run.rows("test")) for run in folds]
    predictions = pd.concat([run.predictions for run in parts], ignore_index=True)
    arrays = {name: np.concatenate([run.arrays[name] for run in parts]) for name in parts[0].arrays}
    sizes = [len(run.predictions) for run in parts]
    arrays["thresholds"] = np.repeat([[run.threshold] for run in parts], sizes, axis=0)
    arrays["folds"] = np.repeat(np.arange(1, len(parts) + 1), sizes)

    first, record = parts[0].experiment, dict(parts[0].record)
    slug = ",".join(part for part in first.slug.split(",") if not part.startswith("fold="))
    experiment = replace(first, slug=slug, settings=replace(first.settings, fold=0))
    if "preprocessing" in record.get("made_from", {}):
        hashes = [run.record["made_from"]["preprocessing"] for run in parts]
        record["made_from"] = record["made_from"] | {"preprocessing": digest(hashes)}
    whole = replace(parts[0], experiment=experiment, predictions=predictions, record=record, arrays=arrays)
    return whole.only(np.argsort(predictions["id"].to_numpy(), kind="stable"))


def on_shared_memes(runs: Sequence[Run]) -> list[Run]:
    """Runs on one data set, without the memes that some of them left out because a picture could not be used."""
    fingerprints = {run.record["data"]["fingerprint"] for run in runs}
    left_out = {name for run in runs for name in run.record["data"].get("left_out", [])}
    memes = [set(run.predictions["id"]) for run in runs]
    if len(fingerprints) != 1 or not left_out:
        return list(runs)
    shared = set.intersection(*memes)
    missing = len(set.union(*memes) - shared)
    if not 0 < missing <= len(left_out):
        return list(runs)
    note = f"Some runs left out {missing} meme(s) for their pictures, so all are scored on the memes that they share."
    notice(note)
    groups = {"groups": runs[0].record["data"].get("groups")}  # the same groups give the same resamples
    trimmed = []
    for run in runs:
        record = run.record | {"data": run.record["data"] | groups, "shared_memes": note}
        trimmed.append(replace(run.only(run.predictions["id"].isin(shared).to_numpy()), record=record))
    return trimmed


def check_same_memes(runs: Sequence[Run], split: str = "test") -> None:
    for run in runs[1:]:
        same = run.ids(split) == runs[0].ids(split) and np.array_equal(run.gold(split), runs[0].gold(split))
        if not same or run.record["data"]["name"] != runs[0].record["data"]["name"]:
            one, other = (f"{x.experiment.name} on {x.record['data']['name']}" for x in (run, runs[0]))
            raise UserError(
                f"{one} was scored on other memes or labels than {other}. Give runs of one data set and one way of "
                "splitting it, or use `compare`, which keeps them apart."
            )


def short_names(runs: Sequence[Run]) -> list[str]:
    """Each run's system with its changed settings. Where runs of one name differ in origin, each names its version."""
    names = [run.title or titled(run).title for run in runs]
    versions = [digest(origin(run))[:6] for run in runs]
    found = []
    for run, name, version in zip(runs, names, versions, strict=True):
        if any(other == name and theirs != version for other, theirs in zip(names, versions, strict=True)):
            name += f"{',' if '@' in name else '@'}version={version}"
        found.append(name + SMOKE if run.record.get("smoke") else name)
    return found


def labels_of(runs: Sequence[Run]) -> list[str]:
    """A short name for each run. Seeds are named only where they tell runs apart."""
    names = short_names(runs)
    if len({run.experiment.seed for run in runs}) == 1:
        return names
    return [f"{name}, seed {run.experiment.seed}" for name, run in zip(names, runs, strict=True)]


def by_system(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Each system's seeds, under its short name. The folds of a cross-validation count as one run."""
    runs = on_shared_memes(pool_folds(runs))
    systems: dict[str, list[Run]] = {}
    for name, run in zip(short_names(runs), runs, strict=True):
        systems.setdefault(name, []).append(run)
    for seeds in systems.values():
        check_same_memes(seeds)
    return systems


def version_notes(systems: dict[str, list[Run]]) -> list[str]:
    """A sentence for each system that has several versions, on what differs between them."""
    versions: dict[str, list[dict[str, Any]]] = {}
    for seeds in systems.values():
        versions.setdefault(titled(seeds[0]).title, []).append(origin(seeds[0]))
    notes = []
    for name, (first, *others) in versions.items():
        differing = sorted({key for other in others for key in first | other if first.get(key) != other.get(key)})
        if differing:
            notes.append(f"The versions of {name} are not averaged, since they differ in: {some(differing)}.")
    return notes


def unmodified(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """The seeds of each system that was trained in full with no setting changed. Of several versions, the largest."""
    found: dict[str, list[Run]] = {}
    for seeds in sorted(by_system(runs).values(), key=len, reverse=True):
        first = seeds[0]
        if titled(first).title == first.experiment.system and not first.record.get("smoke"):
            found.setdefault(first.experiment.system, seeds)
    return found


def comparable(runs: Sequence[Run]) -> list[list[Run]]:
    """Runs that share their data, profile and way of splitting, real data first. Folds are pooled."""
    groups: dict[tuple[Any, ...], list[Run]] = {}
    for run in pool_folds(runs):
        data, experiment = run.record["data"], run.experiment
        folds = experiment.settings.folds, experiment.settings.spare_test
        key = (data["generated"], data["name"], experiment.profile, folds, data["fingerprint"])
        groups.setdefault(key, []).append(run)
    ordered = [sorted(groups[key], key=lambda run: bool(run.record["started_from"])) for key in sorted(groups)]
    return [on_shared_memes(group) for group in ordered]

"""Which runs belong together: the folds of a cross-validation, the seeds of a system, and the systems of a table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from memeutils.core.backend import backends_in
from memeutils.core.files import digest, shipped
from memeutils.core.messages import UserError, notice, some
from memeutils.evaluation.names import changed_settings, short_name
from memeutils.evaluation.run import Run
from memeutils.evaluation.store import load_runs
from memeutils.settings import checked_values

Systems = dict[str, list[Run]]  # each system's seeds, by its name


def origin(run: Run) -> dict[str, Any]:
    """Return what runs must share to count as seeds of one system: code, data, preprocessing, weights and settings."""
    facts = run.record["made_from"] | run.experiment.settings_read | {"data": run.record["data"]["fingerprint"]}
    if "members" not in run.record:  # An ensemble's members, and so its back ends, are chosen anew under each seed.
        facts |= backend_revisions(run)
    if run.experiment.settings.augment != "none":  # This hash covers the augmented memes, which the seed chooses.
        facts.pop("preprocessing", None)
    return {name: value for name, value in facts.items() if name not in ("seed", "fold", "members", "precision")}


def backend_revisions(run: Run) -> dict[str, str]:
    return {
        "starting weights" if stage == "weights" else f"back end for {stage}": backend.revision
        for stage, backend in backends_in(run.record).items()
    }


# The folds of a cross-validation


def pool_folds(runs: Sequence[Run]) -> list[Run]:
    """Turn each whole cross-validation into one run, in which every meme is a test meme once. Other runs are kept.

    Folds are left out unless there is one of each number and all have the same origin, preprocessing aside.
    So are the smoke runs of earlier releases. Every table and comparison starts here, so none of them scores one.
    """
    pooled = []
    cross_validations: dict[str, list[Run]] = {}
    for run in runs:
        spec = run.experiment
        if run.record.get("smoke"):
            notice(f"left out {spec.name}, which took only a few steps as a smoke run. Train it again to score it.")
        elif spec.settings.fold:
            shared = origin(run)
            shared.pop("preprocessing", None)  # This hash follows the order of the memes, so each fold has its own.
            cross_validations.setdefault(digest(spec.system, spec.profile, spec.seed, shared), []).append(run)
        else:
            pooled.append(run)

    for folds in cross_validations.values():
        folds.sort(key=lambda run: run.experiment.settings.fold)
        spec = folds[0].experiment
        if [run.experiment.settings.fold for run in folds] == list(range(1, spec.settings.folds + 1)):
            pooled.append(_as_one_run(folds))
        else:
            notice(
                f"left out {len(folds)} fold(s) of {spec.system}, seed {spec.seed}: a cross-validation needs one of "
                f"each of its {spec.settings.folds} folds, made from the same code, data and weights. Sweep it again."
            )
    return pooled


def _as_one_run(folds: Sequence[Run]) -> Run:
    """Join the folds' rows. A meme may be a validation meme in several folds, and then has a row for each."""
    first = folds[0]
    predictions = pd.concat([run.predictions for run in folds], ignore_index=True)
    sizes = [len(run.predictions) for run in folds]
    arrays = {name: np.concatenate([run.arrays[name] for run in folds]) for name in first.arrays}
    arrays["thresholds"] = np.repeat([[run.threshold] for run in folds], sizes, axis=0)
    arrays["folds"] = np.repeat(np.arange(1, len(folds) + 1), sizes)

    slug = ",".join(change for change in first.experiment.slug.split(",") if not change.startswith("fold="))
    grid = tuple(dict.fromkeys(name for run in folds for name in run.experiment.grid))
    spec = replace(first.experiment, slug=slug, grid=grid, settings=replace(first.experiment.settings, fold=0))
    record = first.record.copy()
    if "preprocessing" in record["made_from"]:
        hashes = [run.record["made_from"]["preprocessing"] for run in folds]
        record["made_from"] = record["made_from"] | {"preprocessing": digest(hashes)}
    whole = replace(first, experiment=spec, predictions=predictions, record=record, arrays=arrays)
    return whole.only(np.argsort(predictions["id"].to_numpy(), kind="stable"))


# Runs on the same memes


def comparable(runs: Sequence[Run]) -> list[list[Run]]:
    """Group the runs that share their data, profile and way of splitting. Real data comes first; folds are pooled."""
    groups: dict[tuple[Any, ...], list[Run]] = {}
    # A model from other data comes last, since it joins the runs whose test memes it has scored.
    for run in sorted(pool_folds(runs), key=lambda run: len(run.ids()) if "trained_on_data" in run.record else 0):
        data = run.record["data"]
        splitting = (run.experiment.settings.folds, run.experiment.settings.spare_test)
        key = (data["generated"], data["name"], run.experiment.profile, splitting, data["fingerprint"])
        if "trained_on_data" not in run.record:
            groups.setdefault(key, []).append(run)
            continue
        hosts = [group for group in groups.values() if _can_join(run, group[0])]
        for group in hosts:
            group.append(_on_memes_of(run, group[0]))
        if not hosts:
            groups[*key, len(groups)] = [run]
    for group in groups.values():  # A system that learns nothing comes first.
        group.sort(key=lambda run: ("trained_on_data" in run.record, bool(run.record["started_from"])))
    return [on_shared_memes(groups[key]) for key in sorted(groups)]


def _can_join(run: Run, host: Run) -> bool:
    same_data = all(run.record["data"][fact] == host.record["data"][fact] for fact in ("name", "fingerprint"))
    return same_data and run.classes == host.classes and len(set(run.ids()) & set(host.ids())) > len(host.ids()) / 2


def _on_memes_of(run: Run, host: Run) -> Run:
    """Cut a run that `evaluate` stored down to another's test memes, in their order and with their folds."""
    positions = pd.Index(run.predictions["id"]).get_indexer(host.ids())
    run = run.only(positions[positions >= 0])
    folds = host.folds()
    arrays = run.arrays if folds is None else run.arrays | {"folds": folds[positions >= 0]}
    record = run.record.copy()
    record["data"] = host.record["data"].copy()
    record["data"]["left_out"] = [*record["data"]["left_out"], *np.array(host.ids())[positions < 0].tolist()]
    return replace(run, record=record, arrays=arrays)


def on_shared_memes(runs: Sequence[Run]) -> list[Run]:
    """Drop the memes that some of the runs left out, since a picture could not be used or a model had trained on it."""
    fingerprints = {run.record["data"]["fingerprint"] for run in runs}
    left_out = {name for run in runs for name in run.record["data"]["left_out"]}
    if len(fingerprints) != 1 or not left_out:
        return list(runs)
    missing: set[str] = set()
    for split in ("val", "test"):
        if memes := [set(run.ids(split)) for run in runs if run.ids(split)]:
            missing |= set.union(*memes) - set.intersection(*memes)
    if not 0 < len(missing) <= len(left_out):  # Either no meme is missing, or more than were left out.
        return list(runs)

    note = (
        f"Some runs left out {len(missing)} meme(s), for their pictures or as their model had trained on them. "
        "All are scored on the memes that they share."
    )
    notice(note)
    groups = runs[0].record["data"]["groups"]  # The same groups give the same resamples.
    trimmed = []
    for run in runs:
        record = run.record.copy()
        record["data"] = {**record["data"], "groups": groups}
        record["shared_memes"] = note
        trimmed.append(replace(run.only(~run.predictions["id"].isin(missing).to_numpy()), record=record))
    return trimmed


def check_same_memes(runs: Sequence[Run], split: str = "test") -> None:
    first = runs[0]
    for run in runs[1:]:
        same_memes = run.record["data"]["name"] == first.record["data"]["name"] and run.ids(split) == first.ids(split)
        if not same_memes or not np.array_equal(run.gold(split), first.gold(split)):
            raise UserError(
                f"{run.experiment.name} on {run.record['data']['name']} was scored on other memes or labels than "
                f"{first.experiment.name} on {first.record['data']['name']}. Give runs of one data set and one way of "
                "splitting it, or use `compare`, which keeps them apart."
            )


# The seeds of a system


def by_system(runs: Sequence[Run]) -> Systems:
    """Gather each system's seeds under its short name. The folds of a cross-validation count as one run."""
    runs = on_shared_memes(pool_folds(runs))
    systems: Systems = {}
    for name, run in zip(_distinct_names(runs), runs, strict=True):
        systems.setdefault(name, []).append(run)
    for seeds in systems.values():
        check_same_memes(seeds)
    return systems


def labels_of(runs: Sequence[Run]) -> list[str]:
    """Give each run a short label. Seeds are named only if the runs have several."""
    names = _distinct_names(runs)
    if len({run.experiment.seed for run in runs}) == 1:
        return names
    return [f"{name}, seed {run.experiment.seed}" for name, run in zip(names, runs, strict=True)]


def _distinct_names(runs: Sequence[Run]) -> list[str]:
    """Return each run's short name. Where runs of one name differ in origin, each name also gives its version."""
    named = [(run.title or short_name(run), digest(origin(run))[:6]) for run in runs]
    versions: dict[str, set[str]] = {}
    for name, version in named:
        versions.setdefault(name, set()).add(version)

    names = []
    for name, version in named:
        if len(versions[name]) > 1:
            separator = "," if "@" in name else "@"
            name += f"{separator}version={version}"
        names.append(name)
    return names


def version_notes(systems: Systems) -> list[str]:
    """Write a sentence for each system that has several versions, on what differs between them."""
    origins: dict[str, list[dict[str, Any]]] = {}
    for seeds in systems.values():
        origins.setdefault(short_name(seeds[0]), []).append(origin(seeds[0]))
    notes = []
    for name, (first, *others) in origins.items():
        differing = sorted({key for other in others for key in first | other if first.get(key) != other.get(key)})
        if differing:
            notes.append(f"The versions of {name} are not averaged, since they differ in: {some(differing)}.")
    return notes


# The published plan


def unmodified(runs: Sequence[Run]) -> Systems:
    """Return the seeds of each system that was trained with the plan's settings or with none changed.

    Of several such versions, one that follows the plan is preferred, and then the one with the most seeds.
    """
    versions = sorted(by_system(runs).values(), key=lambda seeds: (not follows_plan(seeds[0]), -len(seeds)))
    systems: Systems = {}
    for seeds in versions:
        run = seeds[0]
        if follows_plan(run) or not changed_settings(run):
            systems.setdefault(run.experiment.system, seeds)
    return systems


def published_runs(data: str, systems: Sequence[str], folds: bool = False) -> list[Run]:
    """Return the seeds of some systems from the kit's own `results`: on a data set's own split, or in folds."""
    runs = []
    for system in systems:
        for folder in sorted((shipped("results") / data / "cpu").iterdir()):
            if folder.name.partition("@")[0] == system and ("folds=" in folder.name) == folds:
                runs += load_runs(folder)
    found = unmodified(runs)
    return [replace(run, title=system) for system in systems for run in found.get(system, [])]


def follows_plan(run: Run) -> bool:
    """Say whether a run has the settings that the plan gives its system on its data set, and no other change."""
    planned = planned_settings(run)
    changed = {change.partition("=")[0] for change in changed_settings(run)}
    has_planned_values = all(getattr(run.experiment.settings, name) == value for name, value in planned.items())
    return has_planned_values and changed <= planned.keys()


def planned_settings(run: Run) -> dict[str, Any]:
    """Return the settings that `results/plan.csv` gives a run's system on its data set, if the system reads them."""
    planned = _plan().get((run.record["data"]["name"], run.experiment.system), {})
    return {name: value for name, value in planned.items() if name not in run.experiment.ignored}


@cache
def _plan() -> dict[tuple[str, str], dict[str, Any]]:
    plan = {}
    for row in pd.read_csv(shipped("results") / "plan.csv", keep_default_na=False).itertuples():
        settings = checked_values(dict(setting.split("=") for setting in row.settings.split()))
        for system in row.systems.split():
            plan[row.data, system] = settings
    return plan

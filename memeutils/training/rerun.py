"""A run again, from its record."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from memeutils.core.devices import pick_device, pick_precision
from memeutils.core.messages import UserError, notice
from memeutils.data import Dataset, load_dataset
from memeutils.data.load import DEMOS, READERS, Folders, as_folders
from memeutils.evaluation.comparisons import precision_of
from memeutils.evaluation.run import Run
from memeutils.evaluation.spec import DataRecord, Record, RunSpec
from memeutils.evaluation.store import DamagedRun, Store, load_record, load_run
from memeutils.models.systems import SYSTEMS
from memeutils.settings import STORED, Settings, checked_values
from memeutils.training.custom import system_named
from memeutils.training.record import software
from memeutils.training.sweep import sweep


class Rerun(NamedTuple):
    run: Run
    differences: list[str]  # from how the record's run was made
    largest_change: float | None  # of a probability, if the record's predictions lie beside it and are of these memes


def run_again(path: Path, out: Path, data: Dataset | Folders, system: str, machine: dict[str, Any]) -> Rerun:
    """`machine` has the settings that no record holds, such as `assets` and `device`."""
    if not path.is_file():
        raise UserError(f"There is no record at {path}. Give a run's seed<k>.json, from under results/.")
    spec, record = load_record(path)
    if "trained_on_data" in record:
        raise UserError("This run is a saved model's test on other data. To repeat it, use `memeutils evaluate`.")
    machine = checked_values(machine)
    if stored := [name for name in machine if name in STORED]:
        raise UserError(f"A rerun takes {stored[0]} from the record. To change it, use `memeutils train`.")
    if Store(out, record["data"]["name"]).record_path(spec).resolve() == path.resolve():
        raise UserError(f"{out} holds that very run, which is never overwritten. Choose another --out.")
    if (system and system_named(system) != spec.system) or spec.system not in SYSTEMS:
        raise UserError(f"The record is of {spec.system}. For a model of your own, give --system FILE.py:Class.")
    if "members" in record and not record["member_experiments"]:
        raise UserError("This ensemble's record lacks its members' settings. Rerun theirs, or use `memeutils sweep`.")

    machine = {"precision": precision_of(record) or "auto", "allow_missing": True, **machine}
    specs = [*map(RunSpec.from_json, record.get("member_experiments", [])), spec]
    specs = [replace(item, settings=replace(item.settings, **machine)) for item in specs]
    settings = specs[-1].settings
    dataset = data if isinstance(data, Dataset) else _load_data(record["data"], data, settings)
    known_before = _differences_before(record, dataset, settings)
    for difference in known_before:
        notice(difference)
    threads = torch.get_num_threads()
    torch.set_num_threads(record.get("threads", threads))
    try:
        run = sweep(specs, dataset, out).all_runs()[-1]
    finally:
        torch.set_num_threads(threads)
    known_after = _differences_after(record, run.record)
    for difference in known_after:
        notice(difference)
    return Rerun(run, known_before + known_after, _largest_change(path, run))


def _load_data(then: DataRecord, folder: Folders, settings: Settings) -> Dataset:
    name = then["name"].removesuffix("-binary")
    if not folder and not then["generated"]:
        raise UserError(f"A record holds no memes and no paths. Give your copy of {name} as --data-dir.")
    parts = then.get("parts", ())
    if len(as_folders(folder)) != max(1, len(parts)):
        raise UserError(f"The run was trained on {' and '.join(parts) or name}. Give one --data-dir for each data set.")
    kind = name if name in (*DEMOS, *READERS) else "folder"
    data = load_dataset("" if parts else kind, folder, settings)
    return replace(data.as_binary() if then["binary"] else data, name=then["name"])


def _differences_before(record: Record, dataset: Dataset, settings: Settings) -> list[str]:
    """What can be told before the long work."""
    found, then = [], record["data"]
    if dataset.fingerprint != then["fingerprint"]:
        found.append("the data differs: a picture, caption, label or split is not the record's.")
        found += _changed("the data's release", then["release"], dataset.release)
        if not settings.folds:
            found += _changed("the number of memes", sum(then["memes"].values()), len(dataset.memes))
    for name, version in software().items():
        what = "the kit's commit" if name == "commit" else f"the version of {name}"
        found += _changed(what, record["software"].get(name), version)
    device = pick_device(settings.device)
    found += _changed("the device", record["device"].partition(",")[0], device)
    if precision := precision_of(record):
        asked, usual = pick_precision(settings.precision, device), pick_precision("auto", device)
        found += _changed("the precision", precision, asked)
        if asked == precision != usual:
            found.append(f"this machine's usual precision is {usual}, but the record's {asked} is kept.")
    return found


def _differences_after(then: Record, now: Record) -> list[str]:
    found = _changed("the starting point of the weights", then["started_from"], now["started_from"])
    for stage in then["backends"] | now["backends"]:
        found += _changed(f"the back end for {stage}", then["backends"].get(stage), now["backends"].get(stage))
    for name in ("kit's code", "model's code", "tokenizer", "preprocessing"):
        if then["made_from"] and then["made_from"].get(name) != now["made_from"].get(name):
            found.append(f"the {name} differs.")
    return found


def _changed(what: str, then: Any, now: Any) -> list[str]:
    return [] if then == now else [f"{what} was {then}, and is now {now}."]


def _largest_change(path: Path, again: Run) -> float | None:
    try:
        first = load_run(path)
    except DamagedRun:
        return None
    if first.ids() != again.ids() or first.classes != again.classes:
        return None
    return float(abs(first.scores() - again.scores()).max())

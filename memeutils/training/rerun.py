"""A run again, from its record."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from memeutils.core.devices import pick_device, use_bfloat16
from memeutils.core.messages import UserError, notice
from memeutils.data import Dataset, load_dataset
from memeutils.data.load import DEMOS, READERS
from memeutils.evaluation import Experiment, Run, load_run
from memeutils.evaluation.contrasts import as_trained, precision_of
from memeutils.evaluation.runs import DamagedRun, load_record, take_experiment
from memeutils.models.systems import SYSTEMS
from memeutils.settings import STORED, checked_values
from memeutils.training.own import system_named
from memeutils.training.record import software
from memeutils.training.sweep import sweep


class Again(NamedTuple):
    run: Run
    differences: list[str]  # from how the record's run was made
    largest_change: float | None  # of a probability, if the record's predictions lie beside it and are of these memes


def run_again(path: Path, out: Path, data: Dataset | str | Path, system: str, machine: dict[str, Any]) -> Again:
    """`machine` has the settings that no record holds, such as `assets` and `device`."""
    if not path.is_file():
        raise UserError(f"There is no record at {path}. Give a run's seed<k>.json, from under results/.")
    experiment, record = load_record(path)
    machine = checked_values(machine)
    if stored := [name for name in machine if name in STORED]:
        raise UserError(f"A rerun takes {stored[0]} from the record. To change it, use `memeutils train`.")
    if experiment.path(out / "results", record["data"]["name"]).with_suffix(".json").resolve() == path.resolve():
        raise UserError(f"{out} holds that very run, which is never overwritten. Choose another --out.")
    if (system_named(system) if system else experiment.system) != experiment.system or experiment.system not in SYSTEMS:
        raise UserError(f"The record is of {experiment.system}. For a model of your own, give --system FILE.py:Class.")
    if "members" in record and "member_experiments" not in record:
        raise UserError("This ensemble's record lacks its members' settings. Rerun theirs, or use `memeutils sweep`.")

    machine = {"precision": precision_of(record) or "auto", "allow_missing": True, **machine}
    planned = [*map(take_experiment, record.get("member_experiments", [])), as_trained(experiment, record)]
    planned = [replace(item, settings=replace(item.settings, **machine)) for item in planned]
    dataset = data if isinstance(data, Dataset) else _data(planned[-1], record["data"], data)

    differences = _before(planned[-1], record, dataset)
    for difference in differences:
        notice(difference)
    done = sweep(planned, dataset, out)
    done.check()
    if done.waiting:
        raise UserError("\n".join(done.waiting.values()))
    for difference in (later := _after(record, done.runs[-1].record)):
        notice(difference)
    return Again(done.runs[-1], differences + later, _largest_change(path, done.runs[-1]))


def _data(experiment: Experiment, then: dict[str, Any], folder: str | Path) -> Dataset:
    name = then["name"].removesuffix("-binary")
    if not folder and not then["generated"]:
        raise UserError(f"A record holds no memes and no paths. Give your copy of {name} as --data-dir.")
    data = load_dataset(name if name in (*DEMOS, *READERS) else "folder", folder, experiment.settings)
    return replace(data.as_binary() if then["binary"] else data, name=then["name"])


def _changed(what: str, then: Any, now: Any) -> list[str]:
    return [f"{what} was {then}, and is now {now}."] if then != now else []


def _before(experiment: Experiment, record: dict[str, Any], dataset: Dataset) -> list[str]:
    """What can be told before the long work."""
    found, then, settings = [], record["data"], experiment.settings
    if dataset.fingerprint != then["fingerprint"]:
        found += ["the data differs: a picture, caption, label or split is not the record's."]
        found += _changed("the data's release", then["release"], dataset.release)
        found += _changed("the number of memes", sum(then["memes"].values()), len(dataset.memes)) * (not settings.folds)
    for name, version in software().items():
        found += _changed(
            f"the version of {name}" if name != "commit" else "the kit's commit", record["software"].get(name), version
        )
    device = pick_device(settings.device)
    found += _changed("the device", record["device"].partition(",")[0], device)
    if precision_of(record):
        asked, usual = ("bfloat16" if use_bfloat16(x, device) else "float32" for x in (settings.precision, "auto"))
        found += _changed("the precision", precision_of(record), asked)
        if asked == precision_of(record) != usual:
            found += [f"this machine's usual precision is {usual}, but the record's {asked} is kept."]
    return found


def _after(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    found = _changed("the starting point of the weights", then["started_from"], now["started_from"])
    for stage in {**then["backends"], **now["backends"]}:
        found += _changed(f"the back end for {stage}", then["backends"].get(stage), now["backends"].get(stage))
    hashes = [name for name in ("kit's code", "model's code", "tokenizer", "preprocessing") if name in now["made_from"]]
    return found + [
        f"the {x} differs." for x in hashes if then.get("made_from", now["made_from"]).get(x) != now["made_from"][x]
    ]


def _largest_change(path: Path, again: Run) -> float | None:
    try:
        first = load_run(path)
    except DamagedRun:
        return None
    if first.ids() != again.ids() or first.classes != again.classes:
        return None
    return float(abs(first.scores() - again.scores()).max())

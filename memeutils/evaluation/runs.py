"""Writing and reading stored runs."""

import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from memeutils.core.files import atomic, check_format, write_json
from memeutils.core.messages import UserError
from memeutils.core.migrations import stored_settings
from memeutils.evaluation.experiment import Experiment
from memeutils.evaluation.types import Run

FORMAT = 1
FORMULA = ("=", "+", "-", "@", "'", "\t", "\r")  # a spreadsheet would run a cell that starts with one of these


class DamagedRun(UserError):
    """A file of a stored run is missing, cut short or unreadable."""


def save_run(run: Run, results: Path) -> None:
    """The record is written last, so its presence means that the run is whole."""
    path = run.experiment.path(results, run.record["data"]["name"])
    table = run.predictions.rename(columns=quote)
    table[["id", "gold"]] = table[["id", "gold"]].map(quote)
    with atomic(path.with_suffix(".csv")) as partial:
        table.to_csv(partial, index=False, lineterminator="\n")
        path.with_suffix(".json").unlink(missing_ok=True)
        path.with_suffix(".npz").unlink(missing_ok=True)
    if run.arrays:
        with atomic(path.with_suffix(".npz")) as partial:
            np.savez_compressed(partial, allow_pickle=False, **run.arrays)
    whole = {"format": FORMAT, **stored_experiment(run.experiment), "rows": len(table), "arrays": list(run.arrays)}
    write_json(path.with_suffix(".json"), whole | run.record)


def stored_experiment(experiment: Experiment) -> dict[str, Any]:
    from memeutils.settings import portable

    stored = vars(experiment) | {"settings": portable(experiment.settings)}
    return {"experiment": stored, "ignored": sorted(stored.pop("ignored"))}


def take_experiment(record: dict[str, Any]) -> Experiment:
    """Take out of a record what `stored_experiment` put in."""
    from memeutils.settings import Settings  # it imports the models, and so torch, which the scorer can do without

    stored = record.pop("experiment") | {"ignored": frozenset(record.pop("ignored", ()))}
    return Experiment(**stored | {"settings": Settings(**stored_settings(stored))})


def load_record(path: Path) -> tuple[Experiment, dict[str, Any]]:
    """A run's `seed<k>.json` alone."""
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        check_format(record.pop("format"), FORMAT, path)
        return take_experiment(record), record
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedRun(f"The stored run {path} cannot be read ({error}). Train it again, or delete it.") from error


def load_run(path: str | Path) -> Run:
    """A run, from the path of its `seed<k>.json`."""
    path = Path(path)
    experiment, record = load_record(path)
    try:
        table = pd.read_csv(path.with_suffix(".csv"), dtype={"id": str, "gold": str}, keep_default_na=False)
        table[["id", "gold"]] = table[["id", "gold"]].map(_unquote)
        counts = record["data"].get("memes", {})  # version 0.1.0 did not store the number of rows
        rows, arrays = record.pop("rows", counts.get("val", 0) + counts.get("test", 0)), {}
        if len(table) != rows or not path.with_suffix(".csv").read_bytes().endswith(b"\n"):
            raise ValueError(f"its CSV is cut short or changed: it should have {rows} whole rows")
        if record.pop("arrays", None) or path.with_suffix(".npz").exists():
            with np.load(path.with_suffix(".npz"), allow_pickle=False) as file:
                arrays = dict(file)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DamagedRun(f"The stored run {path} cannot be read ({error}). Train it again, or delete it.") from error
    return Run(experiment, table.rename(columns=_unquote), record, arrays)


def load_runs(results: str | Path) -> list[Run]:
    """Every finished run under a results folder, or under a part of one.

    Superseded runs, which training moves to `earlier` beside `results`, are opened only if you name that folder.

    >>> run = memeutils.train("constant", demo, out="mine")
    >>> [run.experiment.system for run in memeutils.load_runs("mine/results")]
    ['constant']
    """
    folder = Path(results).expanduser()
    return [load_run(path) for path in sorted(folder.rglob("seed[0-9]*.json")) if not _superseded(path, folder)]


def _superseded(path: Path, folder: Path) -> bool:
    between = [folder / parent for parent in path.relative_to(folder).parents[:-1]]
    return any(re.fullmatch(r"earlier(-\d+)?", x.name) and x.with_name("results").is_dir() for x in between)


def quote(text: str) -> str:
    return f"'{text}" if text.startswith(FORMULA) else text


def _unquote(text: str) -> str:
    return text.removeprefix("'")

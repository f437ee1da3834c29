"""The output folder: where runs and their models are kept, and how runs are written and read.

results/<data>/<profile>/<name>/seed<k>.{csv,npz,json}     a run's predictions, latents and record
models/<data>/<profile>/<name>/seed<k>/                    its model
submissions/<data>/<profile>/<name>/seed<k>/               its predictions for unlabelled memes
earlier/<n>/                                               runs that were superseded, laid out in the same way
"""

import itertools
import json
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from memeutils.core.files import atomic, locked, move, remove_drafts, write_json, write_text
from memeutils.core.messages import UserError, notice, some
from memeutils.core.upgrade import RUN_FORMAT, upgrade_record
from memeutils.data import Dataset
from memeutils.evaluation.export import quote, unquote, write_unlabelled
from memeutils.evaluation.run import Run
from memeutils.evaluation.spec import Record, RunSpec
from memeutils.evaluation.woah import write_submissions

ORIGIN = "origin.txt"  # among a data set's results, it says which of a user's folders they belong to
DAMAGE = (OSError, ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile, zlib.error)


class DamagedRun(UserError):
    """A file of a stored run is missing, cut short or unreadable."""


class Store:
    """The runs and models of one data set, in an output folder."""

    def __init__(self, out: str | Path, data_name: str) -> None:
        self.out, self.data_name = Path(out), data_name

    def path(self, kind: str, spec: RunSpec) -> Path:
        """A run's place under `results`, `models` or `submissions`, without a suffix."""
        return self.out / kind / self.data_name / spec.profile / spec.name / f"seed{spec.seed}"

    def record_path(self, spec: RunSpec) -> Path:
        return self.path("results", spec).with_suffix(".json")

    def checkpoint_path(self, spec: RunSpec) -> Path:
        return self.path("models", spec).with_suffix(".partial")

    @contextmanager
    def locked(self, spec: RunSpec) -> Iterator[None]:
        """One process at a time works on a run. A second one waits, and then finds it finished."""
        with locked(self.path("models", spec)):
            remove_drafts(self.path("models", spec))
            remove_drafts(self.record_path(spec))
            yield
            self.checkpoint_path(spec).unlink(missing_ok=True)

    def load(self, spec: RunSpec) -> Run:
        return replace(load_run(self.record_path(spec)), experiment=spec, model_folder=self.path("models", spec))

    def find(self, spec: RunSpec, made_from: Mapping[str, str]) -> Run | None:
        """The finished run, if it was made from just the same. If another is there, a notice says what differs."""
        if not self.record_path(spec).exists():
            return None
        try:
            stored = load_run(self.record_path(spec))
        except DamagedRun:
            notice(f"training {self._title(spec)} again, since a file of its stored run is missing or damaged.")
            return None
        then = replace(stored.experiment, ignored=spec.ignored).settings_read | stored.record["made_from"]
        now = spec.settings_read | dict(made_from)
        if changes := [name for name in now | then if now.get(name) != then.get(name)]:
            notice(f"training {self._title(spec)} again, since this has changed: {some(changes)}.")
            return None
        if not _is_whole(self.path("models", spec), stored.record["key"]):
            notice(f"training {self._title(spec)} again, since a file of its saved model is missing or damaged.")
            return None
        notice(f"reusing the finished run {self._title(spec)}.")
        grid = tuple(dict.fromkeys(stored.experiment.grid + spec.grid))
        if grid != stored.experiment.grid:  # A grid takes a finished run as one of its cells.
            write_json(self.record_path(spec), json.loads(self.record_path(spec).read_bytes()) | {"grid": grid})
        return replace(stored, experiment=replace(spec, grid=grid), model_folder=self.path("models", spec))

    def save(self, run: Run, write_model: Callable[[Path], None]) -> Run:
        """Store a run and its model. Predictions for unlabelled memes go to submission files, and not into the run."""
        spec = run.experiment
        self._set_aside(spec)
        write_model(self.path("models", spec))
        if self.data_name == "woah":
            write_submissions(run, self.path("submissions", spec))
        else:
            write_unlabelled(run, self.path("submissions", spec))
        save_run(run.only(run.rows("val") | run.rows("test")), self.record_path(spec))
        return self.load(spec)

    def _set_aside(self, spec: RunSpec) -> None:
        """Move whatever lies in a run's place to the first folder under `earlier` that has room for it."""
        run, model = self.path("results", spec), self.path("models", spec)
        files = [path for path in map(run.with_suffix, (".csv", ".npz", ".json")) if path.exists()]
        folders = [path for path in (self.path("submissions", spec), model) if path.exists()]
        if not files and not folders:
            return
        places = {path: path.relative_to(self.out) for path in (self.record_path(spec), model, *files, *folders)}
        for number in itertools.count(1):
            earlier = self.out / "earlier" / str(number)
            if not any((earlier / place).exists() for place in places.values()):
                break
        # The run is copied before its model moves, so a stop at any point leaves the two together somewhere.
        for path in files:
            with atomic(earlier / places[path]) as partial:
                shutil.copy2(path, partial)
        for path in folders:
            move(path, earlier / places[path])
        for path in reversed(files):
            path.unlink()
        notice(
            f"the earlier run and model of {self._title(spec)} are kept: the run in "
            f"{earlier / run.parent.relative_to(self.out)}, and the model in {earlier / places[model]}."
        )

    def _title(self, spec: RunSpec) -> str:
        return f"{spec.name}, seed {spec.seed}, on {self.data_name}"


def _is_whole(model: Path, key: str) -> bool:
    """Whether the model of the run with this key is there, with every file at its full size."""
    try:
        stored = json.loads((model / "model.json").read_bytes())
        sizes = {name: (model / name).stat().st_size for name in stored["files"]}
        return stored["key"] == key and sizes == stored["files"]
    except (OSError, ValueError, KeyError):
        return False


# The files of one run


def save_run(run: Run, path: Path) -> None:
    """`path` is the record's. That is written last, so its presence means that the run is whole."""
    table = run.predictions.rename(columns=quote)
    table[["id", "gold"]] = table[["id", "gold"]].map(quote)
    write_text(path.with_suffix(".csv"), table.to_csv(index=False, lineterminator="\n"))
    if run.arrays:
        with atomic(path.with_suffix(".npz")) as partial:
            np.savez_compressed(partial, allow_pickle=False, **run.arrays)
    contents = {"format": RUN_FORMAT, **run.experiment.as_json(), "rows": len(table), "arrays": list(run.arrays)}
    write_json(path, {**contents, **run.record})


def load_record(path: Path) -> tuple[RunSpec, Record]:
    """A run's `seed<k>.json` alone."""
    with _reading(path):
        return _spec_and_record(upgrade_record(json.loads(path.read_bytes()), path))


def load_run(path: str | Path) -> Run:
    """A run, from the path of its `seed<k>.json`."""
    path = Path(path)
    with _reading(path):
        stored = upgrade_record(json.loads(path.read_bytes()), path)
        table = pd.read_csv(
            path.with_suffix(".csv"), converters={"id": unquote, "gold": unquote}, keep_default_na=False
        )
        if len(table) != stored["rows"] or not path.with_suffix(".csv").read_bytes().endswith(b"\n"):
            raise ValueError(f"its CSV is cut short or changed: it should have {stored['rows']} whole rows")
        arrays = {}
        if stored["arrays"]:
            with np.load(path.with_suffix(".npz"), allow_pickle=False) as file:
                arrays = dict(file)
        spec, record = _spec_and_record(stored)
        return Run(spec, table.rename(columns=unquote), record, arrays)


def load_runs(results: str | Path) -> list[Run]:
    """Every finished run under a results folder, or under a part of one.

    Superseded runs, which training moves to `earlier` beside `results`, are opened only if you name that folder.

    >>> run = memeutils.train("constant", demo, out="mine")
    >>> [run.experiment.system for run in memeutils.load_runs("mine/results")]
    ['constant']
    """
    folder = Path(results).expanduser()
    return [load_run(path) for path in sorted(folder.rglob("seed[0-9]*.json")) if not _is_superseded(path, folder)]


def _is_superseded(path: Path, folder: Path) -> bool:
    for parent in path.relative_to(folder).parents[:-1]:
        if re.fullmatch(r"earlier(-\d+)?", parent.name) and (folder / parent).with_name("results").is_dir():
            return True
    return False


def _spec_and_record(stored: dict[str, Any]) -> tuple[RunSpec, Any]:
    not_in_record = ("format", "experiment", "ignored", "grid", "rows", "arrays")
    return RunSpec.from_json(stored), {name: value for name, value in stored.items() if name not in not_in_record}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise DamagedRun(f"The stored run {path} cannot be read ({error}). Train it again, or delete it.") from error


# Two folders of memes in one output folder each keep their own results.


def with_free_name(dataset: Dataset, out: Path) -> Dataset:
    """A user's data set under its own name, unless other data has that. Then its folder's name is added."""
    if not dataset.origin:
        return dataset
    folder_name = re.sub(r"[^0-9A-Za-z]+", "-", dataset.root.name)[:30].strip("-") or "other"
    longer = f"{dataset.name}-{folder_name}"
    names = itertools.chain([dataset.name, longer], (f"{longer}-{number}" for number in itertools.count(2)))
    name = next(name for name in names if _is_free_for(dataset, out / "results" / name))
    if name != dataset.name:
        notice(f"{out} has other data's results as {dataset.name}, so these are {name}. To choose: -p data_name NAME.")
    return replace(dataset, name=name)


def reserve_name(dataset: Dataset, out: Path) -> Dataset:
    """The data set under a free name, which no other data can take from then on."""
    if not dataset.origin:
        return dataset
    with locked(out / "results"):
        dataset = with_free_name(dataset, out)
        origin = out / "results" / dataset.name / ORIGIN
        if not origin.exists():
            write_text(origin, dataset.origin)
    return dataset


def _is_free_for(dataset: Dataset, results: Path) -> bool:
    """A folder of memes that was edited has the same origin, and one that was moved has the same fingerprint."""
    origin, records = results / ORIGIN, list(results.rglob("seed*.json"))
    if not origin.exists() and not records:
        return True
    if origin.exists() and origin.read_text(encoding="utf-8") == dataset.origin:
        return True
    for record in records:
        with suppress(DamagedRun):
            if load_record(record)[1]["data"]["fingerprint"] == dataset.fingerprint:
                return True
    return False

"""The table of data sets, and finding out which one a folder holds."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from memeutils.core.files import common_folder, digest
from memeutils.core.messages import UserError, unknown
from memeutils.core.options import checked
from memeutils.data import fhm, folder, known
from memeutils.data.audit import Audit, audit
from memeutils.data.columns import named_columns
from memeutils.data.dataset import Dataset
from memeutils.data.demo import demo_dataset
from memeutils.data.frames import dataset_of
from memeutils.data.scoring import ForScoring
from memeutils.data.source import Source
from memeutils.data.splits import subsample
from memeutils.data.tables import Row, normalise
from memeutils.settings import FIELDS, Data, Settings, names_in


class Reader(NamedTuple):
    find: Callable[[Source], Path | None]  # the file that marks this kind of data set
    read: Callable[[Source, Path, Settings], Dataset]
    expects: str


def _by_file(name: str, read: Callable[[Source, Path, Settings], Dataset]) -> Reader:
    return Reader(methodcaller("find", name), read, name)


READERS = {
    "fhm": Reader(fhm.find_fhm, fhm.read_fhm, "train.jsonl beside dev.jsonl or dev_seen.jsonl"),
    "woah": Reader(fhm.find_woah, fhm.read_woah, "train.json beside dev_seen.json, there or under --assets"),
    "multioff": Reader(known.find_multioff, known.read_multioff, "Training_meme_dataset.csv"),
    "harmeme": Reader(known.find_harmeme, known.read_harm, "Harm-C's train.jsonl beside val.jsonl"),
    "harmeme-targets": Reader(known.find_harmeme, known.read_harmeme_targets, "Harm-C's train.jsonl beside val.jsonl"),
    "harmp": Reader(known.find_harmp, known.read_harm, "train_v1.jsonl beside val_v1.jsonl"),
    "multi3hate": Reader(known.find_multi3hate, known.read_multi3hate, "final_annotations.csv"),
    "multi3hate-targets": Reader(known.find_multi3hate, known.read_multi3hate_targets, "final_annotations.csv"),
    "hatecheck": _by_file("test_suite_cases.csv", known.read_hatecheck),
    "mami": Reader(known.find_mami, known.read_mami, "training.csv with the column misogynous"),
    "memotion": Reader(known.find_memotion, known.read_memotion, "labels.csv with the column overall_sentiment"),
    "pridemm": _by_file("PrideMM.csv", known.read_pridemm),
    "mmhs150k": _by_file("MMHS150K_GT.json", known.read_mmhs150k),
    "folder": Reader(folder.find_folder, folder.read_folder, "a table of memes, or a folder of images for each class"),
}
DEMOS = ("demo", "demo-targets")
SETTINGS = {name: FIELDS[name] for name in names_in(Data) | {"assets"}}


def load_dataset(name: str = "", data_dir: str | Path = "", settings: Settings | None = None, **more: Any) -> Dataset:
    """A data set ready to use: audited, and without unusable memes. `more` are settings, such as `label_column`.

    With a folder and no name, its kind is detected. With neither, it is the harmless demo set.

    >>> data = memeutils.load_dataset("demo-targets")
    >>> len(data.memes), data.classes
    (99, ('none', 'cat', 'coffee', 'rocket'))
    """
    settings = _with(settings, more)
    return subsample(audit_dataset(name, data_dir, settings).usable(), settings.limit)


def audit_dataset(name: str = "", data_dir: str | Path = "", settings: Settings | None = None, **more: Any) -> Audit:
    """Read and audit a data set."""
    settings = _with(settings, more)
    if name and name not in (*DEMOS, *READERS):
        raise unknown("data set", name, (*DEMOS, *READERS))
    if not data_dir:
        if name in READERS:
            raise UserError(
                f"The data set {name} needs your copy of it. Give its folder or zip as --data-dir (data_dir)."
            )
        _check_settings(name or DEMOS[0], settings)
        return audit(demo_dataset(targets=name == DEMOS[1]))
    if name in DEMOS:
        raise UserError(f"The data set {name} is generated and reads no folder. Leave out the name or the folder.")
    source = Source(data_dir)
    name = name or _detect(source)
    _check_settings(name, settings)
    reader = READERS[name]
    marker = reader.find(source)
    if marker is None and name == "woah" and settings.assets:
        marker = reader.find(Source(settings.assets))
    if marker is None:
        raise UserError(
            f"{source.given} does not hold {name}, which needs {reader.expects}. Check the folder and the name."
        )
    return audit(replace(reader.read(source, marker, settings), name=settings.data_name or name))


def load_frame(frame: pd.DataFrame, data_dir: str | Path = "", **more: Any) -> Dataset:
    """`Dataset.from_frame`."""
    settings, source = _with(None, more), Source(data_dir) if data_dir else None
    _check_settings("folder", settings)
    if len(set(map(normalise, frame.columns))) < len(frame.columns):
        raise UserError("Two columns of the frame have one name, but for case or spaces. Rename or drop one.")

    def find_image(row: Row) -> Path:
        if source:
            return source.image(row, source.root)
        path = Path(os.path.abspath(row.need("image")))  # noqa: PTH100
        return path if os.path.exists(path) else row.absent_image(path, Path.cwd())  # noqa: PTH110

    rows = frame.set_axis([f"row {place} of the frame" for place in range(len(frame))])
    data = dataset_of(rows, settings, Path(), find_image, "the frame")
    root = source.root if source else common_folder(meme.image for meme in data.memes)
    origin = digest([(meme.id, meme.caption, meme.labels) for meme in data.memes])
    data = replace(data, name=settings.data_name or data.name, root=root, origin=origin)
    return subsample(audit(data).usable(), settings.limit)


def data_settings(given: Mapping[str, Any]) -> ForScoring:
    """Of a saved model's settings that a user gave, those that say how to read the data."""
    return ForScoring(**{name: checked(SETTINGS, name, value) for name, value in given.items() if name in SETTINGS})


def _with(settings: Settings | None, more: dict[str, Any]) -> Settings:
    return replace(settings or Settings(), **{name: checked(SETTINGS, name, value) for name, value in more.items()})


def _check_settings(name: str, settings: Settings) -> None:
    if settings.test_split and name not in ("fhm", "woah"):
        raise UserError(f"{name} has only one test split. Leave out test_split.")
    if named_columns(settings) and name in ("fhm", "woah", *DEMOS):
        raise UserError(f"{name} has fixed columns. Leave out the *_column settings, or give --dataset folder.")
    if settings.data_name and name != "folder":
        raise UserError(f"{name} has its name already. Leave out data_name, or give --dataset folder.")
    taken = {known.partition("-")[0] for known in (*DEMOS, *READERS)} - {"folder"}
    if not re.fullmatch(r"(\w[\w.-]{0,59})?", settings.data_name) or settings.data_name.partition("-")[0] in taken:
        raise UserError("data_name must be letters, digits and hyphens, and no known data set's. Choose another.")


def _detect(source: Source) -> str:
    found = [name for name, reader in READERS.items() if "-" not in name and name != "folder" and reader.find(source)]
    if len(found) > 1 and found != ["fhm", "woah"]:  # these two share their images
        raise UserError(f"{source.given} holds several data sets ({', '.join(found)}). Choose one with --dataset.")
    if not found and not folder.find_folder(source):
        raise UserError(
            f"No data set found in {source.given}. Give a known one's download, or a folder with a table (CSV, JSON, "
            "Excel or Parquet) or with a folder of images for each class."
        )
    return found[0] if found else "folder"

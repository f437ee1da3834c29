"""Loading a data set: by its name, from a folder whose kind is detected, or from a pandas frame."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from memeutils.core.files import common_folder, digest
from memeutils.core.messages import UserError, unknown
from memeutils.core.options import checked
from memeutils.data.audit import Audit, audit
from memeutils.data.combine import combine, separate_folders
from memeutils.data.dataset import Dataset
from memeutils.data.demo import demo_dataset
from memeutils.data.folder import find_folder, read_folder
from memeutils.data.frames import dataset_of, named_columns
from memeutils.data.known import KNOWN, Reader
from memeutils.data.rows import Row, normalise
from memeutils.data.source import Source
from memeutils.data.splits import subsample
from memeutils.settings import FIELDS, Data, Settings, names_in

READERS = {
    **KNOWN,
    "folder": Reader(read_folder, find_folder, "a table of memes, or a folder of images for each class"),
}
DEMOS = ("demo", "demo-targets")
SETTINGS = {name: FIELDS[name] for name in names_in(Data) | {"assets"}}
Folders = str | Path | Sequence[str | Path]


def load_dataset(name: str = "", data_dir: Folders = "", settings: Settings | None = None, **more: Any) -> Dataset:
    """A data set ready to use: audited, and without unusable memes. `more` are settings, such as `label_column`.

    With a folder and no name, its kind is detected. With neither, it is the harmless demo set.
    A list of folders gives one data set, in which each keeps its splits and an id is `PART/ID`.

    >>> data = memeutils.load_dataset("demo-targets")
    >>> len(data.memes), data.classes
    (99, ('none', 'cat', 'coffee', 'rocket'))
    """
    settings = _changed(settings, more)
    return subsample(audit_dataset(name, data_dir, settings).usable(), settings.limit)


def audit_dataset(
    name: str = "",
    data_dir: Folders = "",
    settings: Settings | None = None,
    *,
    for_training: bool = True,
    **more: Any,
) -> Audit:
    """Read and audit a data set. One that is not `for_training` may lack a training split, and pictures."""
    settings = _changed(settings, more)
    if name and name not in (*DEMOS, *READERS):
        raise unknown("data set", name, (*DEMOS, *READERS))
    if not data_dir:
        if name in READERS:
            raise UserError(
                f"The data set {name} needs your copy of it. Give its folder or zip as --data-dir (data_dir)."
            )
        _check_settings(name or "demo", settings)
        return audit(demo_dataset(targets=name == "demo-targets"))
    if name in DEMOS:
        raise UserError(f"The data set {name} is generated and reads no folder. Leave out the name or the folder.")
    folders = separate_folders(as_folders(data_dir))
    if len(folders) == 1:
        return audit(_read(name, Source(folders[0], for_training), settings))
    _check_settings("folder", Settings(data_name=settings.data_name))  # the name is that of the whole
    unnamed = replace(settings, data_name="")
    whole = combine({folder: _read(name, Source(folder, for_training), unnamed) for folder in folders})
    return audit(replace(whole, name=settings.data_name or whole.name))


def as_folders(given: Folders) -> list[str | Path]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def _read(name: str, source: Source, settings: Settings) -> Dataset:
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
    return replace(reader.read(source, marker, settings), name=settings.data_name or name)


def load_frame(frame: pd.DataFrame, data_dir: str | Path = "", **more: Any) -> Dataset:
    """Do the work of `Dataset.from_frame`."""
    settings = _changed(None, more)
    source = Source(data_dir) if data_dir else None
    _check_settings("folder", settings)
    if len(set(map(normalise, frame.columns))) < len(frame.columns):
        raise UserError("Two columns of the frame have one name, but for case or spaces. Rename or drop one.")

    def find_image(row: Row) -> Path:
        if source:
            return source.image(row, source.root)
        path = Path(os.path.abspath(row.need("image")))  # noqa: PTH100
        return path if os.path.exists(path) else row.absent_image(path, Path.cwd())  # noqa: PTH110

    rows = frame.set_axis([f"row {number} of the frame" for number in range(len(frame))])
    data = dataset_of(rows, settings, find_image, root=Path(), where="the frame")
    root = source.root if source else common_folder(meme.image for meme in data.memes)
    origin = digest([(meme.id, meme.caption, meme.labels) for meme in data.memes])
    data = replace(data, name=settings.data_name or data.name, root=root, origin=origin)
    return subsample(audit(data).usable(), settings.limit)


def data_settings(given: Mapping[str, Any]) -> Settings:
    """Of the settings that a user gave for a saved model, return those that say how to read the data."""
    return Settings(**{name: checked(SETTINGS, name, value) for name, value in given.items() if name in SETTINGS})


def _changed(settings: Settings | None, more: dict[str, Any]) -> Settings:
    return replace(settings or Settings(), **{name: checked(SETTINGS, name, value) for name, value in more.items()})


def _check_settings(name: str, settings: Settings) -> None:
    """Refuse the settings that this data set would ignore."""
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
    """Name the data set in a folder. A name with a hyphen is a second task on the same files, and is never detected."""
    found = [name for name, reader in KNOWN.items() if "-" not in name and reader.find(source)]
    if len(found) > 1 and found != ["fhm", "woah"]:  # these two share their images
        raise UserError(f"{source.given} holds several data sets ({', '.join(found)}). Choose one with --dataset.")
    if not found and not find_folder(source):
        raise UserError(
            f"No data set found in {source.given}. Give a known one's download, or a folder with a table (CSV, JSON, "
            "Excel or Parquet) or with a folder of images for each class."
        )
    return found[0] if found else "folder"

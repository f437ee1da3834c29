"""The table of data sets, and finding out which one a folder holds."""

from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from memeutils.core.groups import Data, Shared
from memeutils.core.messages import UserError, unknown
from memeutils.core.options import checked
from memeutils.data import fhm, folder, harmeme, multioff
from memeutils.data.audit import Audit, audit
from memeutils.data.demo import demo_dataset
from memeutils.data.source import Source
from memeutils.data.splits import subsample
from memeutils.data.types import Dataset


class Reader(NamedTuple):
    find: Callable[[Source], Path | None]  # the file that marks this kind of data set
    read: Callable[[Source, Path, Shared], Dataset]
    expects: str


READERS = {
    "fhm": Reader(fhm.find_fhm, fhm.read_fhm, "train.jsonl beside dev.jsonl or dev_seen.jsonl"),
    "woah": Reader(fhm.find_woah, fhm.read_woah, "train.json beside dev_seen.json, there or under --assets"),
    "multioff": Reader(multioff.find_multioff, multioff.read_multioff, "Training_meme_dataset.csv"),
    "harmeme": Reader(harmeme.find_harmeme, harmeme.read_harmeme, "train.jsonl beside val.jsonl"),
    "harmeme-targets": Reader(harmeme.find_harmeme, harmeme.read_harmeme_targets, "train.jsonl beside val.jsonl"),
    "folder": Reader(folder.find_folder, folder.read_folder, "images and one CSV, JSON Lines or Excel table"),
}
DEMOS = ("demo", "demo-targets")
SETTINGS = {item.name: item for item in fields(Shared) if hasattr(Data, item.name) or item.name == "assets"}
BINARY = ("demo", "fhm", "multioff", "harmeme")


def load_dataset(name: str = "", data_dir: str | Path = "", settings: Shared | None = None, **more: Any) -> Dataset:
    """A data set ready to use: audited, and without unusable memes. `more` are settings, such as `limit`.

    With a folder and no name, its kind is detected. With neither, it is the harmless demo set.

    >>> data = memeutils.load_dataset("demo-targets")
    >>> len(data.memes), data.classes
    (99, ('none', 'cat', 'coffee', 'rocket'))
    """
    settings = _with(settings, more)
    return subsample(audit_dataset(name, data_dir, settings).usable(), settings.limit)


def _with(settings: Shared | None, more: dict[str, Any]) -> Shared:
    return replace(settings or Shared(), **{name: checked(SETTINGS, name, value) for name, value in more.items()})


def audit_dataset(name: str = "", data_dir: str | Path = "", settings: Shared | None = None, **more: Any) -> Audit:
    """Read and audit a data set. With a folder and no name, its kind is detected; with neither, it is the demo set."""
    settings = _with(settings, more)
    if name and name not in (*DEMOS, *READERS):
        raise unknown("data set", name, (*DEMOS, *READERS))
    if not data_dir:
        if name in READERS:
            raise UserError(
                f"The data set {name} needs your copy of it. Give its folder or zip as --data-dir (data_dir)."
            )
        return audit(demo_dataset(targets=name == DEMOS[1]))
    if name in DEMOS:
        raise UserError(f"The data set {name} is generated and reads no folder. Leave out the name or the folder.")
    source = Source(data_dir)
    name = name or _detect(source)
    if settings.test_split and name not in ("fhm", "woah"):
        raise UserError(f"{name} has only one test split. Leave out test_split.")
    reader = READERS[name]
    marker = reader.find(source)
    if marker is None and name == "woah" and settings.assets:
        marker = reader.find(Source(settings.assets))
    if marker is None:
        raise UserError(
            f"{source.given} does not hold {name}, which needs {reader.expects}. Check the folder and the name."
        )
    return audit(reader.read(source, marker, settings))


def _detect(source: Source) -> str:
    found = [name for name in ("fhm", "woah", "multioff", "harmeme") if READERS[name].find(source)]
    if len(found) > 1 and found != ["fhm", "woah"]:  # these two share their images
        raise UserError(f"{source.given} holds several data sets ({', '.join(found)}). Choose one with --dataset.")
    if not found and not folder.find_folder(source):
        raise UserError(
            f"No data set found in {source.given}. Give the download of FHM, MultiOFF or Harm-C, "
            "or a folder with images and one CSV, JSON Lines or Excel table."
        )
    return found[0] if found else "folder"

"""Two folders of memes in one output folder: each keeps its own results."""

import itertools
import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from memeutils.core.files import locked, write_text
from memeutils.core.messages import notice
from memeutils.data import Dataset

CLAIM = "origin.txt"  # in a data set's results: the `origin` of the data that they are of


def named_for(dataset: Dataset, out: Path) -> Dataset:
    """A user's data set, under its own name if that is free or is its own, and else under its folder's name too."""
    if not dataset.origin:
        return dataset
    longer = f"{dataset.name}-{re.sub(r'[^0-9A-Za-z]+', '-', dataset.root.name)[:30].strip('-') or 'other'}"
    names = itertools.chain([dataset.name, longer], (f"{longer}-{number}" for number in itertools.count(2)))
    name = next(name for name in names if _is_ours(out / "results" / name, dataset))
    if name != dataset.name:
        notice(f"{out} has other data's results as {dataset.name}, so these are {name}. To choose: -p data_name NAME.")
    return replace(dataset, name=name)


def claimed(dataset: Dataset, out: Path) -> Dataset:
    """`named_for`, and from now on the name is taken."""
    if dataset.origin:
        with locked(out / "results"):
            dataset = named_for(dataset, out)
            if not (claim := out / "results" / dataset.name / CLAIM).exists():
                write_text(claim, dataset.origin)
    return dataset


def _is_ours(folder: Path, dataset: Dataset) -> bool:
    """A folder that was edited has the same origin, and one that was moved has the same fingerprint."""
    claim, records = folder / CLAIM, list(folder.rglob("seed*.json"))
    if claim.read_text(encoding="utf-8") == dataset.origin if claim.exists() else not records:
        return True
    for record in records:
        with suppress(ValueError, KeyError, TypeError):
            if json.loads(record.read_bytes())["data"]["fingerprint"] == dataset.fingerprint:
                return True
    return False

"""Harm-C (Pramanick et al. 2021): harmful or not, and who is targeted."""

from collections.abc import Callable
from pathlib import Path

from memeutils.core.groups import Shared
from memeutils.core.messages import UserError
from memeutils.data.duplicates import duplicate_groups, signatures
from memeutils.data.source import Source
from memeutils.data.splits import split_groups
from memeutils.data.tables import Row, read_table
from memeutils.data.types import SPLITS, Dataset, Meme

CLASSES = ("not_harmful", "harmful")
LEVELS = {"not_harmful": CLASSES[0], "somewhat_harmful": CLASSES[1], "very_harmful": CLASSES[1]}
TARGETS = ("none", "individual", "organization", "community", "society")
COLUMNS = {"id": ["id"], "image": ["image"], "labels": ["labels"], "text": ["text"]}


def find_harmeme(source: Source) -> Path | None:
    return source.find("train.jsonl", lambda file: source.beside(file, "val.jsonl") is not None)


def read_harmeme(source: Source, train: Path, settings: Shared) -> Dataset:
    splits, root = _read(source, train, _harm)
    return Dataset("harmeme", splits, CLASSES, True, "the authors' labels and splits (2021)", root)


def read_harmeme_targets(source: Source, train: Path, settings: Shared) -> Dataset:
    """The official test split has 119 of its 124 targets in one class, so all memes are split anew, 70:10:20."""
    official, root = _read(source, train, _target)
    memes = [meme for split in official.values() for meme in split]
    splits = split_groups(memes, duplicate_groups(memes, signatures(memes)), {"test": 0.2, "val": 0.1})
    release = "the authors' targets (2021) on the kit's re-split: a stand-in for the WOAH task"
    return Dataset("harmeme-targets", splits, TARGETS, False, release, root)


def _harm(row: Row) -> str:
    return row.label(next(iter(row.items("labels")), ""), LEVELS)


def _target(row: Row) -> str:
    if _harm(row) == CLASSES[0]:
        return TARGETS[0]
    if len(row.items("labels")) < 2:
        raise UserError(f"{row.where} is harmful but names no target. Add it, or use the data set `harmeme`.")
    return row.label(row.items("labels")[1], {name: name for name in TARGETS[1:]})


def _read(source: Source, train: Path, label: Callable[[Row], str]) -> tuple[dict[str, tuple[Meme, ...]], Path]:
    root = train.parent if train.parent == source.root else train.parent.parent
    splits = {
        split: tuple(
            Meme(row.need("id"), source.image(row, root / "images"), row.text("text") or None, (label(row),))
            for row in read_table(source.need_beside(train, f"{split}.jsonl"), COLUMNS)
        )
        for split in SPLITS
    }
    return splits, root

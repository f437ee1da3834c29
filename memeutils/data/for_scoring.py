"""A data set as a saved model is tested on it: which memes, under which classes, and in which parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from memeutils.core.groups import Shared
from memeutils.core.messages import UserError, some, unknown
from memeutils.core.options import listed
from memeutils.data.tables import normalise, rows_of
from memeutils.data.types import Dataset, Meme

EMPTY = "(none)"


@dataclass(frozen=True)
class ForScoring(Shared):
    for_training: ClassVar[bool] = False


def in_classes(data: Dataset, classes: Sequence[str], binary: bool, mapping: str = "") -> Dataset:
    """The memes labelled with a model's classes. `mapping` is as `theirs=ours,theirs=ours`."""
    ours = {normalise(name): name for name in classes}
    known = {name: ours[normalise(name)] for name in data.classes if normalise(name) in ours}
    if binary and data.binary:  # whatever they are called, the second is the harmful one
        known = dict(zip(data.classes, classes, strict=True))
    theirs = {normalise(name): name for name in data.classes}
    for source, _, target in (pair.partition("=") for pair in listed(mapping)):
        for name, names, whose in ((source, theirs, "data set"), (target, ours, "model")):
            if normalise(name) not in names:
                raise unknown(f"class of the {whose} in --map:", name, names.values())
        known[theirs[normalise(source)]] = ours[normalise(target)]
    if missing := [name for name in data.classes if name not in known]:
        raise UserError(
            f"The model has the classes {some(classes)}, but {data.name} has {some(missing)}. Say which of the model's "
            f"each one counts as: --map {','.join(f'{name}=CLASS' for name in missing[:10])}."
        )

    def relabelled(meme: Meme) -> Meme:
        labels = tuple(dict.fromkeys(known[name] for name in meme.labels))
        return replace(meme, labels=(classes[1],) if binary and len(labels) > 1 else labels)

    splits = {split: tuple(map(relabelled, memes)) for split, memes in data.splits.items()}
    return replace(data, splits=splits, classes=tuple(classes), binary=binary)


def values_of(data: Dataset, memes: Sequence[Meme], column: str) -> list[tuple[str, ...]]:
    """What each meme has in a column of the data set's table, or else as its `label`, `target` or `group`."""
    name, table = normalise(column), data.table
    if table is not None and name in table:
        rows = rows_of(table[~table.index.duplicated()].loc[[meme.id for meme in memes], [name]])
        cells = [row.items(name) if isinstance(row.values[name], list) else [row.text(name)] for row in rows]
    elif name in ("label", "target", "group"):
        cells = [list({"label": x.labels, "target": x.targets, "group": (x.group,)}[name]) for x in memes]
    else:
        raise unknown("column", column, dict.fromkeys([*(() if table is None else table), "label", "target", "group"]))
    return [tuple(filter(None, cell)) or (EMPTY,) for cell in cells]

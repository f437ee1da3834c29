"""Several data sets as one. Each keeps its splits, and is called a part. A meme's id becomes `PART/ID`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path

from memeutils.core.files import digest
from memeutils.core.messages import UserError, some
from memeutils.data.dataset import BLANK, SPLITS, Dataset, Meme
from memeutils.data.duplicates import duplicate_groups, groups_by, letters, merged, signatures


def separate_folders(given: Sequence[str | Path]) -> list[Path]:
    """Return the folders in a fixed order. Refuse one that is given twice, or that lies inside another."""
    folders = sorted(Path(folder).expanduser().resolve() for folder in given)
    for inner, outer in permutations(folders, 2):
        if inner.is_relative_to(outer):
            fault = "is given twice" if inner == outer else f"lies inside {outer}"
            raise UserError(f"The data folder {inner} {fault}. Give each data set once, in a folder of its own.")
    return folders


def combine(datasets: Mapping[Path, Dataset]) -> Dataset:
    """Join the data sets that were read from these folders."""
    parts = _named(datasets)
    classes = _shared_classes(parts)
    splits: dict[str, tuple[Meme, ...]] = dict.fromkeys(SPLITS, ())
    unlabelled = {}
    for part, data in parts.items():
        for split, memes in data.splits.items():
            splits[split] += tuple(_in_part(meme, part, data, classes) for meme in memes)
        for split, memes in data.unlabelled.items():
            unlabelled[f"{part}-{split}"] = tuple(_in_part(meme, part, data, classes) for meme in memes)

    leaks = _leaks(splits)
    left_out = [f"{name} ({reason})" for name, reason in leaks.items()]
    left_out += [f"{part}/{name}" for part, data in parts.items() for name in data.left_out]
    first = next(iter(parts.values()))
    return Dataset(
        name="+".join(parts),
        splits={split: tuple(meme for meme in memes if meme.id not in leaks) for split, memes in splits.items()},
        classes=classes,
        binary=first.binary,
        harmless=first.harmless,
        release=" + ".join(f"{part}: {data.release}" for part, data in parts.items()),
        root=first.root,
        unlabelled=unlabelled,
        left_out=tuple(left_out),
        made_validation_split=all(data.made_validation_split for data in parts.values()),
        made_test_split=all(data.made_test_split for data in parts.values()),
        origin=digest(list(datasets)),
        parts=tuple(parts),
        part_folders=tuple(datasets),
    )


def _named(datasets: Mapping[Path, Dataset]) -> dict[str, Dataset]:
    """Name a known data set by its own name, and any other by its folder. A name that is taken gets a number."""
    parts: dict[str, Dataset] = {}
    for folder, data in datasets.items():
        name = data.name
        if name == "folder":
            name = re.sub(r"[^\w-]+", "-", folder.name.removesuffix(".zip"))[:30].strip("-") or name
        while name in parts:
            name = f"{name}-{len(parts) + 1}"
        parts[name] = data
    return dict(sorted(parts.items()))


def _shared_classes(parts: Mapping[str, Dataset]) -> tuple[str, ...]:
    """Binary tasks match harmful to harmful, whatever they call it. Other classes must have the same names."""
    first, *others = parts.values()
    if all(data.binary for data in parts.values()):
        return first.classes if all(data.classes == first.classes for data in others) else ("harmless", "harmful")
    if any(set(data.classes) != set(first.classes) or data.binary != first.binary for data in others):
        found = "; ".join(f"{part} has {some(data.classes)}" for part, data in parts.items())
        raise UserError(f"The data sets have different classes ({found}). Give them the same, or make both binary.")
    return first.classes


def _in_part(meme: Meme, part: str, data: Dataset, classes: Sequence[str]) -> Meme:
    labels = tuple(classes[data.classes.index(label)] for label in meme.labels) if data.binary else meme.labels
    return replace(meme, id=f"{part}/{meme.id}", labels=labels, group=f"{part}/{meme.group}" if meme.group else "")


def _leaks(splits: Mapping[str, Sequence[Meme]]) -> dict[str, str]:
    """Find the memes with a duplicate in a later split of another part: train before val, and val before test."""
    memes = [meme for split in SPLITS for meme in splits[split]]
    order = {meme.id: index for index, split in enumerate(SPLITS) for meme in splits[split]}
    no_picture = {meme.id for meme in memes if meme.image == BLANK}  # such a meme is known by its caption alone
    same_caption = [group for group in groups_by(memes, letters) if no_picture.intersection(group)]
    leaks = {}
    for group in merged(duplicate_groups(memes, signatures(memes)), same_caption):
        latest = {name.partition("/")[0]: name for name in sorted(group, key=lambda name: order[name])}  # by part
        for name in group:
            for part, other in latest.items():
                if order[other] > order[name] and not name.startswith(f"{part}/"):
                    leaks[name] = f"a duplicate of the {SPLITS[order[other]]} meme {other}"
    return leaks

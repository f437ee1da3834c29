"""Stratified splits that keep groups together.

The order of the groups comes from a hash of their ids, not from a random generator or scikit-learn, so that a split
stays the same under every version of every library.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from memeutils.core.files import digest
from memeutils.core.messages import UserError, notice
from memeutils.data.dataset import SPLITS, Dataset, Meme
from memeutils.data.duplicates import Groups, duplicate_groups, groups_by, merged, related_groups, signatures

SWAPS = 50  # partners that a group is tried against
TOLERANCE = 0.04  # by which a class's share of a split may differ from its share of all memes


def split_groups(
    memes: Sequence[Meme], groups: Iterable[Sequence[str]], shares: Mapping[str, float], salt: str = "split"
) -> dict[str, tuple[Meme, ...]]:
    """Give each named split its share of every class; what is left is `train`."""
    leader = {name: min(group) for group in groups for name in group}
    members: dict[str, list[Meme]] = defaultdict(list)
    for meme in memes:
        members[leader.get(meme.id, meme.id)].append(meme)
    frequency = Counter(label for meme in memes for label in meme.labels)
    strata: dict[str, list[list[Meme]]] = defaultdict(list)
    for name in sorted(members, key=lambda name: digest(salt, name)):
        labels = sorted(label for meme in members[name] for label in meme.labels)
        strata[min(labels, key=frequency.__getitem__, default="")].append(members[name])  # by its rarest label
    home = {}
    for stratum in strata.values():
        size = sum(map(len, stratum))
        for split, share in shares.items():
            room = share * size
            for group in stratum[:-1]:  # the last group always trains
                empty = room == share * size and len(group) <= size / 3
                if group[0].id not in home and (len(group) <= 2 * room or empty):
                    home.update({meme.id: split for meme in group})
                    room -= len(group)
    ordered = [members[name] for name in sorted(members, key=lambda name: digest(salt, name))]
    home = _balanced(ordered, home, {"train": 1 - sum(shares.values()), **shares})
    return {split: tuple(meme for meme in memes if home[meme.id] == split) for split in ("train", *shares)}


def _balanced(groups: Sequence[list[Meme]], home: Mapping[str, str], shares: Mapping[str, float]) -> dict[str, str]:
    """Large groups of mixed classes can tip a split. Then groups move or swap for as long as that evens it out."""
    names, classes = list(shares), sorted({label for group in groups for meme in group for label in meme.labels})
    column = {name: place for place, name in enumerate(classes, 1)}
    counts = np.zeros((len(groups), 1 + len(classes)))  # a group's memes, and then those of each class
    for row, group in zip(counts, groups, strict=True):
        np.add.at(row, [place for meme in group for place in (0, *map(column.__getitem__, meme.labels))], 1)
    where = np.array([names.index(home.get(group[0].id, "train")) for group in groups], int)
    held, total = np.array([counts[where == split].sum(axis=0) for split in range(len(names))]), counts.sum(axis=0)
    wanted, sizes = np.outer(list(shares.values()), total), held[:, :1]
    tipped = (abs(held - sizes * total / max(1, total[0])) > np.maximum(1, TOLERANCE * sizes)).any()
    moved = len(groups) < total[0] and (tipped or (abs(held - wanted)[:, 0] > np.maximum(4, wanted[:, 0] / 2)).any())

    def cost(split: int, change: np.ndarray) -> np.ndarray:
        return ((held[split] + change - wanted[split]) ** 2 / np.maximum(wanted[split], 0.5) ** 2).sum(axis=-1)

    while moved:
        moved = False
        for index, other in itertools.product(range(len(groups)), range(len(names))):
            if (own := where[index]) == other:
                continue
            partners = np.flatnonzero(where == other)[:SWAPS]
            changes = counts[index] - np.vstack([np.zeros_like(total), counts[partners]])  # a move, and each swap
            gains = cost(own, 0 * total) + cost(other, 0 * total) - cost(own, -changes) - cost(other, changes)
            if gains[best := gains.argmax()] > 1e-9:
                held[own], held[other], moved = held[own] - changes[best], held[other] + changes[best], True
                where[index], where[partners[max(0, best - 1) : best]] = other, own
    return {meme.id: names[split] for group, split in zip(groups, where, strict=True) for meme in group}


def hold_out(memes: Sequence[Meme], **shares: float) -> dict[str, tuple[Meme, ...]]:
    """Split without parting a group, or memes that share a caption or a picture."""
    return split_groups(memes, _related(memes), shares)


def _related(memes: Sequence[Meme]) -> Groups:
    hashes, named = signatures(memes), groups_by(memes, lambda meme: meme.group)
    groups = merged(related_groups(memes, hashes), named)
    if all(len(group) <= 2 / 3 * len(memes) for group in groups):
        return groups
    notice("over two thirds of the memes share a picture or a caption, so that does not keep them in one split.")
    return merged(
        [group for group in groups if len(group) <= 2 / 3 * len(memes)], duplicate_groups(memes, hashes), named
    )


def groups_of(dataset: Dataset) -> Groups:
    """Duplicates and named groups: what no fold parts, and what the bootstrap draws as one."""
    return merged(dataset.duplicates, groups_by(dataset.memes, lambda meme: meme.group))


def crossing(groups: Groups, dataset: Dataset) -> list[list[str]]:
    """The groups with members in more than one split."""
    home = {meme.id: split for split in SPLITS for meme in dataset.splits[split]}
    return [list(group) for group in groups if len({home[name] for name in group}) > 1]


def fold_of(dataset: Dataset, folds: int, fold: int, spare_test: bool = False) -> Dataset:
    """Cross-validation over all labelled memes: fold `fold` (from 1) is the test split, and a tenth of the rest is val.

    Each fold gets its share of every class. Groups stay together, and so do memes that share a caption or a picture
    if nine in ten such sets do in the data set's own splits. Without folds, it is the data set itself.
    `spare_test` leaves the data set's own test memes out of every fold, so that settings can be chosen on the result.
    """
    if not folds:
        return dataset
    if not fold:
        raise UserError("folds needs a sweep, or a single fold. Use `memeutils sweep`, or add -p fold 1.")
    rest, test = dataset.memes, tuple[Meme, ...]()
    pool, related = rest, _related(rest)
    keeps_related = dataset.carved_validation or len(crossing(related, dataset)) <= len(related) / 10
    groups = merged(groups_of(dataset), related if keeps_related else ())
    if spare_test:
        pool = rest = (*dataset.splits["train"], *dataset.splits["val"])
    for number in range(fold):  # each fold takes its share of what the folds before it have left
        parts = split_groups(pool, groups, {"test": 1 / (folds - number)}, salt="fold")
        test, pool = (parts["test"], parts["train"]) if number < folds - 1 else (pool, ())
    held_out = {meme.id for meme in test}
    splits = split_groups([meme for meme in rest if meme.id not in held_out], groups, {"val": 0.1})
    if not (test and splits["val"]):
        raise UserError(f"{dataset.name} has too few memes or groups for {folds} folds. Lower folds.")
    return replace(dataset, splits=splits | {"test": test}, unlabelled={}, carved_validation=False)


def subsample(dataset: Dataset, limit: int) -> Dataset:
    """About `limit` labelled memes, with the same proportions of splits and classes."""
    total = len(dataset.memes)
    if not limit or total <= limit:
        return dataset

    def part(memes: Sequence[Meme]) -> tuple[Meme, ...]:
        return split_groups(memes, (), {"kept": limit / total}, salt="sample")["kept"] or tuple(memes[:1])

    splits = {name: part(memes) for name, memes in dataset.splits.items()}
    kept = {meme.id for memes in splits.values() for meme in memes}
    groups = [tuple(name for name in group if name in kept) for group in dataset.duplicates]
    return replace(
        dataset,
        splits=splits,
        unlabelled={name: part(memes) for name, memes in dataset.unlabelled.items()},
        duplicates=tuple(group for group in groups if len(group) > 1),
        release=f"{dataset.release}; a sample of {len(kept)} of {total} memes",
    )

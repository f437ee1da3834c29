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
from memeutils.data.duplicates import Groups, duplicate_groups, groups_by, letters, merged, signatures, templates

SWAPS = 50  # partners that a group is tried against
TOLERANCE = 0.04  # by which a class's share of a split may differ from its share of all memes


def split_groups(
    memes: Sequence[Meme], groups: Iterable[Sequence[str]], shares: Mapping[str, float], salt: str = "split"
) -> dict[str, tuple[Meme, ...]]:
    """Give each named split its share of every class, without dividing a group. What is left is `train`."""
    first_id = {name: min(group) for group in groups for name in group}
    members = defaultdict(list)  # a meme that is in no group is a group of its own
    for meme in memes:
        members[first_id.get(meme.id, meme.id)].append(meme)
    shuffled = [members[name] for name in sorted(members, key=lambda name: digest(salt, name))]

    frequency = Counter(label for meme in memes for label in meme.labels)
    strata = defaultdict(list)  # the groups, by their rarest label
    for group in shuffled:
        labels = sorted(label for meme in group for label in meme.labels)
        strata[min(labels, key=lambda label: frequency[label], default="")].append(group)

    split_of = {}
    for stratum in strata.values():
        size = sum(map(len, stratum))
        for split, share in shares.items():
            room = share * size
            for group in stratum[:-1]:  # the last group always trains
                fits = len(group) <= 2 * room
                would_be_first = room == share * size and len(group) <= size / 3  # so that a rare class gets one
                if group[0].id not in split_of and (fits or would_be_first):
                    split_of.update({meme.id: split for meme in group})
                    room -= len(group)
    split_of = _rebalance(shuffled, split_of, {"train": 1 - sum(shares.values()), **shares})
    return {split: tuple(meme for meme in memes if split_of[meme.id] == split) for split in ("train", *shares)}


def _rebalance(
    groups: Sequence[list[Meme]], split_of: Mapping[str, str], shares: Mapping[str, float]
) -> dict[str, str]:
    """Large groups of mixed classes can unbalance a split. If so, move or swap groups for as long as that helps."""
    splits = list(shares)
    classes = sorted({label for group in groups for meme in group for label in meme.labels})
    counts = np.zeros((len(groups), 1 + len(classes)))  # each group's number of memes, and then of each class
    for row, group in zip(counts, groups, strict=True):
        labels = [label for meme in group for label in meme.labels]
        row[:] = [len(group), *map(labels.count, classes)]
    total = counts.sum(axis=0)
    assigned = np.array([splits.index(split_of.get(group[0].id, "train")) for group in groups], int)
    held = np.array([counts[assigned == split].sum(axis=0) for split in range(len(splits))])
    wanted = np.outer(list(shares.values()), total)

    sizes = held[:, :1]
    wrong_classes = abs(held - sizes * total / max(1, total[0])) > np.maximum(1, TOLERANCE * sizes)
    wrong_sizes = abs(held - wanted)[:, 0] > np.maximum(4, wanted[:, 0] / 2)
    has_groups = len(groups) < total[0]
    improving = has_groups and (wrong_classes.any() or wrong_sizes.any())

    def cost(split: int, change: np.ndarray) -> np.ndarray:
        """Return the squared relative error of a split's counts after a change."""
        return ((held[split] + change - wanted[split]) ** 2 / np.maximum(wanted[split], 0.5) ** 2).sum(axis=-1)

    nothing = np.zeros_like(total)
    while improving:
        improving = False
        for index, other in itertools.product(range(len(groups)), range(len(splits))):
            own = assigned[index]
            if own == other:
                continue
            partners = np.flatnonzero(assigned == other)[:SWAPS]
            changes = counts[index] - np.vstack([nothing, counts[partners]])  # first a move, and then each swap
            gains = cost(own, nothing) + cost(other, nothing) - cost(own, -changes) - cost(other, changes)
            best = gains.argmax()
            if gains[best] > 1e-9:
                held[own] -= changes[best]
                held[other] += changes[best]
                assigned[index] = other
                if best > 0:
                    assigned[partners[best - 1]] = own
                improving = True
    return {meme.id: splits[split] for group, split in zip(groups, assigned, strict=True) for meme in group}


def hold_out(memes: Sequence[Meme], **shares: float) -> dict[str, tuple[Meme, ...]]:
    """Split without dividing a group, or memes that share a caption or a picture, such as benign confounders."""
    return split_groups(memes, _related(memes), shares)


def _related(memes: Sequence[Meme]) -> Groups:
    """Group the memes that share a named group, a caption or a picture, unless that ties most memes together."""
    hashes = signatures(memes)
    named = groups_by(memes, lambda meme: meme.group)
    groups = merged(groups_by(memes, letters), templates(memes, hashes), named)
    small = [group for group in groups if len(group) <= 2 / 3 * len(memes)]
    if len(small) == len(groups):
        return groups
    notice("over two thirds of the memes share a picture or a caption, so that does not keep them in one split.")
    return merged(small, duplicate_groups(memes, hashes), named)


def groups_of(dataset: Dataset) -> Groups:
    """Return the duplicates and named groups. No fold divides one, and the bootstrap draws each as a whole."""
    return merged(dataset.duplicates, groups_by(dataset.memes, lambda meme: meme.group))


def crossing(groups: Groups, dataset: Dataset) -> list[list[str]]:
    """Return the groups with members in more than one split."""
    split_of = {meme.id: split for split in SPLITS for meme in dataset.splits[split]}
    return [list(group) for group in groups if len({split_of[name] for name in group}) > 1]


def fold_of(dataset: Dataset, folds: int, fold: int, spare_test: bool = False) -> Dataset:
    """Return one fold of a cross-validation: fold `fold` (from 1) is the test split, and a tenth of the rest is val.

    Each fold gets its share of every class. Groups stay together, and so do memes that share a caption or a picture
    if nine in ten such sets do in the data set's own splits. Without folds, it is the data set itself.
    `spare_test` leaves the data set's own test memes out of every fold, so that settings can be chosen on the result.
    """
    if not folds:
        return dataset
    if not fold:
        raise UserError("folds needs a sweep, or a single fold. Use `memeutils sweep`, or add -p fold 1.")
    related = _related(dataset.memes)
    keeps_related = dataset.made_validation_split or len(crossing(related, dataset)) <= len(related) / 10
    groups = merged(groups_of(dataset), related if keeps_related else ())
    memes = (*dataset.splits["train"], *dataset.splits["val"]) if spare_test else dataset.memes
    remaining = memes
    test: tuple[Meme, ...] = ()
    for folds_left in range(folds, folds - fold, -1):  # each fold takes its share of what the earlier ones have left
        if folds_left == 1:
            test = remaining
        else:
            parts = split_groups(remaining, groups, {"test": 1 / folds_left}, salt="fold")
            test, remaining = parts["test"], parts["train"]
    held_out = {meme.id for meme in test}
    splits = split_groups([meme for meme in memes if meme.id not in held_out], groups, {"val": 0.1})
    if not (test and splits["val"]):
        raise UserError(f"{dataset.name} has too few memes or groups for {folds} folds. Lower folds.")
    return replace(dataset, splits=splits | {"test": test}, unlabelled={}, made_validation_split=False)


def subsample(dataset: Dataset, limit: int) -> Dataset:
    """Keep about `limit` labelled memes, with the same proportions of splits and classes."""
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

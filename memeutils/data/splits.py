"""Stratified splits that keep groups together.

The order of the groups comes from a hash of their ids, not from a random generator or scikit-learn, so that a split
stays the same under every version of every library.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from memeutils.core.files import digest
from memeutils.core.messages import UserError
from memeutils.data.duplicates import related_groups, signatures
from memeutils.data.types import Dataset, Meme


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
    return {split: tuple(meme for meme in memes if home.get(meme.id, "train") == split) for split in ("train", *shares)}


def carve(memes: Sequence[Meme], **shares: float) -> dict[str, tuple[Meme, ...]]:
    """Split without parting memes that share a caption or a picture."""
    return split_groups(memes, related_groups(memes, signatures(memes)), shares)


def fold_of(dataset: Dataset, folds: int, fold: int) -> Dataset:
    """Cross-validation over all labelled memes: fold `fold` (from 1) is the test split, and a tenth of the rest is val.

    Duplicates stay together, and each fold gets its share of every class. Without folds, it is the data set itself.
    """
    if not folds:
        return dataset
    if not fold:
        raise UserError("folds needs a sweep, or a single fold. Use `memeutils sweep`, or add -p fold 1.")
    rest, test = dataset.memes, tuple[Meme, ...]()
    pool = rest
    for number in range(fold):  # each fold takes its share of what the folds before it have left
        parts = split_groups(pool, dataset.duplicates, {"test": 1 / (folds - number)}, salt="fold")
        test, pool = (parts["test"], parts["train"]) if number < folds - 1 else (pool, ())
    held_out = {meme.id for meme in test}
    splits = split_groups([meme for meme in rest if meme.id not in held_out], dataset.duplicates, {"val": 0.1})
    if not (test and splits["val"]):
        raise UserError(f"{dataset.name} has too few memes for {folds} folds. Lower folds.")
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

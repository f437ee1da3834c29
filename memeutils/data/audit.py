"""The audit: what is in a data set and what is wrong with it, before any long work."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from memeutils.core.messages import UserError, notice, some
from memeutils.data.duplicates import duplicate_groups, signatures
from memeutils.data.types import SPLITS, Dataset, Meme


@dataclass(frozen=True)
class Audit:
    dataset: Dataset  # every row as listed, with its duplicate groups
    missing: tuple[Meme, ...]
    unreadable: tuple[Meme, ...]

    @property
    def crossing(self) -> list[list[str]]:
        """The duplicate groups with members in more than one split."""
        home = {meme.id: split for split in SPLITS for meme in self.dataset.splits[split]}
        return [list(group) for group in self.dataset.duplicates if len({home[name] for name in group}) > 1]

    def counts(self) -> pd.DataFrame:
        """Rows as listed, for each split and class."""
        rows = {
            split: {"memes": len(self.dataset.splits[split]), **self.dataset.label_counts(split)} for split in SPLITS
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def as_json(self) -> dict[str, Any]:
        data = self.dataset
        return {
            "dataset": data.name,
            "release": data.release,
            "splits": {
                split: {"memes": len(data.splits[split]), "labels": data.label_counts(split)} for split in SPLITS
            },
            "unlabelled_splits": {name: len(memes) for name, memes in data.unlabelled.items()},
            "missing_images": [meme.image.name for meme in self.missing],
            "unreadable_images": [meme.image.name for meme in self.unreadable],
            "duplicates_across_splits": self.crossing,
        }

    def summary(self) -> str:
        found = self.as_json()
        unlabelled = [f"{name} ({count} memes)" for name, count in found["unlabelled_splits"].items()]
        return "\n".join(
            [
                f"Data set: {self.dataset.name} ({self.dataset.release})",
                f"Missing images: {some(found['missing_images']) or 'none'}",
                f"Unreadable images: {some(found['unreadable_images']) or 'none'}",
                f"Splits without labels: {some(unlabelled) or 'none'}",
                f"Duplicate groups: {len(self.dataset.duplicates)}, of which {len(self.crossing)} cross splits",
            ]
        )

    def usable(self) -> Dataset:
        """The data set without the memes whose image cannot be used. They are named."""
        data, bad = self.dataset, {*self.missing, *self.unreadable}
        names = tuple(sorted(meme.image.name for meme in bad))
        splits = {name: tuple(meme for meme in memes if meme not in bad) for name, memes in data.splits.items()}
        for split in SPLITS:
            if not splits[split]:
                fix = (
                    f"Put the images ({some(names, 3)}) under {data.root}."
                    if bad
                    else "Add more memes, or a `split` column."
                )
                raise UserError(f"The {split} split of {data.name} has no usable meme. {fix}")
        if bad:
            notice(f"left out because the image is missing or unreadable: {some(names, 20)}.")
        unlabelled = {name: tuple(meme for meme in memes if meme not in bad) for name, memes in data.unlabelled.items()}
        return replace(data, splits=splits, unlabelled=unlabelled, left_out=names)


def audit(dataset: Dataset) -> Audit:
    if repeated := [name for name, count in Counter(meme.id for meme in dataset.memes).items() if count > 1]:
        raise UserError(f"These memes are listed more than once: {some(repeated)}. Keep one row for each id.")
    everything = list(
        dict.fromkeys([*dataset.memes, *(meme for memes in dataset.unlabelled.values() for meme in memes)])
    )
    hashes = signatures(everything)
    bad = [meme for meme in everything if meme.id not in hashes]
    return Audit(
        replace(dataset, duplicates=duplicate_groups(dataset.memes, hashes)),
        missing=tuple(meme for meme in bad if not meme.image.exists()),
        unreadable=tuple(meme for meme in bad if meme.image.exists()),
    )

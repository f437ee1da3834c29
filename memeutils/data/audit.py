"""The audit: what is in a data set and what is wrong with it, before any long work."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from memeutils.core.images import fault_of
from memeutils.core.messages import UserError, notice, some
from memeutils.data.dataset import SPLITS, Dataset, Meme
from memeutils.data.duplicates import Groups, duplicate_groups, groups_by, merged, signatures, templates
from memeutils.data.rows import is_name
from memeutils.data.splits import crossing


@dataclass(frozen=True)
class Audit:
    """A data set as it is listed, with the problems that were found in it."""

    dataset: Dataset  # every meme as listed, whatever its image, with its duplicate groups
    missing: tuple[Meme, ...]
    unreadable: tuple[Meme, ...]
    templates: Groups = ()  # memes on one picture, or of one named group

    def __repr__(self) -> str:
        return self.summary()

    @property
    def crossing(self) -> list[list[str]]:
        """The duplicate groups with members in more than one split."""
        return crossing(self.dataset.duplicates, self.dataset)

    def counts(self) -> pd.DataFrame:
        """Count the memes of each split and class, with or without a usable image."""
        data = self.dataset
        rows = [[len(data.splits[split]), *data.label_counts(split).values()] for split in SPLITS]
        return pd.DataFrame(rows, list(SPLITS), ["memes", *data.classes])

    def as_json(self) -> dict[str, Any]:
        """Return what `memeutils check --json` prints."""
        data, usable = self.dataset, self.without_unusable_images()
        return {
            "dataset": data.name,
            "release": data.release,
            "columns": {"used": dict(data.columns), "left_out": list(data.unused_columns)},
            "harmless_class": data.classes[0] if data.harmless else None,
            "splits": {
                split: {"memes": len(data.splits[split]), "labels": data.label_counts(split)} for split in SPLITS
            },
            "usable": {split: len(usable.splits[split]) for split in SPLITS},
            "classes_lacking": {
                split: [name for name, count in usable.label_counts(split).items() if not count] for split in SPLITS
            },
            "unlabelled_splits": {name: len(memes) for name, memes in data.unlabelled.items()},
            "left_out": list(usable.left_out),
            "missing_images": [meme.image.name for meme in self.missing],
            "unreadable_images": [meme.image.name for meme in self.unreadable],
            "why_unreadable": {meme.image.name: fault_of(meme.image) for meme in self.unreadable},
            "duplicates_across_splits": self.crossing,
            "templates_across_splits": crossing(self.templates, data),
        }

    def summary(self) -> str:
        """Return what `memeutils check` prints."""
        found, data = self.as_json(), self.dataset
        lines = [f"Data set: {data.name} ({data.release})"]
        if data.columns:
            used = some(f"{role} from {name}" for role, name in data.columns.items())
            lines.append(f"Columns used: {used}. Left out: {some(data.unused_columns, 30) or 'none'}")
        lines.append(f"Harmless class: {found['harmless_class'] or 'there is none'}")
        if self.missing:
            total = len(data.memes) + sum(found["unlabelled_splits"].values())
            lines.append(f"{len(self.missing)} of {total} images are missing: {some(found['missing_images'])}")
        else:
            lines.append("Missing images: none")
        unreadable = [f"{name} {fault}" for name, fault in found["why_unreadable"].items()]
        unlabelled = [f"{name} ({count} memes)" for name, count in found["unlabelled_splits"].items()]
        lacking = [f"{split} has no {some(names)}" for split, names in found["classes_lacking"].items() if names]
        lines += [
            f"Unreadable images: {some(unreadable) or 'none'}",
            f"Left out for other reasons: {some(data.left_out, len(data.left_out)) or 'none'}",
            f"Usable memes with labels: {sum(found['usable'].values())} of {len(data.memes)}",
            f"Classes that a split lacks: {'; '.join(lacking) or 'none'}",
            f"Splits without labels: {some(unlabelled) or 'none'}",
            f"Duplicate groups: {len(data.duplicates)}, of which {len(self.crossing)} cross splits",
            f"Templates: {len(self.templates)}, of which {len(found['templates_across_splits'])} cross splits",
        ]
        return "\n".join(lines)

    def usable(self) -> Dataset:
        """Return the data set to train on, and name what is left out. Refuse one that cannot be trained on."""
        data = self.without_unusable_images()
        if data.left_out:
            notice(f"{len(data.left_out)} left out: {some(data.left_out, 20)}. `memeutils check` lists them all.")
        bad = [meme.image.name for meme in (*self.missing, *self.unreadable)]
        empty = [split for split in SPLITS if not data.splits[split]]
        if empty:
            fix = "Add more memes or groups, or a `split` column."
            if bad:
                fix = (
                    f"{len(bad)} of {len(self.dataset.memes)} images are missing or unreadable ({some(bad, 3)}). "
                    f"Put them under {data.root}."
                )
            raise UserError(f"The {empty[0]} split of {data.name} has no usable meme. {fix}")
        if len({meme.labels for meme in data.splits["train"]}) == 1:
            raise UserError(f"Every usable training meme of {data.name} has the same label. Add some of another class.")
        return data

    def without_unusable_images(self) -> Dataset:
        """Return the data set without the memes whose image is missing or unreadable."""
        data = self.dataset
        bad = {*self.missing, *self.unreadable}

        def without(splits: Mapping[str, tuple[Meme, ...]]) -> dict[str, tuple[Meme, ...]]:
            return {name: tuple(meme for meme in memes if meme not in bad) for name, memes in splits.items()}

        names = [f"{meme.image.name} (missing image)" for meme in self.missing]
        names += [f"{meme.image.name} (unreadable image)" for meme in self.unreadable]
        return replace(
            data,
            splits=without(data.splits),
            unlabelled=without(data.unlabelled),
            left_out=(*sorted(names), *data.left_out),
            lost=(len(bad.intersection(data.memes)), len(data.memes)),
        )


def audit(dataset: Dataset) -> Audit:
    """Open every picture, and find the duplicates and templates. Refuse an id that is listed twice."""
    memes = dataset.memes
    unlabelled = {meme.id: meme for part in dataset.unlabelled.values() for meme in part}
    repeated = [name for name, count in Counter(meme.id for meme in memes).items() if count > 1]
    repeated += [meme.id for meme in memes if unlabelled.get(meme.id, meme).image != meme.image]
    if repeated:
        shown = some(name for name in repeated if is_name(name)) or "see the column id"
        raise UserError(
            f"Some memes are listed more than once: {shown}. Keep one row for each id. If each row is a vote, add a "
            "column `annotator` that says whose."
        )
    everything = [*memes, *unlabelled.values()]
    hashes = signatures(everything)
    bad = [meme for meme in everything if meme.id not in hashes]
    return Audit(
        replace(dataset, duplicates=duplicate_groups(memes, hashes)),
        missing=tuple(meme for meme in bad if not meme.image.exists()),
        unreadable=tuple(meme for meme in bad if meme.image.exists()),
        templates=merged(templates(memes, hashes), groups_by(memes, lambda meme: meme.group)),
    )

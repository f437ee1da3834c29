"""Whom memes are about, and a task of targets asked as a yes-or-no question."""

from dataclasses import replace

from memeutils.core.messages import UserError
from memeutils.data.types import Dataset, Meme


def targets_of(dataset: Dataset, meme: Meme) -> tuple[str, ...]:
    """A meme's targets or, where the labels are targets, those."""
    named = [name for name in meme.labels if not dataset.harmless or name != dataset.classes[0]]
    return meme.targets or (() if dataset.binary else tuple(named))


def any_target(dataset: Dataset) -> Dataset:
    """The memes keep their classes as their targets."""
    if not dataset.harmless:
        raise UserError(f"{dataset.name} has no harmless class to set the others against. Name that class `none`.")
    classes, harmless = ("no_target", "target"), dataset.classes[:1]
    splits = {
        split: tuple(
            replace(meme, labels=(classes[meme.labels != harmless],), targets=targets_of(dataset, meme))
            for meme in memes
        )
        for split, memes in dataset.splits.items()
    }
    return replace(dataset, name=f"{dataset.name}-binary", splits=splits, classes=classes, binary=True, unlabelled={})

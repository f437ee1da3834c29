"""A meme and a data set."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from memeutils.core.files import digest, file_digest
from memeutils.core.messages import UserError, some

SPLITS = ("train", "val", "test")
BLANK = Path(__file__).with_name("blank.png")  # the picture of a caption that has none


@dataclass(frozen=True)
class Meme:
    """A picture, its caption and its labels.

    >>> demo.splits["train"][0].labels
    ('teasing',)
    """

    id: str
    image: Path
    caption: str | None = None  # None: read it from the picture. Printing a meme never shows it
    labels: tuple[str, ...] = ()  # in the order given, since VL-BERT+'s softmax trains on the first
    sources: tuple[str, ...] = ()  # of an augmented meme: the ids of the memes that it was made from
    group: str = ""  # memes of one group, such as a template, stay in one split
    targets: tuple[str, ...] = ()  # whom it is about, where that is known. No model trains on them

    def __repr__(self) -> str:
        return f"<Meme {self.id}: {', '.join(self.labels) or 'no label'}>"


@dataclass(frozen=True)
class Dataset:
    """Memes in the splits train, val and test. `load_dataset` and `Dataset.from_frame` make one.

    >>> demo.label_counts("test")
    {'benign': 18, 'teasing': 9}
    """

    name: str
    splits: Mapping[str, tuple[Meme, ...]]
    classes: tuple[str, ...]  # the first is the harmless one, if there is one
    binary: bool
    release: str  # which labels these are
    root: Path
    unlabelled: Mapping[str, tuple[Meme, ...]] = field(default_factory=dict)
    duplicates: tuple[tuple[str, ...], ...] = ()
    left_out: tuple[str, ...] = ()  # each as "name (reason)"
    made_validation_split: bool = False  # validation is our own tenth of the published training split
    generated: bool = False  # harmless, so it may be shown unblurred
    harmless: bool = True  # whether there is a harmless class
    columns: Mapping[str, str] = field(default_factory=dict)  # the table's column for each role, such as `text`
    unused_columns: tuple[str, ...] = ()
    lost: tuple[int, int] = (0, 0)  # how many labelled memes have no usable image, out of how many
    origin: str = ""  # of a user's own data: a hash that tells it from other data of the same name
    made_test_split: bool = False  # the data came without a test split, so we held one out
    table: Any = field(default=None, compare=False)  # the pandas frame that it was read from, by id
    parts: tuple[str, ...] = ()  # the names of the data sets that it joins, if it joins several. Then an id is PART/ID
    part_folders: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(memes)} {split}" for split, memes in self.splits.items())
        return f"<Dataset {self.name}: {sizes}; classes {some(self.classes)}>"

    @classmethod
    def from_frame(cls, frame: Any, data_dir: str | Path = "", **settings: Any) -> "Dataset":
        """Make a data set from a pandas frame, with the images under `data_dir`. Settings name the columns."""
        from memeutils.data.load import load_frame  # imported here, because the readers import this class

        return load_frame(frame, data_dir, **settings)

    @property
    def memes(self) -> tuple[Meme, ...]:
        """Every labelled meme."""
        return tuple(meme for split in SPLITS for meme in self.splits[split])

    @property
    def folders(self) -> tuple[Path, ...]:
        """The folders that it was read from, which are never written to."""
        return (self.root, *self.part_folders)

    @property
    def held_out(self) -> dict[str, tuple[Meme, ...]]:
        """The splits that a run scores: validation, test and the unlabelled ones."""
        unlabelled = {f"unlabelled:{name}": memes for name, memes in self.unlabelled.items() if memes}
        return {"val": self.splits["val"], "test": self.splits["test"]} | unlabelled

    @property
    def used(self) -> list[Meme]:
        """Every meme that a run trains on or scores."""
        return [*self.splits["train"], *(meme for memes in self.held_out.values() for meme in memes)]

    @property
    def frequencies(self) -> list[float]:
        """The class priors: the share of the training memes that has each class."""
        return [count / len(self.splits["train"]) for count in self.label_counts("train").values()]

    @property
    def outputs(self) -> tuple[str, ...]:
        """The classes that a model gives a probability for: a binary task needs only the positive one."""
        return self.classes[1:] if self.binary else self.classes

    @cached_property
    def fingerprint(self) -> str:
        """This hash changes when any picture, caption, label or split does, but not when the folder moves.

        Stored runs know their data set by it, so it must stay the same in every release.
        """
        rows = []
        for split, memes in {**self.splits, **self.unlabelled}.items():
            for meme in memes:
                row = (split, meme.id, file_digest(meme.image), meme.caption, meme.labels)
                rows.append((*row, meme.group) if meme.group else row)
        return digest(self.classes, rows)

    def targets(self, memes: Iterable[Meme]) -> np.ndarray:
        """Return the gold labels as zeros and ones, in the shape (memes, outputs)."""
        rows = [[name in meme.labels for name in self.outputs] for meme in memes]
        return np.array(rows, dtype=np.float32).reshape(-1, len(self.outputs))

    def label_counts(self, split: str) -> dict[str, int]:
        """Count the memes of each class in a split."""
        counts = Counter(label for meme in self.splits[split] for label in meme.labels)
        return {name: counts[name] for name in self.classes}

    def as_binary(self) -> "Dataset":
        """Return the same splits, labelled by whether a meme has any target. Its classes become its targets."""
        if self.binary:
            return self
        if not self.harmless:
            raise UserError(f"{self.name} has no harmless class to set the others against. Name that class `none`.")

        def relabel(meme: Meme) -> Meme:
            label = "no_target" if meme.labels == self.classes[:1] else "target"
            return replace(meme, labels=(label,), targets=targets_of(self, meme))

        splits = {split: tuple(map(relabel, memes)) for split, memes in self.splits.items()}
        classes = ("no_target", "target")
        return replace(self, name=f"{self.name}-binary", splits=splits, classes=classes, binary=True, unlabelled={})

    def with_train(self, memes: Iterable[Meme]) -> "Dataset":
        """Return the data set with other training memes."""
        return replace(self, splits={**self.splits, "train": tuple(memes)})


def targets_of(dataset: Dataset, meme: Meme) -> tuple[str, ...]:
    """Return whom a meme is about: its targets or, where the classes are targets, its labels."""
    if meme.targets or dataset.binary:
        return meme.targets
    if dataset.harmless:
        return tuple(label for label in meme.labels if label != dataset.classes[0])
    return meme.labels

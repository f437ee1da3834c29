"""MultiOFF (Suryawanshi et al. 2020)."""

from pathlib import Path

from memeutils.core.groups import Shared
from memeutils.data.source import Source
from memeutils.data.tables import Row, read_table
from memeutils.data.types import Dataset, Meme

CLASSES = ("not_offensive", "offensive")
LABELS = {"offensive": CLASSES[1], "non_offensiv": CLASSES[0], "non_offensive": CLASSES[0], "not_offensive": CLASSES[0]}
FILES = {"train": "Training", "val": "Validation", "test": "Testing"}
COLUMNS = {"image": ["image_name"], "text": ["sentence"], "label": ["label"]}


def find_multioff(source: Source) -> Path | None:
    return next(filter(None, (source.find(f"{name}_meme_dataset.csv") for name in FILES.values())), None)


def read_multioff(source: Source, marker: Path, settings: Shared) -> Dataset:
    root = marker.parent if marker.parent == source.root else marker.parent.parent

    def read(row: Row) -> Meme:
        image = source.image(row, root / "Labelled Images")
        return Meme(row.need("image"), image, row.text("text") or None, (row.label(row.need("label"), LABELS),))

    splits = {
        split: tuple(map(read, read_table(source.need_beside(marker, f"{name}_meme_dataset.csv"), COLUMNS)))
        for split, name in FILES.items()
    }
    return Dataset("multioff", splits, CLASSES, True, "the authors' labels and splits (2020)", root)

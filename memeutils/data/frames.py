"""The one way in: a pandas frame and the names of its columns become a `Dataset`."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from memeutils.core.files import common_folder
from memeutils.core.groups import Shared
from memeutils.core.messages import UserError, notice
from memeutils.data.columns import choose_columns
from memeutils.data.labels import Classes, classes_of, label_lists
from memeutils.data.splits import carve
from memeutils.data.tables import Row, normalise, rows_of
from memeutils.data.types import BLANK, SPLITS, Dataset, Meme

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
SHARES = {"test": 0.2, "val": 0.1}  # of train, for a split that has to be made


def dataset_of(
    frame: pd.DataFrame,
    settings: Shared,
    root: Path,
    find_image: Callable[[Row], Path],
    where: str,
    classes: Classes | None = None,
) -> Dataset:
    """`where` names the frame in messages. Without `classes`, they are worked out from the labels."""
    frame = frame.rename(columns=normalise)
    if frame.empty:
        raise UserError(f"{where} has no rows. Add some.")
    columns = choose_columns(frame, settings, where)
    single = {role: names[0] for role, names in columns.items() if role != "label"}
    if not single.keys() & {"image", "text"}:
        raise UserError(f"{where} has no image column and no text. Give -p image_column NAME or -p text_column NAME.")
    if "id" in frame:
        single["id"] = "id"
    rows = rows_of(frame[list(single.values())].set_axis(list(single), axis=1))
    labels = label_lists(rows_of(frame[columns["label"]]), columns["label"])
    pictured = ["image" in single and (settings.for_training or row.text("image")) for row in rows]
    images = [find_image(row) if has_one else BLANK for row, has_one in zip(rows, pictured, strict=True)]
    splits = _splits(rows, images)

    # A split with no label at all is one to predict. Hugging Face marks such rows with -1.
    in_train = [own for own, split in zip(labels, splits, strict=True) if split == "train"]
    unset = [[]] if ["-1"] in in_train else [[], ["-1"]]
    labelled = {split for own, split in zip(labels, splits, strict=True) if own not in unset}
    if "train" not in labelled and (settings.for_training or not labelled):
        raise UserError(f"{where} has no labelled training rows. Fill in the label column, and mark some rows train.")
    known = [own for own, split in zip(labels, splits, strict=True) if split in labelled]
    classes = classes or classes_of(known, settings.positive_label)

    memes: dict[str, list[Meme]] = {}
    ids = _ids(rows, images, splits)
    for name, row, own, image, split in zip(ids, rows, labels, images, splits, strict=True):
        given = _classes(row, own, classes, where) if split in labelled else ()
        targets = tuple(target for target in map(normalise, row.items("target")) if target != "none")
        meme = Meme(name, image, row.text("text") or None, given, group=row.text("group"), targets=targets)
        memes.setdefault(split, []).append(meme)

    parts = {split: tuple(part) for split, part in memes.items() if split in labelled}
    absent = {split: share for split, share in SHARES.items() if split not in parts and "train" in parts}
    used = {role: ", ".join(names) for role, names in columns.items()} | single
    return Dataset(
        "folder",
        dict.fromkeys(() if "train" in parts else SPLITS, ())
        | parts
        | (carve(parts["train"], **absent) if absent else {}),
        classes.names,
        classes.binary,
        f"the labels of {where}" + (f"; {' and '.join(absent)} made from train" if absent else ""),
        root,
        unlabelled={split: tuple(part) for split, part in memes.items() if split not in labelled},
        carved_validation="val" in absent,
        carved_test="test" in absent,
        harmless=classes.harmless,
        columns=used,
        table=frame.set_axis(ids),
        unused_columns=tuple(name for name in frame if name not in (*single.values(), *columns["label"])),
    )


def _classes(row: Row, labels: Sequence[str], classes: Classes, where: str) -> tuple[str, ...]:
    if labels:
        return tuple(dict.fromkeys(row.label(value, classes.spellings) for value in labels))
    if classes.binary:
        raise UserError(f"{row.where} has no label. Fill it in or remove the row.")
    notice(f"rows of {where} with no label count as {classes.names[0]!r}.")
    return classes.names[:1]


def split_in(path: Path, root: Path) -> str:
    """The split that one of a file's folders is named after, if any."""
    folders = path.relative_to(root).parts[:-1] if path.is_relative_to(root) else ()
    return next((SPLIT_NAMES[name] for name in map(normalise, reversed(folders)) if name in SPLIT_NAMES), "")


def _splits(rows: Sequence[Row], images: Sequence[Path]) -> list[str]:
    """From the split column, or else from the images' folders. With neither, everything is train."""
    if any(row.text("split") for row in rows):
        for row in rows:
            if normalise(row.need("split")) not in SPLIT_NAMES:
                raise UserError(f"{row.where} has the unknown split {row.text('split')!r}. Use train, val or test.")
        return [SPLIT_NAMES[normalise(row.text("split"))] for row in rows]
    root = common_folder([image for image in images if image != BLANK] or images)
    splits = [split_in(image, root) for image in images]
    if len(set(splits) - {""}) < 2:
        return ["train"] * len(rows)
    for row, image, split in zip(rows, images, splits, strict=True):
        if not split and image.exists():
            raise UserError(f"{row.where}: its image is in no split's folder. Move it into one, or add a split column.")
    return [split or "train" for split in splits]


def _ids(rows: Sequence[Row], images: Sequence[Path], splits: Sequence[str]) -> list[str]:
    """The id column, else the image's name, else the row's number. Each split may number its memes anew."""
    ids = [row.text("id") or row.text("image").replace("\\", "/") or str(n) for n, row in enumerate(rows, 1)]
    memes = {(name, image, row.text("text")) for name, image, row in zip(ids, images, rows, strict=True)}
    reused = {name for name, count in Counter(name for name, *_ in memes).items() if count > 1}
    return [f"{split}:{x}" if x in reused and split != "train" else x for x, split in zip(ids, splits, strict=True)]

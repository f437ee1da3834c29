"""The one way in: a pandas frame and the names of its columns become a `Dataset`."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from memeutils.core.files import common_folder
from memeutils.core.messages import UserError, notice, some
from memeutils.data.columns import ANNOTATOR, choose_columns
from memeutils.data.dataset import BLANK, SPLITS, Dataset, Meme
from memeutils.data.labels import NONE, Classes, classes_of
from memeutils.data.rows import Row, is_name, normalise, rows_of
from memeutils.data.splits import hold_out
from memeutils.data.tables import EMBEDDED
from memeutils.data.votes import Votes, majority, read_votes, rows_by_meme
from memeutils.settings import Settings

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
SHARES = {"test": 0.2, "val": 0.1}  # of train, for a split that has to be made
NO_LABEL, TIE, EMPTY = "no label", "tied votes", "no picture and no caption"  # the reasons why a row is left out


class Entry(NamedTuple):
    """What a table says about a meme, before its classes are known."""

    id: str
    row: Row
    image: Path
    split: str
    votes: Votes

    @property
    def name(self) -> str:
        """How a message names the meme."""
        if self.image != BLANK and self.image.parent.name != EMBEDDED:
            return self.image.name
        return f"{self.row.where}, id {self.id}" if is_name(self.row.text("id")) else self.row.where


def dataset_of(
    frame: pd.DataFrame,
    settings: Settings,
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
    annotator = next((name for name in ANNOTATOR if name in frame and name not in columns["label"]), None)
    if annotator:
        single["annotator"] = annotator
    votes = read_votes(rows_of(frame[columns["label"]]), columns["label"])
    rows = rows_of(frame[list(single.values())].set_axis(list(single), axis=1))
    pictured = ["image" in single and (settings.for_training or row.text("image")) for row in rows]
    images = [find_image(row) if has_one else BLANK for row, has_one in zip(rows, pictured, strict=True)]
    splits = _splits(rows, images, votes)
    ids = _ids(rows, images, splits)
    entries = list(map(Entry, ids, rows, images, splits, votes))
    if annotator:
        entries = _one_for_each_meme(entries)

    labelled = _labelled_splits(entries)
    if "train" not in labelled and (settings.for_training or not labelled):
        raise UserError(f"{where} has no labelled training rows. Fill in the label column, and mark some rows train.")
    label_column = ", ".join(columns["label"])
    known = [vote for entry in entries if entry.split in labelled for vote in entry.votes]
    classes = classes or classes_of(known, settings, f"the column {label_column} of {where}")
    if any(len(entry.votes) > 1 for entry in entries):
        notice(f"the column {label_column} of {where} has several votes for a meme, so the majority is its label.")

    memes: dict[str, list[Meme]] = {}
    left_out = []
    for entry in entries:
        labels: tuple[str, ...] = ()
        reason = "" if entry.split else NO_LABEL
        if entry.split in labelled:
            labels, reason = _labels(entry, classes, label_column)
        if entry.image == BLANK and not entry.row.text("text"):
            reason = EMPTY
        if reason:
            left_out.append(f"{entry.name} ({reason})")
            continue
        row = entry.row
        targets = tuple(dict.fromkeys(name for name in map(normalise, row.items("target")) if name != NONE))
        meme = Meme(entry.id, entry.image, row.caption(), labels, group=row.text("group"), targets=targets)
        memes.setdefault(entry.split, []).append(meme)
    if "train" in labelled and "train" not in memes:
        raise UserError(f"Every training row of {where} is left out: {some(left_out, 3)}. Correct those rows.")

    parts = {split: tuple(part) for split, part in memes.items() if split in labelled}
    absent = {split: share for split, share in SHARES.items() if split not in parts and "train" in parts}
    used = {role: ", ".join(names) for role, names in columns.items()} | single
    return Dataset(
        "folder",
        dict.fromkeys(() if "train" in parts else SPLITS, ())
        | parts
        | (hold_out(parts["train"], **absent) if absent else {}),
        classes.names,
        classes.binary,
        f"the labels of {where}" + (f"; {' and '.join(absent)} made from train" if absent else ""),
        root,
        unlabelled={split: tuple(part) for split, part in memes.items() if split not in labelled},
        left_out=tuple(left_out),
        carved_validation="val" in absent,
        carved_test="test" in absent,
        harmless=classes.harmless,
        columns=used,
        table=frame.set_axis(ids),
        unused_columns=tuple(name for name in frame if name not in (*single.values(), *columns["label"])),
    )


def _one_for_each_meme(entries: Sequence[Entry]) -> list[Entry]:
    """In a table with a row for each vote, a meme's first row gets the votes and the targets of all its rows."""
    about = [(x.image, x.row.text("text"), x.split) for x in entries]
    joined = []
    for places in rows_by_meme(about, [entry.row.text("annotator") for entry in entries]):
        own = [entries[place] for place in places]
        votes = [vote for entry in own for vote in entry.votes if vote or entry.row.text("annotator")]
        targets = [target for entry in own for target in entry.row.items("target")]
        row = Row(own[0].row.where, own[0].row.values | {"target": targets})
        joined.append(own[0]._replace(row=row, votes=votes))
    return joined


def _labelled_splits(entries: Sequence[Entry]) -> set[str]:
    """A split with no label at all is one to predict. Hugging Face marks its rows with -1."""
    minus_one_is_a_class = any(["-1"] in entry.votes for entry in entries if entry.split == "train")
    unset = [[]] if minus_one_is_a_class else [[], ["-1"]]
    return {entry.split for entry in entries if any(vote not in unset for vote in entry.votes)}


def _labels(entry: Entry, classes: Classes, column: str) -> tuple[tuple[str, ...], str]:
    """A meme's classes, or else the reason why it has none."""
    votes = []
    for vote in entry.votes:
        if vote and normalise(vote[0]) in classes.ties:
            return (), TIE
        names = list(dict.fromkeys(entry.row.label(label, classes.spellings, column) for label in vote))
        if classes.binary and len(names) > 1:  # one harmful label makes a meme harmful
            names = [classes.names[1]]
        if names or classes.empty_is_none:
            votes.append(names or [NONE])
    if not votes:
        return (), NO_LABEL
    labels = majority(votes)
    return labels, "" if labels else TIE


def split_in(path: Path, root: Path) -> str:
    """The split that one of a file's folders is named after, if any."""
    folders = path.relative_to(root).parts[:-1] if path.is_relative_to(root) else ()
    return next((SPLIT_NAMES[name] for name in map(normalise, reversed(folders)) if name in SPLIT_NAMES), "")


def _splits(rows: Sequence[Row], images: Sequence[Path], votes: Sequence[Votes]) -> list[str]:
    """From the split column, or else from the images' folders. With neither, everything is train.

    A row that has no label need not have a split.
    """
    if any(row.text("split") for row in rows):
        for row, own in zip(rows, votes, strict=True):
            if (any(own) or row.items("split")) and normalise(row.need("split")) not in SPLIT_NAMES:
                raise UserError(f"{row.where} has an unknown split. Write train, val or test in the split's column.")
        return [SPLIT_NAMES.get(normalise(row.text("split")), "") for row in rows]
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
    ids = []
    for number, (row, image) in enumerate(zip(rows, images, strict=True), 1):
        written = row.text("image").replace("\\", "/")
        if written and not (is_name(written) or image.exists()):
            written = image.name  # the cell may hold a caption
        given = re.sub(r"^(\d+)\.0$", r"\1", row.text("id"))  # pandas writes 7.0 in a column that has a gap
        ids.append(given or written or str(number))
    memes = {(name, image, row.text("text")) for name, image, row in zip(ids, images, rows, strict=True)}
    reused = {name for name, count in Counter(name for name, *_ in memes).items() if count > 1}
    return [f"{split}:{x}" if x in reused and split != "train" else x for x, split in zip(ids, splits, strict=True)]

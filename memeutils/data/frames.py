"""From a pandas frame to a `Dataset`: which column holds what, and each row's id, split and labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from memeutils.core.files import common_folder
from memeutils.core.messages import UserError, notice, some, unknown
from memeutils.core.options import listed
from memeutils.data.dataset import BLANK, SPLITS, Dataset, Meme
from memeutils.data.labels import NONE, Classes, Votes, classes_of, majority, read_votes
from memeutils.data.rows import Row, has_image_suffix, is_name, normalise, rows_of
from memeutils.data.splits import hold_out
from memeutils.data.tables import EMBEDDED
from memeutils.settings import Settings

HEADINGS = {  # the headings that a role is known by, best first. Groups and targets are never guessed
    "image": ["image", "img", "file", "filename", "file_name", "image_name", "image_path", "path"],
    "label": ["label", "labels", "class", "choice"],
    "text": ["text", "caption", "sentence"],
    "split": ["split", "set"],
    "group": [],
    "target": [],
}
ANNOTATOR_HEADINGS = (  # the headings that show that a table has a row for each vote, best first
    *("annotation_id", "annotator", "annotator_id", "completed_by"),
    *("worker", "worker_id", "workerid", "rater", "rater_id", "coder", "coder_id", "labeler", "labeller"),
)
TEXT_WORDS = {*HEADINGS["text"], "captions", "ocr", "transcription", "tweet"}
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
SHARES = {"test": 0.2, "val": 0.1}  # of train, for a split that has to be made

# The reasons why a row is left out.
NO_LABEL = "no label"
TIE = "tied votes"
EMPTY = "no picture and no caption"


@dataclass(slots=True, eq=False)
class Entry:
    """What a table says about a meme, before its classes are known."""

    row: Row
    votes: Votes
    image: Path = BLANK
    split: str = "train"
    id: str = ""

    @property
    def name(self) -> str:
        """How a message names the meme."""
        if self.image != BLANK and self.image.parent.name != EMBEDDED:
            return self.image.name
        return f"{self.row.where}, id {self.id}" if is_name(self.row.text("id")) else self.row.where


def dataset_of(
    frame: pd.DataFrame,
    settings: Settings,
    find_image: Callable[[Row], Path],
    *,
    root: Path,
    where: str,
    release: str = "",
    classes: Classes | None = None,
    for_training: bool = True,
) -> Dataset:
    """Make a data set of a frame, which messages call `where`. Without `classes`, they are worked out from the labels.

    Data that is not `for_training` is only scored, so it may lack a training split, and a row may lack a picture.
    """
    frame = frame.rename(columns=normalise)
    if frame.empty:
        raise UserError(f"{where} has no rows. Add some.")
    chosen = choose_columns(frame, settings, where)
    annotators = [name for name in ANNOTATOR_HEADINGS if name in frame and name not in chosen["label"]]
    if annotators:
        chosen["annotator"] = annotators[:1]
    votes = read_votes(rows_of(frame[chosen["label"]]), chosen["label"])
    entries = list(map(Entry, rows_of(frame, {role: names[0] for role, names in chosen.items()}), votes))
    for entry in entries:
        if "image" in chosen and (for_training or entry.row.text("image")):
            entry.image = find_image(entry.row)
    _set_splits(entries)
    _set_ids(entries)
    table = frame.set_axis([entry.id for entry in entries])
    if annotators:
        entries = _join_annotators(entries)

    # A split with no labels is only predicted. Hugging Face labels its rows -1.
    minus_one_is_a_class = any(["-1"] in entry.votes for entry in entries if entry.split == "train")
    unset = [[]] if minus_one_is_a_class else [[], ["-1"]]
    labelled = {entry.split for entry in entries if any(vote not in unset for vote in entry.votes)}
    if not labelled or (for_training and "train" not in labelled):
        raise UserError(f"{where} has no labelled training rows. Fill in the label column, and mark some rows train.")
    label_column = ", ".join(chosen["label"])
    if classes is None:
        all_votes = [vote for entry in entries if entry.split in labelled for vote in entry.votes]
        classes = classes_of(all_votes, settings, f"the column {label_column} of {where}", for_training)
    if any(len(entry.votes) > 1 for entry in entries):
        notice(f"the column {label_column} of {where} has several votes for a meme, so the majority is its label.")
    memes, left_out = _memes(entries, labelled, classes, label_column)
    del entries, votes  # this makes room for the splitting
    if "train" in labelled and "train" not in memes:
        raise UserError(f"Every training row of {where} is left out: {some(left_out, 3)}. Correct those rows.")

    release = release or f"the labels of {where}"
    splits = {split: tuple(part) for split, part in memes.items() if split in labelled}
    to_make = {split: share for split, share in SHARES.items() if split not in splits and "train" in splits}
    if to_make:
        splits |= hold_out(splits["train"], **to_make)
        release += f"; {' and '.join(to_make)} made from train"
    if "train" not in splits:
        splits = {split: splits.get(split, ()) for split in SPLITS}
    return Dataset(
        name="folder",
        splits=splits,
        classes=classes.names,
        binary=classes.binary,
        release=release,
        root=root,
        unlabelled={split: tuple(part) for split, part in memes.items() if split not in labelled},
        left_out=tuple(left_out),
        made_validation_split="val" in to_make,
        made_test_split="test" in to_make,
        harmless=classes.harmless,
        columns={role: ", ".join(names) for role, names in chosen.items()},
        table=table,
        unused_columns=tuple(_unused(frame, chosen)),
    )


# Columns


def named_columns(settings: Settings) -> dict[str, list[str]]:
    """Return the columns that the settings name, by role. Only the label may have several."""
    columns = {}
    for role in HEADINGS:
        setting = getattr(settings, f"{role}_column")
        if setting:
            names = listed(setting) if role == "label" else [setting]
            columns[role] = [normalise(name) for name in names]
    return columns


def headings_to_expect(settings: Settings) -> list[str]:
    """Return the headings by which a table's header is told from its title lines."""
    by_role = [*HEADINGS.values(), *named_columns(settings).values()]
    return ["id", *(name for names in by_role for name in names)]


def choose_columns(
    frame: pd.DataFrame, settings: Settings, where: str, roles: Collection[str] = HEADINGS
) -> dict[str, list[str]]:
    """Choose each role's column: the one that is named, else one with a usual heading, else the only one that fits."""
    chosen = named_columns(settings)
    for role, names in chosen.items():
        for name in names:
            if name not in frame:
                raise unknown(f"{role}_column", name, frame.columns)
    for role in roles:
        if role in chosen:
            continue
        free = _unused(frame, chosen)
        usual = [name for name in HEADINGS[role] if name in free]
        if len(usual) > 1:
            notice(f"of {some(usual)}, the {role} is read from {usual[0]}. For another, give -p {role}_column NAME.")
        found = usual[:1] or [name for name in free if _fits(role, frame[name])]
        if len(found) > 1:
            raise UserError(
                f"In {where}, the {role} could be any of: {some(found)}. Choose one with -p {role}_column NAME."
            )
        if found:
            chosen[role] = found
    if "label" in roles and "label" not in chosen:
        few_values = [name for name in frame if 1 < frame[name].astype(str).nunique() <= max(2, len(frame) // 4)]
        candidates = f" It could be: {some(few_values or frame.columns, 20)}." if len(frame.columns) > 1 else ""
        raise UserError(
            f"{where} has no label column.{candidates} Give -p label_column NAME, "
            "or a 0/1 column for each class as NAME,NAME."
        )
    if "image" not in chosen and "text" not in chosen:
        raise UserError(f"{where} has no image column and no text. Give -p image_column NAME or -p text_column NAME.")
    if "id" in frame:
        chosen["id"] = ["id"]
    return chosen


def _unused(frame: pd.DataFrame, chosen: dict[str, list[str]]) -> list[str]:
    return [name for name in frame if not any(name in names for names in chosen.values())]


def _fits(role: str, column: pd.Series) -> bool:
    """Say whether a column with an unusual heading holds the names of pictures, or captions."""
    if role == "image":
        return all(has_image_suffix(str(value)) for value in column.head(20))
    if role == "text" and TEXT_WORDS.intersection(str(column.name).split("_")):
        return column.astype(str).str.contains(r"\w \w").any()
    return False


# Splits and ids


def split_in(path: Path, root: Path) -> str:
    """Return the split that one of a file's folders is named after, or an empty text."""
    folders = path.relative_to(root).parts[:-1] if path.is_relative_to(root) else ()
    return next((SPLIT_NAMES[name] for name in map(normalise, reversed(folders)) if name in SPLIT_NAMES), "")


def _set_splits(entries: Sequence[Entry]) -> None:
    """Read each row's split from its column, or else from its image's folders. A row with no label needs none."""
    if any(entry.row.text("split") for entry in entries):
        for entry in entries:
            row = entry.row
            if (any(entry.votes) or row.items("split")) and normalise(row.need("split")) not in SPLIT_NAMES:
                raise UserError(f"{row.where} has an unknown split. Write train, val or test in the split's column.")
            entry.split = SPLIT_NAMES.get(normalise(row.text("split")), "")
        return
    root = common_folder([entry.image for entry in entries if entry.image != BLANK] or [BLANK])
    splits = [split_in(entry.image, root) for entry in entries]
    if len(set(splits) - {""}) > 1:
        for entry, split in zip(entries, splits, strict=True):
            if not split and entry.image.exists():
                raise UserError(
                    f"{entry.row.where}: its image is in no split's folder. Move it into one, or add a split column."
                )
            entry.split = split or "train"


def _set_ids(entries: Sequence[Entry]) -> None:
    """Take each id from the id column, else the image's name, else the row's number."""
    for number, entry in enumerate(entries, 1):
        written = entry.row.text("image").replace("\\", "/")
        if written and not (is_name(written) or entry.image.exists()):
            written = entry.image.name  # the cell may hold a caption
        given = re.sub(r"^(\d+)\.0$", r"\1", entry.row.text("id"))  # pandas writes 7.0 in a column that has a gap
        entry.id = given or written or str(number)
    memes = {(entry.id, entry.image, entry.row.text("text")) for entry in entries}
    uses = Counter(name for name, *_ in memes)
    for entry in entries:
        if uses[entry.id] > 1 and entry.split != "train":  # each split may number its memes from the start
            entry.id = f"{entry.split}:{entry.id}"


# Labels


def _join_annotators(entries: Sequence[Entry]) -> list[Entry]:
    """In a table with a row for each vote, give a meme's first row the votes and the targets of all its rows."""
    by_meme = defaultdict(list)
    for entry in entries:
        by_meme[entry.image, entry.row.text("text"), entry.split].append(entry)
        if not entry.row.text("annotator"):  # nobody has voted, so an empty label is no vote
            entry.votes = [vote for vote in entry.votes if vote]
    joined = set()
    for same in by_meme.values():
        first, *others = same
        if len({entry.row.text("annotator") for entry in same}) == len(same):  # else they are separate memes
            first.votes = [vote for entry in same for vote in entry.votes]
            first.row.values["target"] = [target for entry in same for target in entry.row.items("target")]
            joined.update(others)
    return [entry for entry in entries if entry not in joined]


def _memes(
    entries: Sequence[Entry], labelled: set[str], classes: Classes, label_column: str
) -> tuple[dict[str, list[Meme]], list[str]]:
    """Return the memes of each split, and the rows that are left out, each with its reason."""
    memes: dict[str, list[Meme]] = {}
    left_out = []
    for entry in entries:
        row = entry.row
        labels: tuple[str, ...] = ()
        reason = "" if entry.split else NO_LABEL
        if entry.split in labelled:
            labels, reason = _labels(entry, classes, label_column)
        if entry.image == BLANK and not row.text("text"):
            reason = EMPTY
        if reason:
            left_out.append(f"{entry.name} ({reason})")
            continue
        targets = tuple(dict.fromkeys(name for name in map(normalise, row.items("target")) if name != NONE))
        meme = Meme(entry.id, entry.image, row.caption(), labels, group=row.text("group"), targets=targets)
        memes.setdefault(entry.split, []).append(meme)
    return memes, left_out


def _labels(entry: Entry, classes: Classes, column: str) -> tuple[tuple[str, ...], str]:
    """Return a meme's classes, or else the reason why it has none."""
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

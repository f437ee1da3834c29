"""A user's own folder: images and one CSV, JSON Lines or Excel table."""

import re
from collections import Counter
from pathlib import Path

from memeutils.core.groups import Shared
from memeutils.core.messages import UserError, notice, some, unknown
from memeutils.data.source import Source
from memeutils.data.splits import carve
from memeutils.data.tables import EXCEL, Row, normalise, read_table
from memeutils.data.types import SPLITS, Dataset, Meme

REQUIRED = {
    "image": ["image", "img", "file", "filename", "file_name", "image_name", "image_path", "path"],
    "label": ["label", "labels", "class"],
}
OPTIONAL = {"text": ["text", "caption", "sentence"], "split": ["split", "set"], "id": ["id"]}
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
CODES = {**dict.fromkeys(["0", "no", "false"], "negative"), **dict.fromkeys(["1", "yes", "true"], "positive")}
HARMLESS = re.compile(r"(not|non|no)_.+|none|pc_empty|negative|benign|harmless|inoffensive|neutral|normal|safe|ok")


def find_folder(source: Source) -> Path | None:
    tables = [file for file in source.files if file.suffix.lower() in (".csv", ".tsv", ".jsonl", ".ndjson", *EXCEL)]
    if len(tables) > 1:
        names = some(table.name for table in tables)
        raise UserError(f"{source.given} holds several tables ({names}). Keep one, with a `split` column if need be.")
    return tables[0] if tables else None


def read_folder(source: Source, table: Path, settings: Shared) -> Dataset:
    rows = read_table(table, REQUIRED, OPTIONAL)
    parts: dict[str, list[Row]] = {}
    has_splits = any(row.text("split") for row in rows)
    for row in rows:
        split = normalise(row.need("split")) if has_splits else "train"
        if split not in SPLIT_NAMES:
            raise UserError(f"{row.where} has the unknown split {split!r}. Use train, val or test.")
        parts.setdefault(SPLIT_NAMES[split], []).append(row)
    labelled = {split: part for split, part in parts.items() if any(row.items("label") for row in part)}
    if "train" not in labelled:
        raise UserError(f"{table} has no labelled training rows. Fill in the label column, and mark some rows train.")
    known, classes, binary = _classes([row for part in labelled.values() for row in part], settings.positive_label)

    def read(row: Row, has_labels: bool) -> Meme:
        labels = tuple(dict.fromkeys(row.label(value, known) for value in row.items("label")))
        if has_labels and not labels:
            if binary:
                row.need("label")
            notice(f"rows of {table.name} with no label count as {classes[0]!r}.")
            labels = (classes[0],)
        name = row.text("id") or row.need("image").replace("\\", "/")
        return Meme(name, source.image(row, table.parent), row.text("text") or None, labels)

    memes = {split: tuple(read(row, split in labelled) for row in part) for split, part in parts.items()}
    splits = {split: memes[split] for split in labelled}
    absent = {split: 0.2 if split == "test" else 0.1 for split in reversed(SPLITS) if split not in splits}
    if absent:
        splits |= carve(splits["train"], **absent)
    release = f"the labels of {table.name}" + (f"; {' and '.join(absent)} made from train" if absent else "")
    unlabelled = {split: part for split, part in memes.items() if split not in labelled}
    return Dataset(
        "folder", splits, classes, binary, release, table.parent, unlabelled, carved_validation="val" in absent
    )


def _classes(rows: list[Row], positive: str) -> tuple[dict[str, str], tuple[str, ...], bool]:
    """From the labels in use: a map from spellings to classes, the classes, and whether the task is binary."""
    counts = Counter(normalise(value) for row in rows for value in row.items("label"))
    several = any(len(row.items("label")) > 1 for row in rows)
    if not several and not positive and sum(counts[code] for code in CODES) > counts.total() / 2:
        return CODES, ("negative", "positive"), True
    harmless = [name for name, _ in counts.most_common() if HARMLESS.fullmatch(name)]
    names = sorted(counts)
    if positive:
        if normalise(positive) not in names:
            raise unknown("positive_label", positive, names)
        if len(names) != 2 or several:
            raise UserError(f"positive_label needs a table with two classes, not {some(names)}. Leave it out.")
        harmless = [name for name in names if name != normalise(positive)]
    elif harmless and not several and (opposite := harmless[0].partition("_")[2]) in names:
        names = [harmless[0], opposite]  # beside `hateful` and `not_hateful`, a third label is a slip
    blanks = any(not row.items("label") for row in rows)
    if len(names) == 2 and not several and not harmless and not blanks:
        raise UserError(
            f"Which of {names[0]!r} and {names[1]!r} is the harmful class? Say so with -p positive_label NAME."
        )
    first = harmless[0] if harmless else "none"
    others = [name for name in names if name != first]
    if not others or (len(names) == 1 and not blanks):
        raise UserError(f"Every row has the label {names[0]!r}. Add memes of another class.")
    classes = (first, *others) if harmless or blanks else tuple(others)
    return {name: name for name in classes}, classes, len(classes) == 2 and not several

"""A user's own folder as one frame: a table, a table for each split, tables to join, or a folder for each class."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from memeutils.core.files import common_folder, digest
from memeutils.core.images import is_image
from memeutils.core.messages import UserError, notice, some
from memeutils.data.columns import ALIASES, headings_to_expect, named_columns
from memeutils.data.dataset import Dataset
from memeutils.data.frames import SPLIT_NAMES, dataset_of, split_in
from memeutils.data.limits import Total, check_table
from memeutils.data.source import Source
from memeutils.data.tables import EXCEL, Row, is_json_table, normalise, read_frame
from memeutils.settings import Settings

PLAIN = (".csv", ".tsv", ".jsonl", ".ndjson", *EXCEL)
JUNK = re.compile(r"thumbs\.db|ehthumbs\.db|desktop\.ini|icon\r|(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)
FOLDER = "the table's folder"  # a column of our own: images are looked for there first


def find_folder(source: Source) -> Path | None:
    in_folders = len({file.parent for file in source.files if is_image(file)}) > 1
    return source.root if in_folders or _tables(source) else None


def read_folder(source: Source, marker: Path, settings: Settings) -> Dataset:
    tables, expected, total = _tables(source), headings_to_expect(settings), Total()
    frames = {table: read_frame(table, expected, total) for table in tables if table.suffix.lower() in PLAIN}
    if not _has_columns(frames.values(), settings):  # else JSON and Parquet files may well be about something else
        frames |= {table: read_frame(table, expected, total) for table in tables if table not in frames}
    root = common_folder(frames or filter(is_image, source.files))
    frame = _together(frames, root, settings) if frames else _class_folders(source, root)
    check_table(root, rows=len(frame))
    where = some(dict.fromkeys(table.name for table in frames), 3) or "the folders' names"
    folders = frame.pop(FOLDER).to_dict()

    def find_image(row: Row) -> Path:
        folder = folders[row.where]
        found = source.image(row, folder)  # not its namesake in another split, if the picture is missing
        in_another = split_in(folder / "table", root) not in ("", split_in(found, root)) and split_in(found, root)
        return folder / found.name if in_another else found

    data = dataset_of(frame, settings, root, find_image, where)
    if "image" not in data.columns and any(map(is_image, source.files)):
        if "id" not in frame or not any(source.with_stem(meme.id) for meme in data.memes):
            raise UserError(
                f"{where} has no image column. It could be: {some(data.unused_columns) or 'none'}. Give "
                "-p image_column NAME. For captions without pictures, put the table in a folder of its own."
            )
        data = dataset_of(frame, replace(settings, image_column="id"), root, find_image, where)
    passed_over = () if frames else _passed_over(source, root)
    return replace(data, origin=digest(source.given), left_out=data.left_out + passed_over)


def _passed_over(source: Source, root: Path) -> tuple[str, ...]:
    """With no table to list the memes, any file may have been meant as one."""
    unpacked = not root.is_relative_to(source.root)  # then the pictures are from a zip in the folder
    files = [file for file in source.files if not unpacked or not file.is_relative_to(source.root)]
    others = [file for file in files if not is_image(file) and not JUNK.fullmatch(file.name)]
    return tuple(f"{file.parent.name}/{file.name} (not a kind of picture that can be read)" for file in others)


def _tables(source: Source) -> list[Path]:
    return [file for file in source.files if file.suffix.lower() in (*PLAIN, ".parquet") or is_json_table(file)]


def _has_columns(frames: Iterable[pd.DataFrame], settings: Settings) -> bool:
    """Whether they have the labels, the memes, and every column that the settings name."""
    headings, named = {name for frame in frames for name in frame}, named_columns(settings)
    labels = "label" in named or headings & {*ALIASES["label"]}
    memes = named.keys() & {"image", "text"} or headings & {*ALIASES["image"], *ALIASES["text"]}
    return bool(labels and memes) and all(headings.issuperset(names) for names in named.values())


def _class_folders(source: Source, root: Path) -> pd.DataFrame:
    """An image's class is the name of its nearest folder that is not a split's."""
    rows = {}
    for path in (file.relative_to(root) for file in source.files if is_image(file)):
        names = [name for name in path.parts[:-1] if normalise(name) not in SPLIT_NAMES]
        if not names and not split_in(root / path, root):
            raise UserError(f"{root / path} is in no class's folder. Move it into one, or add a table of labels.")
        rows[path.as_posix()] = {"image": path.as_posix(), "label": names[-1:], FOLDER: root}
    return pd.DataFrame.from_dict(rows, orient="index", dtype=object)


def _together(frames: dict[Path, pd.DataFrame], root: Path, settings: Settings) -> pd.DataFrame:
    """The tables of each split are joined, the splits are stacked, and the tables of no split are joined to that."""
    by_split: dict[str, list[pd.DataFrame]] = {}
    for table, frame in frames.items():
        in_name = [SPLIT_NAMES[word] for word in re.split(r"[\W_]+", table.stem.lower()) if word in SPLIT_NAMES]
        frame = frame.set_axis(str(table.parent.relative_to(root) / where) for where in frame.index)
        split = split_in(table, root) or next(iter(in_name), "")
        by_split.setdefault(split, []).append(frame.assign(**{FOLDER: table.parent}))
    names, of_all = some(table.relative_to(root) for table in frames), by_split.pop("", [])
    parts = [joined(tables, settings, names) for tables in by_split.values()]
    if len(parts) > 1:
        parts = [pd.concat(x if "split" in x else x.assign(split=s) for s, x in zip(by_split, parts, strict=True))]
    return joined([*parts, *of_all], settings, names)


def joined(frames: Sequence[pd.DataFrame], settings: Settings, names: str) -> pd.DataFrame:
    """The rows of the table with the labels, and the others' columns. Tables with the same headings are stacked."""
    labels = {*named_columns(settings).get("label", ALIASES["label"])}
    whole, *others = sorted(frames, key=lambda frame: not labels.intersection(frame))
    for other in others:
        shared = [name for name in whole if name in other and name != FOLDER]
        usual = [name for name in ("id", *ALIASES["image"]) if name in shared]
        key = next((name for name in [*usual, *shared] if _keys(other[name]).is_unique), None)
        if key is None:
            raise UserError(f"There are several tables ({names}), and no id to join them on. Give each such a column.")
        ours, theirs = _keys(whole[key]), other.set_axis(_keys(other[key]))
        found = ours.isin(theirs.index)
        if set(whole) == set(other) and not found.any():
            whole = pd.concat([whole, other])
            continue
        theirs = theirs.reindex(ours).set_axis(whole.index)
        clashes = [name for name in shared if (_keys(whole[name]) != _keys(theirs[name]))[found].any()]
        if clashes or set(whole) == set(other) or not found.any():
            how = f"differ in {some(clashes)}" if clashes else "repeat memes" if found.any() else f"share no {key}"
            raise UserError(f"There are several tables ({names}), which {how}. Keep one, or mend them.")
        if not found.all() or len(other) > found.sum():
            notice(f"{names}: not every {key} is in every table. The rows of the table with the labels count.")
        whole = whole.join(theirs.drop(columns=[name for name in theirs if name in whole]))
    return whole


def _keys(column: pd.Series) -> pd.Series:
    return column.map(normalise)

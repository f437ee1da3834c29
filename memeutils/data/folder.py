"""A user's own folder as one frame: a table, a table for each split, tables to join, or a folder for each class."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from memeutils.core.files import common_folder, digest
from memeutils.core.images import is_image
from memeutils.core.messages import UserError, notice, some
from memeutils.data.dataset import Dataset
from memeutils.data.frames import HEADINGS, SPLIT_NAMES, dataset_of, headings_to_expect, named_columns, split_in
from memeutils.data.limits import Total, check_table
from memeutils.data.rows import Row, normalise
from memeutils.data.source import Source
from memeutils.data.tables import EXCEL, is_json_table, read_frame
from memeutils.settings import Settings

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", *EXCEL)  # files that are always tables
JUNK = re.compile(r"thumbs\.db|ehthumbs\.db|desktop\.ini|icon\r|(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)
FOLDER = "the table's folder"  # a column of our own: images are looked for there first


def find_folder(source: Source) -> Path | None:
    """Return the folder if it has a table, or pictures in several folders."""
    picture_folders = {file.parent for file in source.files if is_image(file)}
    if len(picture_folders) > 1 or _tables(source):
        return source.root
    json_files = [file.name for file in source.files if file.suffix.lower() == ".json"]
    if json_files:
        raise UserError(
            f"No data set found in {source.given}: there are no rows in {some(json_files, 3)}. A JSON table has one "
            "object on each line, or one array of them."
        )
    return None


def read_folder(source: Source, marker: Path, settings: Settings) -> Dataset:
    """Read a user's own data from its tables or, if it has none, from the names of its folders."""
    frames = _read_tables(source, settings)
    if frames:
        root = common_folder(frames)
        frame = _combine(frames, root, settings)
        where = some(dict.fromkeys(table.name for table in frames), 3)
        other_files: tuple[str, ...] = ()
    else:
        root = common_folder(filter(is_image, source.files))
        frame = _class_folders(source, root)
        where = "the folders' names"
        other_files = _other_files(source, root)
    check_table(root, rows=len(frame))
    folders = frame.pop(FOLDER).to_dict()

    def find_image(row: Row) -> Path:
        folder = folders[row.where]
        image = source.image(row, folder)
        table_split = split_in(folder / "table", root)
        image_split = split_in(image, root)
        if table_split and image_split and table_split != image_split:
            return folder / image.name  # the picture is missing, and a file of its name in another split is no stand-in
        return image

    def read(settings: Settings) -> Dataset:
        return dataset_of(frame, settings, find_image, root=root, where=where, for_training=source.for_training)

    data = read(settings)
    if "image" not in data.columns and any(map(is_image, source.files)):  # the pictures may be named by the ids
        if "id" not in frame or not any(source.with_stem(meme.id) for meme in data.memes):
            raise UserError(
                f"{where} has no image column. It could be: {some(data.unused_columns) or 'none'}. Give "
                "-p image_column NAME. For captions without pictures, put the table in a folder of its own."
            )
        data = read(replace(settings, image_column="id"))
    return replace(data, origin=digest(source.given), left_out=data.left_out + other_files)


def _read_tables(source: Source, settings: Settings) -> dict[Path, pd.DataFrame]:
    """Read the tables. JSON and Parquet files may be about something else, so they are read only if needed."""
    tables = _tables(source)
    expected = headings_to_expect(settings)
    total = Total()
    frames = {table: read_frame(table, expected, total) for table in tables if table.suffix.lower() in TABLE_SUFFIXES}
    if not _has_columns(frames.values(), settings):
        frames |= {table: read_frame(table, expected, total) for table in tables if table not in frames}
    return frames


def _other_files(source: Source, root: Path) -> tuple[str, ...]:
    """Name the files that are no pictures. With no table to list the memes, any may have been meant as one."""
    unpacked = not root.is_relative_to(source.root)  # then the pictures are from a zip in the folder
    files = [file for file in source.files if not unpacked or not file.is_relative_to(source.root)]
    others = [file for file in files if not is_image(file) and not JUNK.fullmatch(file.name)]
    return tuple(f"{file.parent.name}/{file.name} (not a kind of picture that can be read)" for file in others)


def _tables(source: Source) -> list[Path]:
    return [
        file for file in source.files if file.suffix.lower() in (*TABLE_SUFFIXES, ".parquet") or is_json_table(file)
    ]


def _has_columns(frames: Iterable[pd.DataFrame], settings: Settings) -> bool:
    """Say whether the frames have the labels, the memes, and every column that the settings name."""
    headings = {name for frame in frames for name in frame}
    named = named_columns(settings)
    if not all(headings.issuperset(names) for names in named.values()):
        return False
    roles = {role for role, usual in HEADINGS.items() if role in named or headings.intersection(usual)}
    return "label" in roles and ("image" in roles or "text" in roles)


def _class_folders(source: Source, root: Path) -> pd.DataFrame:
    """Make a frame in which an image's class is the name of its nearest folder that is not a split's."""
    rows = {}
    for file in filter(is_image, source.files):
        path = file.relative_to(root)
        names = [name for name in path.parts[:-1] if normalise(name) not in SPLIT_NAMES]
        if not names and not split_in(root / path, root):
            raise UserError(f"{root / path} is in no class's folder. Move it into one, or add a table of labels.")
        rows[path.as_posix()] = {"image": path.as_posix(), "label": names[-1:], FOLDER: root}
    return pd.DataFrame.from_dict(rows, orient="index", dtype=object)


def _combine(frames: dict[Path, pd.DataFrame], root: Path, settings: Settings) -> pd.DataFrame:
    """Join the tables of each split, stack the splits, and join the tables of no split to that."""
    by_split: dict[str, list[pd.DataFrame]] = {}
    for table, frame in frames.items():
        frame = frame.set_axis(str(table.parent.relative_to(root) / where) for where in frame.index)
        by_split.setdefault(_split_of_table(table, root), []).append(frame.assign(**{FOLDER: table.parent}))
    names = some(table.relative_to(root) for table in frames)
    of_no_split = by_split.pop("", [])
    parts = [join_tables(tables, settings, names) for tables in by_split.values()]
    if len(parts) > 1:
        pairs = zip(by_split, parts, strict=True)
        parts = [pd.concat(part if "split" in part else part.assign(split=split) for split, part in pairs)]
    return join_tables([*parts, *of_no_split], settings, names)


def _split_of_table(table: Path, root: Path) -> str:
    """Return the split that a table's folder or name mentions, or an empty text."""
    words = re.split(r"[\W_]+", table.stem.lower())
    return split_in(table, root) or next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), "")


def join_tables(frames: Sequence[pd.DataFrame], settings: Settings, names: str) -> pd.DataFrame:
    """Add the other tables' columns to the one with the labels. Tables with the same headings are stacked."""
    labels = set(named_columns(settings).get("label", HEADINGS["label"]))
    whole, *others = sorted(frames, key=lambda frame: not labels.intersection(frame))
    for other in others:
        shared = [name for name in whole if name in other and name != FOLDER]
        usual = [name for name in ("id", *HEADINGS["image"]) if name in shared]
        key = next((name for name in [*usual, *shared] if other[name].map(normalise).is_unique), None)
        if key is None:
            raise UserError(f"There are several tables ({names}), and no id to join them on. Give each such a column.")
        keys = whole[key].map(normalise)
        other_by_key = other.set_axis(other[key].map(normalise))
        matched = keys.isin(other_by_key.index)
        same_headings = set(whole) == set(other)
        if same_headings and not matched.any():
            whole = pd.concat([whole, other])
            continue

        aligned = other_by_key.reindex(keys).set_axis(whole.index)
        clashes = [
            name for name in shared if (whole[name].map(normalise) != aligned[name].map(normalise))[matched].any()
        ]
        problem = ""
        if clashes:
            problem = f"differ in {some(clashes)}"
        elif not matched.any():
            problem = f"share no {key}"
        elif same_headings:
            problem = "repeat memes"
        if problem:
            raise UserError(f"There are several tables ({names}), which {problem}. Keep one, or correct them.")
        if not matched.all() or len(other) > matched.sum():
            notice(f"{names}: not every {key} is in every table. The rows of the table with the labels count.")
        whole = whole.join(aligned.drop(columns=[name for name in aligned if name in whole]))
    return whole

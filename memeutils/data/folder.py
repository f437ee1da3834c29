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
from memeutils.data.limits import check_table
from memeutils.data.rows import Row, normalise
from memeutils.data.source import Source
from memeutils.data.tables import EXCEL, characters_in, is_json_table, read_frame
from memeutils.settings import Settings

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", *EXCEL)  # files that are always tables
JUNK = re.compile(r"thumbs\.db|ehthumbs\.db|desktop\.ini|icon\r|(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)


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
    data = _from_tables(frames, source, settings) if frames else _from_class_folders(source, settings)
    return replace(data, origin=digest(source.given))


def _from_class_folders(source: Source, settings: Settings) -> Dataset:
    """Label each image with the name of its nearest folder that is not a split's."""
    root = common_folder(filter(is_image, source.files))
    zipped = not root.is_relative_to(source.root)  # the pictures are from a zip in the folder
    rows = {}
    left_out = []  # with no table to list the memes, any file may have been meant as one
    for file in source.files:
        if is_image(file):
            path = file.relative_to(root)
            names = [name for name in path.parts[:-1] if normalise(name) not in SPLIT_NAMES]
            if not names and not split_in(file, root):
                raise UserError(f"{file} is in no class's folder. Move it into one, or add a table of labels.")
            rows[path.as_posix()] = {"image": path.as_posix(), "label": names[-1:]}
        elif not JUNK.fullmatch(file.name) and not (zipped and file.is_relative_to(source.root)):
            left_out.append(f"{file.parent.name}/{file.name} (not a kind of picture that can be read)")
    data = dataset_of(
        pd.DataFrame.from_dict(rows, orient="index", dtype=object),
        settings,
        lambda row: root / row.where,
        root=root,
        where="the folders' names",
        for_training=source.for_training,
    )
    return replace(data, left_out=(*data.left_out, *left_out))


def _from_tables(frames: dict[Path, pd.DataFrame], source: Source, settings: Settings) -> Dataset:
    root = common_folder(frames)
    frame = _combine(frames, root, settings)
    where = some(dict.fromkeys(table.name for table in frames), 3)

    def find_image(row: Row) -> Path:
        table = root / row.where  # a row's place starts with the path of its table
        image = source.image(row, table.parent)
        splits = {split_in(table, root), split_in(image, root)} - {""}
        return table.parent / image.name if len(splits) > 1 else image  # a file of another split is no stand-in

    def read(settings: Settings) -> Dataset:
        return dataset_of(frame, settings, find_image, root=root, where=where, for_training=source.for_training)

    data = read(settings)
    if "image" in data.columns or not any(map(is_image, source.files)):
        return data
    if "id" in frame and any(source.with_stem(meme.id) for meme in data.memes):  # the pictures are named by the ids
        return read(replace(settings, image_column="id"))
    raise UserError(
        f"{where} has no image column. It could be: {some(data.unused_columns) or 'none'}. Give "
        "-p image_column NAME. For captions without pictures, put the table in a folder of its own."
    )


def _read_tables(source: Source, settings: Settings) -> dict[Path, pd.DataFrame]:
    """Read the tables. JSON and Parquet files may be about something else, so they are read only if needed."""
    tables = _tables(source)
    certain = [table for table in tables if table.suffix.lower() in TABLE_SUFFIXES]
    others = [table for table in tables if table.suffix.lower() not in TABLE_SUFFIXES]
    frames = {}
    size = 0
    cells = 0
    for batch in (certain, others):
        for table in batch:
            frames[table] = read_frame(table, headings_to_expect(settings))
            size += characters_in(frames[table].to_numpy().flat)
            cells += frames[table].size
            check_table(table, size, cells=cells)
        if _has_columns(frames.values(), settings):
            break
    return frames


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


def _combine(frames: dict[Path, pd.DataFrame], root: Path, settings: Settings) -> pd.DataFrame:
    """Join the tables of each split, stack the splits, and join the tables of no split to that."""
    by_split: dict[str, list[pd.DataFrame]] = {}
    for table, frame in frames.items():
        words = re.split(r"[\W_]+", table.stem.lower())
        split = split_in(table, root) or next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), "")
        places = [str(table.parent.relative_to(root) / where) for where in frame.index]
        by_split.setdefault(split, []).append(frame.set_axis(places))
    names = some(table.relative_to(root) for table in frames)
    of_no_split = by_split.pop("", [])
    parts = [join_tables(tables, settings, names) for tables in by_split.values()]
    if len(parts) > 1:
        pairs = zip(by_split, parts, strict=True)
        parts = [pd.concat(part if "split" in part else part.assign(split=split) for split, part in pairs)]
    return join_tables([*parts, *of_no_split], settings, names)


def join_tables(frames: Sequence[pd.DataFrame], settings: Settings, names: str) -> pd.DataFrame:
    """Add the other tables' columns to the one with the labels. Tables with the same headings are stacked."""
    labels = set(named_columns(settings).get("label", HEADINGS["label"]))
    whole, *others = sorted(frames, key=lambda frame: not labels.intersection(frame))
    for other in others:
        shared = [name for name in whole if name in other]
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

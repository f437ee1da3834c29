"""Memes that belong to no data set: image files, folders of them, and tables with captions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from memeutils.core.images import is_image
from memeutils.core.messages import UserError, notice, some, unknown
from memeutils.core.options import listed
from memeutils.data.columns import choose_columns, headings_to_expect
from memeutils.data.dataset import BLANK, Dataset, Meme
from memeutils.data.folder import PLAIN
from memeutils.data.limits import MAX_CHARACTERS
from memeutils.data.source import Source, _list_files
from memeutils.data.tables import normalise, read_frame, rows_of
from memeutils.settings import Settings

TABLES = (*PLAIN, ".json", ".parquet")


def image_files(paths: Sequence[Path], output_folder: Path | None = None) -> list[Path]:
    """Files as they are given, and the images anywhere under folders, except in the command's own output folder."""
    files = []
    for path in paths:
        files += _images_under(path, output_folder) if path.is_dir() else [path]
    if not files:
        raise UserError(f"There are no images in {some(paths)}. Give image files, or a folder or table that has some.")
    return list(dict.fromkeys(files))


def _images_under(folder: Path, output_folder: Path | None) -> list[Path]:
    files = sorted(_list_files(folder))
    if output_folder and folder.resolve() in output_folder.resolve().parents:
        written = folder / output_folder.resolve().relative_to(folder.resolve())
        files = [file for file in files if written not in file.parents]
    others = [file.relative_to(folder) for file in files if not is_image(file) and file.suffix.lower() not in TABLES]
    if others:
        notice(f"these files in {folder} are in no picture format that the kit reads: {some(others, 20)}.")
    return list(filter(is_image, files))


def loose_memes(
    paths: Sequence[Path], settings: Settings, text: str | None = None, output_folder: Path | None = None
) -> list[Meme]:
    """`text` is the caption of those that have none. A meme has an id only if its table gives one."""
    if text and len(text) > MAX_CHARACTERS:
        raise UserError(f"The caption has over {MAX_CHARACTERS:,} characters. Give a shorter one.")
    tables = [path for path in paths if path.suffix.lower() in TABLES and not path.is_dir()]
    others = [path for path in paths if path not in tables]
    for folder in filter(Path.is_dir, others):
        if inside := [file.name for file in sorted(folder.iterdir()) if file.suffix.lower() in PLAIN]:
            notice(f"the text is read from the pictures in {folder}. For the captions of {some(inside, 3)}, give that.")
    memes = [Meme("", file, text) for file in image_files(others, output_folder)] if others or not tables else []
    return memes + [meme for table in tables for meme in _listed(table, settings, text)]


def _listed(table: Path, settings: Settings, text: str | None) -> list[Meme]:
    frame = read_frame(table, headings_to_expect(settings))
    chosen = choose_columns(frame, settings, table.name, ("image", "text"))
    columns: dict[str, str] = {role: chosen[role][0] for role in ("image", "text") if role in chosen}
    if not columns:
        raise UserError(f"{table} has no image column and no text. Give -p image_column NAME or -p text_column NAME.")
    columns |= {"id": "id"} if "id" in frame else {}
    rows = rows_of(frame[list(columns.values())].set_axis(list(columns), axis=1))
    for row in (row for row in rows if not (row.text("image") or row.text("text") or text)):
        raise UserError(f"{row.where} has no image and no text. Fill one in or remove the row.")
    source = Source(table.parent) if "image" in columns else None
    return [
        Meme(
            row.text("id"),
            source.image(row, source.root) if source and row.text("image") else BLANK,
            row.caption() or text,
        )
        for row in rows
    ]


# A data set as a saved model is tested on it: which memes, under which classes, and in which parts.

EMPTY = "(none)"


@dataclass(frozen=True)
class ForScoring(Settings):
    """The settings for reading data that is only scored. That may lack a training split, and pictures."""

    for_training: ClassVar[bool] = False


def in_classes(data: Dataset, classes: Sequence[str], binary: bool, mapping: str = "") -> Dataset:
    """The memes labelled with a model's classes. `mapping` is as `theirs=ours,theirs=ours`."""
    ours = {normalise(name): name for name in classes}
    known = {name: ours[normalise(name)] for name in data.classes if normalise(name) in ours}
    if binary and data.binary:  # whatever they are called, the second is the harmful one
        known = dict(zip(data.classes, classes, strict=True))
    theirs = {normalise(name): name for name in data.classes}
    for source, _, target in (pair.partition("=") for pair in listed(mapping)):
        for name, names, whose in ((source, theirs, "data set"), (target, ours, "model")):
            if normalise(name) not in names:
                raise unknown(f"class of the {whose} in --map:", name, names.values())
        known[theirs[normalise(source)]] = ours[normalise(target)]
    if missing := [name for name in data.classes if name not in known]:
        raise UserError(
            f"The model has the classes {some(classes)}, but {data.name} has {some(missing)}. Say which of the model's "
            f"each one counts as: --map {','.join(f'{name}=CLASS' for name in missing[:10])}."
        )

    def relabelled(meme: Meme) -> Meme:
        labels = tuple(dict.fromkeys(known[name] for name in meme.labels))
        return replace(meme, labels=(classes[1],) if binary and len(labels) > 1 else labels)

    splits = {split: tuple(map(relabelled, memes)) for split, memes in data.splits.items()}
    return replace(data, splits=splits, classes=tuple(classes), binary=binary)


def values_of(data: Dataset, memes: Sequence[Meme], column: str) -> list[tuple[str, ...]]:
    """What each meme has in a column of the data set's table, or else as its `label`, `target` or `group`."""
    name, table = normalise(column), data.table
    if table is not None and name in table:
        rows = rows_of(table[~table.index.duplicated()].loc[[meme.id for meme in memes], [name]])
        cells = [row.items(name) if isinstance(row.values[name], list) else [row.text(name)] for row in rows]
    elif name in ("label", "target", "group"):
        cells = [list({"label": x.labels, "target": x.targets, "group": (x.group,)}[name]) for x in memes]
    else:
        raise unknown("column", column, dict.fromkeys([*(() if table is None else table), "label", "target", "group"]))
    return [tuple(filter(None, cell)) or (EMPTY,) for cell in cells]

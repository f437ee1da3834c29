"""The data that a saved model scores: loose pictures and tables, or a data set in the model's own classes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from memeutils.core.images import is_image
from memeutils.core.messages import UserError, notice, some, unknown
from memeutils.core.options import listed
from memeutils.data.dataset import BLANK, Dataset, Meme
from memeutils.data.folder import TABLE_SUFFIXES
from memeutils.data.frames import choose_columns, headings_to_expect
from memeutils.data.limits import MAX_CHARACTERS
from memeutils.data.rows import normalise, rows_of
from memeutils.data.source import Source, list_files
from memeutils.data.tables import read_frame
from memeutils.settings import Settings

TABLES = (*TABLE_SUFFIXES, ".json", ".parquet")
NO_VALUE = "(none)"


# Memes that belong to no data set


def image_files(paths: Sequence[Path], output_folder: Path | None = None) -> list[Path]:
    """List the given files, and the images under the given folders, except in the command's own output folder."""
    files = []
    for path in paths:
        files += _images_under(path, output_folder) if path.is_dir() else [path]
    if not files:
        raise UserError(f"There are no images in {some(paths)}. Give image files, or a folder or table that has some.")
    return list(dict.fromkeys(files))


def _images_under(folder: Path, output_folder: Path | None) -> list[Path]:
    files = sorted(list_files(folder))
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
    """Make memes of pictures, folders and tables. `text` is the caption of those that have none."""
    if text and len(text) > MAX_CHARACTERS:
        raise UserError(f"The caption has over {MAX_CHARACTERS:,} characters. Give a shorter one.")
    tables = [path for path in paths if path.suffix.lower() in TABLES and not path.is_dir()]
    others = [path for path in paths if path not in tables]
    for folder in filter(Path.is_dir, others):
        inside = [file.name for file in sorted(folder.iterdir()) if file.suffix.lower() in TABLE_SUFFIXES]
        if inside:
            notice(f"the text is read from the pictures in {folder}. For the captions of {some(inside, 3)}, give that.")
    memes = []
    if others or not tables:
        memes = [Meme("", file, text) for file in image_files(others, output_folder)]
    for table in tables:
        memes += _memes_in_table(table, settings, text)
    return memes


def _memes_in_table(table: Path, settings: Settings, text: str | None) -> list[Meme]:
    frame = read_frame(table, headings_to_expect(settings))
    chosen = choose_columns(frame, settings, table.name, ("image", "text"))
    source = Source(table.parent) if "image" in chosen else None
    memes = []
    for row in rows_of(frame, {role: names[0] for role, names in chosen.items()}):
        if not (row.text("image") or row.text("text") or text):
            raise UserError(f"{row.where} has no image and no text. Fill one in or remove the row.")
        image = source.image(row, source.root) if source and row.text("image") else BLANK
        memes.append(Meme(row.text("id"), image, row.caption() or text))
    return memes


# A data set that a saved model is tested on


def in_classes(data: Dataset, classes: Sequence[str], binary: bool, mapping: str = "") -> Dataset:
    """Label the memes with a model's classes. `mapping` is written as `theirs=ours,theirs=ours`."""
    ours = {normalise(name): name for name in classes}
    known = {name: ours[normalise(name)] for name in data.classes if normalise(name) in ours}
    if binary and data.binary:  # whatever they are called, the second is the harmful one
        known = dict(zip(data.classes, classes, strict=True))
    theirs = {normalise(name): name for name in data.classes}
    for pair in listed(mapping):
        source, _, target = pair.partition("=")
        if normalise(source) not in theirs:
            raise unknown("class of the data set in --map:", source, theirs.values())
        if normalise(target) not in ours:
            raise unknown("class of the model in --map:", target, ours.values())
        known[theirs[normalise(source)]] = ours[normalise(target)]
    missing = [name for name in data.classes if name not in known]
    if missing:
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
    """Return what each meme has in a column of the data set's table, or as its `label`, `target` or `group`."""
    name = normalise(column)
    table = data.table
    if table is not None and name in table:
        rows = rows_of(table[~table.index.duplicated()].loc[[meme.id for meme in memes], [name]])
        cells = [row.items(name) if isinstance(row.values[name], list) else [row.text(name)] for row in rows]
    elif name in ("label", "target", "group"):
        cells = [list({"label": meme.labels, "target": meme.targets, "group": [meme.group]}[name]) for meme in memes]
    else:
        headings = [] if table is None else list(table)
        raise unknown("column", column, [*headings, "label", "target", "group"])
    return [tuple(filter(None, cell)) or (NO_VALUE,) for cell in cells]

"""Memes that belong to no data set: image files, folders of them, and tables with captions."""

from collections.abc import Sequence
from pathlib import Path

from memeutils.core.groups import Shared
from memeutils.core.images import is_image
from memeutils.core.messages import UserError, notice, some
from memeutils.data.columns import choose_columns, headings_to_expect
from memeutils.data.folder import PLAIN
from memeutils.data.limits import MAX_CHARACTERS
from memeutils.data.source import Source, _list_files
from memeutils.data.tables import read_frame, rows_of
from memeutils.data.types import BLANK, Meme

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
    paths: Sequence[Path], settings: Shared, text: str | None = None, output_folder: Path | None = None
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


def _listed(table: Path, settings: Shared, text: str | None) -> list[Meme]:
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

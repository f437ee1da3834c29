"""The work of `memeutils preprocess`: preparing images, and writing what was found in them as a table."""

import io
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from memeutils.core.images import UnreadableImage
from memeutils.core.messages import UserError, notice, some
from memeutils.core.outputs import check_replaceable, write_output
from memeutils.core.threads import in_threads
from memeutils.data import Dataset, Meme, audit_dataset
from memeutils.data.dataset import BLANK
from memeutils.data.duplicates import signature
from memeutils.data.folder import TABLE_SUFFIXES
from memeutils.data.scoring import image_files, loose_memes
from memeutils.data.source import list_files
from memeutils.data.splits import subsample
from memeutils.data.tables import is_json_table
from memeutils.preprocess.faults import blamed_on_image
from memeutils.preprocess.pipeline import Pipeline
from memeutils.preprocess.prepared import Prepared
from memeutils.preprocess.stages import Stages
from memeutils.settings import Settings


def preprocess_files(
    paths: Sequence[Path], settings: Settings, out: Path | None = None, table: Path | None = None, dataset: str = ""
) -> Iterator[Prepared]:
    """Prepare files, or folders of them. Unreadable images are named in one error, once the rest are done.

    `out` gets each cleaned picture, in the same subfolder as its original. `table` gets a row for each meme.
    """
    if table:
        check_table(table, paths)
    if len(paths) == 1 and (table or dataset):
        memes, data = _memes_in(paths[0], settings, out, dataset)
    elif dataset or (table and any(_tables_in(path) for path in paths)):
        raise UserError("preprocess reads one data set at a time. Run it once for each.")
    else:
        memes, data = _pictures(paths, out), None
    targets = _cleaned_paths([meme.image for meme in memes], paths, out) if out else {}
    pipeline = Pipeline(settings)
    if settings.entities == "google":
        pipeline.ask_google([meme for meme in memes if signature(meme.image)])

    def prepare(meme: Meme) -> Prepared:
        prepared = pipeline.prepare(meme.image, meme.caption)
        if target := targets.pop(meme.image, None):  # two memes may have one picture
            picture = io.BytesIO()
            _cleaned_original(pipeline.stages(meme.image, meme.caption)).save(picture, "PNG")
            write_output(target, picture.getvalue())
        return prepared

    def attempt(meme: Meme) -> Prepared | UnreadableImage:
        try:
            return blamed_on_image(lambda: prepare(meme), meme.image)
        except UnreadableImage as error:
            return error

    found, faults = {}, []
    for meme, result in zip(memes, in_threads(attempt, memes, pipeline.backends.workers), strict=True):
        if isinstance(result, UnreadableImage):
            faults.append(str(result))
        else:
            found[meme.id] = result
            yield result
    if table and found:
        write_table(table, memes, found, pipeline, data)
    if faults:
        raise UserError("\n".join(faults))


def _pictures(paths: Sequence[Path], out: Path | None) -> list[Meme]:
    return [Meme(str(file), file) for file in image_files(paths, out)]


def _tables_in(path: Path) -> list[Path]:
    files = list_files(path) if path.is_dir() else [path]
    return [file for file in files if file.suffix.lower() in (*TABLE_SUFFIXES, ".parquet") or is_json_table(file)]


def _memes_in(path: Path, settings: Settings, out: Path | None, name: str) -> tuple[list[Meme], Dataset | None]:
    """Return the memes of a data set with that data set, or else those of a table without labels, or else pictures."""
    try:
        data = audit_dataset(name, path, settings, for_training=False).without_unusable_images()
    except UserError as error:
        tables = _tables_in(path)
        if name or len(tables) > 1 or path.suffix.lower() == ".zip":
            raise
        if not tables:
            return _pictures([path], out), None
        notice(f"the table gets no labels or splits, since {path} is not read as a data set: {error}")
        memes = loose_memes(tables, settings)
        if len({meme.id for meme in memes} - {""}) < len(memes):  # without an id for each, the rows are numbered
            memes = [replace(meme, id=str(row)) for row, meme in enumerate(memes)]
        return memes, None
    if data.left_out:
        notice(f"{len(data.left_out)} left out: {some(data.left_out, 20)}.")
    data = subsample(data, settings.limit)
    return data.used, data


def check_table(table: Path, folders: Sequence[Path]) -> None:
    """Refuse a table that could not be written, or that would afterwards be read as a part of the data."""
    if table.suffix.lower() != ".parquet":
        raise UserError(f"The table holds lists and vectors, so it is a Parquet file. Name it {table.stem}.parquet.")
    if any(table.resolve().is_relative_to(folder.resolve()) for folder in folders):
        raise UserError(f"The table {table} lies inside the data folder, which is never changed. Choose another place.")
    check_replaceable([table])


def write_table(
    table: Path, memes: Sequence[Meme], prepared: Mapping[str, Prepared], pipeline: Pipeline, data: Dataset | None
) -> None:
    """Write a row for each prepared meme. The docstring of `memeutils.prepare` describes the columns."""
    memes = [meme for meme in memes if meme.id in prepared]
    vectors = pipeline.for_each(memes, lambda meme: pipeline.embed_picture(meme.image), "embedding")
    splits = {**data.splits, **data.held_out} if data else {}
    split_of = {meme: split for split, part in splits.items() for meme in part}
    rows = []
    for meme in memes:
        found = prepared[meme.id].as_json()
        row: dict[str, Any] = {"id": meme.id}
        if data:
            row |= {"split": split_of[meme], "label": "|".join(meme.labels) or None}
        row["image"] = "" if meme.image == BLANK else found["image"]
        row |= {"text": found["text"], "entities": found["entities"]}
        row |= {tag: [person[tag] for person in found["people"]] for tag in ("race", "gender", "emotion")}
        rows.append(row | {"vector": vectors[meme.id].astype("float32")})
    write_output(table, pd.DataFrame(rows).to_parquet(index=False))


def _cleaned_paths(files: Sequence[Path], given: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Return where each cleaned picture goes, and refuse a place that is taken."""
    targets = {file: out / _relative(file.absolute(), given).with_suffix(".png") for file in files}
    if any(file.resolve().parent == out.resolve() for file in files):
        raise UserError(f"{out} holds the originals, which are never overwritten. Choose another --out.")
    names = Counter(str(target).casefold() for target in targets.values())
    clashes = [name for name, count in names.items() if count > 1]
    if clashes:
        raise UserError(
            f"Several images would be saved under one name ({some(clashes)}). Give them separate --out folders."
        )
    check_replaceable(targets.values())
    return targets


def _relative(file: Path, given: Sequence[Path]) -> Path:
    folders = [folder for path in given for folder in (path.absolute(), path.resolve())]
    folder = next((path for path in folders if path in file.parents), file.parent)
    return file.relative_to(folder)


def _cleaned_original(stages: Stages) -> Image.Image:
    """Return the cleaned picture at the file's own size, with every pixel away from the text as it was."""
    mask = Image.fromarray(stages.mask).resize(stages.file_size)
    return Image.composite(stages.cleaned.resize(stages.file_size), stages.original, mask)

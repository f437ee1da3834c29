"""The memes that a model was made with, as hashes, so that it is never scored on them by mistake.

A meme is known again by its content, whatever its id, file name or split. The hashes hold no caption or picture.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from memeutils.core.files import digest
from memeutils.core.messages import UserError
from memeutils.data import Dataset, Meme
from memeutils.data.dataset import BLANK
from memeutils.data.duplicates import MAX_HASH_DISTANCE, letters, signature

FILE = "trained_on.json"
SPLITS = ("train", "val")  # the validation memes chose the epoch and the threshold


class Hashes(NamedTuple):
    """What one meme is known by."""

    file: str  # empty for a caption that has no picture
    picture: int  # a perceptual hash, which survives resizing and saving in another format
    caption: str  # of its letters and digits. Empty if no caption was given


def hashes_of(meme: Meme) -> Hashes:
    caption = digest(letters(meme) or meme.caption)[:16] if meme.caption else ""
    found = signature(meme.image) if meme.image != BLANK else None
    if found is None:
        return Hashes(file="", picture=0, caption=caption)
    return Hashes(file=found.bytes[:16], picture=found.picture, caption=caption)


def hashes_by_split(dataset: Dataset) -> dict[str, list[Hashes]]:
    return {split: [hashes_of(meme) for meme in dataset.splits[split]] for split in SPLITS}


def write_seen(folder: Path, dataset: Dataset) -> None:
    (folder / FILE).write_text(json.dumps(hashes_by_split(dataset)), "utf-8")


def read_seen(folder: Path) -> dict[str, list[Hashes]]:
    try:
        stored = json.loads((folder / FILE).read_bytes())
        return {split: [Hashes(*row) for row in stored[split]] for split in SPLITS}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{folder / FILE} is missing or damaged. Copy the model's whole folder again.") from error


def unseen(memes: Iterable[Meme], seen: Sequence[Hashes]) -> list[Meme]:
    """The memes that are none of those seen.

    Two memes are the same if their files are, or if their pictures look alike and their captions agree. Where one has
    no caption the pictures decide, and where one has no picture the captions do.
    """
    files = {item.file for item in seen if item.file}
    by_caption = defaultdict(list)
    for item in seen:
        by_caption[item.caption].append(item)

    def was_seen(meme: Hashes) -> bool:
        candidates = by_caption[meme.caption] + by_caption[""] if meme.caption else seen
        return meme.file in files or any(_same(meme, other) for other in candidates)

    return [meme for meme in memes if not was_seen(hashes_of(meme))]


def _same(first: Hashes, second: Hashes) -> bool:
    """Whether two memes are the same, given that their captions do not disagree."""
    if first.file and second.file:
        return (first.picture ^ second.picture).bit_count() <= MAX_HASH_DISTANCE
    return first.caption == second.caption

"""Which memes are the same meme."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

import imagehash
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from memeutils.core.cache import cached
from memeutils.core.files import file_digest
from memeutils.core.images import UnreadableImage, open_image
from memeutils.core.messages import progress
from memeutils.data.types import Meme

MAX_HASH_DISTANCE = 8  # bits of the 64 in a perceptual hash
MIN_CAPTION_SIMILARITY = 0.8  # difflib's ratio, over letters and digits


@dataclass(frozen=True)
class Signature:
    bytes: str
    picture: int


def signature(path: Path) -> Signature | None:
    """The hashes of a file and of how it looks, or None if it cannot be read."""
    try:
        key = file_digest(path)
        entry = cached("signature", key, lambda: {"phash": str(imagehash.phash(open_image(path)))})
    except (OSError, UnreadableImage):
        return None
    return Signature(key, int(entry["phash"], 16))


def signatures(memes: Iterable[Meme]) -> dict[str, Signature]:
    """By id, for the memes whose image can be read."""
    return {meme.id: found for meme in progress(list(memes), "checking images") if (found := signature(meme.image))}


def duplicate_groups(memes: Sequence[Meme], hashes: dict[str, Signature]) -> tuple[tuple[str, ...], ...]:
    """Groups of two or more ids: identical bytes, or a near-identical picture and caption.

    One template under two captions is two memes. Where a caption is not given, the picture decides.
    """

    def same(a: Meme, b: Meme) -> bool:
        if hashes[a.id].bytes == hashes[b.id].bytes or a.caption is None or b.caption is None:
            return True
        return SequenceMatcher(None, letters(a), letters(b), autojunk=False).ratio() >= MIN_CAPTION_SIMILARITY

    pairs = [(a, b) for a, b in similar_pictures(memes, hashes) if same(a, b)]
    return tuple(group for group in _connect(memes, pairs) if len(group) > 1)


def related_groups(memes: Sequence[Meme], hashes: dict[str, Signature]) -> list[tuple[str, ...]]:
    """Every meme in one group with those that share its caption or picture, such as its benign confounders."""
    first: dict[str, Meme] = {}
    same_caption = [(first.setdefault(letters(meme), meme), meme) for meme in memes if letters(meme)]
    return _connect(memes, [*same_caption, *similar_pictures(memes, hashes)])


def letters(meme: Meme) -> str:
    return re.sub(r"[\W_]+", "", (meme.caption or "").casefold())[:1000]


def similar_pictures(memes: Sequence[Meme], hashes: dict[str, Signature]) -> Iterator[tuple[Meme, Meme]]:
    readable = [meme for meme in memes if meme.id in hashes]
    bits = np.array([hashes[meme.id].picture for meme in readable], dtype=np.uint64)
    for index, meme in enumerate(readable):
        for other in np.flatnonzero(np.bitwise_count(bits[:index] ^ bits[index]) <= MAX_HASH_DISTANCE):
            yield readable[other], meme


def _connect(memes: Sequence[Meme], pairs: Iterable[tuple[Meme, Meme]]) -> list[tuple[str, ...]]:
    sets = DisjointSet(meme.id for meme in memes)
    for a, b in pairs:
        sets.merge(a.id, b.id)
    groups: dict[Hashable, list[str]] = defaultdict(list)
    for meme in memes:
        groups[sets[meme.id]].append(meme.id)
    return sorted(tuple(sorted(group)) for group in groups.values())

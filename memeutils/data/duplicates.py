"""Which memes are the same meme, and which belong together."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

import imagehash
import numpy as np
from rapidfuzz import fuzz, process
from scipy.cluster.hierarchy import DisjointSet

from memeutils.core.cache import cached
from memeutils.core.files import file_digest
from memeutils.core.images import UnreadableImage, image_digest, open_image
from memeutils.core.messages import progress
from memeutils.data.dataset import BLANK, Meme

MAX_HASH_DISTANCE = 8  # bits of the 64 in a perceptual hash
MIN_CAPTION_SIMILARITY = 0.8  # difflib's ratio, over letters and digits
Groups = tuple[tuple[str, ...], ...]  # of two or more ids each


@dataclass(frozen=True)
class Signature:
    bytes: str
    picture: int


def signature(path: Path) -> Signature | None:
    """The hashes of a file and of how it looks, or None if it cannot be read."""
    try:
        key = file_digest(path)
        entry = cached("signature", image_digest(path), lambda: {"phash": str(imagehash.phash(open_image(path)))})
    except (OSError, UnreadableImage):
        return None
    return Signature(key, int(entry["phash"], 16))


def signatures(memes: Iterable[Meme]) -> dict[str, Signature]:
    """By id, for the memes whose image can be read."""
    images = {meme.id: meme.image for meme in memes}
    by_path = {path: signature(path) for path in progress(list(dict.fromkeys(images.values())), "checking images")}
    return {name: found for name, path in images.items() if (found := by_path[path])}


def duplicate_groups(memes: Sequence[Meme], hashes: Mapping[str, Signature]) -> Groups:
    """Identical bytes, or a near-identical picture and caption.

    One template under two captions is two memes. Where a caption is not given, the picture decides.
    """
    pictured = _pictured(memes, hashes)
    texts, unread = np.array(list(map(letters, pictured)), object), np.array([m.caption is None for m in pictured])

    def may_be(index: int, others: np.ndarray) -> np.ndarray:
        """RapidFuzz's ratio is never below difflib's, and takes a thousandth of the time."""
        ratios = process.cdist([texts[index]], texts[others].tolist(), scorer=fuzz.ratio)[0]
        return others[unread[index] | unread[others] | (ratios > 100 * MIN_CAPTION_SIMILARITY - 0.01)]

    def same(a: int, b: int) -> bool:
        matcher = SequenceMatcher(None, texts[a], texts[b], autojunk=False)
        return unread[a] or unread[b] or matcher.ratio() >= MIN_CAPTION_SIMILARITY

    captions_alone = [meme for meme in memes if meme.image == BLANK]
    same_file = groups_by(pictured, lambda meme: hashes[meme.id].bytes)
    return merged(_alike(pictured, hashes, may_be, same), same_file, groups_by(captions_alone, letters))


def templates(memes: Sequence[Meme], hashes: Mapping[str, Signature]) -> Groups:
    """Memes on one picture, whatever their captions."""
    return _alike(_pictured(memes, hashes), hashes, lambda index, others: others, lambda a, b: True)


def related_groups(memes: Sequence[Meme], hashes: Mapping[str, Signature]) -> Groups:
    """Memes that share a caption or a picture, such as a meme and its benign confounders."""
    return merged(groups_by(memes, letters), templates(memes, hashes))


def letters(meme: Meme) -> str:
    return re.sub(r"[\W_]+", "", (meme.caption or "").casefold())[:1000]


def similar_pictures(memes: Sequence[Meme], hashes: Mapping[str, Signature]) -> Iterator[tuple[Meme, Meme]]:
    pictured = _pictured(memes, hashes)
    return ((pictured[other], pictured[index]) for index, near in _earlier_alike(pictured, hashes) for other in near)


def groups_by(memes: Iterable[Meme], key: Callable[[Meme], Hashable]) -> Groups:
    """An empty key joins nothing."""
    groups = defaultdict(list)
    for meme in memes:
        groups[key(meme)].append(meme.id)
    return tuple(tuple(group) for shared, group in groups.items() if shared and len(group) > 1)


def merged(*groupings: Iterable[Sequence[str]]) -> Groups:
    """Groups that overlap become one."""
    groups = [group for grouping in groupings for group in grouping]
    sets = DisjointSet(name for group in groups for name in group)
    for group in groups:
        for name in group[1:]:
            sets.merge(group[0], name)
    return tuple(sorted(tuple(sorted(group)) for group in sets.subsets() if len(group) > 1))


def _pictured(memes: Sequence[Meme], hashes: Mapping[str, Signature]) -> list[Meme]:
    return [meme for meme in memes if meme.id in hashes and meme.image != BLANK]


def _earlier_alike(memes: Sequence[Meme], hashes: Mapping[str, Signature]) -> Iterator[tuple[int, np.ndarray]]:
    bits = np.array([hashes[meme.id].picture for meme in memes], dtype=np.uint64)
    for index in range(len(memes)):
        yield index, np.flatnonzero(np.bitwise_count(bits[:index] ^ bits[index]) <= MAX_HASH_DISTANCE)


def _alike(
    memes: Sequence[Meme],
    hashes: Mapping[str, Signature],
    may_be: Callable[[int, np.ndarray], np.ndarray],
    same: Callable[[int, int], bool],
) -> Groups:
    """Memes that a chain of `same` pairs of like pictures joins. Those already in its group are not asked about."""
    group = np.arange(len(memes))
    for index, near in _earlier_alike(memes, hashes):
        near = may_be(index, near) if len(near) else near
        while len(near := near[group[near] != group[index]]):
            if same(near[0], index):
                group[group == group[index]] = group[near[0]]
            near = near[1:]
    numbers = {meme.id: number + 1 for meme, number in zip(memes, group.tolist(), strict=True)}
    return groups_by(memes, lambda meme: numbers[meme.id])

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
    """The two hashes of a picture."""

    bytes: str  # of the file
    picture: int  # a perceptual hash of how it looks


def signature(path: Path) -> Signature | None:
    """Hash a picture, or return None if it cannot be read."""
    try:
        key = file_digest(path)
        entry = cached("signature", image_digest(path), lambda: {"phash": str(imagehash.phash(open_image(path)))})
    except (OSError, UnreadableImage):
        return None
    return Signature(key, int(entry["phash"], 16))


def signatures(memes: Iterable[Meme]) -> dict[str, Signature]:
    """Return the signatures by id, for the memes whose image can be read."""
    images = {meme.id: meme.image for meme in memes}
    by_path = {path: signature(path) for path in progress(list(dict.fromkeys(images.values())), "checking images")}
    found = {name: by_path[path] for name, path in images.items()}
    return {name: hashes for name, hashes in found.items() if hashes}


def duplicate_groups(memes: Sequence[Meme], hashes: Mapping[str, Signature]) -> Groups:
    """Group the memes with identical files, or with a near-identical picture and caption.

    One template under two captions is two memes. Where a caption is not given, the picture decides.
    """
    pictured = _pictured(memes, hashes)
    texts = np.array([letters(meme) for meme in pictured], object)
    no_caption = np.array([meme.caption is None for meme in pictured])

    def shortlist(index: int, others: np.ndarray) -> np.ndarray:
        """Shortlist by RapidFuzz's ratio, which is never below difflib's and takes a thousandth of the time."""
        ratios = process.cdist([texts[index]], texts[others].tolist(), scorer=fuzz.ratio)[0]
        return others[no_caption[index] | no_caption[others] | (ratios > 100 * MIN_CAPTION_SIMILARITY - 0.01)]

    def same(first: int, second: int) -> bool:
        matcher = SequenceMatcher(None, texts[first], texts[second], autojunk=False)
        return no_caption[first] or no_caption[second] or matcher.ratio() >= MIN_CAPTION_SIMILARITY

    captions_alone = [meme for meme in memes if meme.image == BLANK]
    same_file = groups_by(pictured, lambda meme: hashes[meme.id].bytes)
    return merged(_connected_groups(pictured, hashes, shortlist, same), same_file, groups_by(captions_alone, letters))


def templates(memes: Sequence[Meme], hashes: Mapping[str, Signature]) -> Groups:
    """Group the memes that are on one picture, whatever their captions."""
    return _connected_groups(_pictured(memes, hashes), hashes, lambda index, others: others, lambda first, second: True)


def letters(meme: Meme) -> str:
    """Return the letters and digits of a caption, which is the form in which captions are compared."""
    return re.sub(r"[\W_]+", "", (meme.caption or "").casefold())[:1000]


def groups_by(memes: Iterable[Meme], key: Callable[[Meme], Hashable]) -> Groups:
    """Group the memes that have the same key. An empty key joins nothing."""
    groups = defaultdict(list)
    for meme in memes:
        groups[key(meme)].append(meme.id)
    return tuple(tuple(group) for shared, group in groups.items() if shared and len(group) > 1)


def merged(*groupings: Iterable[Sequence[str]]) -> Groups:
    """Join the groups that overlap."""
    groups = [group for grouping in groupings for group in grouping]
    sets = DisjointSet(name for group in groups for name in group)
    for group in groups:
        for name in group[1:]:
            sets.merge(group[0], name)
    return tuple(sorted(tuple(sorted(group)) for group in sets.subsets() if len(group) > 1))


def _pictured(memes: Sequence[Meme], hashes: Mapping[str, Signature]) -> list[Meme]:
    return [meme for meme in memes if meme.id in hashes and meme.image != BLANK]


def _earlier_neighbours(memes: Sequence[Meme], hashes: Mapping[str, Signature]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each meme's index, with the indices of the earlier memes whose pictures look like its own."""
    bits = np.array([hashes[meme.id].picture for meme in memes], dtype=np.uint64)
    for index in range(len(memes)):
        yield index, np.flatnonzero(np.bitwise_count(bits[:index] ^ bits[index]) <= MAX_HASH_DISTANCE)


def _connected_groups(
    memes: Sequence[Meme],
    hashes: Mapping[str, Signature],
    shortlist: Callable[[int, np.ndarray], np.ndarray],
    same: Callable[[int, int], bool],
) -> Groups:
    """Group the memes that a chain of pairs joins. A pair looks alike, is on the `shortlist`, and is the `same`."""
    group = np.arange(len(memes))
    for index, near in _earlier_neighbours(memes, hashes):
        if len(near):
            near = shortlist(index, near)
        while len(near):
            other, near = near[0], near[1:]
            if same(other, index):
                group[group == group[index]] = group[other]
                near = near[group[near] != group[index]]  # those already in its group need no comparing
    numbers = {meme.id: number + 1 for meme, number in zip(memes, group.tolist(), strict=True)}
    return groups_by(memes, lambda meme: numbers[meme.id])

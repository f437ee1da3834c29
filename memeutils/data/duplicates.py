"""Which memes are the same meme, and which belong together."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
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
    pictured = [meme for meme in memes if meme.id in hashes and meme.image != BLANK]
    same_file = groups_by(pictured, lambda meme: hashes[meme.id].bytes)
    captions_alone = groups_by([meme for meme in memes if meme.image == BLANK], letters)
    return merged(_look_alikes(pictured, hashes), same_file, captions_alone)


def templates(memes: Sequence[Meme], hashes: Mapping[str, Signature]) -> Groups:
    """Group the memes that are on one picture, whatever their captions."""
    pictures = [Meme(meme.id, meme.image) for meme in memes if meme.id in hashes and meme.image != BLANK]
    return _look_alikes(pictures, hashes)


def _look_alikes(memes: Sequence[Meme], hashes: Mapping[str, Signature]) -> Groups:
    """Group the memes that a chain of pairs joins. A pair has alike pictures, and alike captions if both have one."""
    bits = np.array([hashes[meme.id].picture for meme in memes], dtype=np.uint64)
    texts = np.array([letters(meme) for meme in memes], object)
    has_caption = np.array([meme.caption is not None for meme in memes])
    group = np.arange(len(memes))
    for index, text in enumerate(texts):
        near = np.flatnonzero(np.bitwise_count(bits[:index] ^ bits[index]) <= MAX_HASH_DISTANCE)
        if len(near) and has_caption[index]:
            # RapidFuzz makes a shortlist: its ratio is never below difflib's, and takes a thousandth of the time.
            ratios = process.cdist([text], texts[near].tolist(), scorer=fuzz.ratio)[0]
            near = near[~has_caption[near] | (ratios > 100 * MIN_CAPTION_SIMILARITY - 0.01)]
        while len(near):
            other, near = near[0], near[1:]
            compare = has_caption[index] and has_caption[other]
            if compare and SequenceMatcher(None, texts[other], text, autojunk=False).ratio() < MIN_CAPTION_SIMILARITY:
                continue
            group[group == group[index]] = group[other]
            near = near[group[near] != group[index]]  # those already in its group need no comparing
    numbers = {meme.id: number + 1 for meme, number in zip(memes, group.tolist(), strict=True)}
    return groups_by(memes, lambda meme: numbers[meme.id])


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

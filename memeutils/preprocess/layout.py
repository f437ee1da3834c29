"""Putting lines of text in reading order, and giving each line and caption character to its patch."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from memeutils.core.boxes import Box, Size, area, as_tuples, bounds, clip, overlap
from memeutils.core.messages import notice
from memeutils.preprocess.prepared import Line


def patch_of(box: Box, patches: Sequence[Box]) -> int:
    """The patch that covers most of a box."""
    return int(np.argmax(overlap(box, patches)))


def lines_on(polygons: Sequence[Any], patches: Sequence[Box], size: Size) -> list[Line]:
    """A line for each polygon of text, not yet read."""
    boxes = as_tuples(clip([bounds(polygon) for polygon in polygons], size))
    return [Line(box, "", patch_of(box, patches)) for box in boxes]


def reading_order(lines: Sequence[Line], turns: int = 0) -> list[Line]:
    """The order in which the lines are read once the picture has had `turns` quarter turns anticlockwise."""
    if not turns:
        return _in_rows(lines)
    originals = {line._replace(box=_turned(line.box, turns)): line for line in lines}
    corners = {
        patch: bounds(np.reshape([line.box for line in originals if line.patch == patch], (-1, 2)))
        for patch in {line.patch for line in lines}
    }
    # Patches are numbered as the file lies, so they too are put in order, by where their text stands.
    patches = _in_rows([Line(box, str(patch), 0) for patch, box in corners.items()])
    ordered = _in_rows(list(originals))
    return [originals[line] for patch in patches for line in ordered if str(line.patch) == patch.text]


def _turned(box: Box, turns: int) -> Box:
    x1, y1, x2, y2 = box
    for _ in range(turns):
        x1, y1, x2, y2 = y1, -x2, y2, -x1
    return x1, y1, x2, y2


def _in_rows(lines: Sequence[Line]) -> list[Line]:
    """Patch by patch, row by row, left to right. A row is the boxes whose middles lie within its first box."""
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: (line.patch, line.box[1] + line.box[3])):
        first = rows[-1][0] if rows else None
        middle = (line.box[1] + line.box[3]) / 2
        if first and first.patch == line.patch and middle < first.box[3] - (first.box[3] - first.box[1]) / 8:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [line for row in rows for line in sorted(row, key=lambda line: line.box[0])]


def is_unread(lines: Sequence[Line]) -> bool:
    """Whether most of the text that was found, by its area, gave no words."""
    return area([line.box for line in lines if not line.text]).sum() > area([line.box for line in lines]).sum() / 2


def joined(lines: Sequence[Line]) -> tuple[str, tuple[int, ...]]:
    """The lines as one caption, and the patch of each of its characters."""
    if is_unread(lines):
        notice("text was found that could not be read. If it is not English, set language, or give the captions.")
    read = [line for line in lines if line.text]
    links = [line.patch for line in read for _ in line.text + " "]
    return " ".join(line.text for line in read), tuple(links[:-1])


def caption_patches(caption: str, lines: Sequence[Line]) -> tuple[int, ...]:
    """For each character of a caption, the patch that it is printed on.

    The caption may be spelt and ordered unlike what was read, so each line claims its best match among the
    characters still free. A word follows most of its characters, or else the word before it.
    """
    claims = np.full(len(caption), -1)
    free = [letter.lower() for letter in caption]
    for line in sorted(lines, key=lambda line: -len(line.text)):
        blocks = SequenceMatcher(None, free, list(line.text.lower()), autojunk=False).get_matching_blocks()
        anchor = max(blocks, key=lambda block: block.size)
        for start, offset, size in blocks:
            near = abs((start - offset) - (anchor.a - anchor.b)) <= 8
            if near and size >= min(3, len(line.text)):
                claims[start : start + size] = line.patch
                free[start : start + size] = [""] * size
    known = claims[claims >= 0]
    patch = int(known[0]) if known.size else lines[0].patch if lines else 0
    result: list[int] = []
    for word in re.finditer(r"\s*\S+\s*|\s+", caption):
        votes = claims[word.start() : word.start() + len(word[0].rstrip())]
        if (votes >= 0).any():
            patch = int(np.bincount(votes[votes >= 0]).argmax())
        result += [patch] * len(word[0])
    return tuple(result)

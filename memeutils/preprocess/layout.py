"""Where the text lies on a picture: its reading order, its patch, its orientation, and very long pictures."""

import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from typing import Any

import numpy as np
from PIL import Image

from memeutils.core.boxes import Box, Size, area, as_tuples, bounds, clip, overlap
from memeutils.core.images import scale
from memeutils.core.messages import notice
from memeutils.preprocess.prepared import Line

# Putting lines in reading order, and linking each line and each character of the caption to a patch.


def patch_of(box: Box, patches: Sequence[Box]) -> int:
    """Return the index of the patch that covers most of a box."""
    return int(np.argmax(overlap(box, patches)))


def lines_on(polygons: Sequence[Any], patches: Sequence[Box], size: Size) -> list[Line]:
    """Return a line, not yet read, for each polygon of text."""
    boxes = as_tuples(clip([bounds(polygon) for polygon in polygons], size))
    return [Line(box, "", patch_of(box, patches)) for box in boxes]


def reading_order(lines: Sequence[Line], turns: int = 0) -> list[Line]:
    """Sort the lines patch by patch, as they are read once the picture has had `turns` quarter turns anticlockwise."""
    blocks = [[line for line in lines if line.patch == patch] for patch in sorted({line.patch for line in lines})]
    if turns:  # patches are numbered as the file lies, so they too are put in order, by the box around their text
        around = [bounds(np.reshape([line.box for line in block], (-1, 2))) for block in blocks]
        blocks = [blocks[index] for index in _row_by_row(around, turns)]
    return [block[index] for block in blocks for index in _row_by_row([line.box for line in block], turns)]


def _row_by_row(boxes: Sequence[Box], turns: int) -> list[int]:
    """Order indices by row, and then from left to right. A row is the boxes whose middles lie within its first box."""
    for _ in range(turns):
        boxes = [(y1, -x2, y2, -x1) for x1, y1, x2, y2 in boxes]
    rows: list[list[int]] = []
    row_end = -np.inf
    for index in sorted(range(len(boxes)), key=lambda index: boxes[index][1] + boxes[index][3]):
        _, top, _, bottom = boxes[index]
        if (top + bottom) / 2 >= row_end:
            rows.append([])
            row_end = bottom - (bottom - top) / 8
        rows[-1].append(index)
    return [index for row in rows for index in sorted(row, key=lambda index: boxes[index][0])]


def is_unread(lines: Sequence[Line]) -> bool:
    """Tell whether most of the text that was found, by its area, gave no words."""
    return area([line.box for line in lines if not line.text]).sum() > area([line.box for line in lines]).sum() / 2


def join_lines(lines: Sequence[Line]) -> tuple[str, tuple[int, ...]]:
    """Return the lines as one caption, and the patch of each of its characters."""
    if is_unread(lines):
        notice("text was found that could not be read. If it is not English, set language, or give the captions.")
    read = [line for line in lines if line.text]
    links = [line.patch for line in read for _ in line.text + " "]
    return " ".join(line.text for line in read), tuple(links[:-1])


def caption_patches(caption: str, lines: Sequence[Line]) -> tuple[int, ...]:
    """Return, for each character of a caption, the patch that it is printed on.

    The caption may be spelt and ordered unlike what was read, so each line takes its best match among the
    characters still free. A word follows most of its characters, or else the word before it.
    """
    matched = np.full(len(caption), -1)
    free = [letter.lower() for letter in caption]
    for line in sorted(lines, key=lambda line: -len(line.text)):
        blocks = SequenceMatcher(None, free, list(line.text.lower()), autojunk=False).get_matching_blocks()
        anchor = max(blocks, key=lambda block: block.size)
        for start, offset, size in blocks:
            near = abs((start - offset) - (anchor.a - anchor.b)) <= 8
            if near and size >= min(3, len(line.text)):
                matched[start : start + size] = line.patch
                free[start : start + size] = [""] * size
    known = matched[matched >= 0]
    patch = lines[0].patch if lines else 0
    if known.size:
        patch = int(known[0])
    result: list[int] = []
    for word in re.finditer(r"\s*\S+\s*|\s+", caption):
        votes = matched[word.start() : word.start() + len(word[0].rstrip())]
        if (votes >= 0).any():
            patch = int(np.bincount(votes[votes >= 0]).argmax())
        result += [patch] * len(word[0])
    return tuple(result)


# Reading a picture that lies on its side or upside down, with no tag in its file that says so.

CONFIDENT = 0.9  # level lines that are read with this mean confidence are not tried upside down
CLEARLY_BETTER = 0.15  # by how much a reading upside down must beat the upright one
Reading = tuple[str, float]  # a line's text, and the reader's confidence from 0 to 1


def read_upright(read: Callable[[np.ndarray], Reading], lines: Sequence[np.ndarray]) -> tuple[list[str], int]:
    """Return the text of each line, and the quarter turns anticlockwise that set the picture upright."""
    if not lines:
        return [], 0
    lengths = [max(line.shape[:2]) ** 2 / min(line.shape[:2]) for line in lines]  # long lines tell most

    def read_turned(turns: int) -> tuple[float, list[str], int]:
        readings = []
        for line in lines:
            stays = turns % 2 == 1 and _is_level(line)  # such as a caption that was added after the picture fell over
            readings.append(read(line if stays else np.ascontiguousarray(np.rot90(line, turns))))
        confidence = float(np.average([confidence for _, confidence in readings], weights=lengths))
        return confidence, [text for text, _ in readings], turns

    if is_sideways(lines):
        _, texts, turns = max(read_turned(1), read_turned(3))
        return texts, turns
    confidence, texts, turns = read_turned(0)
    if confidence < CONFIDENT:
        upside_down = read_turned(2)
        if upside_down[0] > confidence + CLEARLY_BETTER:
            _, texts, turns = upside_down
    return texts, turns


def is_sideways(lines: Sequence[np.ndarray]) -> bool:
    """Tell whether more of the text, by its area, runs up or down than across."""
    across = sum(line.size for line in lines if _is_level(line))
    return sum(line.size for line in lines if _is_level(np.rot90(line))) > across


def _is_level(line: np.ndarray) -> bool:
    return line.shape[1] > 2 * line.shape[0]


# Finding the text of a very tall or very wide picture, such as a screenshot of a whole thread.

LONG = 3  # a picture is long if one side is over this many times the other
SHORT_SHARE = 2 / 3  # of the detector's canvas, for a long picture's short side
WINDOW = 4000  # the most pixels that the detector sees at once
MARGIN = 500  # pixels of context at each end of a window


def is_long(size: Size) -> bool:
    return max(size) > LONG * min(size)


def find_in_windows(find: Callable[[np.ndarray, int], list[Any]], picture: Image.Image, canvas: int) -> np.ndarray:
    """Return the corners of each line in the picture's pixels, with shape (lines, 4, 2).

    The picture is scaled by its short side, so its print stays as legible as an ordinary picture's. It is then cut
    into stretches, and `find` sees each with a margin, so that memory does not grow with the length.
    """
    small = scale(picture, min(SHORT_SHARE * canvas / min(picture.size), max(1.0, canvas / max(picture.size))))
    pixels = np.asarray(small)
    length = max(small.size)
    axis = 0 if small.width > small.height else 1
    stretch = length if length <= WINDOW else WINDOW - 2 * MARGIN
    found = []
    for start in range(0, length, stretch):
        end = start + stretch
        seen = slice(max(0, start - MARGIN), end + MARGIN)
        window = np.ascontiguousarray(pixels[:, seen] if axis == 0 else pixels[seen])
        for corners in np.reshape(find(window, max(window.shape[:2])), (-1, 4, 2)):
            corners[:, axis] += seen.start
            first, last = corners[:, axis].min(), corners[:, axis].max()
            if last - first < MARGIN:  # a short line belongs to the stretch that holds its middle
                if start <= (first + last) / 2 < end:
                    found.append(corners)
            elif first < end and last > start:  # of a longer line, each stretch takes its own part
                corners[:, axis] = corners[:, axis].clip(start, end)
                found.append(corners)
    return np.reshape(found, (-1, 4, 2)) * np.divide(picture.size, small.size)

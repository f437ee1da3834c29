"""Finding the text of a very tall or very wide picture, such as a screenshot of a whole thread."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from memeutils.core.boxes import Size
from memeutils.core.images import scale

LONG = 3  # a picture is long if one side is over this many times the other
SHORT_SHARE = 2 / 3  # of the detector's canvas, for a long picture's short side
WINDOW, MARGIN = 4000, 500  # pixels: the most that the detector sees at once, and the context at each end of that


def is_long(size: Size) -> bool:
    return max(size) > LONG * min(size)


def find_in_windows(find: Callable[[np.ndarray, int], list[Any]], picture: Image.Image, canvas: int) -> np.ndarray:
    """The corners of each line, in the picture's pixels: (lines, 4, 2).

    The picture is scaled by its short side, so its print stays as legible as an ordinary picture's. It is then cut
    into stretches, and `find` sees each with a margin, so that memory does not grow with the length.
    """
    small = scale(picture, min(SHORT_SHARE * canvas / min(picture.size), max(1.0, canvas / max(picture.size))))
    pixels, length = np.asarray(small), max(small.size)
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

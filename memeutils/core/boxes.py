"""Box arithmetic. A box is (x1, y1, x2, y2) in pixels; a size is (width, height)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[float, float, float, float]
Size = tuple[int, int]


def as_boxes(boxes: ArrayLike) -> np.ndarray:
    return np.asarray(boxes, dtype=np.float32).reshape(-1, 4)


def as_tuples(boxes: ArrayLike) -> tuple[Box, ...]:
    rows = as_boxes(boxes).tolist()
    return tuple((round(x1, 1), round(y1, 1), round(x2, 1), round(y2, 1)) for x1, y1, x2, y2 in rows)


def area(boxes: ArrayLike) -> np.ndarray:
    x1, y1, x2, y2 = as_boxes(boxes).T
    return (x2 - x1) * (y2 - y1)


def clip(boxes: ArrayLike, size: Sequence[int]) -> np.ndarray:
    """Return the parts of the boxes that lie within a picture."""
    return as_boxes(boxes).clip(0, as_boxes([*size, *size]))


def overlap(box: ArrayLike, others: ArrayLike) -> np.ndarray:
    """Return the area that one box shares with each of the others."""
    x1, y1, x2, y2 = as_boxes(box)[0]
    return area(as_boxes(others).clip([x1, y1, x1, y1], [x2, y2, x2, y2]))


def rescale(boxes: ArrayLike, old: Sequence[float], new: Sequence[float]) -> np.ndarray:
    """Return the same boxes after the picture is resized."""
    return as_boxes(as_boxes(boxes) * np.tile(np.divide(new, old), 2))


def mirror(boxes: ArrayLike, width: float) -> np.ndarray:
    """Return the same boxes after the picture is flipped left to right."""
    x1, y1, x2, y2 = as_boxes(boxes).T
    return np.stack([width - x2, y1, width - x1, y2], axis=1)


def bounds(points: ArrayLike) -> Box:
    """Return the smallest box around some (x, y) points."""
    corners = np.asarray(points)
    return as_tuples([*corners.min(axis=0), *corners.max(axis=0)])[0]

"""Box arithmetic. A box is (x1, y1, x2, y2) in pixels; a size is (width, height)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[float, float, float, float]
Size = tuple[int, int]


def as_boxes(boxes: ArrayLike) -> np.ndarray:
    return np.asarray(boxes, dtype=np.float32).reshape(-1, 4)


def as_tuples(boxes: ArrayLike) -> tuple[Box, ...]:
    return tuple((round(a, 1), round(b, 1), round(c, 1), round(d, 1)) for a, b, c, d in as_boxes(boxes).tolist())


def area(boxes: ArrayLike) -> np.ndarray:
    import torch
    from torchvision.ops import box_area  # it takes seconds to import

    return box_area(torch.tensor(as_boxes(boxes))).numpy()


def clip(boxes: ArrayLike, size: Sequence[int]) -> np.ndarray:
    import torch
    from torchvision.ops import clip_boxes_to_image

    return clip_boxes_to_image(torch.tensor(as_boxes(boxes)), (size[1], size[0])).numpy()


def overlap(box: ArrayLike, others: ArrayLike) -> np.ndarray:
    """The area that one box shares with each of the others."""
    x1, y1, x2, y2 = as_boxes(box)[0]
    return area(as_boxes(others).clip([x1, y1, x1, y1], [x2, y2, x2, y2]))


def rescale(boxes: ArrayLike, old: Sequence[float], new: Sequence[float]) -> np.ndarray:
    """The same boxes after the picture is resized."""
    return as_boxes(as_boxes(boxes) * np.tile(np.divide(new, old), 2))


def mirror(boxes: ArrayLike, width: float) -> np.ndarray:
    """The same boxes after the picture is flipped left to right."""
    x1, y1, x2, y2 = as_boxes(boxes).T
    return np.stack([width - x2, y1, width - x1, y2], axis=1)


def bounds(points: ArrayLike) -> Box:
    """The smallest box around some (x, y) points."""
    corners = np.asarray(points)
    return as_tuples([*corners.min(axis=0), *corners.max(axis=0)])[0]

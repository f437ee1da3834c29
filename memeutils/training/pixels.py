"""The picture itself, for an end-to-end VL-BERT."""

import random

import numpy as np
from PIL import ImageOps

from memeutils.core.boxes import Size, mirror, rescale
from memeutils.core.images import scale
from memeutils.preprocess import Prepared


def with_pixels(meme: Prepared, boxes: np.ndarray, side: int, flips: str) -> tuple[np.ndarray, np.ndarray, Size]:
    """The cleaned picture at VL-BERT's size, its boxes and that size. Upstream's boxes do not follow a flip."""
    picture, rng = meme.cleaned(), random.Random(flips + meme.key)
    factor = min(side / min(picture.size), 2 * side / max(picture.size))
    picture = scale(picture, factor * (rng.uniform(0.7, 1) if flips and rng.random() < 0.3 else 1))
    boxes = rescale(boxes, meme.size, picture.size)
    if flips and rng.random() < 0.5:
        picture, boxes = ImageOps.mirror(picture), mirror(boxes, picture.width)
    return np.array(picture).transpose(2, 0, 1), boxes, picture.size

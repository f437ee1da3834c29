"""What preprocessing knows about one meme. Boxes are in the pixels of the file given, upright."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from memeutils.core.boxes import Box, Size
from memeutils.preprocess.prepared_extras import PreparedExtras


class Line(NamedTuple):
    box: Box
    text: str  # empty if it did not have to be read
    patch: int


@dataclass(frozen=True)
class Person:
    """A face and what models perceive in it. The tags say nothing about who anybody is."""

    box: Box  # the person's box, or the face's if there is none
    face: Box
    race: str | None = None
    gender: str | None = None
    emotion: str | None = None


class Features(NamedTuple):
    """Appearance vectors, as wide as the detector's back end says."""

    whole: np.ndarray  # (1, width)
    regions: np.ndarray
    patches: np.ndarray
    people: np.ndarray


@dataclass(frozen=True, repr=False)
class Prepared(PreparedExtras):
    image: Path
    size: Size
    caption: str
    caption_patches: tuple[int, ...]  # for each character, the patch that it is printed on
    lines: tuple[Line, ...]
    patches: tuple[Box, ...]
    entities: tuple[tuple[str, ...], ...]  # for each patch
    regions: tuple[Box, ...]
    region_names: tuple[str, ...]  # empty where the detector is unsure
    people: tuple[Person, ...]
    key: str  # changes when any stage's result may have
    features: Callable[[], Features] = field(compare=False)  # these two are read on demand
    cleaned: Callable[[], Image.Image] = field(compare=False)  # resized, without its text

"""A `Prepared` of a caption alone, and one as it is printed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from PIL import Image

from memeutils.core.backend import Backend
from memeutils.core.boxes import Box, Size


class PreparedExtras:
    def __repr__(self: Any) -> str:
        """Without its caption or tags, which may be offensive."""
        counts = ", ".join(f"{len(getattr(self, part))} {part}" for part in ("lines", "patches", "regions", "people"))
        return f"<Prepared {self.image.name}: {counts}>"

    @classmethod
    def of_caption(cls: Any, image: Path, caption: str) -> Any:
        """A meme whose picture nobody will look at, for models that read only text."""

        def never() -> NoReturn:
            raise RuntimeError(f"The picture of {image} was not preprocessed.")

        return cls(
            image, (1, 1), caption, (0,) * len(caption), (), ((0, 0, 1, 1),), ((),), (), (), (), caption, never, never
        )

    def as_json(self: Any) -> dict[str, Any]:
        return {
            "image": str(self.image),
            "text": self.caption,
            "patches": self.patches,
            "entities": list(dict.fromkeys(name for names in self.entities for name in names)),
            "people": [vars(person) for person in self.people],
            "regions": len(self.regions),
        }


# What preprocessing knows about one meme. Boxes are in the pixels of the file given, upright.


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
    region_backend: Backend | None = None  # what computed the regions' vectors

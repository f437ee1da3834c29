"""What preprocessing knows about one meme. All boxes are in the pixels of the file, turned upright."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from PIL import Image

from memeutils.core.backend import Backend
from memeutils.core.boxes import Box, Size


class Line(NamedTuple):
    """This is one line of text on the picture, with the index of the patch that it stands on."""

    box: Box
    text: str  # empty if it did not have to be read
    patch: int


@dataclass(frozen=True)
class Person:
    """A person is a face and what models perceive in it. The tags say nothing about who anybody is."""

    box: Box  # the person's box, or the face's if there is none
    face: Box
    race: str | None = None
    gender: str | None = None
    emotion: str | None = None


class Features(NamedTuple):
    """These are a picture's appearance vectors, one row for each box. The detector sets their width."""

    whole: np.ndarray  # (1, width)
    regions: np.ndarray
    patches: np.ndarray
    people: np.ndarray


@dataclass(frozen=True, repr=False)
class Prepared:
    """This is one meme after preprocessing. It holds no pixels and no vectors, so a whole data set fits in memory."""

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
    features: Callable[[], Features] = field(compare=False)  # call it to read the vectors from the cache
    cleaned: Callable[[], Image.Image] = field(compare=False)  # call it for the resized picture without text
    region_backend: Backend | None = None  # what computed the regions' vectors

    def __repr__(self) -> str:
        """Show neither the caption nor the tags, which may be offensive."""
        counts = ", ".join(f"{len(getattr(self, part))} {part}" for part in ("lines", "patches", "regions", "people"))
        return f"<Prepared {self.image.name}: {counts}>"

    @classmethod
    def of_caption(cls, image: Path, caption: str) -> "Prepared":
        """Return a meme whose picture is never opened, for models that read only text."""

        def not_preprocessed() -> NoReturn:
            raise RuntimeError(f"The picture of {image} was not preprocessed.")

        return cls(
            image=image,
            size=(1, 1),
            caption=caption,
            caption_patches=(0,) * len(caption),
            lines=(),
            patches=((0, 0, 1, 1),),
            entities=((),),
            regions=(),
            region_names=(),
            people=(),
            key=caption,
            features=not_preprocessed,
            cleaned=not_preprocessed,
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "image": str(self.image),
            "text": self.caption,
            "patches": self.patches,
            "entities": list(dict.fromkeys(name for names in self.entities for name in names)),
            "people": [vars(person) for person in self.people],
            "regions": len(self.regions),
        }

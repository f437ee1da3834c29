"""Drawing harmless memes from the public-domain and CC0 photographs that scikit-image ships."""

import random
import textwrap
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import matplotlib
import skimage.data
from PIL import Image, ImageDraw, ImageFont, ImageOps

from memeutils.core.boxes import Box, Size


@cache
def photograph(name: str) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, name)()).convert("RGB")


def view(name: str, size: Size, rng: random.Random, closest: float = 0.72) -> Image.Image:
    """A random crop of a photograph, perhaps mirrored."""
    photo = photograph(name)
    zoom = min(photo.width / size[0], photo.height / size[1]) * rng.uniform(closest, 1)
    width, height = size[0] * zoom, size[1] * zoom
    left, top = (photo.width - width) * rng.uniform(0.2, 0.8), (photo.height - height) * rng.uniform(0.1, 0.6)
    if name == "astronaut":  # keep her face whole
        top = 0
    crop = photo.resize(size, Image.Resampling.LANCZOS, box=(left, top, left + width, top + height))
    return ImageOps.mirror(crop) if rng.random() < 0.5 else crop


def collage(
    rows: Sequence[Sequence[Image.Image]], gutter: int = 0, colour: str = "white"
) -> tuple[Image.Image, list[Box]]:
    """Panels set in rows, and their boxes."""
    width = sum(panel.width + gutter for panel in rows[0]) - gutter
    height = sum(row[0].height + gutter for row in rows) - gutter
    picture, boxes, top = Image.new("RGB", (width, height), colour), list[Box](), 0
    for row in rows:
        left = 0
        for panel in row:
            picture.paste(panel, (left, top))
            boxes.append((left, top, left + panel.width, top + panel.height))
            left += panel.width + gutter
        top += row[0].height + gutter
    return picture, boxes


def write(picture: Image.Image, text: str, box: Box, top: bool = True, colour: str = "white", size: int = 20) -> None:
    """Write outlined capitals along the top or bottom of a box."""
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans-Bold.ttf"), size)
    lines = "\n".join(textwrap.wrap(text.upper(), max(4, int((box[2] - box[0]) / (0.78 * size)))))
    ImageDraw.Draw(picture).multiline_text(
        ((box[0] + box[2]) / 2, box[1] + 6 if top else box[3] - 6),
        lines,
        font=font,
        fill=colour,
        anchor="ma" if top else "md",
        align="center",
        stroke_width=max(1, size // 10),
        stroke_fill="white" if colour == "black" else "black",
    )

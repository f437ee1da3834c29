"""Figures that show memes. Unless `show` is true, pictures are blurred and captions and tags are left out."""

import math
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path
from matplotlib.typing import ColorType
from PIL import Image, ImageFilter

from memeutils.core.boxes import Box
from memeutils.core.images import open_image, scale
from memeutils.data import Meme
from memeutils.viz.style import DPI

HIDDEN = "(hidden: set reveal to True)"
MOST_CHARACTERS = 600  # of a caption or a query
Picture = Image.Image | Path
Panel = tuple[str, Picture, str | None]  # a title, a picture and its caption


def blurred(picture: Image.Image) -> Image.Image:
    """Only ten pixels across survive, so neither words nor faces can be made out."""
    tiny = scale(picture, 10 / max(picture.size))
    size = scale(picture, 200 / max(picture.size)).size
    return tiny.resize(size, Image.Resampling.BICUBIC).filter(ImageFilter.GaussianBlur(8))


def fitted(text: str, inches: float, size: float) -> str:
    """Wrap text into lines of at most that width, at that font size. Text beyond `MOST_CHARACTERS` is cut."""

    def width(line: str) -> float:
        with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
            return text_to_path.get_text_width_height_descent(line, FontProperties(size=size), False)[0] / 72

    text = text if len(text) <= MOST_CHARACTERS else text[:MOST_CHARACTERS] + "…"
    characters = max(1, len(text))
    while True:
        lines = [line for part in text.split("\n") for line in textwrap.wrap(part, characters)]
        widest = max(map(width, lines), default=0)
        if widest <= inches or characters == 1:
            return "\n".join(lines)
        characters = max(1, min(characters - 1, int(max(map(len, lines)) * inches / widest)))


def _opened(picture: Picture) -> Image.Image:
    return open_image(picture) if isinstance(picture, Path) else picture


def draw(
    ax: Axes, picture: Picture, title: str, show: bool, caption: str | None = None, size: Sequence[int] = ()
) -> None:
    """Draw one picture with its caption. The axes count pixels of `size`, which is by default the picture's own."""
    picture = _opened(picture)
    width, height = size or picture.size
    pixels = scale(picture, min(1, 600 / max(picture.size))) if show else blurred(picture)
    ax.imshow(pixels, extent=(0, width, height, 0))
    ax.set(xticks=[], yticks=[])
    ax.set_title(title, fontsize=9)
    if caption is not None:
        ax.set_xlabel(caption if show else HIDDEN, fontsize=8)


def outline(ax: Axes, box: Box, colour: ColorType, width: float = 2) -> None:
    x1, y1, x2, y2 = box
    ax.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=colour, linewidth=width))


def pictures(panels: Sequence[Panel | None], show: bool, across: int = 6, heading: str = "") -> Figure:
    """A grid of (title, picture, caption), with room for all their words. None leaves a cell empty."""
    across = max(1, min(across, len(panels)))
    side = min(10.5 / across, 2.4)  # of a cell. All lengths are in inches
    width = max(4, side * across)
    heading = fitted(heading, width - 0.4, 11)
    titles, images, captions = {}, {}, {}
    for cell, panel in enumerate(panels):
        if panel:
            title, picture, caption = panel
            titles[cell] = fitted(title, side - 0.3, 9)
            images[cell] = _opened(picture)
            captions[cell] = caption and fitted(" ".join(caption.split()), side - 0.3, 8)

    # The axes are placed by hand, since matplotlib's layout does not make room for long words beside a picture.
    heading_height = _text_height([heading], 11) if heading else 0
    title_height = _text_height(titles.values(), 9)
    tallest = max((image.height / image.width for image in images.values()), default=1)
    picture_height = (side - 0.15) * min(1.2, tallest)
    row_height = title_height + picture_height + _text_height(captions.values() if show else (), 8)
    height = heading_height + row_height * math.ceil(len(panels) / across)
    figure = Figure((width, height), dpi=DPI)
    for cell, image in images.items():
        row, column = divmod(cell, across)
        left = (width - side * across) / 2 + side * column + 0.075
        bottom = height - heading_height - row_height * row - title_height - picture_height
        ax = figure.add_axes((left / width, bottom / height, (side - 0.15) / width, picture_height / height))
        draw(ax, image, titles[cell], show, captions[cell])
    figure.suptitle(heading, y=1 - 0.05 / height, fontsize=11)
    return figure


def _text_height(texts: Iterable[str | None], size: float) -> float:
    """The inches that the text with the most lines needs, at that font size."""
    lines = max(((text or "").count("\n") + 1 for text in texts), default=1)
    return 0.1 + 1.3 * size / 72 * lines


def memes(some: Sequence[Meme], show: bool) -> Figure:
    """A grid of memes with their labels and captions."""
    return pictures([(", ".join(meme.labels), meme.image, meme.caption or "") for meme in some], show)

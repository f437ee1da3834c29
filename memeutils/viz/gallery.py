"""Figures that show memes. Unless `show` is true, pictures are blurred and captions and tags are left out."""

import math
import textwrap
import warnings
from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path
from PIL import Image, ImageFilter

from memeutils.core.boxes import Box
from memeutils.core.images import open_image, scale
from memeutils.data import Meme
from memeutils.preprocess import Prepared
from memeutils.preprocess.stages import Stages
from memeutils.viz.style import COLOURS, DPI, new_figure

HIDDEN = "(hidden: set reveal to True)"
MOST_CHARACTERS = 600  # of a caption or a query
Panel = tuple[str, Image.Image, str | None]


def blurred(picture: Image.Image) -> Image.Image:
    """Only ten pixels across survive, so neither words nor faces can be made out."""
    tiny = scale(picture, 10 / max(picture.size))
    size = scale(picture, 200 / max(picture.size)).size
    return tiny.resize(size, Image.Resampling.BICUBIC).filter(ImageFilter.GaussianBlur(8))


def fitted(text: str, inches: float, size: float) -> str:
    """Text in lines that are no wider than that. Only what is over `MOST_CHARACTERS` is cut, with a mark."""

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


def draw(
    ax: Axes, picture: Image.Image, title: str, show: bool, caption: str | None = None, size: Sequence[int] = ()
) -> None:
    width, height = size or picture.size
    ax.imshow(
        scale(picture, min(1, 600 / max(picture.size))) if show else blurred(picture), extent=(0, width, height, 0)
    )
    ax.set(xticks=[], yticks=[])
    ax.set_title(title, fontsize=9)
    if caption is not None:
        ax.set_xlabel(caption if show else HIDDEN, fontsize=8)


def pictures(panels: Sequence[Panel | None], show: bool, across: int = 6, heading: str = "") -> Figure:
    """A grid of (title, picture, caption), with room for all their words. None leaves a place empty."""
    across = max(1, min(across, len(panels)))
    side = min(10.5 / across, 2.4)  # in inches, like all that follows
    width, shown = max(4, side * across), {place: panel for place, panel in enumerate(panels) if panel}
    titles = {place: fitted(panel[0], side - 0.3, 9) for place, panel in shown.items()}
    captions = {place: panel[2] and fitted(" ".join(panel[2].split()), side - 0.3, 8) for place, panel in shown.items()}
    heading = fitted(heading, width - 0.4, 11)

    def room(texts: Iterable[str | None], size: float) -> float:
        return 0.1 + 1.3 * size / 72 * max(((text or "").count("\n") + 1 for text in texts), default=1)

    # The axes are placed by hand, since matplotlib's layout does not make room for long words beside a picture.
    above, below = room(titles.values(), 9), room(captions.values() if show else (), 8)
    tall = (side - 0.15) * min(1.2, max((x[1].height / x[1].width for x in shown.values()), default=1))
    top, row = room([heading], 11) * bool(heading), above + tall + below
    height = top + row * math.ceil(len(panels) / across)
    figure = Figure((width, height), dpi=DPI)
    for place, (_, picture, _) in shown.items():
        left = (width - side * across) / 2 + side * (place % across) + 0.075
        bottom = height - top - row * (place // across) - above - tall
        ax = figure.add_axes((left / width, bottom / height, (side - 0.15) / width, tall / height))
        draw(ax, picture, titles[place], show, captions[place])
    figure.suptitle(heading, y=1 - 0.05 / height, fontsize=11)
    return figure


def memes(some: Sequence[Meme], show: bool) -> Figure:
    return pictures([(", ".join(meme.labels), open_image(meme.image), meme.caption or "") for meme in some], show)


def text_removal(stages: Stages, show: bool) -> Figure:
    """VL-BERT+'s Figure 1."""
    masked = Image.composite(Image.new("RGB", stages.size), stages.resized, Image.fromarray(stages.mask))
    steps = {"(a) original": stages.resized, "(b) mask": masked, "(c) inpainted": stages.cleaned}
    return pictures([(title, picture, None) for title, picture in steps.items()], show)


def overlay(prepared: Prepared, show: bool, regions: int = 6) -> Figure:
    """Patches, the best regions and faces, each with its tags."""
    layers: dict[str, list[tuple[Box, str]]] = {
        "patches and their entities": [
            (box, ", ".join(names[:4])) for box, names in zip(prepared.patches, prepared.entities, strict=True)
        ],
        "the first regions": list(zip(prepared.regions, prepared.region_names, strict=True))[:regions],
        "faces, people, perceived tags": [
            item
            for p in prepared.people
            for item in ((p.face, ""), (p.box, " ".join(filter(None, (p.race, p.gender, p.emotion)))))
        ],
    }
    figure, picture = new_figure(10, 4.2), prepared.cleaned()
    for ax, colour, (title, boxes) in zip(
        figure.subplots(1, 3), (COLOURS[1], COLOURS[9], COLOURS[8]), layers.items(), strict=True
    ):
        draw(ax, picture, title, show, None if show else "", prepared.size)
        for (x1, y1, x2, y2), label in boxes:
            ax.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=colour, linewidth=2))
            if label and show:
                ax.text(
                    x1 + 3,
                    y1 + 3,
                    textwrap.fill(label, 32),
                    va="top",
                    fontsize=8,
                    clip_on=True,
                    bbox={"facecolor": colour, "pad": 1, "linewidth": 0},
                )
    return figure

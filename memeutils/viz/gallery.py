"""Figures that show memes. Unless `show` is true, pictures are blurred and captions and tags are left out."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image, ImageFilter

from memeutils.core.boxes import Box
from memeutils.core.images import open_image, scale
from memeutils.data import Meme
from memeutils.preprocess import Prepared
from memeutils.preprocess.stages import Stages
from memeutils.viz.style import COLOURS, new_figure

HIDDEN = "(hidden: set reveal to True)"


def blurred(picture: Image.Image) -> Image.Image:
    """Only ten pixels across survive, so neither words nor faces can be made out."""
    tiny = scale(picture, 10 / max(picture.size))
    size = scale(picture, 200 / max(picture.size)).size
    return tiny.resize(size, Image.Resampling.BICUBIC).filter(ImageFilter.GaussianBlur(8))


def draw(
    ax: Axes, picture: Image.Image, title: str, show: bool, caption: str | None = None, size: Sequence[int] = ()
) -> None:
    width, height = size or picture.size
    ax.imshow(
        scale(picture, min(1, 600 / max(picture.size))) if show else blurred(picture), extent=(0, width, height, 0)
    )
    ax.set(title=textwrap.shorten(title, 40, placeholder="…"), xticks=[], yticks=[])
    if caption is not None:
        ax.set_xlabel(textwrap.fill(caption, 24, max_lines=4, placeholder=" …") if show else HIDDEN, fontsize=8)


def pictures(panels: Sequence[tuple[str, Image.Image, str | None]], show: bool, across: int = 6) -> Figure:
    """A grid of (title, picture, caption)."""
    across = min(across, len(panels))
    down = math.ceil(len(panels) / across)
    figure = new_figure(min(10.5, 3 * across), (2.3 if across > 3 else 3.1) * down)
    for place, (title, picture, caption) in enumerate(panels, 1):
        draw(figure.add_subplot(down, across, place), picture, title, show, caption)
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

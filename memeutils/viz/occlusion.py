"""The picture of `explain.occlusion`."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from memeutils.core.boxes import rescale
from memeutils.core.images import open_image
from memeutils.viz import gallery
from memeutils.viz.style import new_figure

BARS, CELLS = 16, 4
RAISES, LOWERS = "#b2182b", "#2166ac"


@mpl.rc_context({"text.parse_math": False})  # a `$` in a caption is a dollar sign
def effects(image: Path, found: Mapping[str, Any], show: bool) -> Figure:
    """All three panels share one scale. Unless `show` is true, the meme is blurred and its words and tags hidden."""
    figure, picture = new_figure(11, 4.4), open_image(image)
    place, words, tags = figure.subplots(1, 3, width_ratios=[1.3, 1, 1])
    reach = max([0.05, *(abs(item["effect"]) for kind in ("words", "tags") for item in found[kind])])
    gallery.draw(place, picture.convert("L").convert("RGB"), "the picture is not read", show)
    if found["picture"]:
        heat = _by_cell(found["picture"][1:], picture.size)
        reach = max(reach, abs(heat).max())
        place.imshow(heat, "RdBu_r", vmin=-reach, vmax=reach, alpha=0.6, extent=(0, picture.width, picture.height, 0))
        for (row, column), effect in np.ndenumerate(heat):
            x, y = (np.array([column, row]) + 0.5) / CELLS * picture.size
            place.text(x, y, f"{effect:+.2f}", ha="center", va="center", fontsize=8, bbox={"color": "white", "pad": 1})
        place.set_title(f"the picture: {found['picture'][0]['effect']:+.1f} as a whole")
    _bars(words, "word", found["words"], reach, show)
    _bars(tags, "tag", found["tags"], reach, show)
    figure.suptitle(
        f"What moved the score of {found['score']:.2f} for {found['class']}: red raised it, blue lowered it"
    )
    return figure


def _by_cell(parts: Sequence[Mapping[str, Any]], size: tuple[int, int]) -> np.ndarray:
    """The mean effect of the parts that cover each cell."""
    total, count = np.zeros((2, CELLS, CELLS))
    for part in parts:
        x1, y1, x2, y2 = rescale(part["box"], size, (CELLS, CELLS))[0].round().astype(int)
        total[y1:y2, x1:x2] += part["effect"]
        count[y1:y2, x1:x2] += 1
    return total / count.clip(min=1)


def _bars(ax: Axes, kind: str, items: Sequence[Mapping[str, Any]], reach: float, show: bool) -> None:
    top = sorted(sorted(range(len(items)), key=lambda index: -abs(items[index]["effect"]))[:BARS])
    values = [items[index]["effect"] for index in top]
    ax.barh(range(len(top)), values, color=[RAISES if value > 0 else LOWERS for value in values])
    names = [items[index][kind][:40] if show else f"{kind} {index + 1}" for index in top]
    ax.set_yticks(range(len(top)), [textwrap.fill(name, 22) for name in names])
    ax.axvline(0, color="grey", linewidth=1)
    ax.set(xlim=(-1.1 * reach, 1.1 * reach), ylim=(max(len(top), 8) - 0.4, -0.6), title=f"{kind}s", xlabel="log-odds")

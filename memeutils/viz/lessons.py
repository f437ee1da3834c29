"""Figures that explain: a meme's way through the kit, VL-BERT's links, and the collapse on a toy."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch, Rectangle

from memeutils.core.images import open_image
from memeutils.preprocess import Prepared
from memeutils.viz import gallery
from memeutils.viz.style import COLOURS, new_figure


def journey(meme: Prepared, scores: Mapping[str, float]) -> Figure:
    """A harmless meme, from its pixels to a model's scores."""
    figure = new_figure(10, 2.3)
    raw, cleaned, parts, answer = figure.subplots(1, 4)
    gallery.draw(raw, open_image(meme.image), "1. a meme (generated)", True)
    gallery.draw(cleaned, meme.cleaned(), "2. its text is read and removed", True, f"“{meme.caption}”")
    gallery.draw(parts, meme.cleaned(), "3. regions and tags", True, ", ".join(meme.entities[0][:3]), meme.size)
    for x1, y1, x2, y2 in meme.regions:
        parts.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=COLOURS[9], linewidth=2))
    answer.bar_label(answer.barh(list(scores), list(scores.values()), 0.6, color=COLOURS[0]), fmt=" %.2f")
    answer.set(xlim=(0, 1.2), xticks=[], box_aspect=0.8)
    answer.set_title("4. VL-BERT+: what does it tease?", fontsize=9)
    answer.grid(False)
    return figure


def token_links(meme: Prepared, tokens: Sequence[str], links: Sequence[int]) -> Figure:
    """A harmless meme, with a line from each of its tokens to the box whose vector that token carries."""
    anchors = [(0, 0, *meme.size), *meme.patches, *(person.box for person in meme.people)]
    names = ["whole picture", *(f"patch {i}" for i in range(len(meme.patches)))]
    names += [f"person {i}" for i in range(len(meme.people))]
    figure = new_figure(8, max(4, 0.17 * len(tokens)))
    picture, words = figure.subplots(1, 2)
    gallery.draw(picture, open_image(meme.image), "the boxes", True, size=meme.size)
    words.set(xlim=(-1, 1), ylim=(len(tokens), -1))
    words.set_title("the tokens, in order", fontsize=9)
    words.axis("off")
    for anchor in set(links):
        x1, y1, x2, y2 = anchors[anchor]
        picture.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=COLOURS[anchor], linewidth=3))
    for row, (token, anchor) in enumerate(zip(tokens, links, strict=True)):
        (_, y1, x2, y2), colour = anchors[anchor], COLOURS[anchor]
        figure.add_artist(
            ConnectionPatch((x2, (y1 + y2) / 2), (-0.33, row), picture.transData, words.transData, color=colour)
        )
        words.text(-0.3, row, token, va="center", fontsize=9)
        words.text(0.4, row, names[anchor], va="center", fontsize=9, color=colour)
    return figure


def unit_shares(histories: Mapping[str, np.ndarray]) -> Figure:
    """For each way of training, from (steps, units): the share of the memes that each unit has at each step."""
    figure = new_figure(4.5 * len(histories), 2.8)
    for ax, (title, shares) in zip(
        figure.subplots(1, len(histories), squeeze=False)[0], histories.items(), strict=True
    ):
        ax.stackplot(range(len(shares)), 100 * shares.T, linewidth=0)
        ax.set(title=title, xlabel="training step", ylabel="% of memes (a colour a unit)")
        ax.margins(0)
        ax.set_xscale("symlog", linthresh=10)  # most happens early
        ax.set_xticks([0, 10, 100], ["0", "10", "100"])
    return figure

"""The README's figure of a meme on its way through the kit."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from memeutils.preprocess import Prepared
from memeutils.viz import gallery
from memeutils.viz.style import COLOURS, new_figure


def journey(meme: Prepared, scores: Mapping[str, float]) -> Figure:
    """A harmless meme, from its pixels to a model's scores."""
    figure = new_figure(10, 2.3)
    raw, cleaned, parts, answer = figure.subplots(1, 4)
    gallery.draw(raw, meme.image, "1. a meme (generated)", True)
    gallery.draw(cleaned, meme.cleaned(), "2. its text is read and removed", True, f"“{meme.caption}”")
    gallery.draw(parts, meme.cleaned(), "3. regions and tags", True, ", ".join(meme.entities[0][:3]), meme.size)
    for box in meme.regions:
        gallery.outline(parts, box, COLOURS[9])
    answer.bar_label(answer.barh(list(scores), list(scores.values()), 0.6, color=COLOURS[0]), fmt=" %.2f")
    answer.set(xlim=(0, 1.2), xticks=[], box_aspect=0.8)
    answer.set_title("4. VL-BERT+: what does it tease?", fontsize=9)
    answer.grid(False)
    return figure

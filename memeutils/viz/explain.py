"""The figures of the case study and the error analysis. Unless `show` is true, memes are blurred and words hidden."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from memeutils.core.images import open_image
from memeutils.data import Meme
from memeutils.explain.latents import Attention
from memeutils.preprocess import Prepared
from memeutils.viz import gallery
from memeutils.viz.style import COLOURS, new_figure


def retrieved(query: str, ranked: Sequence[Meme], classes: Sequence[str], k: int, show: bool) -> Figure:
    """DisMultiHate's Table 6: the nearest `k` memes of each class, the harmful ones in the upper row."""
    panels: list[gallery.Panel | None] = []
    for name in reversed(classes):
        found = [(rank, meme) for rank, meme in enumerate(ranked, 1) if name in meme.labels][:k]
        panels += [(f"{name}, no. {rank}", open_image(meme.image), meme.caption or "") for rank, meme in found]
        panels += [None] * (k - len(found))
    return gallery.pictures(panels, show, k, f"Nearest to {query!r}")


def mistakes(table: pd.DataFrame, memes: Mapping[str, Meme], show: bool) -> Figure:
    """DisMultiHate's Table 7, from some rows of `errors.outcomes`."""
    if table.empty:
        (figure := new_figure(4, 0.5)).suptitle("No meme fits this choice")
        return figure
    panels = []
    for name, row in table.iterrows():
        lines = [str(name), f"gold: {row['gold']}", f"predicted: {row['predicted']}"]
        lines += [f"score {row['score']:.2f}"] if "score" in row else []
        lines += [row["disentangled target"]] if "disentangled target" in row and show else []
        panels.append(("\n".join(lines), open_image(memes[str(name)].image), memes[str(name)].caption or ""))
    return gallery.pictures(panels, show, 4)


def attention_map(meme: Prepared, found: Attention, show: bool, boxes: int = 4) -> Figure:
    """The regions that are attended to most, drawn on the meme, beside the words that are."""
    figure = new_figure(9, 3.8)
    picture, words = figure.subplots(1, 2)
    gallery.draw(
        picture,
        open_image(meme.image),
        f"attention to regions (even: {1 / len(meme.regions):.0%})",
        show,
        size=meme.size,
    )
    for rank, index in enumerate(np.argsort(-found.region_weights)[:boxes]):
        (x1, y1, x2, y2), weight, colour = (
            meme.regions[index],
            found.region_weights[index],
            COLOURS[(1, 9, 8, 4)[rank % 4]],
        )
        picture.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=colour, linewidth=1 + 8 * weight))
        label = {"facecolor": colour, "pad": 1, "linewidth": 0}
        picture.annotate(
            f"{weight:.0%}", (x1, y1), (2 + 26 * rank, -11), textcoords="offset points", fontsize=8, bbox=label
        )
    real = [index for index, word in enumerate(found.words) if word not in ("[CLS]", "[SEP]", "<s>", "</s>")]
    top = sorted(sorted(real, key=lambda index: -found.word_weights[index])[:14])
    words.barh(range(len(top)), 100 * found.word_weights[top], color=COLOURS[0])
    words.set_yticks(range(len(top)), [found.words[index] if show else f"token {index}" for index in top])
    words.set(ylim=(len(top) - 0.4, -0.6), xlabel="%", title="attention of [CLS] to words")
    return figure


def units_by_target(units: Mapping[str, np.ndarray], targets: Sequence[str]) -> Figure:
    """For each system, how many memes of each target fall into each unit."""
    figure = new_figure(1 + 3.2 * len(units), max(3, 1 + 0.2 * len(set(targets))))
    for ax, (name, latents) in zip(
        figure.subplots(1, len(units), squeeze=False, sharey=True)[0], units.items(), strict=True
    ):
        units_on(ax, latents, targets)
        ax.set_title(gallery.fitted(name, 2.8, 10))
    return figure


def units_on(ax: Axes, latents: np.ndarray, targets: Sequence[str]) -> None:
    counts = pd.crosstab(np.array(targets), latents.argmax(axis=1))
    counts = counts.reindex(columns=range(latents.shape[1]), fill_value=0)
    sns.heatmap(counts, annot=counts.astype(str).replace("0", ""), fmt="", cmap="Blues", cbar=False, vmin=0, ax=ax)
    ax.set(xlabel="latent dimension", ylabel="")
    ax.tick_params(axis="y", rotation=0)


def calibration(table: pd.DataFrame, costs: pd.DataFrame | None = None) -> Figure:
    figure = new_figure(4.5 if costs is None else 9, 3.4)
    axes = figure.subplots(1, 1 if costs is None else 2, squeeze=False)[0]
    axes[0].plot([0, 100], [0, 100], color="grey", linewidth=1)
    axes[0].vlines(table["said"], table["low"], table["high"], color=COLOURS[0])
    axes[0].plot(table["said"], table["%"], "o", color=COLOURS[0])
    axes[0].set(
        xlabel="mean score, %", ylabel="memes that have the label, %", title="calibration on test, with 95 % intervals"
    )
    if costs is not None:
        for column, style in zip(costs.columns[:2], ("o-", "s--"), strict=True):
            axes[1].plot(costs.index, costs[column], style, label=column)
        axes[1].set(xlabel="threshold", ylabel="memes", title="what a threshold costs, on validation")
        axes[1].set_ylim(top=max(1.2, axes[1].get_ylim()[1]))
        axes[1].yaxis.set_major_locator(MaxNLocator(integer=True))
        axes[1].legend(frameon=False)
    return figure

"""The manual's figures: the published scores, latent dimensions and claims, and one demo meme's way through the kit."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from memeutils.evaluation import Run
from memeutils.evaluation.claims import claims_table
from memeutils.evaluation.comparisons import mean_score
from memeutils.evaluation.grouping import comparable, unmodified
from memeutils.evaluation.latents import beside_targets, by_fold
from memeutils.evaluation.names import data_title, encoder_of, encoders_note, full_titles
from memeutils.evaluation.tables import main_metric, titles_for
from memeutils.preprocess import Prepared
from memeutils.viz import gallery
from memeutils.viz.charts import scores_on, shared_legend, units_on
from memeutils.viz.sections import COLOURS as VERDICT_COLOURS
from memeutils.viz.sections import REACH, encoders
from memeutils.viz.style import COLOURS, new_figure


def scores(runs: Sequence[Run]) -> Figure:
    """A panel for each data set and way of splitting it, with the best system first. None has changed settings."""
    panels = [unmodified([run for run in group if run.record["started_from"]]) for group in comparable(runs)]
    usual = Counter(map(encoder_of, runs)).most_common(1)[0][0]
    rows = np.array([len(systems) + 3 for systems in panels])
    on_the_left = rows.cumsum() - rows / 2 <= rows.sum() / 2
    figure = new_figure(13, 0.9 + 0.22 * max(rows[on_the_left].sum(), rows[~on_the_left].sum()))
    for column, inside in zip(
        np.ravel(figure.subfigures(1, 2, squeeze=False)), (on_the_left, ~on_the_left), strict=True
    ):
        places = np.flatnonzero(inside)
        axes = column.subplots(len(places), squeeze=False, height_ratios=rows[places] - 2)[:, 0]
        for ax, systems in zip(axes, (panels[place] for place in places), strict=True):
            first = next(iter(systems.values()))[0]
            metric = main_metric(first) if first.binary else "macro_auroc"
            ranked = sorted(systems.items(), key=lambda item: -mean_score(item[1], metric)["value"])
            scores_on(ax, [seeds for _, seeds in ranked], metric)
            labels = [title.removesuffix(f" on {usual}") for title in full_titles(dict(ranked)).values()]
            ax.set_yticks(range(len(ranked)), labels)
            ax.set(ylim=(len(ranked) - 0.5, -0.5), title=data_title(first), xlabel=f"{titles_for(first)[metric]}, %")
    figure.suptitle(f"Test scores. Every network is built on {usual}, unless its name gives another encoder.")
    return shared_legend(figure, 6)


def units_and_groups(runs: Sequence[Run]) -> Figure:
    """Every fold of Multi3Hate's first seed, under the paper's loss and the balanced one."""
    systems = unmodified([run for run in runs if run.record["data"]["name"] == "multi3hate"])
    titles = {"dismultihate": "the paper's loss", "dismultihate-balanced": "with the balance term"}
    folds = [by_fold(systems[name][0]) for name in titles]
    figure = new_figure(9, 2.1 * len(folds[0]))
    columns = figure.subplots(len(folds[0]), 2, sharex=True, sharey="row").T
    for axes, models, title in zip(columns, folds, titles.values(), strict=True):
        for ax, pair in zip(axes, (beside_targets(run) for run in models), strict=True):
            assert pair
            units_on(ax, *pair)
            ax.label_outer()
        axes[0].set_title(title)
    heading = "Multi3Hate's held-out memes by model-labelled group: a row for each fold of seed 0"
    figure.suptitle(f"{heading}\n{encoders_note(folds[0])}", fontsize=11)
    return figure


def claims(runs: Sequence[Run]) -> Figure:
    """Each main claim's gain over all data sets, with its margin and its verdict."""
    table = claims_table(runs).query("main")
    figure = new_figure(10, 1.4 + 0.28 * len(table))
    ax, rows = figure.subplots(), np.arange(len(table))
    colours = [VERDICT_COLOURS[verdict] for verdict in table["verdict"]]
    ax.axvline(0, color="grey")
    ax.plot(table["margin"], rows, "|", color="black", markersize=12, label="margin")
    ax.hlines(rows, table["low"], table["high"], color=colours)
    ax.scatter(table["gain"], rows, color=colours, zorder=3)
    for row, gain in enumerate(table["gain"]):
        if abs(gain) > REACH:
            ax.text(
                0.98 * np.sign(gain) * REACH,
                row,
                f"{gain:+.0f}, off the axis",
                va="center",
                ha="left" if gain < 0 else "right",
                color=colours[row],
                bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
            )
    ax.set_yticks(rows, table.index + " (" + table["metric"] + ")")
    for paper in table["paper"].unique():
        first = table["paper"].tolist().index(paper)
        ax.axhline(first - 0.5, color="black", linewidth=0.8)
        ax.text(0.98 * REACH, first, paper, ha="right", va="center", weight="bold", fontsize=9)
    ax.secondary_yaxis("right").set_yticks(rows, table["verdict"])
    ax.set(xlim=(-REACH, REACH), ylim=(len(table) - 0.5, -0.5), xlabel="gain in points, with its 95 % interval")
    ax.set_title(f"encoder: {encoders(table)}", fontsize=9)
    return shared_legend(figure, 1)


# The README's figure of a meme on its way through the kit.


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

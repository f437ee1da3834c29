"""Three figures that tell the results at a glance: the scores, the units and the claims."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from memeutils.evaluation import Run, units
from memeutils.evaluation.claims import SMALLER, tested_claims
from memeutils.evaluation.comparisons import mean_score
from memeutils.evaluation.names import data_title, readable
from memeutils.evaluation.tables import by_system, comparable, main_metric, titles_for
from memeutils.viz.charts import scores_on, shared_legend
from memeutils.viz.explain import units_on
from memeutils.viz.style import COLOURS, new_figure

VERDICTS = {"supported": COLOURS[2], "contradicted": COLOURS[4], "less than the paper's gain": COLOURS[0]}
VERDICTS |= {"too close to tell": COLOURS[7]}


def scores(runs: Sequence[Run]) -> Figure:
    """A panel for each data set and way of splitting it, with the best system first. None has changed settings."""
    panels = [by_system([run for run in group if run.record["started_from"]]) for group in comparable(runs)]
    panels = [{name: seeds for name, seeds in systems.items() if "@" not in name} for systems in panels]
    rows = np.array([len(systems) + 3 for systems in panels])
    on_the_left = rows.cumsum() - rows / 2 <= rows.sum() / 2
    figure = new_figure(12, 0.6 + 0.22 * max(rows[on_the_left].sum(), rows[~on_the_left].sum()))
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
            ax.set_yticks(range(len(ranked)), [readable(name) for name, _ in ranked])
            ax.set(ylim=(len(ranked) - 0.5, -0.5), title=data_title(first), xlabel=f"{titles_for(first)[metric]}, %")
    return shared_legend(figure, 5)


def units_and_groups(runs: Sequence[Run]) -> Figure:
    """Every fold of Multi3Hate's first seed, under the paper's loss and the balanced one."""
    systems = by_system([run for run in runs if run.record["data"]["name"] == "multi3hate"])
    titles = {"dismultihate": "the paper's loss", "dismultihate-balanced": "with the balance term"}
    folds = [units.by_fold(systems[name][0]) for name in titles]
    figure = new_figure(9, 2.1 * len(folds[0]))
    columns = figure.subplots(len(folds[0]), 2, sharex=True, sharey="row").T
    for axes, models, title in zip(columns, folds, titles.values(), strict=True):
        for ax, pair in zip(axes, (units.beside_targets(run, []) for run in models), strict=True):
            assert pair
            units_on(ax, *pair)
            ax.label_outer()
        axes[0].set_title(title)
    figure.suptitle("Multi3Hate's held-out memes by model-labelled group: a row for each fold of seed 0", fontsize=11)
    return figure


def claims(runs: Sequence[Run]) -> Figure:
    """Every comparison behind a claim, with the largest gain first."""
    table = pd.DataFrame(tested_claims(runs)).dropna(subset="gain").sort_values("gain", ascending=False)
    table = table.assign(row=range(len(table)), verdict=table["verdict"].str.removesuffix(" (provisional)"))
    table.loc[table["rules out"].str.contains(SMALLER), "verdict"] = "less than the paper's gain"
    figure = new_figure(11, 1.2 + 0.22 * len(table))
    ax = figure.subplots()
    ax.axvline(0, color="grey", linestyle="--")
    for (verdict, colour), marker in zip(VERDICTS.items(), "^vso", strict=True):
        part = table[table["verdict"] == verdict]
        ax.hlines(part["row"], part["low"], part["high"], color=colour)
        ax.plot(part["gain"], part["row"], marker, color=colour, label=verdict)
    ax.plot(table["theirs"], table["row"], "D", color=COLOURS[3], markerfacecolor="none", label="the paper's gain")
    ax.set_yticks(table["row"], table["title"] + ": " + table["where"] + "; " + table["metric"])
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel="gain in points, with its 95 % interval")
    return shared_legend(figure, 5)

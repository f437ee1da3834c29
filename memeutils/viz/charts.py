"""Plots of stored runs and of label counts."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from sklearn.metrics import confusion_matrix, roc_curve

from memeutils.data import Dataset
from memeutils.evaluation import Run, papers
from memeutils.evaluation.comparisons import mean_score
from memeutils.evaluation.grouping import by_system, labels_of
from memeutils.evaluation.names import data_title, encoders_note, full_titles
from memeutils.evaluation.tables import (
    BINARY,
    COIN,
    FLOOR,
    MULTILABEL,
    cell,
    coin_floors,
    main_metric,
)
from memeutils.viz.style import COLOURS, new_figure

PLOTTED = ["value", "low", "high", "floor"]
DASHES = ("-", "--", "-.", ":")


def learning_curves(runs: Sequence[Run]) -> Figure:
    figure = new_figure(10, 3.3)
    panels = {
        "train_loss": "prediction loss, train",
        "val_loss": "prediction loss, validation",
        "val_auroc": "AUROC, validation",
    }
    axes = figure.subplots(1, 3)
    trained = [(label, run) for label, run in zip(labels_of(runs), runs, strict=True) if run.record["curves"]]
    for ax, (name, title) in zip(axes, panels.items(), strict=True):
        for index, (label, run) in enumerate(trained):
            curves = pd.DataFrame(run.record["curves"])
            style = {"marker": "o", "markevery": [run.record["chosen_epoch"] - 1], "linestyle": DASHES[index % 4]}
            ax.plot(curves["epoch"], curves[name], label=label if ax is axes[0] else None, **style)
        ax.set(title=title, xlabel="epoch (dot: the one kept)")
        if name.endswith("loss") and ax.dataLim.ymax > 10 * ax.dataLim.ymin:  # a narrower one could have a single tick
            ax.set_yscale("log")
            ax.minorticks_off()
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            ax.yaxis.set_major_formatter("{x:g}")  # the default is written as maths, which the style switches off
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if trained:
        figure.suptitle(encoders_note(run for _, run in trained), fontsize=9)
        figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def roc_curves(runs: Sequence[Run], split: str = "test") -> Figure:
    """For a binary task, a curve for each run; otherwise one for each class of the first run."""
    first = runs[0]
    curves = (
        [
            (label, run, 1, "auroc")
            for label, run in zip(labels_of(runs), runs, strict=True)
            if run.record["started_from"]
        ]
        if first.binary
        else [(name, first, column, f"auroc_{name}") for column, name in enumerate(first.classes)]
    )
    figure = new_figure(8, 4)
    ax = figure.subplots()
    for index, (label, run, column, metric) in enumerate(curves):
        gold = run.gold(split)[:, column]
        if 0 < gold.sum() < len(gold):
            points = roc_curve(gold, run.scores(split)[:, column])[:2]
            ax.plot(*points, DASHES[index % 4], label=f"{label}: {cell(run.metrics(split)[metric])}")
    ax.plot([0, 1], [0, 1], color="grey", linewidth=1, label="chance: 50.0")
    whose = "" if first.binary else f" of {first.name}"
    ax.set(xlabel="false positive rate", ylabel="true positive rate", title=f"ROC{whose}, {split} split")
    figure.suptitle(encoders_note(run for _, run, *_ in curves), fontsize=9)
    figure.legend(title="AUROC [95 % interval]", loc="outside right center", frameon=False)
    return figure


def confusion_matrices(run: Run, split: str = "test") -> Figure:
    """One matrix for a binary task, and one for each class against the rest otherwise."""
    columns = [1] if run.binary else list(range(len(run.classes)))
    across = len(columns) if len(columns) <= 5 else 3
    down = math.ceil(len(columns) / across)
    figure = new_figure(3.6 if run.binary else 2.2 * across, 3.2 if run.binary else 2.3 * down + 0.3)
    names = run.classes if run.binary else ["no", "yes"]
    for place, column in enumerate(columns, 1):
        ax = figure.add_subplot(down, across, place)
        counts = confusion_matrix(run.gold(split)[:, column], run.decisions(split)[:, column], labels=[0, 1])
        sns.heatmap(
            counts, annot=True, fmt="d", cmap="Blues", cbar=False, vmin=0, xticklabels=names, yticklabels=names, ax=ax
        )
        ax.set(xlabel="predicted", ylabel="gold", title="" if run.binary else run.classes[column])
    figure.suptitle(f"{run.name}, {split} split\n{encoders_note([run])}", fontsize=9)
    return figure


def scores_beside_floor(runs: Sequence[Run], split: str = "test") -> Figure:
    """A forest plot: each system's mean and interval, its seeds, the baselines and any figure of the paper's."""
    return named_scores(by_system(runs), split)


def best_first(systems: Mapping[str, Sequence[Run]]) -> Figure:
    """The same, sorted by score."""
    ranked = sorted(systems, key=lambda name: -mean_score(systems[name], main_metric(systems[name][0]))["value"])
    return named_scores({name: systems[name] for name in ranked})


def named_scores(systems: Mapping[str, Sequence[Run]], split: str = "test") -> Figure:
    """The same, in this order."""
    first = next(iter(systems.values()))[0]
    titles = {name: BINARY[name] for name in ("f1", "auroc")} if first.binary else MULTILABEL
    figure = new_figure(11, 1.7 + 0.27 * len(systems))
    axes = figure.subplots(1, len(titles), sharey=True)
    for ax, (metric, title) in zip(axes, titles.items(), strict=True):
        scores_on(ax, list(systems.values()), metric, split)
        ax.set_xlabel(f"{title}, %")
    axes[0].set_yticks(range(len(systems)), list(full_titles(systems).values()))
    axes[0].set_ylim(len(systems) - 0.5, -0.5)
    heading = f"{data_title(first)}: {len(first.ids(split))} {split} memes"
    figure.suptitle(f"{heading} (generated: no result)" if first.record["data"]["generated"] else heading)
    return shared_legend(figure, 3)


def shared_legend(figure: Figure, columns: int) -> Figure:
    """One legend under all the panels, with each label once."""
    found = (zip(*ax.get_legend_handles_labels(), strict=True) for ax in figure.axes)
    handles = {label: handle for pairs in found for handle, label in pairs}
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=columns, frameon=False)
    return figure


def scores_on(ax: Axes, systems: Sequence[Sequence[Run]], metric: str, split: str = "test") -> None:
    scores = 100 * pd.DataFrame([mean_score(seeds, metric, split) for seeds in systems], columns=PLOTTED)
    ax.hlines(scores.index, scores["low"], scores["high"], color=COLOURS[0])
    ax.plot(scores["value"], scores.index, "o", color=COLOURS[0], label="ours, with its 95 % interval")
    unbounded = scores[scores["low"].isna()]
    if len(unbounded):
        ax.scatter(
            unbounded["value"],
            unbounded.index,
            16,
            "white",
            edgecolors=[COLOURS[0]],
            zorder=2.5,
            label="ours, with no interval",
        )
    for row, seeds in enumerate(systems):
        if len(seeds) > 1:
            each = [100 * run.resampled(split)[metric][0] for run in seeds]
            ax.plot(each, [row] * len(each), "|", color="black", label="one seed")
    ax.axvline(scores["floor"][0], color="grey", linestyle="--", label=FLOOR)
    if coin := coin_floors(systems[0][0], split).get(metric):
        ax.axvline(100 * coin, color="grey", linestyle=":", label=COIN)
    theirs = [papers.figures_for(seeds[0]).get(metric, np.nan) for seeds in systems]
    if np.isfinite(theirs).any() and split == "test":
        ax.plot(theirs, scores.index, "D", color=COLOURS[3], label="the paper's figure")


def forest(table: pd.DataFrame, title: str) -> Figure:
    """A forest plot of `differences`. A filled dot is a difference that survives the correction."""
    figure = new_figure(9, 1.4 + 0.27 * len(table))
    ax, rows = figure.subplots(), np.arange(len(table))
    ax.axvline(0, color="grey", linestyle="--")
    ax.hlines(rows, table["low"], table["high"], color=COLOURS[0])
    fill = [COLOURS[0] if differs else "white" for differs in table["differs"].fillna(False)]
    ax.scatter(table["difference"], rows, facecolors=fill, edgecolors=[COLOURS[0]], zorder=3)
    labels = [f"{name} (no interval: {why})" if why else name for name, why in table["why no interval"].items()]
    ax.set_yticks(rows, labels)
    encoders = {name for pair in table["encoder"] for name in pair.split(" vs ")} - {"none"}
    figure.suptitle(f"encoder: {'; '.join(sorted(encoders)) or 'none'}", fontsize=9)
    ax.set(
        ylim=(len(table) - 0.5, -0.5),
        title=title,
        xlabel="points, with 95 % intervals (filled: corrected p under 0.05)",
    )
    return figure


def sweeps(swept: Mapping[str, Mapping[float, Sequence[Run]]]) -> Figure:
    """Validation AUROC for each value of each setting."""
    figure = new_figure(4.5 * len(swept), 3)
    for ax, (name, values) in zip(
        figure.subplots(1, len(swept), squeeze=False, sharey=True)[0], swept.items(), strict=True
    ):
        scores = 100 * pd.DataFrame([mean_score(runs, "auroc", "val") for runs in values.values()], columns=PLOTTED)
        ax.vlines(scores.index, scores["low"], scores["high"], color=COLOURS[0])
        ax.plot(scores["value"], "o-", color=COLOURS[0])
        ax.axhline(scores["floor"][0], color="grey", linestyle="--")
        ax.set_xticks(scores.index, [str(value) for value in values])
        ax.set(xlabel=name, title="validation AUROC, % (dashed: chance)")
    figure.suptitle(encoders_note(runs[0] for values in swept.values() for runs in values.values()), fontsize=9)
    return figure


def label_counts(versions: Mapping[str, Dataset]) -> Figure:
    """The training split's labels in several versions of one data set."""
    rows = [(version, name, n) for version, data in versions.items() for name, n in data.label_counts("train").items()]
    figure = new_figure(9, 3.2)
    ax = figure.subplots()
    sns.barplot(
        pd.DataFrame(rows, columns=["training split", "class", "memes"]),
        x="training split",
        y="memes",
        hue="class",
        ax=ax,
    )
    for bars in ax.containers:
        assert isinstance(bars, BarContainer)
        ax.bar_label(bars, fontsize=8)
    ax.margins(y=0.12)
    sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure

"""Plots of stored runs, which several notebooks, the report and `compare` share."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import LogLocator, MaxNLocator
from sklearn.metrics import confusion_matrix, roc_curve

from memeutils.evaluation import Run, papers
from memeutils.evaluation.comparisons import mean_score
from memeutils.evaluation.grouping import Systems, labels_of
from memeutils.evaluation.names import BINARY, MULTILABEL, encoders_note, heading
from memeutils.evaluation.tables import MAJORITY_BASELINE, RANDOM_BASELINE, cell, random_baseline_scores
from memeutils.viz.gallery import fitted
from memeutils.viz.style import COLOURS, new_figure

PLOTTED = ["value", "low", "high", "floor"]
DASHES = ("-", "--", "-.", ":")


def learning_curves(runs: Sequence[Run]) -> Figure:
    """The losses and the validation AUROC of each run, epoch by epoch."""
    figure = new_figure(10, 3.3)
    panels = {
        "train_loss": "training loss",
        "val_loss": "validation loss",
        "val_auroc": "validation AUROC, %",
    }
    axes = figure.subplots(1, 3)
    trained = [(label, run) for label, run in zip(labels_of(runs), runs, strict=True) if run.record["curves"]]
    for ax, (name, title) in zip(axes, panels.items(), strict=True):
        for index, (label, run) in enumerate(trained):
            curves = pd.DataFrame(run.record["curves"])
            curves["val_auroc"] *= 100
            kept = (curves["epoch"] == run.record["chosen_epoch"]).tolist()
            style = {"marker": "o", "markevery": kept, "linestyle": DASHES[index % 4]}
            ax.plot(curves["epoch"], curves[name], label=label if ax is axes[0] else None, **style)
        ax.set(title=title, xlabel="epoch (dot: the one kept)")
        if name.endswith("loss") and ax.dataLim.ymax > 10 * ax.dataLim.ymin:  # a narrower one could have a single tick
            ax.set(yscale="log", title=f"{title} (log scale)")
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
    if first.binary:
        labelled = zip(labels_of(runs), runs, strict=True)
        curves = [(label, run, 1, "auroc") for label, run in labelled if run.record["started_from"]]
    else:
        curves = [(name, first, column, f"auroc_{name}") for column, name in enumerate(first.classes)]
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


def named_scores(systems: Systems, split: str = "test", footnotes: Sequence[str] = ()) -> Figure:
    """A forest plot with a row for each system, under the title that is its key, and a panel for each metric.

    A row has the system's mean and interval, its seeds, and any score of the paper's.
    """
    first = next(iter(systems.values()))[0]
    titles = {name: BINARY[name] for name in ("f1", "auroc")} if first.binary else MULTILABEL
    labels = [fitted(title, 4.5, 9.5) for title in systems]
    footnote = "\n".join(fitted(note, 10.5, 8) for note in footnotes)
    row_height = 0.12 + 0.15 * max(len(label.splitlines()) for label in labels)
    figure = new_figure(11, 1.7 + row_height * len(systems) + 0.15 * len(footnote.splitlines()))
    axes = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
    for ax, (metric, title) in zip(axes, titles.items(), strict=True):
        scores_on(ax, list(systems.values()), metric, split)
        ax.set_xlabel(f"{title}, %")
    axes[0].set_yticks(range(len(systems)), labels)
    axes[0].set_ylim(len(systems) - 0.5, -0.5)
    figure.suptitle(heading(first, split))
    return shared_legend(figure, 3, footnote)


def shared_legend(figure: Figure, columns: int, title: str = "") -> Figure:
    """One legend under all the panels, with each label once."""
    handles: dict[str, Artist] = {}
    for ax in figure.axes:
        lines, labels = ax.get_legend_handles_labels()
        handles.update(zip(labels, lines, strict=True))
    legend = figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=columns, frameon=False)
    legend.set_title(title, FontProperties(size=8))
    return figure


def scores_on(ax: Axes, systems: Sequence[Sequence[Run]], metric: str, split: str = "test") -> None:
    """Draw one panel of a forest plot, with a row for each system."""
    scores = 100 * pd.DataFrame([mean_score(seeds, metric, split) for seeds in systems], columns=PLOTTED)
    for row, seeds in enumerate(systems):
        score = scores.loc[row]
        outside = "outside" in seeds[0].record
        whose, marker, colour = ("from outside", "s", COLOURS[1]) if outside else ("ours", "o", COLOURS[0])
        fill, interval = ("white", "no interval") if np.isnan(score["low"]) else (colour, "its 95 % interval")
        ax.hlines(row, score["low"], score["high"], color=colour)
        ax.plot(score["value"], row, marker, color=colour, markerfacecolor=fill, label=f"{whose}, with {interval}")
        if len(seeds) > 1:
            each = [100 * run.resampled(split)[metric][0] for run in seeds]
            ax.plot(each, [row] * len(each), "|", color="black", label="one seed")
    ax.axvline(scores["floor"][0], color="grey", linestyle="--", label=MAJORITY_BASELINE)
    random_baseline = random_baseline_scores(systems[0][0], split).get(metric)
    if random_baseline:
        ax.axvline(100 * random_baseline, color="grey", linestyle=":", label=RANDOM_BASELINE)
    theirs = [papers.figures_for(seeds[0]).get(metric, np.nan) for seeds in systems]
    if np.isfinite(theirs).any() and split == "test":
        ax.plot(theirs, scores.index, "D", color=COLOURS[3], label="the paper's score")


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
    has_intervals = table["low"].notna().any()
    ax.set(
        ylim=(len(table) - 0.5, -0.5),
        title=title,
        xlabel="points, with 95 % intervals (filled: more than chance explains)" if has_intervals else "points",
    )
    return figure


def units_by_target(latents: Mapping[str, np.ndarray], targets: Sequence[str]) -> Figure:
    """A heat map for each system, which counts the memes of each target in each latent dimension."""
    figure = new_figure(1 + 3.2 * len(latents), max(3, 1 + 0.2 * len(set(targets))))
    axes = figure.subplots(1, len(latents), squeeze=False, sharey=True)[0]
    for ax, (name, values) in zip(axes, latents.items(), strict=True):
        units_on(ax, values, targets)
        ax.set_title(fitted(name, 2.8, 10))
    return figure


def units_on(ax: Axes, latents: np.ndarray, targets: Sequence[str]) -> None:
    """Draw one such heat map. A meme belongs to the dimension in which its latent is largest."""
    counts = pd.crosstab(np.array(targets), latents.argmax(axis=1))
    counts = counts.reindex(columns=range(latents.shape[1]), fill_value=0)
    sns.heatmap(counts, annot=counts.astype(str).replace("0", ""), fmt="", cmap="Blues", cbar=False, vmin=0, ax=ax)
    ax.set(xlabel="latent dimension", ylabel="")
    ax.tick_params(axis="y", rotation=0)

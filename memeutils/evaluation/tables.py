"""Tables of runs. Scores are in percent, and always stand beside their interval and the majority-class baseline."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from memeutils.data import Dataset
from memeutils.data.dataset import SPLITS
from memeutils.evaluation import papers
from memeutils.evaluation.comparisons import mean_score
from memeutils.evaluation.grids import best_cells, grids_in
from memeutils.evaluation.grouping import Systems, by_system, check_same_memes, labels_of, on_shared_memes
from memeutils.evaluation.metrics import floors
from memeutils.evaluation.names import BINARY, MULTILABEL, encoder_of, titles_for
from memeutils.evaluation.run import Run

MAJORITY_BASELINE = "majority-class baseline"
RANDOM_BASELINE = "random baseline"
PAPERS_FIGURES = "the paper's figures"


# One score


def main_metric(run: Run) -> str:
    """Name the metric that the papers lead with on a run's data."""
    return "f1" if run.record["data"]["name"] == "multioff" else "auroc"


def cell(score: Mapping[str, Any], sign: str = "") -> str:
    """Write a score in percent with its interval, or with the reason why it has none. A difference takes `sign="+"`."""
    value, low, high = 100 * np.array([score[key] for key in ("value", "low", "high")], float)  # None becomes NaN.
    if np.isnan(value):
        return "n/a"
    if np.isnan(low):
        return f"{value:{sign}.1f} (no interval: {score['why']})"
    digits = 1 if high - low > 0.1 else 1 - int(np.floor(np.log10(high - low)))  # The two ends must differ.
    return f"{value:{sign}.{digits}f} [{low:{sign}.{digits}f}, {high:{sign}.{digits}f}]"


def random_baseline_scores(run: Run, split: str = "test") -> dict[str, float]:
    """Return the random baseline's scores, for the metrics in which it beats the majority-class baseline."""
    gold = run.gold(split)
    priors = run.record["data"]["frequencies"]
    majority = floors(gold, priors, run.classes, run.binary)
    random = floors(gold, priors, run.classes, run.binary, random=True)
    return {metric: score for metric, score in random.items() if score > majority[metric] + 5e-4}


def finding(run: Run, metric: str = "auroc", split: str = "test") -> str:
    """Say whether a run's interval clears the higher of the two baselines."""
    score = run.metrics(split)[metric]
    title = titles_for(run)[metric]
    if np.isnan(score["value"]):
        return f"{run.name} has no {title}: the {split} split holds one class only."
    random = random_baseline_scores(run, split)
    baseline = random.get(metric, score["floor"])
    if np.isnan(score["low"]):
        relation = "Compare that with"
    elif score["low"] > baseline:
        relation = "That is clearly above"
    elif score["high"] < baseline:
        relation = "That is clearly below"
    else:
        relation = "That cannot be told apart from"
    return (
        f"{run.name} scores {title} {cell(score)} on {len(run.ids(split))} {split} memes. "
        f"{relation} the {RANDOM_BASELINE if metric in random else MAJORITY_BASELINE} of {100 * baseline:.1f}."
    )


def in_words(differences: pd.DataFrame, first: str, metric: str = "AUROC") -> str:
    """Read out a table of the differences between the system `first` and others, a line for each row."""
    lines = []
    for name, row in differences.iterrows():
        size, direction = f"{abs(row['difference']):.1f}", "higher" if row["difference"] > 0 else "lower"
        if np.isnan(row["difference"]):
            lines.append(f"The {metric} of {first} cannot be compared with that of {name}.")
        elif size == "0.0":
            lines.append(f"The {metric} of {first} equals that of {name}.")
        else:
            lines.append(f"The {metric} of {first} is {size} points {direction} than that of {name}. {certainty(row)}")
    return "\n".join(lines)


def certainty(difference: pd.Series) -> str:
    """Say in a sentence what the test makes of one row of `differences`."""
    if np.isnan(difference["p"]):
        return f"That cannot be tested ({difference['why no interval']})."
    return "That is more than chance explains." if difference["differs"] else "That may be chance."


# Tables of scores


def score_table(runs: Sequence[Run], split: str = "test", by_class: bool = False) -> pd.DataFrame:
    """Give each run on one data set a row, beside the baselines. With `by_class`, each column is a class's AUROC."""
    runs = on_shared_memes(runs)
    rows = {label: [run] for label, run in zip(labels_of(runs), runs, strict=True)}
    titles = {f"auroc_{name}": name for name in runs[0].classes} if by_class else titles_for(runs[0])
    return systems_table(rows, titles, split).drop(columns="seeds")


def seed_table(runs: Sequence[Run], metrics: Sequence[str] = (), split: str = "test") -> pd.DataFrame:
    """Give each system a row: the mean over its seeds, an interval that counts them, and their standard deviation.

    Of a grid's cells, only the best on validation has its test scores shown.
    """
    systems = by_system(runs)
    check_same_memes([seeds[0] for seeds in systems.values()], split)
    if split == "test":
        systems = best_cells(systems, grids_in(systems, main_metric(runs[0])))
    titles = {metric: title for metric, title in titles_for(runs[0]).items() if not metrics or metric in metrics}
    return systems_table(systems, titles, split)


def systems_table(systems: Systems, titles: Mapping[str, str], split: str) -> pd.DataFrame:
    """Tabulate the metrics that `titles` names, between the baselines. Each part of joined data sets gets a column."""
    first = next(iter(systems.values()))[0]
    columns: dict[str, Mapping[str, Any]] = {"seeds": {name: len(seeds) for name, seeds in systems.items()}}
    for metric, title in titles.items():
        columns[title] = _score_column(systems, metric, split)
    leading = main_metric(first) if main_metric(first) in titles else next(iter(titles))
    for part, run in first.parts().items():
        if run.ids(split):
            on_part = {name: [run.parts()[part] for run in seeds] for name, seeds in systems.items()}
            columns[f"{titles[leading]} on {part}"] = _score_column(on_part, leading, split)
    columns["encoder"] = {name: encoder_of(seeds[0]) for name, seeds in systems.items()}
    figures = {name: _papers_figures(seeds[0], titles) for name, seeds in systems.items()}
    if split == "test" and any(figures.values()):
        columns[PAPERS_FIGURES] = figures
    rows = [MAJORITY_BASELINE, *systems]
    if any(RANDOM_BASELINE in column for column in columns.values()):
        rows.append(RANDOM_BASELINE)
    return pd.DataFrame(
        {title: [cells.get(row, "") for row in rows] for title, cells in columns.items()}, rows, dtype=object
    )


def baseline_cells(run: Run, metric: str, split: str = "test") -> dict[str, str]:
    """Write one metric for the baselines on a run's memes. The random baseline is there only if it scores more."""
    cells = {MAJORITY_BASELINE: _percent(run.majority_baseline(split)[metric])}
    if random := random_baseline_scores(run, split).get(metric):
        cells[RANDOM_BASELINE] = _percent(random)
    return cells


def _score_column(systems: Systems, metric: str, split: str) -> dict[str, str]:
    """Write one metric for the baselines and for each system."""
    column = baseline_cells(next(iter(systems.values()))[0], metric, split)
    for name, seeds in systems.items():
        score = mean_score(seeds, metric, split)
        column[name] = cell(score)
        if np.isfinite(score["spread"]) and not score.get("why"):
            column[name] += f" ± {100 * score['spread']:.1f}"
    return column


def _papers_figures(run: Run, titles: Mapping[str, str]) -> str:
    figures = papers.figures_for(run)
    return ", ".join(f"{titles[metric]} {value}" for metric, value in figures.items() if metric in titles)


def _percent(score: float) -> str:
    return "n/a" if np.isnan(score) else f"{100 * score:.1f}"


def evaluation_table(result: Mapping[str, Any]) -> pd.DataFrame:
    """Tabulate what `evaluate` returned. Each score has its interval, and then the higher of the two baselines."""
    overall = result["intervals"]["test"]
    binary = "accuracy" in overall
    titles = {metric: BINARY[metric] for metric in ("accuracy", "f1", "auroc")} if binary else MULTILABEL
    rows = {}
    for name, scores in ({"(all)": overall} | result["intervals"]["by"]).items():
        row = {"memes": result["memes"]["by"].get(name, result["memes"]["test"])}
        for metric, title in titles.items():
            score = scores[metric]
            row[title] = cell(score)
            if np.isfinite(score["value"]):
                row[title] += f", baseline {_percent(max(score['floor'], score['coin']))}"
        rows[name] = row
    return pd.DataFrame.from_dict(rows, orient="index")


# Tables of what the runs were made from


def run_table(runs: Sequence[Run]) -> pd.DataFrame:
    rows = []
    for run in runs:
        record = run.record
        rows.append(
            {
                "seed": run.experiment.seed,
                "encoder": encoder_of(run),
                "overrides": run.experiment.slug or "none",
                "trained on": record["trained_on"],
                "epoch kept": f"{record['chosen_epoch']} of {len(record['curves'])}" if record["curves"] else "",
                "threshold": "" if record["single_label"] else f"{run.threshold:.2f}",
                "device": record["device"],
                "seconds": record["seconds"],
            }
        )
    return pd.DataFrame(rows, index=labels_of(runs))


def backend_table(runs: Sequence[Run]) -> pd.DataFrame:
    """Say what stood behind each stage, and which weights training started from."""
    backends: dict[str, list[str]] = {}
    for run in runs:
        for stage, name in {**run.record["backends"], "initial weights": run.record["started_from"]}.items():
            if name and name not in backends.get(stage, []):
                backends.setdefault(stage, []).append(name)
    return pd.DataFrame({"back end": {stage: "; ".join(names) for stage, names in backends.items()}})


def split_counts(run: Run) -> pd.DataFrame:
    """Count the memes of each split and class that a run had, as both papers do in their Table 1."""
    data = run.record["data"]
    counts = {
        "train": np.multiply(data["frequencies"], data["memes"]["train"]).round(),
        "val": run.gold("val").sum(axis=0),
        "test": run.gold("test").sum(axis=0),
    }
    table = pd.DataFrame(counts, index=run.classes).T.astype(int)
    table.insert(0, "memes", pd.Series(data["memes"]), allow_duplicates=True)
    return table


def label_combinations(dataset: Dataset) -> pd.DataFrame:
    """VL-BERT+'s Table 1. A combination is a set: the paper counts some orderings of one set apart."""
    counts = {split: Counter("+".join(sorted(meme.labels)) for meme in dataset.splits[split]) for split in SPLITS}
    table = pd.DataFrame(counts).fillna(0).astype(int).sort_index()
    table["%"] = (100 * table.sum(axis=1) / len(dataset.memes)).round(1)
    return table.sort_values("%", ascending=False, kind="stable")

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
from memeutils.evaluation.grouping import by_system, check_same_memes, labels_of, on_shared_memes
from memeutils.evaluation.metrics import floors
from memeutils.evaluation.names import encoder_of
from memeutils.evaluation.run import Run

FLOOR, COIN = "majority-class baseline", "random baseline"
BINARY = {"f1": "weighted F1", "precision": "precision", "recall": "recall", "auroc": "AUROC", "accuracy": "accuracy"}
MULTILABEL = {"f1": "micro F1", "auroc": "micro AUROC", "macro_auroc": "macro AUROC"}


def coin_floors(run: Run, split: str = "test") -> dict[str, float]:
    """The metrics in which the random baseline beats the majority-class baseline, with its scores."""
    gold, frequencies = run.gold(split), run.record["data"]["frequencies"]
    constant, coin = (floors(gold, frequencies, run.classes, run.binary, coin) for coin in (False, True))
    return {name: score for name, score in coin.items() if score > constant[name] + 5e-4}


def _coin_row(run: Run, titles: dict[str, str], split: str) -> dict[str, dict[str, str]]:
    row = {titles[name]: f"{100 * score:.1f}" for name, score in coin_floors(run, split).items() if name in titles}
    return {COIN: row} if row else {}


def cell(score: Mapping[str, Any], sign: str = "") -> str:
    """A score in percent with its interval, or with the reason why it has none. Give a difference the `sign` +."""
    value, low, high = (100 * score[key] for key in ("value", "low", "high"))
    if np.isnan(value):
        return "n/a"
    if np.isnan(low):
        return f"{value:{sign}.1f} (no interval: {score['why']})"
    digits = 1 if high - low > 0.1 else 1 - int(np.floor(np.log10(high - low)))  # so that the two ends differ
    return f"{value:{sign}.{digits}f} [{low:{sign}.{digits}f}, {high:{sign}.{digits}f}]"


def score_table(runs: Sequence[Run], split: str = "test", by_class: bool = False) -> pd.DataFrame:
    """Runs on one data set: a row each, beside the baseline and the paper's figures. `by_class` gives AUROCs."""
    runs = on_shared_memes(runs)
    first = runs[0]
    names = {f"auroc_{name}": name for name in first.classes} if by_class else titles_for(first)
    scores = [run.metrics(split) for run in runs]
    rows = {
        FLOOR: {title: f"{100 * scores[0][key]['floor']:.1f}".replace("nan", "n/a") for key, title in names.items()}
    }
    for label, run, found in zip(labels_of(runs), runs, scores, strict=True):
        rows[label] = {title: cell(found[key]) for key, title in names.items()}
        rows[label]["encoder"] = encoder_of(run)
        if split == "test" and not by_class and (theirs := papers.figures_for(run)):
            rows[label]["the paper's figures"] = ", ".join(f"{names[key]} {value}" for key, value in theirs.items())
    rows |= _coin_row(first, names, split)
    return pd.DataFrame(rows.values(), list(rows)).fillna("")


def seed_table(runs: Sequence[Run], metrics: Sequence[str] = (), split: str = "test") -> pd.DataFrame:
    """A row for each system: the mean over its seeds, an interval that counts them, and their standard deviation."""
    systems = by_system(runs)
    first = next(iter(systems.values()))[0]
    titles = {key: title for key, title in titles_for(first).items() if key in metrics or not metrics}
    check_same_memes([seeds[0] for seeds in systems.values()], split)
    constant = {title: f"{100 * first.metrics(split)[key]['floor']:.1f}" for key, title in titles.items()}
    rows: dict[str, dict[str, Any]] = {FLOOR: {"seeds": "", **constant}}
    for name, seeds in systems.items():
        rows[name] = {"seeds": len(seeds), "encoder": encoder_of(seeds[0])}
        for key, title in titles.items():
            score = mean_score(seeds, key, split)
            rows[name][title] = cell(score)
            if np.isfinite(score["spread"]) and not score["why"]:
                rows[name][title] += f" ± {100 * score['spread']:.1f}"
        if split == "test" and (theirs := papers.figures_for(seeds[0])):
            rows[name]["the paper's figures"] = ", ".join(f"{titles[k]} {x}" for k, x in theirs.items() if k in titles)
    rows |= _coin_row(first, titles, split)
    return pd.DataFrame(rows.values(), list(rows), dtype=object).fillna("")


def tested_table(found: Mapping[str, Any]) -> pd.DataFrame:
    """What `evaluate` found. Each score has its interval, and then the higher of the two baselines."""
    parts, memes = {"(all)": found["intervals"]["test"]} | found["intervals"]["by"], found["memes"]
    titles = {key: BINARY[key] for key in ("accuracy", "f1", "auroc")} if "accuracy" in parts["(all)"] else MULTILABEL
    rows: dict[str, dict[str, Any]] = {}
    for name, scores in parts.items():
        rows[name] = {"memes": memes["by"].get(name, memes["test"])}
        for key, title in titles.items():
            rows[name][title] = cell(scores[key])
            if np.isfinite(scores[key]["value"]):
                rows[name][title] += f", baseline {100 * max(scores[key]['floor'], scores[key]['coin']):.1f}"
    return pd.DataFrame.from_dict(rows, orient="index")


def titles_for(run: Run) -> dict[str, str]:
    return BINARY if run.binary else MULTILABEL


def main_metric(run: Run) -> str:
    """The one that the papers lead with on that data."""
    return "f1" if run.record["data"]["name"] == "multioff" else "auroc"


def run_table(runs: Sequence[Run]) -> pd.DataFrame:
    """How each run was made."""
    rows = [
        {
            "seed": run.experiment.seed,
            "encoder": encoder_of(run),
            "overrides": run.experiment.slug or "none",
            "trained on": run.record["trained_on"],
            "epoch kept": f"{run.record['chosen_epoch']} of {len(run.record['curves'])}"
            if run.record["curves"]
            else "",
            "threshold": "" if run.record["single_label"] else f"{run.threshold:.2f}",
            "device": run.record["device"],
            "seconds": run.record["seconds"],
        }
        for run in runs
    ]
    return pd.DataFrame(rows, index=labels_of(runs))


def backend_table(runs: Sequence[Run]) -> pd.DataFrame:
    """What stood behind each stage, and which weights training started from."""
    seen: dict[str, dict[str, None]] = {}
    for run in runs:
        for stage, name in {**run.record["backends"], "initial weights": run.record["started_from"]}.items():
            if name:
                seen.setdefault(stage, {})[name] = None
    return pd.DataFrame({"back end": {stage: "; ".join(names) for stage, names in seen.items()}})


def split_counts(run: Run) -> pd.DataFrame:
    """Both papers' Table 1, from a stored run: the memes of each split and class that it had."""
    data = run.record["data"]
    counts = {"train": np.multiply(data["frequencies"], data["memes"]["train"]).round()}
    counts |= {split: run.gold(split).sum(axis=0) for split in ("val", "test")}
    table = pd.DataFrame(counts, index=run.classes).T.astype(int)
    table.insert(0, "memes", pd.Series(data["memes"]), allow_duplicates=True)
    return table


def label_combinations(dataset: Dataset) -> pd.DataFrame:
    """VL-BERT+'s Table 1. A combination is a set: the paper counts some orderings of one set apart."""
    counts = {split: Counter("+".join(sorted(meme.labels)) for meme in dataset.splits[split]) for split in SPLITS}
    table = pd.DataFrame(counts).fillna(0).astype(int).sort_index()
    table["%"] = (100 * table.sum(axis=1) / len(dataset.memes)).round(1)
    return table.sort_values("%", ascending=False, kind="stable")


def finding(run: Run, metric: str = "auroc", split: str = "test") -> str:
    """One sentence on whether a run's interval clears the higher of the two baselines."""
    score, title = run.metrics(split)[metric], titles_for(run)[metric]
    if np.isnan(score["value"]):
        return f"{run.name} has no {title}: the {split} split holds one class only."
    random = coin_floors(run, split)
    level = random.get(metric, score["floor"])
    if np.isnan(score["low"]):
        relation = "compare"
    elif score["low"] > level:
        relation = "that interval lies above"
    elif score["high"] < level:
        relation = "that interval lies below"
    else:
        relation = "that interval includes"
    return (
        f"{run.name} scores {title} {cell(score)} on {len(run.ids(split))} {split} memes; "
        f"{relation} the {COIN if metric in random else FLOOR} of {100 * level:.1f}."
    )

"""Tables of runs. Scores are in percent, and always stand beside their interval and floor."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from memeutils.core.options import listed
from memeutils.data import Dataset
from memeutils.data.types import SPLITS
from memeutils.evaluation import papers
from memeutils.evaluation.comparisons import check_same_memes, mean_score, pool_folds
from memeutils.evaluation.metrics import floors
from memeutils.evaluation.types import Run

FLOOR, COIN = "floor (constant predictor)", "floor (coin at the class frequencies)"
BINARY = {"f1": "weighted F1", "precision": "precision", "recall": "recall", "auroc": "AUROC", "accuracy": "accuracy"}
MULTILABEL = {"f1": "micro F1", "auroc": "micro AUROC", "macro_auroc": "macro AUROC"}


def _names(runs: Sequence[Run]) -> list[str]:
    """Each run's system, with the overrides that it does not share with most of the runs that read those settings."""
    overrides = [dict(part.partition("=")[::2] for part in listed(run.experiment.slug)) for run in runs]
    usual = {}
    for setting in {name for own in overrides for name in own}:
        readers = (own for run, own in zip(runs, overrides, strict=True) if setting not in run.experiment.ignored)
        usual[setting] = Counter(own.get(setting) for own in readers).most_common(1)[0][0]

    def name(run: Run, own: dict[str, str]) -> str:
        unusual = [key for key in sorted(usual) if key not in run.experiment.ignored and own.get(key) != usual[key]]
        parts = ",".join(f"{key}={own[key]}" for key in unusual if key in own)
        return run.title or run.experiment.system + f"@{parts or 'plain'}" * bool(unusual)

    names, full = list(map(name, runs, overrides)), [run.experiment.name for run in runs]
    names = names if len(set(names)) == len(set(full)) else full
    return [name + " (smoke run)" * run.record.get("smoke", False) for name, run in zip(names, runs, strict=True)]


def labels_of(runs: Sequence[Run]) -> list[str]:
    """A short name for each run. Seeds are named only where they tell runs apart."""
    seeds = len({run.experiment.seed for run in runs}) > 1
    return [name + f", seed {run.experiment.seed}" * seeds for name, run in zip(_names(runs), runs, strict=True)]


def by_system(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Each system's seeds, under its short name. The folds of a cross-validation count as one run."""
    runs, systems = pool_folds(runs), dict[str, list[Run]]()
    for name, run in zip(_names(runs) if runs else [], runs, strict=True):
        systems.setdefault(name, []).append(run)
    for seeds in systems.values():
        check_same_memes(seeds)
    return systems


def coin_floors(run: Run, split: str = "test") -> dict[str, float]:
    """The metrics in which a coin beats the constant predictor, with its scores."""
    gold, frequencies = run.gold(split), run.record["data"]["frequencies"]
    constant, coin = (floors(gold, frequencies, run.classes, run.binary, coin) for coin in (False, True))
    return {name: score for name, score in coin.items() if score > constant[name] + 5e-4}


def _coin_row(run: Run, titles: dict[str, str], split: str) -> dict[str, dict[str, str]]:
    row = {titles[name]: f"{100 * score:.1f}" for name, score in coin_floors(run, split).items() if name in titles}
    return {COIN: row} if row else {}


def cell(score: dict[str, float]) -> str:
    return (
        "n/a"
        if np.isnan(score["value"])
        else "{:.1f} [{:.1f}, {:.1f}]".format(*(100 * score[k] for k in ("value", "low", "high")))
    )


def score_table(runs: Sequence[Run], split: str = "test", by_class: bool = False) -> pd.DataFrame:
    """Runs on one data set: a row each, under the floor and beside the paper's figures. `by_class` gives AUROCs."""
    first = runs[0]
    names = {f"auroc_{name}": name for name in first.classes} if by_class else titles_for(first)
    scores = [run.metrics(split) for run in runs]
    rows = {
        FLOOR: {title: f"{100 * scores[0][key]['floor']:.1f}".replace("nan", "n/a") for key, title in names.items()}
    }
    for label, run, found in zip(labels_of(runs), runs, scores, strict=True):
        rows[label] = {title: cell(found[key]) for key, title in names.items()}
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
        scores = {title: mean_score(seeds, key, split) for key, title in titles.items()}
        rows[name] = {"seeds": len(seeds)} | {
            title: cell(score) + f" ± {100 * score['spread']:.1f}" * (len(seeds) > 1) for title, score in scores.items()
        }
        if split == "test" and (theirs := papers.figures_for(seeds[0])):
            rows[name]["the paper's figures"] = ", ".join(f"{titles[k]} {x}" for k, x in theirs.items() if k in titles)
    rows |= _coin_row(first, titles, split)
    return pd.DataFrame(rows.values(), list(rows), dtype=object).fillna("")


def tested_table(found: Mapping[str, Any]) -> pd.DataFrame:
    """What `evaluate` found. Each score has its interval, and then the higher of the two floors."""
    parts, memes = {"(all)": found["intervals"]["test"]} | found["intervals"]["by"], found["memes"]
    titles = {key: BINARY[key] for key in ("accuracy", "f1", "auroc")} if "accuracy" in parts["(all)"] else MULTILABEL
    rows: dict[str, dict[str, Any]] = {}
    for name, scores in parts.items():
        rows[name] = {"memes": memes["by"].get(name, memes["test"])}
        for key, title in titles.items():
            floor = f", floor {100 * max(scores[key]['floor'], scores[key]['coin']):.1f}"
            rows[name][title] = cell(scores[key]) + floor * bool(np.isfinite(scores[key]["value"]))
    return pd.DataFrame.from_dict(rows, orient="index")


def titles_for(run: Run) -> dict[str, str]:
    return BINARY if run.binary else MULTILABEL


def main_metric(run: Run) -> str:
    """The one that the papers lead with on that data."""
    return "f1" if run.record["data"]["name"] == "multioff" else "auroc"


def comparable(runs: Sequence[Run]) -> list[list[Run]]:
    """Runs that share their data, profile and way of splitting, real data first. Folds are pooled."""
    groups: dict[tuple[Any, ...], list[Run]] = {}
    for run in pool_folds(runs):
        data, experiment = run.record["data"], run.experiment
        folds = experiment.settings.folds, experiment.settings.spare_test
        key = (data["generated"], data["name"], experiment.profile, folds, data["fingerprint"])
        groups.setdefault(key, []).append(run)
    return [sorted(groups[key], key=lambda run: bool(run.record["started_from"])) for key in sorted(groups)]


def run_table(runs: Sequence[Run]) -> pd.DataFrame:
    """How each run was made."""
    rows = [
        {
            "seed": run.experiment.seed,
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
    """One sentence on whether a run's interval clears the floor."""
    score, title = run.metrics(split)[metric], titles_for(run)[metric]
    if np.isnan(score["value"]):
        return f"{run.name} has no {title}: the {split} split holds one class only."
    floor = coin_floors(run, split).get(metric, score["floor"])
    above, below = score["low"] > floor, score["high"] < floor
    verdict = "lies above" if above else "lies below" if below else "includes"
    return (
        f"{run.name} scores {title} {cell(score)} on {len(run.ids(split))} {split} memes; "
        f"that interval {verdict} the floor of {100 * floor:.1f}."
    )

"""Tables of runs. Scores are in percent, and always stand beside their interval and floor."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from memeutils.data import Dataset
from memeutils.data.types import SPLITS
from memeutils.evaluation import papers
from memeutils.evaluation.runs import Run

BINARY = {"f1": "weighted F1", "precision": "precision", "recall": "recall", "auroc": "AUROC", "accuracy": "accuracy"}
MULTILABEL = {"f1": "micro F1", "auroc": "micro AUROC", "macro_auroc": "macro AUROC"}


def labels_of(runs: Sequence[Run]) -> list[str]:
    """A short name for each run. Overrides and seeds are named only where they tell runs apart."""
    usual = Counter(run.experiment.slug for run in runs).most_common(1)[0][0]
    seeds = len({run.experiment.seed for run in runs}) > 1

    def label(run: Run) -> str:
        experiment = run.experiment
        own = [part for part in experiment.slug.split(",") if part not in usual.split(",")]
        name = experiment.system if experiment.slug == usual else f"{experiment.system}@{','.join(own) or 'plain'}"
        return name + (f", seed {experiment.seed}" if seeds else "")

    names = [label(run) for run in runs]
    return names if len(set(names)) == len(names) else [f"{r.experiment.name}, seed {r.experiment.seed}" for r in runs]


def cell(score: dict[str, float]) -> str:
    return (
        "n/a"
        if np.isnan(score["value"])
        else "{:.1f} [{:.1f}, {:.1f}]".format(*(100 * score[k] for k in ("value", "low", "high")))
    )


def score_table(runs: Sequence[Run], split: str = "test", by_class: bool = False) -> pd.DataFrame:
    """Runs on one data set: a row each, under the floor and beside the paper's figures. `by_class` gives AUROCs."""
    first = runs[0]
    names = {f"auroc_{name}": name for name in first.classes} if by_class else BINARY if first.binary else MULTILABEL
    floors = {title: 100 * first.metrics(split)[key]["floor"] for key, title in names.items()}
    rows = {
        "floor (constant predictor)": {title: f"{floor:.1f}".replace("nan", "n/a") for title, floor in floors.items()}
    }
    published = papers.SCORES.get(first.record["data"]["name"], {}) if split == "test" and not by_class else {}
    for label, run in zip(labels_of(runs), runs, strict=True):
        rows[label] = {title: cell(run.metrics(split)[key]) for key, title in names.items()}
        if theirs := published.get(run.experiment.system):
            rows[label]["the paper's figures"] = ", ".join(f"{names[key]} {value}" for key, value in theirs.items())
    return pd.DataFrame.from_dict(rows, orient="index").fillna("")


def comparable(runs: Sequence[Run]) -> list[list[Run]]:
    """Runs that share their data and profile, real data first."""
    groups: dict[tuple[Any, ...], list[Run]] = {}
    for run in runs:
        data = run.record["data"]
        groups.setdefault((data["generated"], data["name"], run.experiment.profile, data["fingerprint"]), []).append(
            run
        )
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


def label_combinations(dataset: Dataset) -> pd.DataFrame:
    """VL-BERT+'s Table 1. A combination is a set: the paper counts some orderings of one set apart."""
    counts = {split: Counter("+".join(sorted(meme.labels)) for meme in dataset.splits[split]) for split in SPLITS}
    table = pd.DataFrame(counts).fillna(0).astype(int).sort_index()
    table["%"] = (100 * table.sum(axis=1) / len(dataset.memes)).round(1)
    return table.sort_values("%", ascending=False, kind="stable")


def finding(run: Run, metric: str = "auroc", split: str = "test") -> str:
    """One sentence on whether a run's interval clears the floor."""
    score, title = run.metrics(split)[metric], (BINARY if run.binary else MULTILABEL)[metric]
    if np.isnan(score["value"]):
        return f"{run.experiment.system} has no {title}: the {split} split holds one class only."
    above, below = score["low"] > score["floor"], score["high"] < score["floor"]
    verdict = "lies above" if above else "lies below" if below else "includes"
    return (
        f"{run.experiment.system} scores {title} {cell(score)} on {len(run.ids(split))} {split} memes; "
        f"that interval {verdict} the floor of {100 * score['floor']:.1f}."
    )

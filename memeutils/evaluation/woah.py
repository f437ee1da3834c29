"""The WOAH 2021 shared task: its scorer and its submission format."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from memeutils.core.files import write_text
from memeutils.core.messages import UserError, notice, some
from memeutils.data.fhm import meme_id
from memeutils.data.tables import Row, read_table
from memeutils.evaluation import metrics
from memeutils.evaluation.run import Run

TASKS = ("pc", "hate", "attack")


def score(gold_file: str | Path, predictions_file: str | Path, official: bool = False) -> dict[str, dict[str, float]]:
    """Each subtask that the predictions hold.

    With `official`, it counts as the organisers' script does: a repeated id counts each time, a meme without a
    prediction is ignored, and a class that never comes first in a meme's labels is dropped.
    """
    gold = read_table(Path(gold_file), {"id": ["id"]}, {task: [f"gold_{task}"] for task in TASKS})
    predicted = read_table(Path(predictions_file), {"id": ["id"]}, {task: [f"pred_{task}"] for task in TASKS})
    tasks = [task for task in TASKS if task in predicted[0].values]
    if not tasks:
        raise UserError(
            f"{predictions_file} has no pred_pc, pred_hate or pred_attack. Give GOLD first, then the predictions."
        )
    truths, guesses = _by_id(gold, official), _by_id(predicted, official)
    if (missing := [name for name in truths if name not in guesses]) and not official:
        raise UserError(
            f"{len(missing)} memes have no prediction: {some(missing, 20)}. Add them, or use --official to ignore them."
        )
    pairs = [(truth, guess) for name, rows in truths.items() for truth in rows for guess in guesses.get(name, [])]
    if not pairs:
        raise UserError(f"{gold_file} and {predictions_file} share no id. Check that both are of the same split.")
    return {task: _score_task(task, pairs, official) for task in tasks}


def _by_id(rows: Sequence[Row], keep_repeats: bool) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        same = found.setdefault(meme_id(row.need("id")), [])
        if keep_repeats or not same:
            same.append(row)
        elif row.values != same[0].values:
            notice("some repeated ids have different values; the first row of each counts.")
    return found


def _score_task(task: str, pairs: Sequence[tuple[Row, Row]], official: bool) -> dict[str, float]:
    labels = [truth.items(task) for truth, _ in pairs]
    if not all(labels):
        raise UserError(f"{pairs[labels.index([])][0].where} has no gold_{task}. Give a file with labels as GOLD.")
    classes = sorted({name for given in labels for name in (given[:1] if official else given)})
    gold = np.array([[name in given for name in classes] for given in labels], dtype=float)
    scores = np.array([_probabilities(guess, task, classes) for _, guess in pairs])
    once, predicted = np.ones((1, len(gold))), (scores > metrics.THRESHOLD).astype(float)
    found = metrics.all_metrics(gold, scores, predicted, classes, False, once)
    floor = metrics.floors(gold, gold.mean(axis=0), classes, False)["auroc"]
    return {name: float(found[name][0]) for name in ("auroc", "f1", "macro_auroc")} | {"floor_auroc": floor}


def _probabilities(row: Row, task: str, classes: Sequence[str]) -> list[float]:
    try:
        values = [float(row.values[task][name]) for name in classes]
    except (KeyError, TypeError, ValueError):
        values = [np.nan]
    if not np.isfinite(values).all():
        shown = [name if " " not in name else "a label of several words" for name in classes]  # it may be a caption
        raise UserError(f"{row.where}: pred_{task} needs a number for each of {', '.join(shown)}. Add what is missing.")
    return values


def write_submissions(run: Run, folder: Path) -> list[Path]:
    """One file for the test split and one for each unlabelled file, with `pred_pc` (the task of VL-BERT+)."""
    paths = []
    for split in run.predictions["split"].unique():
        if split != "val":
            tested_on = run.experiment.settings.test_split or "dev_all"
            name = tested_on if split == "test" else split.removeprefix("unlabelled:")
            rows = [
                {
                    "id": int(meme) if meme.isdecimal() else meme,
                    "set_name": name,
                    "pred_pc": dict(zip(run.classes, scores, strict=True)),
                }
                for meme, scores in zip(run.ids(split), run.scores(split).tolist(), strict=True)
            ]
            paths.append(folder / f"{name}.jsonl")
            write_text(paths[-1], "".join(json.dumps(row) + "\n" for row in rows))
    return paths


def beside_published(runs: Sequence[Run], predictions_file: Path) -> list[Run]:
    """The organisers' predictions as a run, and our runs cut down to the test memes that those cover."""
    rows = _by_id(read_table(predictions_file, {"id": ["id"], "pc": ["pred_pc"]}), keep_repeats=False)
    covered = runs[0].rows("test") & runs[0].predictions["id"].isin(rows).to_numpy()
    if not covered.any():
        return []

    ours = [run.only(covered) for run in runs]
    theirs = ours[0].predictions.copy()
    theirs.iloc[:, 3:] = [_probabilities(rows[name][0], "pc", runs[0].classes) for name in theirs["id"]]
    experiment = replace(runs[0].experiment, system="the organisers' published baseline")
    return [Run(experiment, theirs, runs[0].record | {"single_label": False}), *ours]

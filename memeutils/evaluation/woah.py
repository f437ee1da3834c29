"""The WOAH 2021 shared task: its scorer and its submission format."""

import json
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

from memeutils.core.files import write_text
from memeutils.core.messages import UserError, notice, some
from memeutils.data.fhm import meme_id
from memeutils.data.rows import Row
from memeutils.data.tables import read_table
from memeutils.evaluation import metrics
from memeutils.evaluation.run import Run

TASKS = ("pc", "hate", "attack")


def score(gold_file: str | Path, predictions_file: str | Path, official: bool = False) -> dict[str, dict[str, float]]:
    """Score each subtask that the predictions hold.

    With `official`, it counts as the organisers' script does: a repeated id counts each time, a meme without a
    prediction is ignored, and a class that never comes first in a meme's labels is dropped.
    """
    gold_rows = read_table(Path(gold_file), {"id": ["id"]}, {task: [f"gold_{task}"] for task in TASKS})
    predicted_rows = read_table(Path(predictions_file), {"id": ["id"]}, {task: [f"pred_{task}"] for task in TASKS})
    tasks = [task for task in TASKS if task in predicted_rows[0].values]
    if not tasks:
        raise UserError(
            f"{predictions_file} has no pred_pc, pred_hate or pred_attack. Give GOLD first, then the predictions."
        )
    gold = _by_id(gold_rows, keep_repeats=official)
    predicted = _by_id(predicted_rows, keep_repeats=official)
    missing = [name for name in gold if name not in predicted]
    if missing and not official:
        raise UserError(
            f"{len(missing)} memes have no prediction: {some(missing, 20)}. Add them, or use --official to ignore them."
        )
    pairs = [pair for name in gold for pair in product(gold[name], predicted.get(name, []))]
    if not pairs:
        raise UserError(f"{gold_file} and {predictions_file} share no id. Check that both are of the same split.")
    return {task: _score_task(task, pairs, official) for task in tasks}


def _by_id(rows: Sequence[Row], keep_repeats: bool) -> dict[str, list[Row]]:
    by_id: dict[str, list[Row]] = {}
    for row in rows:
        earlier = by_id.setdefault(meme_id(row.need("id")), [])
        if keep_repeats or not earlier:
            earlier.append(row)
        elif row.values != earlier[0].values:
            notice("some repeated ids have different values; the first row of each counts.")
    return by_id


def _score_task(task: str, pairs: Sequence[tuple[Row, Row]], official: bool) -> dict[str, float]:
    """Score one subtask, from pairs of a gold row and a predicted row."""
    labels = []
    for row, _ in pairs:
        if not row.items(task):
            raise UserError(f"{row.where} has no gold_{task}. Give a file with labels as GOLD.")
        labels.append(row.items(task))
    if official:
        classes = sorted({given[0] for given in labels})
    else:
        classes = sorted({name for given in labels for name in given})
    gold = np.array([[name in given for name in classes] for given in labels], dtype=float)
    scores = np.array([_probabilities(row, task, classes) for _, row in pairs])
    predicted = (scores > metrics.THRESHOLD).astype(float)

    values = metrics.all_metrics(gold, scores, predicted, classes, binary=False, weights=np.ones((1, len(gold))))
    baseline = metrics.floors(gold, gold.mean(axis=0), classes, binary=False)
    result = {name: float(values[name][0]) for name in ("auroc", "f1", "macro_auroc")}
    return result | {"floor_auroc": baseline["auroc"]}


def _probabilities(row: Row, task: str, classes: Sequence[str]) -> list[float]:
    try:
        values = [float(row.values[task][name]) for name in classes]
    except (KeyError, TypeError, ValueError):
        values = [np.nan]
    if not np.isfinite(values).all():
        shown = ["a label of several words" if " " in name else name for name in classes]  # It may be a caption.
        raise UserError(f"{row.where}: pred_{task} needs a number for each of {', '.join(shown)}. Add what is missing.")
    return values


def write_submissions(run: Run, folder: Path) -> None:
    """Write a file for the test split and one for each unlabelled split, with `pred_pc`, which is VL-BERT+'s task."""
    for split in run.predictions["split"].unique():
        if split == "val":
            continue
        name = split.removeprefix("unlabelled:")
        if split == "test":
            name = run.experiment.settings.test_split or "dev_all"
        lines = []
        for meme, scores in zip(run.ids(split), run.scores(split).tolist(), strict=True):
            row = {
                "id": int(meme) if meme.isdecimal() else meme,
                "set_name": name,
                "pred_pc": dict(zip(run.classes, scores, strict=True)),
            }
            lines.append(json.dumps(row) + "\n")
        write_text(folder / f"{name}.jsonl", "".join(lines))

"""VL-BERT+'s ensemble (its section 3.5): the three best systems vote."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from memeutils.core.backend import backends_in
from memeutils.core.files import digest
from memeutils.core.messages import UserError
from memeutils.evaluation.run import Run, with_best_threshold
from memeutils.evaluation.spec import RunSpec

MEMBERS = 3


def best_on_validation(runs: Sequence[Run]) -> list[Run]:
    """Best first, by validation AUROC. The paper ranks on the split that it reports."""
    return sorted(runs, key=lambda run: -np.nan_to_num(run.metrics("val")["auroc"]["value"]))


def vote(scores: np.ndarray) -> np.ndarray:
    """(systems, memes, classes) -> each meme's class: the majority's, or the most confident one if all disagree."""
    labels = scores.argmax(axis=2)
    counts = np.eye(scores.shape[2])[labels].sum(axis=0)
    boldest = labels[scores.max(axis=2).argmax(axis=0), np.arange(scores.shape[1])]
    return np.where(counts.max(axis=1) > 1, counts.argmax(axis=1), boldest)


def ensemble(runs: Sequence[Run], experiment: RunSpec) -> Run:
    """Its scores are its members' mean. It decides as they do: by a threshold chosen on validation, or by a vote."""
    if len(runs) < MEMBERS:
        raise UserError(f"The ensemble needs {MEMBERS} VL-BERT systems and has {len(runs)}. Name more in `systems`.")
    if len({run.record["data"]["fingerprint"] for run in runs}) > 1:
        raise UserError("The ensemble's runs were made on different data. Train them on one data set.")
    members = best_on_validation(runs)[:MEMBERS]
    best, predictions = members[0], members[0].predictions.copy()
    predictions.iloc[:, 3:] = np.mean([run.predictions.iloc[:, 3:] for run in members], axis=0).round(8)
    key = digest([run.record["key"] for run in members])
    made_from = {name: value for name, value in best.record.get("made_from", {}).items() if name != "preprocessing"}
    record = best.record | {
        "key": key,
        "made_from": made_from | {"members": key},
        "members": [run.experiment.name for run in members],
        "member_experiments": [run.experiment.as_json() for run in members],
        "backends": {stage: name for run in members for stage, name in run.record["backends"].items()},
        "backend_details": {stage: asdict(x) for run in members for stage, x in backends_in(run.record).items()},
        "curves": [],
        "chosen_epoch": None,
        "seconds": sum(run.record["seconds"] for run in members),
    }
    if record.get("threshold_chosen"):
        return with_best_threshold(Run(experiment, predictions, record))
    votes = np.zeros(len(predictions), dtype=int)
    for split in predictions["split"].unique():
        votes[best.rows(split)] = vote(np.array([run.scores(split) for run in members]))
    return Run(experiment, predictions, record, {"votes": votes})

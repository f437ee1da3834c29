"""VL-BERT+'s ensemble (its section 3.5), which combines the three systems that do best on validation."""

from collections.abc import Sequence

import numpy as np

from memeutils.core.files import digest
from memeutils.core.messages import UserError
from memeutils.evaluation.run import Run, with_best_threshold
from memeutils.evaluation.spec import Record, RunSpec

MEMBERS = 3


def ensemble(runs: Sequence[Run], spec: RunSpec) -> Run:
    """Average the best runs' scores. It decides by a threshold if its members chose one, and otherwise by a vote."""
    if len(runs) < MEMBERS:
        raise UserError(f"The ensemble needs {MEMBERS} VL-BERT systems and has {len(runs)}. Name more in `systems`.")
    if len({run.record["data"]["fingerprint"] for run in runs}) > 1:
        raise UserError("The ensemble's runs were made on different data. Train them on one data set.")
    members = best_on_validation(runs)[:MEMBERS]
    record = _joint_record(members)
    predictions = members[0].predictions.copy()
    predictions.iloc[:, 3:] = np.mean([run.predictions.iloc[:, 3:] for run in members], axis=0).round(8)
    if record["threshold_chosen"]:
        return with_best_threshold(Run(spec, predictions, record))

    votes = np.zeros(len(predictions), dtype=int)
    for split in predictions["split"].unique():
        votes[members[0].rows(split)] = vote(np.array([run.scores(split) for run in members]))
    return Run(spec, predictions, record, {"votes": votes})


def best_on_validation(runs: Sequence[Run]) -> list[Run]:
    """Sort runs by their validation AUROC, best first. The paper instead ranks them on the split that it reports."""
    return sorted(runs, key=lambda run: -np.nan_to_num(run.metrics("val")["auroc"]["value"]))


def vote(scores: np.ndarray) -> np.ndarray:
    """Return each meme's class from scores of shape (systems, memes, classes).

    That is the majority's class, or the most confident system's if all disagree.
    """
    _, memes, classes = scores.shape
    labels = scores.argmax(axis=2)
    counts = np.eye(classes)[labels].sum(axis=0)
    most_confident = scores.max(axis=2).argmax(axis=0)
    return np.where(counts.max(axis=1) > 1, counts.argmax(axis=1), labels[most_confident, np.arange(memes)])


def _joint_record(members: Sequence[Run]) -> Record:
    best = members[0].record
    key = digest([run.record["key"] for run in members])
    made_from = {name: value for name, value in best["made_from"].items() if name != "preprocessing"}
    return {
        **best,
        "key": key,
        "made_from": made_from | {"members": key},
        "members": [run.experiment.name for run in members],
        "member_experiments": [run.experiment.as_json() for run in members],
        "backends": {stage: name for run in members for stage, name in run.record["backends"].items()},
        "backend_details": {stage: used for run in members for stage, used in run.record["backend_details"].items()},
        "curves": [],
        "chosen_epoch": None,
        "seconds": sum(run.record["seconds"] for run in members),
    }

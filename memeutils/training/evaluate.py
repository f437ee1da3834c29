"""A saved model, tested on a data set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from memeutils.core.messages import UserError, notice, unknown
from memeutils.core.options import listed
from memeutils.data import Dataset, Meme
from memeutils.data.scoring import in_classes, values_of
from memeutils.data.splits import fold_of, groups_of, subsample
from memeutils.evaluation import metrics
from memeutils.preprocess import Prepared
from memeutils.training.checks import check_output_folder
from memeutils.training.saved import training_record
from memeutils.training.scorer import Scorer
from memeutils.training.seen import hashes_by_split, unseen
from memeutils.training.transfer import Tested, store_transfer


def evaluate_on(
    scorer: Scorer, data: Dataset, by: str = "", split: str = "", mapping: str = "", out: Path | None = None
) -> dict[str, Any]:
    """The model's scores on the whole of a split, and `by` each value of some columns. `out` gets them as a run."""
    if out:
        check_output_folder(out, data)
        training_record(scorer.path)  # it refuses a model that has none
    if split not in ("", "all", *data.splits):
        raise unknown("split", split, ["all", *data.splits])
    training_data = _as_in_training(scorer, data)
    data = training_data or data
    has_test_split = training_data is not None or (bool(data.splits["test"]) and not data.made_test_split)
    scored_split = split or ("test" if has_test_split else "all")
    mapped = in_classes(data, scorer.classes, scorer.binary, mapping)
    candidates = mapped.memes if scored_split == "all" else mapped.splits[scored_split]
    if not candidates:
        raise UserError(f"{data.name} has no usable {scored_split} meme. Give --split all, or add some.")

    held_out = _held_out(scorer, candidates, data, training_data, split)
    prepared = _prepared(scorer, held_out)
    memes = [meme for meme in held_out if meme.id in prepared]
    rows_by_value = _rows_by_value(data, memes, listed(by))

    scores, predicted, _ = scorer(list(prepared.values()))
    gold = np.array([[name in meme.labels for name in scorer.classes] for meme in memes], dtype=float)
    groups = np.array(metrics.group_names((meme.id for meme in memes), groups_of(data)))
    # On other data, the baselines are given the class priors of the very memes that are scored.
    priors = mapped.frequencies if training_data else gold.mean(axis=0).tolist()

    def measure(rows: Sequence[int] | slice) -> dict[str, dict[str, float]]:
        """Each metric with its interval, beside the majority-class baseline (`floor`) and the random one (`coin`)."""
        task = (scorer.classes, scorer.binary)
        weights = metrics.resamples(groups[rows].tolist())
        resampled = metrics.all_metrics(gold[rows], scores[rows], predicted[rows], *task, weights)
        majority = metrics.floors(gold[rows], priors, *task, False)
        random = metrics.floors(gold[rows], priors, *task, True)
        return {
            name: metrics.interval(values) | {"floor": majority[name], "coin": random[name]}
            for name, values in resampled.items()
        }

    overall = measure(slice(None))
    by_value = {value: measure(rows) for value, rows in rows_by_value.items()}
    result = {
        "data": f"{data.name} ({data.release})",
        "split": scored_split,
        "left_out_as_trained_on": len(candidates) - len(held_out),
        "threshold": scorer.threshold,
        "metrics": {"test": _values(overall)},
        "by": {value: _values(found) for value, found in by_value.items()},
        "intervals": {"test": overall, "by": by_value},
        "memes": {"test": len(memes), "by": {value: len(rows) for value, rows in rows_by_value.items()}},
    }
    if out:
        tested = Tested(data, mapped, candidates, memes, scores, predicted, priors)
        result["run"] = str(store_transfer(scorer, tested, out))
    return result


def _rows_by_value(data: Dataset, memes: Sequence[Meme], columns: Sequence[str]) -> dict[str, list[int]]:
    """For each value of each column, the indices of the memes that have it. A meme may have several values."""
    originals = {meme.id: meme for meme in data.memes}  # with the data's own labels, and not the model's classes
    rows = {}
    for column in columns:
        cells = values_of(data, [originals[meme.id] for meme in memes], column)
        for value in sorted({value for cell in cells for value in cell}):
            title = f"{column}: {value}" if len(columns) > 1 else value
            rows[title] = [row for row, cell in enumerate(cells) if value in cell]
    return rows


def _values(scores: dict[str, dict[str, float]]) -> dict[str, float]:
    return {name: score["value"] for name, score in scores.items()}


def _as_in_training(scorer: Scorer, data: Dataset) -> Dataset | None:
    """The sample and the fold that the model had, if this is the very data that it was trained on."""
    settings, fingerprint = scorer.network.settings, scorer.stored["made_from"].get("data")
    sample = subsample(data, settings.limit)
    forms = [sample, sample.as_binary()] if sample.harmless else [sample]
    for form in forms:
        if form.fingerprint == fingerprint:
            return fold_of(form, settings.folds, settings.fold, settings.spare_test)
    return None


def _held_out(
    scorer: Scorer, memes: Sequence[Meme], data: Dataset, training_data: Dataset | None, split: str
) -> list[Meme]:
    """The memes without those that the model was made with, unless `split` asks for those."""
    if split in ("train", "all"):
        notice(f"with --split {split}, memes that the model was trained on are scored too, if there are any.")
        return list(memes)
    seen = scorer.seen() or (hashes_by_split(training_data) if training_data else None)
    if seen is None and data.made_test_split and list(data.classes) == scorer.classes:
        raise UserError(
            "This model is from an earlier release, which did not record its training memes, and these may be among "
            "them. Train it again, or give --split all if they are other memes."
        )
    if seen is None:
        return list(memes)
    kept = unseen(memes, seen["train"] if split == "val" else seen["train"] + seen["val"])
    if not kept:
        raise UserError(f"The model was made with all {len(memes)} of these memes. To score them, give --split all.")
    if len(kept) < len(memes):
        notice(
            f"{len(memes) - len(kept)} of {len(memes)} memes are left out, since the model was trained on them, or "
            "chose its epoch and threshold on them."
        )
    return kept


def _prepared(scorer: Scorer, memes: Sequence[Meme]) -> dict[str, Prepared]:
    """The prepared memes by id. Those whose pictures cannot be preprocessed are named and left out."""
    outcomes = dict(zip([meme.id for meme in memes], scorer.prepare(memes), strict=True))
    faults = [str(outcome) for outcome in outcomes.values() if not isinstance(outcome, Prepared)]
    allowed = len(memes) - 1 if scorer.network.settings.allow_missing else len(memes) / 10
    if len(faults) > allowed:
        raise UserError(f"{len(faults)} of {len(memes)} pictures cannot be preprocessed. {' '.join(faults[:3])}")
    for fault in faults:
        notice(f"{fault} It is left out.")
    return {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Prepared)}

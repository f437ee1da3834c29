"""A saved model, tested on a data set."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from memeutils.core.messages import UserError, notice, unknown
from memeutils.core.options import listed
from memeutils.data import Dataset, Meme
from memeutils.data.scoring import in_classes, values_of
from memeutils.data.splits import fold_of, groups_of, subsample
from memeutils.evaluation import metrics
from memeutils.preprocess import Prepared
from memeutils.training.scorer import Scorer
from memeutils.training.seen import hashes_by_split, unseen


def evaluate_on(scorer: Scorer, data: Dataset, by: str = "", split: str = "", mapping: str = "") -> dict[str, Any]:
    """The scores on the whole, and `by` each value of some columns."""
    if split not in ("", "all", *data.splits):
        raise unknown("split", split, ["all", *data.splits])
    own = _as_in_training(scorer, data)
    data = own or data
    has_test_split = own is not None or (bool(data.splits["test"]) and not data.carved_test)
    scored_split = split or ("test" if has_test_split else "all")
    mapped, columns = in_classes(data, scorer.classes, scorer.binary, mapping), listed(by)
    listed_memes = mapped.memes if scored_split == "all" else mapped.splits[scored_split]
    if not listed_memes:
        raise UserError(f"{data.name} has no usable {scored_split} meme. Give --split all, or add some.")

    memes = _held_out(scorer, listed_memes, data, own, split)
    trained_on = len(listed_memes) - len(memes)
    prepared = _prepared(scorer, memes)
    memes = [meme for meme in memes if meme.id in prepared]
    originals = {meme.id: meme for meme in data.memes}
    parts: dict[str, list[int]] = {}
    for column in columns:
        values = values_of(data, [originals[meme.id] for meme in memes], column)
        for value in sorted({value for cell in values for value in cell}):
            parts[f"{column}: " * (len(columns) > 1) + value] = [row for row, x in enumerate(values) if value in x]

    scores, predicted, _ = scorer(list(prepared.values()))
    gold = np.array([[name in meme.labels for name in scorer.classes] for meme in memes], dtype=float)
    groups = np.array(metrics.group_names((meme.id for meme in memes), groups_of(data)))
    frequencies = mapped.frequencies if own else gold.mean(axis=0).tolist()  # on other data, the floor may know these

    def measured(rows: Sequence[int] | slice) -> dict[str, dict[str, float]]:
        weights, task = metrics.resamples(groups[rows].tolist()), (scorer.classes, scorer.binary)
        drawn = metrics.all_metrics(gold[rows], scores[rows], predicted[rows], *task, weights)
        constant, coin = (metrics.floors(gold[rows], frequencies, *task, coin) for coin in (False, True))
        return {x: metrics.interval(drawn[x]) | {"floor": constant[x], "coin": coin[x]} for x in drawn}

    whole, each = measured(slice(None)), {value: measured(rows) for value, rows in parts.items()}
    return {
        "data": f"{data.name} ({data.release})",
        "split": scored_split,
        "left_out_as_trained_on": trained_on,
        "threshold": scorer.threshold,
        "metrics": {"test": _values(whole)},
        "by": {value: _values(found) for value, found in each.items()},
        "intervals": {"test": whole, "by": each},
        "memes": {"test": len(memes), "by": {value: len(rows) for value, rows in parts.items()}},
    }


def _values(scores: dict[str, dict[str, float]]) -> dict[str, float]:
    return {name: score["value"] for name, score in scores.items()}


def _as_in_training(scorer: Scorer, data: Dataset) -> Dataset | None:
    """If this is the very data that the model was trained on: the sample and the fold that it had."""
    settings, fingerprint = scorer.network.settings, scorer.stored["made_from"].get("data")
    sample = subsample(data, settings.limit)
    for form in (sample, sample.as_binary()) if sample.harmless else (sample,):
        if form.fingerprint == fingerprint:
            return fold_of(form, settings.folds, settings.fold, settings.spare_test)
    return None


def _held_out(scorer: Scorer, memes: Sequence[Meme], data: Dataset, own: Dataset | None, split: str) -> list[Meme]:
    """The memes without those that the model was made with, unless `split` asks for those."""
    if split in ("train", "all"):
        notice(f"with --split {split}, memes that the model was trained on are scored too, if there are any.")
        return list(memes)
    seen = scorer.seen() or (hashes_by_split(own) if own else None)
    if seen is None and data.carved_test and list(data.classes) == scorer.classes:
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
    """By id, without the memes whose pictures cannot be preprocessed. Those are named."""
    outcomes = dict(zip([meme.id for meme in memes], scorer.prepare(memes), strict=True))
    faults = [str(outcome) for outcome in outcomes.values() if not isinstance(outcome, Prepared)]
    allowed = len(memes) - 1 if scorer.network.settings.allow_missing else len(memes) / 10
    if len(faults) > allowed:
        raise UserError(f"{len(faults)} of {len(memes)} pictures cannot be preprocessed. {' '.join(faults[:3])}")
    for fault in faults:
        notice(f"{fault} It is left out.")
    return {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Prepared)}

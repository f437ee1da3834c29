"""A saved model, tested on a data set."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from memeutils.core.messages import UserError, notice, unknown
from memeutils.core.options import listed
from memeutils.data import Dataset, Meme
from memeutils.data.for_scoring import in_classes, values_of
from memeutils.data.splits import fold_of, subsample, together
from memeutils.evaluation import metrics
from memeutils.preprocess import Prepared
from memeutils.training.scorer import Scorer


def tested(scorer: Scorer, data: Dataset, by: str = "", split: str = "", mapping: str = "") -> dict[str, Any]:
    """The scores on the whole, and `by` each value of some columns."""
    data, split, own = _which_memes(scorer, data, split)
    mapped, columns = in_classes(data, scorer.classes, scorer.binary, mapping), listed(by)
    if not (memes := _part(mapped, split)):
        raise UserError(f"{data.name} has no usable {split} meme. Give --split all, or add some.")
    parts: dict[str, list[int]] = {}
    for column in columns:
        values = values_of(data, _part(data, split), column)
        for value in sorted({value for cell in values for value in cell}):
            parts[f"{column}: " * (len(columns) > 1) + value] = [row for row, x in enumerate(values) if value in x]

    prepared = scorer.prepare(memes)
    for fault in (outcome for outcome in prepared if not isinstance(outcome, Prepared)):
        raise fault
    scores, said, _ = scorer([meme for meme in prepared if isinstance(meme, Prepared)])
    gold = np.array([[name in meme.labels for name in scorer.classes] for meme in memes], dtype=float)
    groups = np.array(metrics.group_names((meme.id for meme in memes), together(data)))
    frequencies = mapped.frequencies if own else gold.mean(axis=0).tolist()  # on other data, the floor may know these

    def measured(rows: Sequence[int] | slice) -> dict[str, dict[str, float]]:
        weights, task = metrics.resamples(groups[rows].tolist()), (scorer.classes, scorer.binary)
        drawn = metrics.all_metrics(gold[rows], scores[rows], said[rows], *task, weights)
        constant, coin = (metrics.floors(gold[rows], frequencies, *task, coin) for coin in (False, True))
        return {x: metrics.interval(drawn[x]) | {"floor": constant[x], "coin": coin[x]} for x in drawn}

    whole, each = measured(slice(None)), {value: measured(rows) for value, rows in parts.items()}
    return {
        "data": f"{data.name} ({data.release})",
        "split": split,
        "threshold": scorer.threshold,
        "metrics": {"test": _values(whole)},
        "by": {value: _values(found) for value, found in each.items()},
        "intervals": {"test": whole, "by": each},
        "memes": {"test": len(memes), "by": {value: len(rows) for value, rows in parts.items()}},
    }


def _values(scores: dict[str, dict[str, float]]) -> dict[str, float]:
    return {name: score["value"] for name, score in scores.items()}


def _part(data: Dataset, split: str) -> tuple[Meme, ...]:
    return data.memes if split == "all" else data.splits[split]


def _which_memes(scorer: Scorer, data: Dataset, split: str) -> tuple[Dataset, str, bool]:
    """On the data that it was trained on, its own test memes. On other data, the test split if that came with one."""
    if split not in ("", "all", *data.splits):
        raise unknown("split", split, ["all", *data.splits])
    settings, trained_on = scorer.networks[0].settings, scorer.stored.get("made_from", {}).get("data")
    sample = subsample(data, settings.limit)
    for form in (sample, sample.as_binary()) if sample.harmless else (sample,):
        if form.fingerprint == trained_on:
            if split in ("all", "train", "val"):
                notice(f"the model was made with {data.name}, so only its test split is held out.")
            return fold_of(form, settings.folds, settings.fold, settings.spare_test), split or "test", True
    if not split and (data.carved_test or not data.splits["test"]):
        notice(
            f"{data.name} has no test split of its own, so all its memes are scored. If the model was trained on them, "
            "give the settings that they were read with then, or --split test."
        )
        return data, "all", False
    return data, split or "test", False

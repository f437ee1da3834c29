"""What stored runs got wrong, and where the labels may be what is wrong."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from memeutils.data import Dataset, targets_of
from memeutils.evaluation import Run
from memeutils.evaluation.metrics import f1, wilson
from memeutils.evaluation.run import decide


def rate(hits: np.ndarray) -> dict[str, float]:
    """A share in percent, with its counts and its 95 % Wilson interval."""
    count, total = int(np.sum(hits)), len(hits)
    share, low, high = (100 * value for value in wilson(count, total).values())
    return {"count": count, "of": total, "%": share, "low": low, "high": high}


def harmful_columns(run: Run) -> slice:
    """Those of every class but the harmless one."""
    return slice(int(run.record["data"].get("harmless", True)), None)


def outcomes(run: Run, units: Sequence[str] = (), split: str = "test") -> pd.DataFrame:
    """A row for each meme, the most confident errors first. `units` names a DisMultiHate's latent units."""
    gold, predicted, classes = run.gold(split), run.decisions(split), np.array(run.classes)
    missed, added = (
        (first > second)[:, harmful_columns(run)].any(axis=1)
        for first, second in ((gold, predicted), (predicted, gold))
    )
    kinds = [(gold == predicted).all(axis=1), missed & added, missed], ["right", "wrong target", "false negative"]
    table = pd.DataFrame(
        {
            "gold": ["+".join(classes[row > 0]) for row in gold],
            "predicted": ["+".join(classes[row > 0]) or "nothing" for row in predicted],
            "outcome": np.select(*kinds, np.where(added, "false positive", "undecided")),
            "off by": abs(gold - run.scores(split)).max(axis=1).round(3),
        },
        index=pd.Index(run.ids(split), name="id"),
    )
    if units:
        chosen = run.arrays["visual_latent"][run.rows(split)].argmax(axis=1)
        table["disentangled target"] = [f"unit {unit}: {units[unit]}" for unit in chosen]
    return table.sort_values("off by", ascending=False, kind="stable")


def false_negatives(run: Run) -> pd.DataFrame:
    """For each class, the memes that have it and were not given it."""
    gold, predicted = run.gold().T.astype(bool), run.decisions().T
    return pd.DataFrame([rate(given[has] == 0) for has, given in zip(gold, predicted, strict=True)], index=run.classes)


def errors_by_target(run: Run, dataset: Dataset) -> pd.DataFrame:
    """Whom it wrongs. For each target: the harmful test memes that it misses, and the harmless that it flags."""
    about = {meme.id: targets_of(dataset, meme) for meme in dataset.memes}
    harmful, flagged = (values[:, harmful_columns(run)].sum(axis=1) > 0 for values in (run.gold(), run.decisions()))
    rows = {}
    for target in sorted({target for name in run.ids() for target in about[name]}):
        inside = np.array([target in about[name] for name in run.ids()])
        rows[target, "harmful, missed"] = rate(~flagged[inside & harmful])
        rows[target, "harmless, flagged"] = rate(flagged[inside & ~harmful])
    return pd.DataFrame.from_dict({key: row for key, row in rows.items() if row["of"]}, orient="index")


def conflicting_duplicates(dataset: Dataset) -> pd.DataFrame:
    """Duplicate groups whose members have different labels. At least one label in each is doubtful."""
    labels = {meme.id: "+".join(sorted(meme.labels)) for meme in dataset.memes}
    groups = [[name for name in group if name in labels] for group in dataset.duplicates]
    mixed = [group for group in groups if len({labels[name] for name in group}) > 1]
    return pd.DataFrame(
        [(", ".join(g), ", ".join(labels[name] for name in g)) for g in mixed], columns=["memes", "labels"]
    )


def always_wrong(runs: Sequence[Run]) -> list[str]:
    """The test memes that every one of the runs gets wrong."""
    wrong = [{name for name, row in outcomes(run).iterrows() if row["outcome"] != "right"} for run in runs]
    return sorted(map(str, set.intersection(*wrong)))


def calibration(run: Run, bins: int = 5) -> pd.DataFrame:
    """Scores in bins of equal width, beside how often their memes really have the label."""
    gold, scores = (values[:, harmful_columns(run)].ravel() for values in (run.gold(), run.scores()))
    where = np.minimum(scores * bins, bins - 1).astype(int)
    return pd.DataFrame([{"said": 100 * scores[where == b].mean(), **rate(gold[where == b])} for b in np.unique(where)])


def calibration_error(table: pd.DataFrame) -> float:
    """The mean gap between what was said and what happened, in points."""
    return float(np.average(abs(table["said"] - table["%"]), weights=table["of"]))


def thresholds(run: Run, split: str = "val") -> pd.DataFrame:
    """What a binary system's own threshold costs, and four on each side. A threshold is never chosen on test."""
    gold, scores, rows = run.gold(split), run.scores(split), {}
    for threshold in np.interp(range(1, 10), [0, 5, 10], [0, run.threshold, 1]).round(12):
        predicted = decide(scores, threshold, binary=True)
        rows[threshold] = {
            "harmless memes flagged": int(gold[:, 0] @ predicted[:, 1]),
            "harmful memes missed": int(gold[:, 1] @ predicted[:, 0]),
            "weighted F1": 100 * f1(gold, predicted, True, np.ones((1, len(gold))))[0],
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("threshold")

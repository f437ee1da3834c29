"""Bowker's test, as VL-BERT+ uses it: do two systems give the classes out in different proportions?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix

from memeutils.evaluation.comparisons import ALPHA
from memeutils.evaluation.grouping import labels_of, on_shared_memes
from memeutils.evaluation.run import Run


def bowker(first: np.ndarray, second: np.ndarray, classes: int) -> tuple[float, int, float]:
    """The statistic, degrees of freedom and p value, from two systems' labels for the same memes.

    Every pair of classes counts as a degree of freedom, even one that is never confused.
    That makes the test cautious on small tables.
    """
    from statsmodels.stats.contingency_tables import SquareTable

    found = SquareTable(confusion_matrix(first, second, labels=range(classes)), shift_zeros=False).symmetry()
    return float(found.statistic), int(found.df), float(found.pvalue)


def _labels(run: Run, split: str) -> np.ndarray:
    return (run.decisions(split) if "votes" in run.arrays else run.scores(split)).argmax(axis=1)


def against(best: Run, runs: Sequence[Run], split: str = "test") -> pd.DataFrame:
    """Each other run against the best, with Bonferroni's correction for their number."""
    others = {label: run for label, run in zip(labels_of(runs), runs, strict=True) if run is not best}
    best, *shared = on_shared_memes([best, *others.values()])
    others = dict(zip(others, shared, strict=True))
    rows = {
        label: bowker(_labels(best, split), _labels(run, split), len(best.classes)) for label, run in others.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["statistic", "degrees of freedom", "p"])
    table["corrected p"] = (table["p"] * len(others)).clip(upper=1)
    table["differs"] = table["corrected p"] < ALPHA
    return table

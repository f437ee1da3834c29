"""Bowker's test, as VL-BERT+ uses it: do two systems give the classes out in different proportions?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import chi2

from memeutils.evaluation.compare import ALPHA
from memeutils.evaluation.runs import Run
from memeutils.evaluation.tables import labels_of


def bowker(first: np.ndarray, second: np.ndarray, classes: int) -> tuple[float, int, float]:
    """The statistic, degrees of freedom and p value, from two systems' labels for the same memes.

    As in statsmodels, every pair of classes counts as a degree of freedom, even one that is never confused.
    That makes the test cautious on small tables.
    """
    table = np.zeros((classes, classes))
    np.add.at(table, (first, second), 1)
    above, below = table[np.triu_indices(classes, 1)], table.T[np.triu_indices(classes, 1)]
    statistic = float(((above - below) ** 2 / np.maximum(above + below, 1)).sum())
    return statistic, len(above), float(chi2.sf(statistic, len(above)))


def _labels(run: Run, split: str) -> np.ndarray:
    return (run.decisions(split) if "votes" in run.arrays else run.scores(split)).argmax(axis=1)


def against(best: Run, runs: Sequence[Run], split: str = "test") -> pd.DataFrame:
    """Each other run against the best, with Bonferroni's correction for their number."""
    others = {label: run for label, run in zip(labels_of(runs), runs, strict=True) if run is not best}
    rows = {
        label: bowker(_labels(best, split), _labels(run, split), len(best.classes)) for label, run in others.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["statistic", "degrees of freedom", "p"])
    table["corrected p"] = (table["p"] * len(others)).clip(upper=1)
    table["differs"] = table["corrected p"] < ALPHA
    return table

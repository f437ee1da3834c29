"""Predictions for memes that have no labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from memeutils.core.files import write_text
from memeutils.evaluation.export import quote
from memeutils.evaluation.run import Run


def as_submission(ids: Sequence[str], scores: np.ndarray, predicted: np.ndarray) -> str:
    """The format of Facebook's challenge: `id`, the probability of harm as `proba`, and `label` 0 or 1."""
    table = pd.DataFrame(
        {"id": list(map(quote, ids)), "proba": scores[:, 1].round(8), "label": predicted[:, 1].astype(int)}
    )
    return table.to_csv(index=False, lineterminator="\n")


def write_unlabelled(run: Run, folder: Path) -> None:
    """A file for each unlabelled split. With more than two classes, it has a probability for each."""
    for split in (name for name in run.predictions["split"].unique() if name.startswith("unlabelled:")):
        path, ids = folder / f"{split.partition(':')[2]}.csv", run.ids(split)
        if run.binary:
            write_text(path, as_submission(ids, run.scores(split), run.decisions(split)))
        else:
            table = pd.DataFrame(run.scores(split), list(map(quote, ids)), list(map(quote, run.classes)))
            write_text(path, table.to_csv(index_label="id", lineterminator="\n"))

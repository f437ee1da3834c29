"""Stored runs as a table and a forest plot for a paper."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from memeutils.core.messages import each_notice_once
from memeutils.core.outputs import check_replaceable
from memeutils.evaluation import Run
from memeutils.evaluation.paper_table import blocks, joined, runs_in, write_blocks


@each_notice_once()
def compare(
    runs: str | Path | Sequence[Run | str | Path], baseline: str = "", metric: str = "", out: str | Path = ""
) -> pd.DataFrame:
    """Each system's test scores with their intervals, best first, and its paired difference from the baseline.

    `runs` may be output folders. Seeds are averaged and folds pooled, and runs on other test memes stay apart.
    By default the baseline is the first system that learns, and the metric the papers' own. `out` gets the table and a
    forest plot.

    >>> table = memeutils.compare(memeutils.sweep(["constant", "tfidf"], demo), out="paper")
    >>> table.loc["constant", ["name", "AUROC"]].tolist()
    ['Constant', '50.0 (no interval: same in every resample)']
    """
    found = blocks(runs_in([runs] if isinstance(runs, str | Path) else runs), baseline, metric)
    if out:
        from memeutils.viz.charts import named_scores
        from memeutils.viz.style import save, use_style

        folder = Path(out).expanduser()
        tables = [folder / f"compare{suffix}" for suffix in (".csv", ".md", ".tex")]
        figures = [folder / "compare.png", *(folder / f"compare-{x}.png" for x in range(2, len(found) + 1))]
        check_replaceable([*tables, *figures])
        use_style()
        write_blocks(found, folder / "compare")
        for block, path in zip(found, figures, strict=True):
            save(named_scores(block.systems), path)
    return joined(found)

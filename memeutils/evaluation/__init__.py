"""Stored runs, and everything that is computed from them. Nothing here knows a model or imports PyTorch.

To follow a score from its file to a verdict, read `store`, `run`, `metrics`, `grouping`, `comparisons` and `claims`.
"""

from memeutils.evaluation.claims import RULE, claims_table
from memeutils.evaluation.comparisons import MORE_SEEDS, detectable_accuracy, difference, differences, differences_from
from memeutils.evaluation.ensemble import best_on_validation
from memeutils.evaluation.grouping import by_system, comparable, labels_of, pool_folds
from memeutils.evaluation.metrics import all_metrics, resamples
from memeutils.evaluation.names import titled
from memeutils.evaluation.papers import SCORES as PAPER_SCORES
from memeutils.evaluation.papers import TEST_MEMES, WOAH_DEV, paper_counts
from memeutils.evaluation.run import Run
from memeutils.evaluation.significance import against, bowker
from memeutils.evaluation.simulation import simulate
from memeutils.evaluation.spec import RunSpec
from memeutils.evaluation.store import load_run, load_runs
from memeutils.evaluation.tables import (
    BINARY,
    backend_table,
    finding,
    label_combinations,
    main_metric,
    run_table,
    score_table,
    seed_table,
    split_counts,
)
from memeutils.evaluation.units import (
    beside_targets,
    information,
    information_by_seed,
    matching_state,
    name_units,
    nearest,
    retrieval,
    untrained,
)
from memeutils.evaluation.woah import beside_published

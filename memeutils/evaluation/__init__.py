"""Stored runs, and everything that is computed from them. Nothing here knows a model or imports PyTorch.

To follow a score from its file to a verdict, read `store`, `run`, `metrics`, `grouping`, `comparisons` and `claims`.
`grids` chooses among settings on validation, and `outside` reads predictions that the kit did not make.
"""

from memeutils.evaluation.claims import RULE, claims_table
from memeutils.evaluation.comparisons import MORE_SEEDS, against_first, differences, differences_from
from memeutils.evaluation.ensemble import best_on_validation
from memeutils.evaluation.grouping import by_system, comparable, pool_folds, published_runs
from memeutils.evaluation.latents import information, name_dimensions, retrieval
from memeutils.evaluation.metrics import resamples
from memeutils.evaluation.papers import SCORES as PAPER_SCORES
from memeutils.evaluation.run import Run
from memeutils.evaluation.simulation import simulate
from memeutils.evaluation.store import load_runs
from memeutils.evaluation.tables import certainty, finding, in_words, label_combinations, score_table, seed_table

"""Looking into a trained model and its errors, for notebooks 07 and 08."""

from memeutils.explain.errors import (
    always_wrong,
    calibration,
    calibration_error,
    conflicting_duplicates,
    errors_by_target,
    false_negatives,
    outcomes,
    thresholds,
)
from memeutils.explain.latents import attention, query_latents
from memeutils.explain.probes import confounder_pairs, false_positives_by_group, shuffled, tag_swaps
from memeutils.explain.shortcuts import telling_words, without_seen

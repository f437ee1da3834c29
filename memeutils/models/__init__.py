"""The models. A model maps a `Batch` to an `Output`, and knows nothing of files or data sets."""

from memeutils.models.base import Batch, Model, Output, Reads, prediction_loss
from memeutils.models.dismultihate import gumbel_noise, matching_loss, straight_through
from memeutils.models.encoders import read_text
from memeutils.models.systems import (
    ABLATIONS,
    BASELINES,
    BINARY_SYSTEMS,
    CASE_STUDY_SYSTEMS,
    FOURTEEN_UPDATES,
    RECURRENTS,
    SYSTEMS,
    TARGET_SYSTEMS,
    VLBERT_ADDITIONS,
    VLBERT_ROWS,
)
from memeutils.models.tokens import caption_layout, dismultihate_layout, tokenize, truncation, vlbert_layout
from memeutils.models.vlbert import geometry

__all__ = ["Batch", "Model", "Output", "Reads"]

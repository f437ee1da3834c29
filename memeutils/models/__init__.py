"""The models. A model maps a `Batch` to an `Output`, and knows nothing of files or data sets."""

from memeutils.models.base import Batch, Model, Output, Reads
from memeutils.models.systems import CASE_STUDY_SYSTEMS, TARGET_SYSTEMS
from memeutils.models.tokens import caption_layout, dismultihate_layout, tokenize, truncation

__all__ = ["Batch", "Model", "Output", "Reads"]

"""These are defined in `base.py`."""

from memeutils.models.base import Batch, Labels, Output, prediction_loss

__all__ = ["Batch", "Labels", "Output", "prediction_loss"]

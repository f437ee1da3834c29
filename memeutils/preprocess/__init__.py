"""From raw pixels to what the models read: one file for each stage, and the pipeline that chains them."""

from memeutils.preprocess.pipeline import Pipeline
from memeutils.preprocess.prepared import Prepared

__all__ = ["Pipeline", "Prepared"]

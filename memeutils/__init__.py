"""Reproduce DisMultiHate and VL-BERT+ from raw images. Start with the notebooks."""

from memeutils.messages import UserError

__version__ = "0.1.0"
__all__ = ["UserError"]

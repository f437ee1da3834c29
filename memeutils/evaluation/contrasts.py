"""This name is defined in `comparisons.py`."""

from memeutils.evaluation.comparisons import precision_of

__all__ = ["precision_of"]

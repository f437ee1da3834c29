"""This name is defined in `export.py`."""

from memeutils.evaluation.export import as_submission

__all__ = ["as_submission"]

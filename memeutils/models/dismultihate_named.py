"""This is defined in `dismultihate_variants.py`."""

from memeutils.models.dismultihate_variants import NamedDisMultiHate

__all__ = ["NamedDisMultiHate"]

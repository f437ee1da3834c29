"""A model's own `Config` extends `Loop`, and imports it from here. All settings are in `memeutils/settings.py`."""

from memeutils.settings import Loop

__all__ = ["Loop"]

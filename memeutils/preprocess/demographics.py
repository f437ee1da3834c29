"""The probes import these from here. They are defined in `people.py`."""

from memeutils.preprocess.people import GENDERS, RACES

__all__ = ["GENDERS", "RACES"]

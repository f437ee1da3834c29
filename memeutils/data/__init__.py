"""Memes, data sets, and how they are read.

`load_dataset` takes these steps, each of which has its file:

1. `source` lists the files of a folder or zip, and `load` finds out which data set they hold.
2. Its reader, in `known`, `fhm` or `folder`, reads its tables with `tables` and `rows`.
3. `frames` turns the rows into a `Dataset`. `labels` decides the classes, and `splits` makes any missing split.
4. `audit` leaves out the memes whose picture cannot be used, and finds the `duplicates`.
"""

from memeutils.core.images import open_image
from memeutils.data.audit import Audit
from memeutils.data.dataset import Dataset, Meme, targets_of
from memeutils.data.load import audit_dataset, load_dataset

__all__ = ["Audit", "Dataset", "Meme", "audit_dataset", "load_dataset"]

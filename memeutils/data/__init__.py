"""Memes, data sets, their readers and the audit."""

from memeutils.data.audit import Audit
from memeutils.data.load import audit_dataset, load_dataset
from memeutils.data.types import Dataset, Meme

__all__ = ["Audit", "Dataset", "Meme", "audit_dataset", "load_dataset"]

"""Memes, data sets, their readers and the audit."""

from memeutils.core.images import open_image
from memeutils.data.audit import Audit
from memeutils.data.dataset import Dataset, Meme, targets_of
from memeutils.data.duplicates import MAX_HASH_DISTANCE, MIN_CAPTION_SIMILARITY
from memeutils.data.load import audit_dataset, load_dataset

__all__ = ["Audit", "Dataset", "Meme", "audit_dataset", "load_dataset"]

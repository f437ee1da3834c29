"""One file for each architecture. A model maps a `Batch` to an `Output`, and knows nothing of files or data sets."""

from memeutils.models.base import Batch, Output

__all__ = ["Batch", "Output"]

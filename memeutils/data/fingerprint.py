"""The hash by which stored runs know their data set. It must stay the same in every release."""

from memeutils.core.files import digest, file_digest
from memeutils.data.dataset import Dataset


def fingerprint(dataset: Dataset) -> str:
    rows = [
        (split, meme.id, file_digest(meme.image), meme.caption, meme.labels, *filter(None, [meme.group]))
        for split, memes in {**dataset.splits, **dataset.unlabelled}.items()
        for meme in memes
    ]
    return digest(dataset.classes, rows)

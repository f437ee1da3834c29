"""The cheap rival that the papers lack: logistic regression on the TF-IDF of the caption's word pieces."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memeutils.models.base import Reads
from memeutils.models.batch import Batch, Labels
from memeutils.models.linear import Linear
from memeutils.models.tokens import caption_layout
from memeutils.settings import Settings


class TfIdf(Linear):
    """scikit-learn's weighting: counts times a smoothed inverse document frequency, scaled to length 1."""

    reads = Reads(caption_layout, regions=False)
    starts_from = "logistic regression on the word pieces of {}"
    default_settings = {"max_tokens": 500, "tag_tokens": 0, "weigh_classes": True}

    def __init__(self, encoder: Any, outputs: int, config: Settings) -> None:
        super().__init__(encoder.config.vocab_size, outputs, config)
        self.tfidf: Any = nn.Module()
        self.tfidf.register_buffer("idf", torch.zeros(encoder.config.vocab_size))
        self.tfidf.register_buffer("memes", torch.ones(()))

    def counts(self, batch: Batch) -> Tensor:
        """(B, words), without the special tokens that open and close a caption."""
        inside = (batch.token_mask & F.pad(batch.token_mask[:, 1:], (0, 1))).float()
        inside[:, 0] = 0
        return inside.new_zeros(len(inside), len(self.tfidf.idf)).scatter_add_(1, batch.tokens, inside)

    def before_training(self, batches: Iterable[Batch], labels: Labels, tokenizer: Any) -> None:
        """Count in how many training memes each word stands. Words that are in none are ignored from then on."""
        seen, memes = torch.zeros_like(self.tfidf.idf), self.tfidf.memes.fill_(len(labels.gold))
        for batch in batches:
            seen += (self.counts(batch) > 0).sum(dim=0)
        self.tfidf.idf.copy_((seen > 0) * (((1 + memes) / (1 + seen)).log() + 1))
        self.fit(batches, labels)

    def features(self, batch: Batch) -> Tensor:
        return F.normalize(self.counts(batch) * self.tfidf.idf, dim=1)

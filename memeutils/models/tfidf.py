"""The cheap rival that the papers lack: logistic regression on the TF-IDF of the caption's word pieces."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memeutils.models.base import Batch, Output


class TfIdf(nn.Module):
    """scikit-learn's weighting: counts times a smoothed inverse document frequency, scaled to length 1."""

    idf: Tensor
    memes: Tensor

    def __init__(self, words: int) -> None:
        super().__init__()
        self.register_buffer("idf", torch.zeros(words))
        self.register_buffer("memes", torch.ones(()))

    def counts(self, batch: Batch) -> Tensor:
        """(B, words), without the special tokens that open and close a caption."""
        inside = (batch.token_mask & F.pad(batch.token_mask[:, 1:], (0, 1))).float()
        inside[:, 0] = 0
        return inside.new_zeros(len(inside), len(self.idf)).scatter_add_(1, batch.tokens, inside)

    def survey(self, batches: Iterable[Batch]) -> None:
        """Count in how many training memes each word stands. Words that are in none are ignored from then on."""
        seen, memes = torch.zeros_like(self.idf), 0
        for batch in batches:
            seen += (self.counts(batch) > 0).sum(dim=0)
            memes += len(batch.tokens)
        self.idf.copy_((seen > 0) * (((1 + memes) / (1 + seen)).log() + 1))
        self.memes.fill_(memes)

    def forward(self, batch: Batch) -> Tensor:
        return F.normalize(self.counts(batch) * self.idf, dim=1)


class TfIdfClassifier(nn.Module):
    def __init__(self, words: int, outputs: int, penalty: float) -> None:
        super().__init__()
        self.tfidf, self.classify, self.penalty = TfIdf(words), nn.Linear(words, outputs), penalty
        nn.init.zeros_(self.classify.weight)

    def survey(self, batches: Iterable[Batch], gold: Tensor) -> None:
        self.tfidf.survey(batches)

    def forward(self, batch: Batch) -> Output:
        return Output(self.classify(self.tfidf(batch)), ridge(self.classify, self.penalty / self.tfidf.memes))


def ridge(layer: nn.Linear, strength: Tensor | float) -> Tensor:
    """Logistic regression's L2 term. The strength is scikit-learn's 1 / C over the number of training memes."""
    return strength * layer.weight.square().sum() / (2 * layer.out_features)

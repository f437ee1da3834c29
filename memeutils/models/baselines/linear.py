"""The baselines that need no training loop: the majority class, and logistic regression on TF-IDF."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memeutils.models.base import FITTED, Batch, Labels, Model, Output, Reads
from memeutils.models.tokens import caption_layout
from memeutils.settings import Settings

NEVER = -20.0  # the logit of a class that no training meme has


class Constant(Model):
    """The majority-class baseline gives every meme the class frequencies of the training split."""

    setting_names = frozenset[str]()
    reads = Reads(text=None, regions=False)
    frequencies: Tensor

    def __init__(self, encoder: Any, outputs: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.zeros(outputs))

    def before_training(self, batches: Iterable[Batch], labels: Labels, tokenizer: Any) -> None:
        self.frequencies.copy_(labels.gold.mean(dim=0))

    def forward(self, batch: Batch) -> Output:
        return Output(self.frequencies.logit(eps=1e-6).expand(len(batch.tokens), -1))


class Linear(Model):
    """One linear layer, which scikit-learn fits. A subclass gives `features`, and calls `fit` before training."""

    setting_names = FITTED | {"penalty"}

    def __init__(self, width: int, outputs: int, config: Settings) -> None:
        super().__init__()
        self.classify = nn.Linear(width, outputs)
        self.config = config

    def features(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def forward(self, batch: Batch) -> Output:
        return Output(self.classify(self.features(batch)))

    @torch.no_grad()
    def fit(self, batches: Iterable[Batch], labels: Labels) -> None:
        from scipy import sparse
        from sklearn.utils.class_weight import compute_sample_weight

        features = sparse.vstack([sparse.csr_matrix(self.features(batch).double().numpy()) for batch in batches])
        meme_weights = compute_sample_weight("balanced" if self.config.balanced else None, labels.first.numpy())
        outputs, penalty = self.classify.out_features, self.config.penalty
        if labels.softmax:
            rows = _regression(features, labels.first.numpy(), outputs, meme_weights, penalty / outputs)
        else:
            rows = np.zeros((outputs, features.shape[1] + 1))
            class_weights = np.ones(outputs) if labels.weight is None else labels.weight.numpy()
            for output, gold in enumerate(labels.gold.long().numpy().T):
                weights = meme_weights * np.where(gold, class_weights[output], 1)
                negative, positive = _regression(features, gold, 2, weights, penalty)
                rows[output] = positive - negative
        self.classify.weight.copy_(torch.from_numpy(rows[:, :-1]))
        self.classify.bias.copy_(torch.from_numpy(rows[:, -1]))


def _regression(features: Any, gold: np.ndarray, classes: int, weights: np.ndarray, penalty: float) -> np.ndarray:
    """Return a row for each class: the coefficients and then the bias of its logit under a softmax."""
    from sklearn.linear_model import LogisticRegression

    rows = np.zeros((classes, features.shape[1] + 1))
    seen = np.unique(gold)
    rows[np.setdiff1d(range(classes), seen), -1] = NEVER
    if len(seen) > 1:
        fitted = LogisticRegression(C=1 / penalty if penalty else np.inf, max_iter=1000).fit(features, gold, weights)
        rows[seen[-len(fitted.coef_) :]] = np.column_stack([fitted.coef_, fitted.intercept_])  # two classes: one row
    return rows


class TfIdf(Linear):
    """The cheap rival that the papers lack: logistic regression on the TF-IDF of the caption's word pieces.

    The weighting is scikit-learn's: counts times a smoothed inverse document frequency, scaled to length 1.
    """

    reads = Reads(caption_layout, regions=False)
    starts_from = "logistic regression on the word pieces of {}"
    default_settings = {"max_tokens": 500, "tag_tokens": 0, "weigh_classes": True}

    def __init__(self, encoder: Any, outputs: int, config: Settings) -> None:
        super().__init__(encoder.config.vocab_size, outputs, config)
        self.tfidf: Any = nn.Module()
        self.tfidf.register_buffer("idf", torch.zeros(encoder.config.vocab_size))
        self.tfidf.register_buffer("memes", torch.ones(()))

    def counts(self, batch: Batch) -> Tensor:
        """Count each word of each caption, without the special tokens that open and close it: (B, words)."""
        inside = (batch.token_mask & F.pad(batch.token_mask[:, 1:], (0, 1))).float()
        inside[:, 0] = 0
        return inside.new_zeros(len(inside), len(self.tfidf.idf)).scatter_add_(1, batch.tokens, inside)

    def before_training(self, batches: Iterable[Batch], labels: Labels, tokenizer: Any) -> None:
        """Count in how many training memes each word stands. Words that are in none are ignored from then on."""
        seen = torch.zeros_like(self.tfidf.idf)
        memes = self.tfidf.memes.fill_(len(labels.gold))
        for batch in batches:
            seen += (self.counts(batch) > 0).sum(dim=0)
        self.tfidf.idf.copy_((seen > 0) * (((1 + memes) / (1 + seen)).log() + 1))
        self.fit(batches, labels)

    def features(self, batch: Batch) -> Tensor:
        return F.normalize(self.counts(batch) * self.tfidf.idf, dim=1)

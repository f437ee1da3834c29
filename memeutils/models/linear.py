"""One linear layer over fixed features. scikit-learn fits it, so it needs no training loop."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from memeutils.models.base import FITTED, Model
from memeutils.models.batch import Batch, Labels, Output
from memeutils.settings import Settings

NEVER = -20.0  # the logit of a class that no training meme has


class Linear(Model):
    setting_names = FITTED | {"penalty"}

    def __init__(self, width: int, outputs: int, config: Settings) -> None:
        super().__init__()
        self.classify, self.config = nn.Linear(width, outputs), config

    def features(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def forward(self, batch: Batch) -> Output:
        return Output(self.classify(self.features(batch)))

    @torch.no_grad()
    def fit(self, batches: Iterable[Batch], labels: Labels) -> None:
        from scipy import sparse
        from sklearn.utils.class_weight import compute_sample_weight

        x = sparse.vstack([sparse.csr_matrix(self.features(batch).double().numpy()) for batch in batches])
        memes = compute_sample_weight("balanced" if self.config.balanced else None, labels.first.numpy())
        outputs, penalty = self.classify.out_features, self.config.penalty
        if labels.softmax:
            rows = _regression(x, labels.first.numpy(), outputs, memes, penalty / outputs)
        else:
            positives = np.ones(outputs) if labels.weight is None else labels.weight.numpy()
            each = zip(labels.gold.long().numpy().T, positives, strict=True)
            pairs = [_regression(x, y, 2, memes * np.where(y, weight, 1), penalty) for y, weight in each]
            rows = np.array([yes - no for no, yes in pairs])
        self.classify.weight.copy_(torch.from_numpy(rows[:, :-1]))
        self.classify.bias.copy_(torch.from_numpy(rows[:, -1]))


def _regression(x: Any, y: np.ndarray, classes: int, weights: np.ndarray, penalty: float) -> np.ndarray:
    """For each class, the coefficients and then the bias of its logit under a softmax."""
    from sklearn.linear_model import LogisticRegression

    rows, seen = np.zeros((classes, x.shape[1] + 1)), np.unique(y)
    rows[np.setdiff1d(range(classes), seen), -1] = NEVER
    if len(seen) > 1:
        fitted = LogisticRegression(C=1 / penalty if penalty else np.inf, max_iter=1000).fit(x, y, weights)
        rows[seen[-len(fitted.coef_) :]] = np.column_stack([fitted.coef_, fitted.intercept_])  # two classes: one row
    return rows

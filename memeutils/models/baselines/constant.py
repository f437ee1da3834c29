"""The floor: the same answer for every meme, the class frequencies of the training split."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from memeutils.models.base import Model, Reads
from memeutils.models.batch import Batch, Labels, Output


class Constant(Model):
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

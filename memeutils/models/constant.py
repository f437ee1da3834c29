"""The floor: the same answer for every meme, the class frequencies of the training split."""

import torch
from torch import Tensor, nn

from memeutils.models.base import Batch, Output


class Constant(nn.Module):
    frequencies: Tensor

    def __init__(self, frequencies: list[float]) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.tensor(frequencies))

    def forward(self, batch: Batch) -> Output:
        return Output(self.frequencies.logit(eps=1e-6).expand(len(batch.tokens), -1))

"""A modern reference: one linear layer over frozen SigLIP 2 embeddings and the vote of similar training memes.

`measure/fusion.py` has the variants that it was chosen from.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from memeutils.models.base import Batch, Output
from memeutils.models.tfidf import ridge

WIDTH = 768  # of each part of `Batch.vectors`: the picture first, then the caption and the tags if they are in use
NEIGHBOURS, WARMTH = 10, 0.05
ITSELF = 0.97  # while training, a picture this near is the meme itself or a copy, and has no vote


class Fusion(nn.Module):
    centre: Tensor
    spread: Tensor
    pictures: Tensor
    labels: Tensor

    def __init__(self, width: int, outputs: int, memes: int, penalty: float) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width // WIDTH, WIDTH))
        self.register_buffer("spread", torch.ones(width // WIDTH, 1))
        self.register_buffer("pictures", torch.zeros(memes, WIDTH))  # the training memes'
        self.register_buffer("labels", torch.zeros(memes, outputs))
        self.classify, self.penalty = nn.Linear(width + outputs, outputs), penalty
        nn.init.zeros_(self.classify.weight)

    def survey(self, batches: Iterable[Batch], gold: Tensor) -> None:
        parts = torch.cat([self.parts(batch) for batch in batches])
        self.centre.copy_(parts.mean(dim=0))
        self.spread.copy_((parts - self.centre).square().sum(dim=2, keepdim=True).mean(dim=0).sqrt().clamp(min=1e-3))
        self.pictures.copy_(parts[:, 0])
        self.labels.copy_(gold - gold.mean(dim=0))

    def parts(self, batch: Batch) -> Tensor:
        assert batch.vectors is not None
        return batch.vectors.unflatten(1, (-1, WIDTH))  # (B, parts, 768)

    def vote(self, pictures: Tensor) -> Tensor:
        """The labels of the nearest training pictures, weighted by nearness: (B, outputs)."""
        near = pictures @ self.pictures.T
        if self.training:
            near = near.masked_fill(near > ITSELF, -9)
        nearest = near.topk(min(NEIGHBOURS, len(self.pictures)))
        return torch.einsum("bk,bko->bo", (nearest.values / WARMTH).softmax(dim=1), self.labels[nearest.indices])

    def forward(self, batch: Batch) -> Output:
        parts = self.parts(batch)
        features = torch.cat([((parts - self.centre) / self.spread).flatten(1), self.vote(parts[:, 0])], dim=1)
        return Output(self.classify(features), ridge(self.classify, self.penalty / len(self.pictures)))

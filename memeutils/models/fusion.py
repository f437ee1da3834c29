"""A modern reference: one linear layer over frozen embeddings and the vote of similar training memes.

`benchmarks/fusion.py` has the variants that it was chosen from.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from memeutils.models.base import Batch, Labels, Reads
from memeutils.models.baselines.linear import Linear
from memeutils.settings import Settings

NEIGHBOURS = 10  # the number of training pictures that vote
TEMPERATURE = 0.05  # of the softmax that weighs their votes
ITSELF = 0.97  # while training, a picture this similar is the meme itself or a copy, and has no vote


class Fusion(Linear):
    """Its features are the embeddings of the picture, the caption and the tags, each standardised, and the vote."""

    reads = Reads(text=None, regions=False, vectors="embeddings")
    starts_from = "logistic regression over frozen embeddings"
    # These were chosen with `python -m benchmarks measure DIR --only fusion`.
    default_settings = {"penalty": 4.0, "weigh_classes": True, "use_entities": False, "use_demographics": False}
    centre: Tensor
    spread: Tensor
    pictures: Tensor
    labels: Tensor

    def __init__(self, encoder: Any, outputs: int, config: Settings, vector_width: int, training_memes: int) -> None:
        super().__init__(vector_width + outputs, outputs, config)
        parts = 1  # the picture's embedding
        if config.use_caption:
            parts += 1
        if config.use_entities or config.use_demographics:
            parts += 1
        self.register_buffer("centre", torch.zeros(parts, vector_width // parts))
        self.register_buffer("spread", torch.ones(parts, 1))
        self.register_buffer("pictures", torch.zeros(training_memes, vector_width // parts))
        self.register_buffer("labels", torch.zeros(training_memes, outputs))

    def before_training(self, batches: Iterable[Batch], labels: Labels, tokenizer: Any) -> None:
        parts = torch.cat([self.parts(batch) for batch in batches])
        self.centre.copy_(parts.mean(dim=0))
        variance = (parts - self.centre).square().sum(dim=2, keepdim=True).mean(dim=0)
        self.spread.copy_(variance.sqrt().clamp(min=1e-3))
        self.pictures.copy_(parts[:, 0])
        self.labels.copy_(labels.gold - labels.gold.mean(dim=0))
        self.fit(batches, labels)

    def parts(self, batch: Batch) -> Tensor:
        assert batch.vectors is not None
        return batch.vectors.unflatten(1, self.centre.shape)  # (B, parts, width of an embedding)

    def vote(self, pictures: Tensor) -> Tensor:
        """Return the labels of the most similar training pictures, weighted by similarity: (B, outputs)."""
        similarity = pictures @ self.pictures.T
        if self.training:
            similarity = similarity.masked_fill(similarity > ITSELF, -9)
        nearest = similarity.topk(min(NEIGHBOURS, len(self.pictures)))
        weights = (nearest.values / TEMPERATURE).softmax(dim=1)
        return torch.einsum("bk,bko->bo", weights, self.labels[nearest.indices])

    def features(self, batch: Batch) -> Tensor:
        parts = self.parts(batch)
        return torch.cat([((parts - self.centre) / self.spread).flatten(1), self.vote(parts[:, 0])], dim=1)

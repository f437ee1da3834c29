"""The text-only baseline: one linear layer on BERT's [CLS] state."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from memeutils.core.groups import Dropout, TopLayers
from memeutils.models.base import Model, Reads
from memeutils.models.batch import Batch, Output
from memeutils.models.encoders import read_text
from memeutils.models.tokens import caption_layout


class Bert(Model):
    @dataclass(frozen=True)
    class Config(Dropout, TopLayers):
        pass

    reads = Reads(caption_layout, regions=False)

    def __init__(self, encoder: Any, outputs: int, config: Config) -> None:
        super().__init__()
        self.encoder = encoder
        self.classify = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(encoder.config.hidden_size, outputs))

    def forward(self, batch: Batch) -> Output:
        return Output(self.classify(read_text(self.encoder, batch.tokens, batch.token_mask, batch.segments)[:, 0]))

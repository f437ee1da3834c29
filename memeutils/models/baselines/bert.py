"""The text-only baseline: one linear layer on BERT's [CLS] state. It is the shortest example of a model."""

from typing import Any

from torch import nn

from memeutils.models.base import FINE_TUNED, Batch, Model, Output, Reads
from memeutils.models.encoders import read_text
from memeutils.models.tokens import caption_layout
from memeutils.settings import Settings


class Bert(Model):
    setting_names = FINE_TUNED | {"dropout"}
    reads = Reads(caption_layout, regions=False)

    def __init__(self, encoder: Any, outputs: int, config: Settings) -> None:
        super().__init__()
        self.encoder = encoder
        self.classify = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(encoder.config.hidden_size, outputs))

    def forward(self, batch: Batch) -> Output:
        return Output(self.classify(read_text(self.encoder, batch.tokens, batch.token_mask, batch.segments)[:, 0]))

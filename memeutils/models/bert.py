"""The text-only baseline: one linear layer on BERT's [CLS] state."""

from typing import Any

from torch import nn

from memeutils.models.base import Batch, Output
from memeutils.models.encoders import read_text


class BertClassifier(nn.Module):
    def __init__(self, encoder: Any, outputs: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.encoder = encoder
        self.classify = nn.Sequential(nn.Dropout(dropout), nn.Linear(encoder.config.hidden_size, outputs))

    def forward(self, batch: Batch) -> Output:
        return Output(self.classify(read_text(self.encoder, batch.tokens, batch.token_mask, batch.segments)[:, 0]))

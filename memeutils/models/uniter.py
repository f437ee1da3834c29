"""UNITER (Chen et al. 2020): one encoder over the tokens and the regions, which carry their geometry."""

from typing import Any

import torch
from torch import Tensor, nn

from memeutils.models.base import REGION_WIDTH, Batch, Output
from memeutils.models.encoders import attention_bias, layers_of, need_bert, pass_through_untrained_pooler


def geometry(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Corners, width, height and area, as shares of the image: (B, N, 7)."""
    corners = boxes / sizes.repeat(1, 2)[:, None]
    sides = corners[..., 2:] - corners[..., :2]
    return torch.cat([corners, sides, sides.prod(dim=-1, keepdim=True)], dim=-1)


class Uniter(nn.Module):
    def __init__(self, encoder: Any, outputs: int, dropout: float = 0.1) -> None:
        super().__init__()
        need_bert(encoder, "UNITER")
        pass_through_untrained_pooler(encoder)
        H, epsilon = encoder.config.hidden_size, encoder.config.layer_norm_eps
        self.encoder = encoder
        self.appearance = nn.Sequential(nn.Linear(REGION_WIDTH, H), nn.LayerNorm(H, epsilon))
        self.place = nn.Sequential(nn.Linear(7, H), nn.LayerNorm(H, epsilon))
        self.region_norm = nn.Sequential(nn.LayerNorm(H, epsilon), nn.Dropout(0.1))
        self.region_norm[0].load_state_dict(encoder.embeddings.LayerNorm.state_dict())  # as large as the words
        self.classify = nn.Sequential(nn.Dropout(dropout), nn.Linear(H, outputs))

    def embed(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The words (B, T, H), all in segment 0, and the regions (B, N, H), in segment 1 and with no position."""
        tables = self.encoder.embeddings
        regions = self.appearance(batch.regions) + self.place(geometry(batch.boxes, batch.sizes))
        return tables(input_ids=batch.tokens), self.region_norm(regions + tables.token_type_embeddings.weight[1])

    def encode(self, words: Tensor, regions: Tensor, batch: Batch) -> Tensor:
        state = torch.cat([words, regions], dim=1)
        bias = attention_bias(torch.cat([batch.token_mask, batch.region_mask], dim=1))
        for layer in layers_of(self.encoder):
            state = layer(state, bias)
        return state

    def score(self, words: Tensor, regions: Tensor, batch: Batch) -> Tensor:
        return self.classify(self.encoder.pooler(self.encode(words, regions, batch)))

    def forward(self, batch: Batch) -> Output:
        return Output(self.score(*self.embed(batch), batch))

"""UNITER (Chen et al. 2020): one encoder over the tokens and the regions, which carry their geometry."""

from typing import Any

import torch
from torch import Tensor, nn

from memeutils.core.weights import BERT_CASED
from memeutils.models.base import FINE_TUNED, Model, Reads
from memeutils.models.baselines.parts import WITH_ENTITIES, geometry, pass_through_untrained_pooler
from memeutils.models.batch import Batch, Output
from memeutils.models.checkpoints import Published, uniter
from memeutils.models.encoders import attention_bias, layers_of
from memeutils.models.tokens import vlbert_layout
from memeutils.settings import Settings


class Uniter(Model):
    setting_names = FINE_TUNED | {"dropout"}
    reads = Reads(vlbert_layout, segments=False, jointly=True)
    encoder_types = ("bert",)
    default_settings = WITH_ENTITIES
    published = Published(
        "UNITER", uniter, ("uniter-base.pt", "uniter-large.pt"), "github.com/ChenRocks/UNITER", vocabulary=BERT_CASED
    )

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        super().__init__()
        pass_through_untrained_pooler(encoder)
        H, epsilon = encoder.config.hidden_size, encoder.config.layer_norm_eps
        self.encoder = encoder
        self.appearance = nn.Sequential(nn.Linear(region_width, H), nn.LayerNorm(H, epsilon))
        self.place = nn.Sequential(nn.Linear(7, H), nn.LayerNorm(H, epsilon))
        self.region_norm = nn.Sequential(nn.LayerNorm(H, epsilon), nn.Dropout(0.1))
        self.region_norm[0].load_state_dict(encoder.embeddings.LayerNorm.state_dict())  # as large as the words
        self.classify = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(H, outputs))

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

"""VisualBERT (Li et al. 2019): transformers' own class, started from BERT. Regions carry no geometry."""

from typing import Any

import torch
from torch import nn

from memeutils.models.base import REGION_WIDTH, Batch, Output
from memeutils.models.encoders import pass_through_untrained_pooler
from memeutils.tensors import load_whole

SHARED = ["vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"]
SHARED += ["max_position_embeddings", "type_vocab_size", "attention_probs_dropout_prob"]


class VisualBert(nn.Module):
    def __init__(self, encoder: Any, outputs: int, dropout: float = 0.1) -> None:
        from transformers import VisualBertConfig, VisualBertModel

        super().__init__()
        sizes = {name: value for name, value in encoder.config.to_dict().items() if name in SHARED}
        self.encoder = VisualBertModel(VisualBertConfig(visual_embedding_dim=REGION_WIDTH, **sizes))
        pass_through_untrained_pooler(encoder)
        tensors = encoder.state_dict()
        for table in ("token_type", "position"):  # the regions' tables start as copies of the text's
            if (key := f"embeddings.{table}_embeddings.weight") in tensors:
                tensors[f"embeddings.visual_{table}_embeddings.weight"] = tensors[key]
        load_whole(
            self.encoder,
            tensors,
            f"The {encoder.config.model_type} encoder",
            optional=("embeddings.visual_projection.",),
        )
        self.classify = nn.Sequential(nn.Dropout(dropout), nn.Linear(encoder.config.hidden_size, outputs))

    def forward(self, batch: Batch) -> Output:
        pooled = self.encoder(
            input_ids=batch.tokens,
            attention_mask=batch.token_mask.long(),
            token_type_ids=batch.segments,
            visual_embeds=batch.regions,
            visual_attention_mask=batch.region_mask.long(),
            visual_token_type_ids=torch.ones_like(batch.region_mask, dtype=torch.long),
        ).pooler_output
        return Output(self.classify(pooled))

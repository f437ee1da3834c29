"""VisualBERT (Li et al. 2019): transformers' own class, started from BERT. Regions carry no geometry."""

from typing import Any

import torch
from torch import nn

from memeutils.core.weights import load_whole
from memeutils.models.base import FINE_TUNED, Model, Reads
from memeutils.models.baselines.parts import pass_through_untrained_pooler
from memeutils.models.batch import Batch, Output
from memeutils.models.checkpoints import MMF, Published, visualbert
from memeutils.models.tokens import caption_layout
from memeutils.settings import Settings

SHARED = ["vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"]
SHARED += ["max_position_embeddings", "type_vocab_size", "attention_probs_dropout_prob"]


class VisualBert(Model):
    setting_names = FINE_TUNED | {"dropout"}
    reads = Reads(caption_layout, jointly=True)
    encoder_types = ("bert",)
    published = Published("VisualBERT", visualbert)

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        from transformers import VisualBertConfig, VisualBertModel

        super().__init__()
        sizes = {name: value for name, value in encoder.config.to_dict().items() if name in SHARED}
        self.encoder = VisualBertModel(VisualBertConfig(visual_embedding_dim=region_width, **sizes))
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
        frozen = {name for name, parameter in encoder.named_parameters() if not parameter.requires_grad}
        for name, parameter in self.encoder.named_parameters():
            parameter.requires_grad_(name not in frozen)
        self.classify = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(encoder.config.hidden_size, outputs))

    def learning_rates(self) -> dict[str, list[nn.Module]]:
        return {"learning_rate": [self.encoder]}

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


class VisualBertCoco(VisualBert):
    published = Published("VisualBERT-COCO", visualbert, visualbert.COCO_FILES, MMF, required=True)

"""ViLBERT (Lu et al. 2019): a stream of tokens and a stream of regions, which read each other by co-attention.

ERNIE-ViL (Yu et al. 2021) is the same network. It differs in its pre-training, and so in its checkpoint.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memeutils.models.base import FINE_TUNED, Model, Reads
from memeutils.models.baselines.parts import WITH_ENTITIES, geometry
from memeutils.models.batch import Batch, Output
from memeutils.models.checkpoints import MMF, Published, ernie_vil, vilbert
from memeutils.models.encoders import attention_bias, layers_of, token_mean
from memeutils.models.tokens import caption_layout, vlbert_layout
from memeutils.settings import Settings

EPSILON = 1e-12


def region_stream(config: Any) -> dict[str, int]:
    """A checkpoint's sizes, or else the published proportions: 6 layers of 1024 beside BERT-base's 12 of 768."""
    width = 8 * round(config.hidden_size / 6)
    usual = {"width": width, "inner": width, "heads": 8, "layers": max(1, config.num_hidden_layers // 2)}
    return getattr(config, "region_stream", usual)


class Reading(nn.Module):
    """Half of a co-attention block: one stream's queries on the other's keys and values, then a feed-forward step."""

    def __init__(self, own: int, other: int, shared: int, heads: int, inner: int, attention_dropout: float) -> None:
        super().__init__()
        self.query, self.key, self.value = nn.Linear(own, shared), nn.Linear(other, shared), nn.Linear(other, shared)
        self.merge, self.widen, self.narrow = nn.Linear(shared, own), nn.Linear(own, inner), nn.Linear(inner, own)
        self.first_norm, self.last_norm = nn.LayerNorm(own, EPSILON), nn.LayerNorm(own, EPSILON)
        self.heads, self.attention_dropout, self.dropout = heads, attention_dropout, nn.Dropout(0.1)
        for layer in (self.merge, self.narrow):  # a new block starts by passing its stream on, so BERT is not upset
            nn.init.normal_(layer.weight, std=0.002)

    def forward(self, own: Tensor, other: Tensor, other_mask: Tensor) -> Tensor:
        q, k, v = (
            x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for x in (self.query(own), self.key(other), self.value(other))
        )
        read = F.scaled_dot_product_attention(
            q, k, v, other_mask[:, None, None], self.attention_dropout * self.training
        )
        own = self.first_norm(own + self.dropout(self.merge(read.transpose(1, 2).flatten(2))))
        return self.last_norm(own + self.dropout(self.narrow(F.gelu(self.widen(own)))))


class VilBert(Model):
    setting_names = FINE_TUNED | {"dropout", "region_rate"}
    reads = Reads(caption_layout, jointly=True, needs_regions=True)
    encoder_types = ("bert",)
    published = Published("ViLBERT", vilbert)

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        from transformers import BertConfig
        from transformers.models.bert.modeling_bert import BertLayer

        super().__init__()
        H, text_inner = encoder.config.hidden_size, encoder.config.intermediate_size
        sizes = region_stream(encoder.config)
        V, inner, heads, blocks = sizes["width"], sizes["inner"], sizes["heads"], range(sizes["layers"])
        stream = BertConfig(
            hidden_size=V, intermediate_size=inner, num_attention_heads=heads, attn_implementation="sdpa"
        )
        rate = stream.attention_probs_dropout_prob = encoder.config.attention_probs_dropout_prob
        self.encoder, encoder.pooler = encoder, None
        self.appearance, self.place = nn.Linear(region_width, V), nn.Linear(5, V)
        self.region_norm = nn.Sequential(nn.LayerNorm(V, EPSILON), nn.Dropout(0.1))
        self.region_layers = nn.ModuleList(BertLayer(stream) for _ in blocks)
        self.text_reads = nn.ModuleList(Reading(H, V, V, heads, text_inner, rate) for _ in blocks)
        self.regions_read = nn.ModuleList(Reading(V, H, V, heads, inner, rate) for _ in blocks)
        for block, before in zip(reversed(self.text_reads), reversed(layers_of(encoder)[:-1]), strict=False):
            norm = block.get_submodule("last_norm")
            norm.load_state_dict(before.output.LayerNorm.state_dict())  # BERT gets the scale that it knows
        self.text_pooler, self.region_pooler = nn.Linear(H, V), nn.Linear(V, V)
        self.classify = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(V, outputs))
        # A product of two small, random vectors hardly moves the score. So the picture's factor starts near 1.
        nn.init.kaiming_normal_(self.text_pooler.weight)
        nn.init.ones_(self.region_pooler.bias)

    def learning_rates(self) -> dict[str, list[nn.Module]]:
        return {"region_rate": [self.region_layers, self.text_reads, self.regions_read]}

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The text's first layers run alone. Each of the others comes after a co-attention block."""
        x = self.encoder.embeddings(input_ids=batch.tokens, token_type_ids=batch.segments)
        corners_and_area = geometry(batch.boxes, batch.sizes)[..., [0, 1, 2, 3, 6]]
        v = self.region_norm(self.appearance(batch.regions) + self.place(corners_and_area))
        text_layers = layers_of(self.encoder)
        for block, layer in enumerate(text_layers, start=len(self.region_layers) - len(text_layers)):
            if block >= 0:
                x, v = self.text_reads[block](x, v, batch.region_mask), self.regions_read[block](v, x, batch.token_mask)
                v = self.region_layers[block](v, attention_bias(batch.region_mask))
            x = layer(x, attention_bias(batch.token_mask))
        return x, v

    def pool(self, x: Tensor, v: Tensor) -> Tensor:
        return torch.relu(self.text_pooler(x[:, 0])) * torch.relu(self.region_pooler(v[:, 0]))

    def forward(self, batch: Batch) -> Output:
        return Output(self.classify(self.pool(*self.encode(batch))))


class VilBertCc(VilBert):
    published = Published("ViLBERT-CC", vilbert, vilbert.CC_FILES, MMF, required=True)


class ErnieVil(VilBert):
    setting_names = VilBert.setting_names | {"mean_region"}
    reads = Reads(vlbert_layout, jointly=True, needs_regions=True)
    default_settings = WITH_ENTITIES
    published = Published(
        "ERNIE-ViL", vilbert, ernie_vil.FILES, "github.com/HimariO/HatefulMemesChallenge", reader=ernie_vil
    )

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        super().__init__(encoder, outputs, config, region_width)
        self.mean_region = config.mean_region

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """As in its pre-training, the region that is pooled is the mean of the others, in the whole picture's box."""
        if self.mean_region:
            batch = replace(
                batch,
                regions=torch.cat([token_mean(batch.regions, batch.region_mask)[:, None], batch.regions], dim=1),
                boxes=torch.cat([batch.anchor_boxes[:, :1], batch.boxes], dim=1),
                region_mask=torch.cat([batch.anchor_mask[:, :1], batch.region_mask], dim=1),
            )
        return super().encode(batch)

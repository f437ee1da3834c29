"""ViLBERT (Lu et al. 2019): a stream of tokens and a stream of regions, which read each other by co-attention.

ERNIE-ViL (Yu et al. 2021) is the same network. It differs in its pre-training, and so in its checkpoint.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memeutils.models.base import FINE_TUNED, Batch, Model, Output, Reads
from memeutils.models.baselines.single_stream import WITH_ENTITIES, geometry
from memeutils.models.checkpoints.published import MMF, Published
from memeutils.models.checkpoints.two_stream import ERNIE_FILES, VILBERT_CC_FILES, ErnieVilLoader, VilBertLoader
from memeutils.models.encoders import attention_bias, layers_of, token_mean
from memeutils.models.tokens import caption_layout, vlbert_layout
from memeutils.settings import Settings

EPSILON = 1e-12


def region_stream(config: Any) -> dict[str, int]:
    """Return a checkpoint's sizes, or else the published proportions: 6 layers of 1024 beside 12 of 768."""
    width = 8 * round(config.hidden_size / 6)
    usual = {"width": width, "inner": width, "heads": 8, "layers": max(1, config.num_hidden_layers // 2)}
    return getattr(config, "region_stream", usual)


class CoAttention(nn.Module):
    """Half of a co-attention block: one stream's queries on the other's keys and values, then a feed-forward step."""

    def __init__(self, own: int, other: int, shared: int, heads: int, inner: int, attention_dropout: float) -> None:
        super().__init__()
        self.query = nn.Linear(own, shared)
        self.key = nn.Linear(other, shared)
        self.value = nn.Linear(other, shared)
        self.merge = nn.Linear(shared, own)
        self.widen = nn.Linear(own, inner)
        self.narrow = nn.Linear(inner, own)
        self.first_norm = nn.LayerNorm(own, EPSILON)
        self.last_norm = nn.LayerNorm(own, EPSILON)
        self.dropout = nn.Dropout(0.1)
        self.heads = heads
        self.attention_dropout = attention_dropout
        for layer in (self.merge, self.narrow):  # a new block starts by passing its stream on, so BERT is not upset
            nn.init.normal_(layer.weight, std=0.002)

    def split_heads(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def forward(self, own: Tensor, other: Tensor, other_mask: Tensor) -> Tensor:
        queries = self.split_heads(self.query(own))
        keys = self.split_heads(self.key(other))
        values = self.split_heads(self.value(other))
        dropout = self.attention_dropout if self.training else 0.0
        read = F.scaled_dot_product_attention(queries, keys, values, other_mask[:, None, None], dropout)
        own = self.first_norm(own + self.dropout(self.merge(read.transpose(1, 2).flatten(2))))
        return self.last_norm(own + self.dropout(self.narrow(F.gelu(self.widen(own)))))


class VilBert(Model):
    """The text's stream is the encoder, of width H. The regions' stream, of width V, is new."""

    setting_names = FINE_TUNED | {"dropout", "region_rate"}
    reads = Reads(caption_layout, jointly=True, needs_regions=True)
    encoder_types = ("bert",)
    published = Published("ViLBERT", VilBertLoader())

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        from transformers import BertConfig
        from transformers.models.bert.modeling_bert import BertLayer

        super().__init__()
        H, text_inner = encoder.config.hidden_size, encoder.config.intermediate_size
        sizes = region_stream(encoder.config)
        V, inner, heads = sizes["width"], sizes["inner"], sizes["heads"]
        blocks = range(sizes["layers"])
        dropout = encoder.config.attention_probs_dropout_prob
        stream = BertConfig(
            hidden_size=V,
            intermediate_size=inner,
            num_attention_heads=heads,
            attention_probs_dropout_prob=dropout,
            attn_implementation="sdpa",
        )
        encoder.pooler = None
        self.encoder = encoder
        self.appearance = nn.Linear(region_width, V)
        self.place = nn.Linear(5, V)
        self.region_norm = nn.Sequential(nn.LayerNorm(V, EPSILON), nn.Dropout(0.1))
        self.region_layers = nn.ModuleList(BertLayer(stream) for _ in blocks)
        self.text_reads = nn.ModuleList(CoAttention(H, V, V, heads, text_inner, dropout) for _ in blocks)
        self.regions_read = nn.ModuleList(CoAttention(V, H, V, heads, inner, dropout) for _ in blocks)
        for block, before in zip(reversed(self.text_reads), reversed(layers_of(encoder)[:-1]), strict=False):
            norm = block.get_submodule("last_norm")
            norm.load_state_dict(before.output.LayerNorm.state_dict())  # BERT gets the scale that it knows
        self.text_pooler = nn.Linear(H, V)
        self.region_pooler = nn.Linear(V, V)
        self.classify = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(V, outputs))
        # A product of two small, random vectors hardly moves the score. So the picture's factor starts near 1.
        nn.init.kaiming_normal_(self.text_pooler.weight)
        nn.init.ones_(self.region_pooler.bias)

    def learning_rates(self) -> dict[str, list[nn.Module]]:
        return {"region_rate": [self.region_layers, self.text_reads, self.regions_read]}

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The text's first layers run alone. Each of the others comes after a co-attention block."""
        text = self.encoder.embeddings(input_ids=batch.tokens, token_type_ids=batch.segments)
        corners_and_area = geometry(batch.boxes, batch.sizes)[..., [0, 1, 2, 3, 6]]
        regions = self.region_norm(self.appearance(batch.regions) + self.place(corners_and_area))
        text_layers = layers_of(self.encoder)
        for block, layer in enumerate(text_layers, start=len(self.region_layers) - len(text_layers)):
            if block >= 0:
                new_text = self.text_reads[block](text, regions, batch.region_mask)
                regions = self.regions_read[block](regions, text, batch.token_mask)
                regions = self.region_layers[block](regions, attention_bias(batch.region_mask))
                text = new_text
            text = layer(text, attention_bias(batch.token_mask))
        return text, regions

    def pool(self, text: Tensor, regions: Tensor) -> Tensor:
        return torch.relu(self.text_pooler(text[:, 0])) * torch.relu(self.region_pooler(regions[:, 0]))

    def forward(self, batch: Batch) -> Output:
        return Output(self.classify(self.pool(*self.encode(batch))))


class VilBertCc(VilBert):
    """The same network, pre-trained on Conceptual Captions."""

    published = Published("ViLBERT-CC", VilBertLoader(), VILBERT_CC_FILES, MMF, required=True)


class ErnieVil(VilBert):
    """ERNIE-ViL also reads the entities, and pools a region that is the mean of the others."""

    setting_names = VilBert.setting_names | {"mean_region"}
    reads = Reads(vlbert_layout, jointly=True, needs_regions=True)
    default_settings = WITH_ENTITIES
    published = Published("ERNIE-ViL", ErnieVilLoader(), ERNIE_FILES, "github.com/HimariO/HatefulMemesChallenge")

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

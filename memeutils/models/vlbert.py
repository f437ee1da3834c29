"""VL-BERT (Su et al. 2020), with the heads of VL-BERT+ (Aggarwal et al. 2021).

One encoder reads the tokens, the regions and an END element. Every token carries the vector of the box that it is
linked to. Shapes: B memes, T tokens, R regions (the whole image first), width H.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memeutils.models.base import FINE_TUNED, Model, Reads
from memeutils.models.batch import Batch, Output
from memeutils.models.checkpoints import Published, vlbert
from memeutils.models.encoders import ABSOLUTE_POSITIONS, attention_bias, layers_of
from memeutils.models.initialisation import start_vlbert
from memeutils.models.tokens import vlbert_layout
from memeutils.settings import Settings

EPSILON = 1e-12
GEOMETRY = 4 * 2 * 256
DROPOUT_SAMPLES = 5


def geometry(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Each box's centre, width and height in percent of the image, as 256 sines and 256 cosines each."""
    corner, opposite = boxes[..., :2], boxes[..., 2:]
    values = torch.cat([(corner + opposite) / 2, opposite - corner], dim=-1) / sizes.repeat(1, 2)[:, None] * 100
    angles = values[..., None] / 1000 ** (torch.arange(256, device=boxes.device) / 256)
    return torch.cat([angles.sin(), angles.cos()], dim=-1).flatten(-2)


class Head(nn.Module):
    """`cls` reads the last layer's [CLS] state; `layers` reads a learned mix of every layer's."""

    def __init__(self, width: int, outputs: int, layers: int, kind: str, dropout: float) -> None:
        super().__init__()
        self.mix = nn.Parameter(torch.linspace(0.007, 0.012, layers)) if kind == "layers" else None
        self.dense, self.norm = nn.Linear(width, width), nn.LayerNorm(width, eps=EPSILON)
        self.dropout, self.classify = nn.Dropout(dropout), nn.Linear(width, outputs)

    def transform(self, state: Tensor) -> Tensor:
        return self.norm(F.gelu(self.dense(state)))

    def forward(self, cls_states: Tensor) -> Tensor:
        """(layers, B, H) -> logits."""
        if self.mix is None:
            return self.classify(self.dropout(self.transform(cls_states[-1])))
        weights = self.mix.clamp(min=0)
        state = torch.einsum(
            "l,lbh->bh", weights / weights.sum().clamp(min=1e-12), F.dropout(cls_states, 0.2, self.training)
        )
        hidden = self.transform(state)
        return self.classify(self.dropout(hidden.expand(DROPOUT_SAMPLES, -1, -1) if self.training else hidden))


class VLBert(Model):
    """It takes over a BERT-like encoder's tables and layers. A published checkpoint then overwrites all of it."""

    setting_names = FINE_TUNED | {"head", "head_dropout", "visual_gain", "short_side"}
    setting_names |= {"region_rate", "plain_start", "quiet_tags"}
    reads = Reads(vlbert_layout, jointly=True)
    encoder_types = ABSOLUTE_POSITIONS  # all regions share one position, which relative positions cannot express
    small_data = {"plain_start": True, "quiet_tags": 1, "new_layer_rate": 1e-3, "region_rate": 2e-4}
    published = Published("VL-BERT", vlbert, vlbert.FILES, "github.com/jackroos/VL-BERT")

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        super().__init__()
        self.config, tables, H = config, encoder.embeddings, encoder.config.hidden_size
        self.words, self.positions, self.norm = tables.word_embeddings, tables.position_embeddings, tables.LayerNorm
        self.first_position = getattr(tables, "padding_idx", -1) + 1  # RoBERTa counts from 2
        self.layers = layers_of(encoder)
        self.segments, self.region_word, self.end_word = nn.Embedding(3, H), nn.Embedding(1, H), nn.Embedding(1, H)
        self.region_layer = nn.Linear(GEOMETRY + region_width, H)
        self.text_visual_norm, self.region_visual_norm = nn.LayerNorm(H, eps=EPSILON), nn.LayerNorm(H, eps=EPSILON)
        self.dropout = nn.Dropout(0.1)
        self.head = Head(H, outputs, len(self.layers), config.head, config.head_dropout)
        self.resnet: nn.Module | None = None
        if getattr(encoder.config, "end_to_end", False):
            from memeutils.models.vlbert_resnet import RegionResNet

            self.resnet = RegionResNet()

        with torch.no_grad():
            for table in (self.region_word, self.end_word):
                table.weight.normal_(std=0.02)
            self.segments.weight.zero_()
            if known := getattr(tables, "token_type_embeddings", None):
                self.segments.weight.copy_(known.weight[[0, -1, -1]])
            # The original starts these gains at 0 and grows them in pre-training. Without that it would be blind,
            # so we start them somewhat below a word vector's size, and let appearance speak before geometry does.
            self.text_visual_norm.weight.fill_(config.visual_gain)
            self.region_visual_norm.weight.fill_(config.visual_gain)
            self.region_layer.weight[:, :GEOMETRY] = 0

    def before_training(self, batches: Any, labels: Any, tokenizer: Any) -> None:
        start_vlbert(self, labels, tokenizer.sep_token_id)

    def learning_rates(self) -> dict[str, list[nn.Module]]:
        return {
            "region_rate": [self.region_layer, self.text_visual_norm, self.region_visual_norm],
            "learning_rate": [self.resnet] if self.resnet else [],
        }

    def region_vectors(self, appearance: Tensor, boxes: Tensor, sizes: Tensor) -> Tensor:
        return F.relu(self.region_layer(self.dropout(torch.cat([geometry(boxes, sizes), appearance], dim=-1))))

    def encode(self, batch: Batch) -> list[Tensor]:
        """Each layer's states for [T tokens, R regions, END].

        The original closes the gaps that padding leaves. Positions are given explicitly and padding is masked, so
        leaving the gaps gives the same result, and one that cannot depend on the other memes of the batch.
        """
        boxes = torch.cat([batch.anchor_boxes, batch.boxes], dim=1)
        appearance = torch.cat([batch.anchors, batch.regions], dim=1)
        if self.resnet is not None:
            appearance = self.resnet(batch.pixels, boxes, torch.cat([batch.anchor_mask, batch.region_mask], dim=1))
        vectors = self.region_vectors(appearance, boxes, batch.sizes)
        regions = torch.cat([vectors[:, :1], vectors[:, batch.anchors.shape[1] :]], dim=1)  # (B, R, H)
        linked = vectors.gather(1, batch.links[..., None].expand(-1, -1, vectors.shape[2]))  # (B, T, H)

        length = batch.token_mask.sum(dim=1, keepdim=True) + self.first_position  # (B, 1)
        places = torch.arange(batch.tokens.shape[1], device=length.device) + self.first_position
        text = (
            self.words(batch.tokens)
            + self.text_visual_norm(linked)
            + self.positions(places)
            + self.segments(batch.segments)
        )
        regions = (
            self.region_word.weight
            + self.region_visual_norm(regions)
            + self.positions(length)
            + self.segments.weight[2]
        )
        end = self.end_word.weight + self.positions(length + 1) + self.segments.weight[2]
        state = self.dropout(self.norm(torch.cat([text, regions, end], dim=1)))

        one = torch.ones_like(batch.token_mask[:, :1])
        real = torch.cat([batch.token_mask, one, batch.region_mask, one], dim=1)
        bias = attention_bias(real)
        states = []
        for layer in self.layers:
            state = layer(state, bias)
            states.append(state)
        return states

    def forward(self, batch: Batch) -> Output:
        return Output(self.head(torch.stack([state[:, 0] for state in self.encode(batch)])))

"""VL-BERT (Su et al. 2020), with the heads of VL-BERT+ (Aggarwal et al. 2021).

One encoder reads the tokens, the regions and an END element. Every token carries the vector of the box that it is
linked to. Shapes: B memes, T tokens, R regions (the whole image first), width H.
"""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memeutils.models.base import FINE_TUNED, Batch, Labels, Model, Output, Reads, initialise_at_class_priors
from memeutils.models.checkpoints.published import Published
from memeutils.models.checkpoints.single_stream import VLBERT_FILES, VLBertLoader
from memeutils.models.encoders import ABSOLUTE_POSITIONS, layers_of, quieten_tags
from memeutils.models.padding import cls_states
from memeutils.models.tokens import vlbert_layout
from memeutils.settings import Settings

EPSILON = 1e-12
GEOMETRY = 4 * 2 * 256  # the width of what `geometry` returns
DROPOUT_SAMPLES = 5  # the `layers` head averages its loss over this many draws of dropout
BGR_MEAN = (102.9801, 115.9465, 122.7717)


def geometry(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Encode each box's centre, width and height in percent of the image, as 256 sines and 256 cosines each."""
    corner, opposite = boxes[..., :2], boxes[..., 2:]
    values = torch.cat([(corner + opposite) / 2, opposite - corner], dim=-1) / sizes.repeat(1, 2)[:, None] * 100
    angles = values[..., None] / 1000 ** (torch.arange(256, device=boxes.device) / 256)
    return torch.cat([angles.sin(), angles.cos()], dim=-1).flatten(-2)


class Head(nn.Module):
    """The classifier. The kind `cls` reads the last layer's [CLS] state, and `layers` a learnt mix of every layer's."""

    def __init__(self, width: int, outputs: int, layers: int, kind: str, dropout: float) -> None:
        super().__init__()
        self.mix = nn.Parameter(torch.linspace(0.007, 0.012, layers)) if kind == "layers" else None
        self.dense = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width, eps=EPSILON)
        self.dropout = nn.Dropout(dropout)
        self.classify = nn.Linear(width, outputs)

    def transform(self, state: Tensor) -> Tensor:
        return self.norm(F.gelu(self.dense(state)))

    def forward(self, states: Tensor) -> Tensor:
        """Turn every layer's [CLS] state, (layers, B, H), into logits."""
        if self.mix is None:
            return self.classify(self.dropout(self.transform(states[-1])))
        weights = self.mix.clamp(min=0)
        weights = weights / weights.sum().clamp(min=1e-12)
        hidden = self.transform(torch.einsum("l,lbh->bh", weights, F.dropout(states, 0.2, self.training)))
        if self.training:
            hidden = hidden.expand(DROPOUT_SAMPLES, -1, -1)
        return self.classify(self.dropout(hidden))


class VLBert(Model):
    """VL-BERT takes over a BERT-like encoder's tables and layers. A published checkpoint then overwrites all of it."""

    setting_names = FINE_TUNED | {"head", "head_dropout", "visual_gain", "short_side"}
    setting_names |= {"region_rate", "plain_start", "quiet_tags"}
    reads = Reads(vlbert_layout, jointly=True)
    encoder_types = ABSOLUTE_POSITIONS  # all regions share one position, which relative positions cannot express
    small_data = {"plain_start": True, "quiet_tags": 1, "new_layer_rate": 1e-3, "region_rate": 2e-4}
    published = Published("VL-BERT", VLBertLoader(), VLBERT_FILES, "github.com/jackroos/VL-BERT")

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        super().__init__()
        tables, H = encoder.embeddings, encoder.config.hidden_size
        self.config = config
        self.words = tables.word_embeddings
        self.positions = tables.position_embeddings
        self.norm = tables.LayerNorm
        self.first_position = getattr(tables, "padding_idx", -1) + 1  # RoBERTa counts from 2
        self.layers = layers_of(encoder)
        self.segments = nn.Embedding(3, H)  # the caption's, the tags' and the regions'
        self.region_word = nn.Embedding(1, H)  # it stands in a word's place in every region
        self.end_word = nn.Embedding(1, H)
        self.region_layer = nn.Linear(GEOMETRY + region_width, H)
        self.text_visual_norm = nn.LayerNorm(H, eps=EPSILON)
        self.region_visual_norm = nn.LayerNorm(H, eps=EPSILON)
        self.dropout = nn.Dropout(0.1)
        self.head = Head(H, outputs, len(self.layers), config.head, config.head_dropout)
        self.resnet = RegionResNet() if getattr(encoder.config, "end_to_end", False) else None

        with torch.no_grad():
            for table in (self.region_word, self.end_word):
                table.weight.normal_(std=0.02)
            self.segments.weight.zero_()
            if known := getattr(tables, "token_type_embeddings", None):
                self.segments.weight.copy_(known.weight[[0, -1, -1]])
            # The original starts these gains at 0 and grows them in pre-training. Without that it would be blind,
            # so we start them somewhat below a word vector's size, and start the geometry's weights at 0.
            self.text_visual_norm.weight.fill_(config.visual_gain)
            self.region_visual_norm.weight.fill_(config.visual_gain)
            self.region_layer.weight[:, :GEOMETRY] = 0

    def before_training(self, batches: Iterable[Batch], labels: Labels, tokenizer: Any) -> None:
        """Initialise for a few hundred memes, which give too few updates to remove the noise of random layers."""
        quieten_tags(self.words, self.segments, tokenizer.sep_token_id, self.config.quiet_tags)
        if self.config.plain_start:
            nn.init.orthogonal_(self.head.dense.weight)
            initialise_at_class_priors(self.head.classify, labels)

    def learning_rates(self) -> dict[str, list[nn.Module]]:
        return {
            "region_rate": [self.region_layer, self.text_visual_norm, self.region_visual_norm],
            "learning_rate": [self.resnet] if self.resnet else [],
        }

    def region_vectors(self, appearance: Tensor, boxes: Tensor, sizes: Tensor) -> Tensor:
        return F.relu(self.region_layer(self.dropout(torch.cat([geometry(boxes, sizes), appearance], dim=-1))))

    def embed(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the sequence [T tokens, R regions, END] that the layers read, and which of its elements are real.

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
        positions = torch.arange(batch.tokens.shape[1], device=length.device) + self.first_position
        text = (
            self.words(batch.tokens)
            + self.text_visual_norm(linked)
            + self.positions(positions)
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
        return state, torch.cat([batch.token_mask, one, batch.region_mask, one], dim=1)

    def forward(self, batch: Batch) -> Output:
        return Output(self.head(cls_states(self.layers, *self.embed(batch))))


# The network with which an end-to-end checkpoint reads the pixels.
# torchvision is slow to import, so each function imports what it needs.


class RegionResNet(nn.Module):
    """A Caffe-style ResNet-101 that gives any box an appearance vector.

    The batch norms, the stem and the first stage are frozen. The rest is fine-tuned, as in the paper.
    """

    def __init__(self) -> None:
        from torchvision.ops import FrozenBatchNorm2d

        super().__init__()
        parts: OrderedDict[str, nn.Module] = OrderedDict(
            conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False).requires_grad_(False),
            bn1=FrozenBatchNorm2d(64),
            relu=nn.ReLU(),
            pool=nn.MaxPool2d(3, 2, 1),
            layer1=_stage(64, 64, 3, stride=1).requires_grad_(False),
            layer2=_stage(256, 128, 4, stride=2),
            layer3=_stage(512, 256, 23, stride=2),
        )
        self.backbone = nn.Sequential(parts)
        self.roi_head_feature_extractor = _stage(1024, 512, 3, stride=1, dilation=2)

    def appearance(self, pictures: Sequence[Tensor], boxes: Sequence[Tensor]) -> Tensor:
        """Turn some pictures' Caffe pixels, and (n, 4) boxes for each, into (all boxes, 2048)."""
        from torchvision.ops import roi_align

        found = []
        for pixels, own in zip(pictures, boxes, strict=True):  # they differ in size, so each goes through alone
            cells = roi_align(self.backbone(torch.stack([pixels])), [own], 14, 1 / 16, sampling_ratio=1)
            found.append(self.roi_head_feature_extractor(cells).mean(dim=(2, 3)))
        return torch.cat(found)

    def forward(self, pictures: Sequence[Tensor], boxes: Tensor, mask: Tensor) -> Tensor:
        real = [own[is_real] for own, is_real in zip(boxes, mask, strict=True)]
        found = self.appearance([caffe_pixels(picture) for picture in pictures], real)
        vectors = boxes.new_zeros(*mask.shape, found.shape[1])
        vectors[mask] = found.to(vectors.dtype)
        return vectors


def _stage(inputs: int, width: int, blocks: int, stride: int, dilation: int = 1) -> nn.Sequential:
    """Build a stage. Unlike torchvision's, it strides in the first 1 x 1 convolution and dilates every block."""
    from torchvision.models.resnet import Bottleneck
    from torchvision.ops import FrozenBatchNorm2d

    shortcut = nn.Sequential(nn.Conv2d(inputs, 4 * width, 1, stride, bias=False), FrozenBatchNorm2d(4 * width))
    first = Bottleneck(inputs, width, downsample=shortcut, dilation=dilation, norm_layer=FrozenBatchNorm2d)
    first.conv1.stride = (stride, stride)
    rest = [Bottleneck(4 * width, width, dilation=dilation, norm_layer=FrozenBatchNorm2d) for _ in range(blocks - 1)]
    return nn.Sequential(first, *rest)


def caffe_pixels(rgb: Tensor) -> Tensor:
    """Turn (3, height, width) RGB values from 0 to 255 into BGR values minus their mean."""
    return rgb.flip(0).float() - torch.tensor(BGR_MEAN, device=rgb.device)[:, None, None]

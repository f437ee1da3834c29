"""The baselines in which one BERT reads the tokens and the regions together: VisualBERT, UNITER and VILLA."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memeutils.core.weights import BERT_CASED, load_whole
from memeutils.models.base import FINE_TUNED, Batch, Labels, Model, Output, Reads
from memeutils.models.checkpoints.published import MMF, Published
from memeutils.models.checkpoints.single_stream import VISUALBERT_COCO_FILES, UniterLoader, VisualBertLoader
from memeutils.models.encoders import layers_of
from memeutils.models.padding import cls_states
from memeutils.models.tokens import caption_layout, vlbert_layout
from memeutils.settings import Settings

# What the challenge's winner gave these baselines, which DisMultiHate's authors reran without stating their settings.
WITH_ENTITIES = {"use_demographics": False, "join_entities": True}
CONSISTENCY = 1.5  # the weight of VILLA's KL term
BERT_SIZES = (
    "vocab_size",
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "intermediate_size",
    "max_position_embeddings",
    "type_vocab_size",
    "attention_probs_dropout_prob",
)


def geometry(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Return each box's corners, width, height and area, as shares of the image: (B, N, 7)."""
    corners = boxes / sizes.repeat(1, 2)[:, None]
    sides = corners[..., 2:] - corners[..., :2]
    return torch.cat([corners, sides, sides.prod(dim=-1, keepdim=True)], dim=-1)


def pass_through_untrained_pooler(encoder: Any) -> None:
    """MiniLM's pooler was never trained: its bias is still zero, and its small random weights all but mute [CLS]."""
    pooler = getattr(encoder, "pooler", None)
    if pooler is not None and not pooler.dense.bias.any():
        torch.nn.init.eye_(pooler.dense.weight)


class VisualBert(Model):
    """VisualBERT (Li et al. 2019) is transformers' own class, started from BERT. Its regions carry no geometry."""

    setting_names = FINE_TUNED | {"dropout"}
    reads = Reads(caption_layout, jointly=True)
    encoder_types = ("bert",)
    published = Published("VisualBERT", VisualBertLoader())

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        from transformers import VisualBertConfig, VisualBertModel

        super().__init__()
        sizes = {name: value for name, value in encoder.config.to_dict().items() if name in BERT_SIZES}
        self.encoder = VisualBertModel(VisualBertConfig(visual_embedding_dim=region_width, **sizes))
        pass_through_untrained_pooler(encoder)
        tensors = encoder.state_dict()
        for table in ("token_type", "position"):  # the regions' tables start as copies of the text's
            key = f"embeddings.{table}_embeddings.weight"
            if key in tensors:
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
    """The same network, pre-trained on COCO."""

    published = Published("VisualBERT-COCO", VisualBertLoader(), VISUALBERT_COCO_FILES, MMF, required=True)


class Uniter(Model):
    """UNITER (Chen et al. 2020) adds each region's geometry to its appearance."""

    setting_names = FINE_TUNED | {"dropout"}
    reads = Reads(vlbert_layout, segments=False, jointly=True)
    encoder_types = ("bert",)
    default_settings = WITH_ENTITIES
    published = Published(
        "UNITER",
        UniterLoader(),
        ("uniter-base.pt", "uniter-large.pt"),
        "github.com/ChenRocks/UNITER",
        vocabulary=BERT_CASED,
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
        """Return the words (B, T, H) in segment 0, and the regions (B, N, H) in segment 1 and with no position."""
        tables = self.encoder.embeddings
        regions = self.appearance(batch.regions) + self.place(geometry(batch.boxes, batch.sizes))
        return tables(input_ids=batch.tokens), self.region_norm(regions + tables.token_type_embeddings.weight[1])

    def encode(self, words: Tensor, regions: Tensor, batch: Batch) -> Tensor:
        """Return the last layer's state of [CLS], as a sequence of one element: (B, 1, H)."""
        mask = torch.cat([batch.token_mask, batch.region_mask], dim=1)
        return cls_states(layers_of(self.encoder), torch.cat([words, regions], dim=1), mask)[-1][:, None]

    def score(self, words: Tensor, regions: Tensor, batch: Batch) -> Tensor:
        return self.classify(self.encoder.pooler(self.encode(words, regions, batch)))

    def forward(self, batch: Batch) -> Output:
        return Output(self.score(*self.embed(batch), batch))


def symmetric_kl(a: Tensor, b: Tensor, softmax: bool) -> Tensor:
    """Return KL(p, q) + KL(q, p) from two sets of logits. It comes to the sum of (p - q)(a - b)."""
    if softmax:
        p, q = a.softmax(dim=-1), b.softmax(dim=-1)
    else:
        p, q = a.sigmoid(), b.sigmoid()
    return ((p - q) * (a - b)).sum(dim=-1).mean()


def ascend(delta: Tensor, size: float) -> Tensor:
    """Move each meme's perturbation by the same length, in the direction that raised the loss."""
    assert delta.grad is not None
    direction = F.normalize(delta.grad.flatten(1), eps=1e-30).view_as(delta)
    return (delta + size * direction).detach().requires_grad_()


class Villa(Uniter):
    """VILLA (Gan et al. 2020) is UNITER, trained to keep its answer when its embeddings are perturbed."""

    setting_names = Uniter.setting_names | {"adversarial_steps", "adversarial_size"}
    published = Published(
        "VILLA", UniterLoader(), ("villa-base.pt", "villa-large.pt"), "github.com/zhegan27/VILLA", vocabulary=BERT_CASED
    )

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        super().__init__(encoder, outputs, config, region_width)
        self.steps = config.adversarial_steps
        self.size = config.adversarial_size

    def training_passes(self, batch: Batch, labels: Labels) -> Iterator[tuple[Tensor | float, Tensor | float]]:
        """Yield the clean loss, then each adversarial one. Words and regions are perturbed in turn.

        The loop runs `backward` on each before it asks for the next. That one pass gives the weights their gradient
        and the perturbation its direction, which is why the paper calls this training "free".
        """
        words, regions = self.embed(batch)
        deltas = [torch.zeros_like(part, requires_grad=True) for part in (words, regions)]
        clean = self.score(words + deltas[0], regions + deltas[1], batch)
        yield self.training_loss(Output(clean), labels), 0.0
        for _ in range(self.steps):
            for side in (0, 1):
                deltas[side] = ascend(deltas[side], self.size)
                parts = list(self.embed(batch))
                parts[side] = parts[side] + deltas[side]
                logits = self.score(parts[0], parts[1], batch)
                loss = self.training_loss(Output(logits), labels)
                loss = loss + CONSISTENCY * symmetric_kl(logits, clean.detach(), labels.softmax)
                yield 0.0, loss / (2 * self.steps)

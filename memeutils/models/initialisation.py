"""Where the papers' models start when they have only a few hundred memes. Their architectures stay as they are.

With so few updates a model mostly keeps the features that it starts with, so those must not be noise.
"""

from typing import Any

import torch
from torch import nn

from memeutils.models.batch import Labels

REGION_GAIN = 0.2  # standardised regions then vary about as much as the state of [CLS]


@torch.no_grad()
def start_dismultihate(model: Any, labels: Labels, separator: int) -> None:
    config, tables = model.config, model.encoder.embeddings
    if getattr(model.encoder.config, "type_vocab_size", 1) > 1:
        _quieten_tags(tables.word_embeddings, tables.token_type_embeddings, separator, config.quiet_tags)
    if config.plain_start:
        attention = model.attend.attention
        values = attention.in_proj_weight.chunk(3)[2]
        _rotations(model.project[0].weight, values, attention.out_proj.weight)
        attention.out_proj.weight *= REGION_GAIN
        model.attend.feed_forward[-1].weight.zero_()
        _at_the_base_rates(model.score[-1], labels)


@torch.no_grad()
def start_vlbert(model: Any, labels: Labels, separator: int) -> None:
    _quieten_tags(model.words, model.segments, separator, model.config.quiet_tags)
    if model.config.plain_start:
        _rotations(model.head.dense.weight)
        _at_the_base_rates(model.head.classify, labels)


def _quieten_tags(words: nn.Embedding, segments: nn.Embedding, separator: int, strength: float) -> None:
    """Add [SEP]'s vector, `strength` times as long as a word's, to the vector of the tags' segment.

    A sentence encoder weighs all words alike, so a tag that only names a group counts as if the caption had named it.
    Now a tag looks more like a separator, and speaks softly until training finds a use for it.
    """
    direction = nn.functional.normalize(words.weight[separator], dim=0)
    segments.weight[1] += strength * words.weight.norm(dim=1).mean() * direction


def _rotations(*weights: torch.Tensor) -> None:
    """Random layers stretch some directions of their input and all but lose others. Rotations keep them all."""
    for weight in weights:
        nn.init.orthogonal_(weight)


def _at_the_base_rates(layer: nn.Linear, labels: Labels) -> None:
    """Every meme starts with the same score. Random weights would have to be unlearnt first."""
    layer.weight.zero_()
    layer.bias.copy_(labels.gold.mean(dim=0).logit(eps=0.01) + (0 if labels.weight is None else labels.weight.log()))

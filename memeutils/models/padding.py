"""Running BERT's layers without the padding, which is often half of a batch and affects no real element's state.

The result is the same up to rounding, even in training. It saves time only on a CPU.
Shapes: B memes, S elements in a padded sequence, width H. The mask `real`, (B, S), is false for the padding.
"""

from typing import Any

import torch
from torch import Tensor, nn

from memeutils.models.encoders import all_states


def can_skip(layer: Any) -> bool:
    """Skipping needs a CPU, a layer built like BERT's (DistilBERT's is not), and no dropout in the attention."""
    attention = getattr(layer.attention, "self", None)
    return attention is not None and attention.key.weight.is_cpu and not attention.dropout.p


def cls_states(layers: Any, padded: Tensor, real: Tensor) -> Tensor:
    """Turn sequences (B, S, H) into each layer's state of [CLS], (layers, B, H), for models that read no other."""
    if not can_skip(layers[0]):
        return torch.stack([states[:, 0] for states in all_states(layers, padded, real)])
    is_cls = torch.zeros_like(real)
    is_cls[:, 0] = True
    state, states = padded[real], []
    for layer in layers:
        wanted = is_cls if layer is layers[-1] else real
        state = _run_layer(layer, state, real, wanted)
        states.append(state[is_cls[wanted]])
    return torch.stack(states)


def forward_without_padding(layer: Any, padded: Tensor, bias: Tensor | None, *_: Any, **__: Any) -> Tensor:
    """Stand in for a layer's own forward pass. `bias` is what it would add to its attention scores, if anything."""
    real = torch.ones(padded.shape[:2], dtype=torch.bool) if bias is None else bias[:, 0, 0] == 0
    state = _run_layer(layer, padded[real], real, real)
    return state.new_zeros(padded.shape).index_put((real,), state)


def _run_layer(layer: Any, state: Tensor, real: Tensor, wanted: Tensor) -> Tensor:
    """Give the new states of the `wanted` elements. `state`, (elements, H), holds the real elements of every meme."""

    def dropout(module: nn.Dropout, values: Tensor) -> Tensor:
        """Draw for the padded shape, so that a seed drops the same values as in the layer's own forward pass."""
        return values * module(state.new_ones(*real.shape, state.shape[1]))[wanted] if module.training else values

    attention, attention_output, output = layer.attention.self, layer.attention.output, layer.output
    keys, values = attention.key(state), attention.value(state)
    if wanted is not real:  # the other elements are still keys and values
        state = state[wanted[real]]
    memes = zip(_by_meme(attention.query(state), wanted), _by_meme(keys, real), _by_meme(values, real), strict=True)
    attended = torch.cat([_attend(*meme, heads=attention.num_attention_heads) for meme in memes])
    state = attention_output.LayerNorm(state + dropout(attention_output.dropout, attention_output.dense(attended)))
    return output.LayerNorm(state + dropout(output.dropout, output.dense(layer.intermediate(state))))


def _by_meme(rows: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
    return rows.split(mask.sum(dim=1).tolist())


def _attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """Multi-head attention within one meme. Each argument has the shape (elements, H)."""
    queries, keys, values = (rows.unflatten(1, (heads, -1)).transpose(0, 1) for rows in (queries, keys, values))
    weights = (queries / queries.shape[2] ** 0.5 @ keys.mT).softmax(dim=2)
    return (weights @ values).transpose(0, 1).flatten(1)

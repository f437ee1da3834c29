"""Each Transformer layer's state of [CLS], which is all that VL-BERT's head reads.

On a CPU we skip what cannot affect those states: the padding, and most of the last layer. The result is the same up
to rounding, even in training. Shapes: B memes, S elements in a padded sequence, width H.
"""

from typing import Any

import torch
from torch import Tensor, nn

from memeutils.models.encoders import attention_bias


def cls_states(layers: Any, state: Tensor, real: Tensor) -> Tensor:
    """Turn sequences (B, S, H) into states (layers, B, H). The mask `real`, (B, S), is false for the padding."""
    if _can_skip(layers, state):
        return _without_padding(layers, state, real)
    return all_states(layers, state, real)[:, :, 0]


def all_states(layers: Any, state: Tensor, real: Tensor) -> Tensor:
    """Run the layers as they are, which gives (layers, B, S, H)."""
    states, bias = [], attention_bias(real)
    for layer in layers:
        state = layer(state, bias)
        states.append(state)
    return torch.stack(states)


def _can_skip(layers: Any, state: Tensor) -> bool:
    """The code below knows BERT's layer, which DistilBERT does not share, and it leaves out the attention's dropout."""
    attention = getattr(layers[0].attention, "self", None)
    return state.is_cpu and attention is not None and not (layers.training and attention.dropout.p)


def _without_padding(layers: Any, padded: Tensor, real: Tensor) -> Tensor:
    """Do what BERT's layers do, on the real elements of all memes in one long row."""
    is_cls = torch.zeros_like(real)
    is_cls[:, 0] = True

    def dropout(module: nn.Dropout, values: Tensor, wanted: Tensor) -> Tensor:
        """Draw for the padded shape, so that a seed drops the same values as in `all_states`."""
        return values * module(torch.ones_like(padded))[wanted] if module.training else values

    state, states = padded[real], []
    for layer in layers:
        attention, first, second = layer.attention.self, layer.attention.output, layer.output
        keys, values = attention.key(state), attention.value(state)
        wanted = real
        if layer is layers[-1]:
            state, wanted = state[is_cls[real]], is_cls
        memes = zip(_by_meme(attention.query(state), wanted), _by_meme(keys, real), _by_meme(values, real), strict=True)
        attended = torch.cat([_attend(*meme, heads=attention.num_attention_heads) for meme in memes])
        state = first.LayerNorm(state + dropout(first.dropout, first.dense(attended), wanted))
        state = second.LayerNorm(state + dropout(second.dropout, second.dense(layer.intermediate(state)), wanted))
        states.append(state[is_cls[wanted]])
    return torch.stack(states)


def _by_meme(rows: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
    return rows.split(mask.sum(dim=1).tolist())


def _attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """Multi-head attention within one meme. Each argument has the shape (elements, H)."""
    queries, keys, values = (rows.unflatten(1, (heads, -1)).transpose(0, 1) for rows in (queries, keys, values))
    weights = (queries / queries.shape[2] ** 0.5 @ keys.mT).softmax(dim=2)
    return (weights @ values).transpose(0, 1).flatten(1)

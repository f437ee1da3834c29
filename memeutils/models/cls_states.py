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
    return torch.stack([states[:, 0] for states in all_states(layers, state, real)])


def all_states(layers: Any, state: Tensor, real: Tensor) -> list[Tensor]:
    """Run the layers as they are, and return the states (B, S, H) of each."""
    states, bias = [], attention_bias(real)
    for layer in layers:
        state = layer(state, bias)
        states.append(state)
    return states


def _can_skip(layers: Any, state: Tensor) -> bool:
    """Skipping needs a CPU, layers built like BERT's (DistilBERT's are not), and no dropout in the attention."""
    attention = getattr(layers[0].attention, "self", None)
    return state.is_cpu and attention is not None and not (layers.training and attention.dropout.p)


def _without_padding(layers: Any, padded: Tensor, real: Tensor) -> Tensor:
    """Do what BERT's layers do, on one tensor (elements, H) that holds the real elements of all the memes."""
    is_cls = torch.zeros_like(real)
    is_cls[:, 0] = True

    def dropout(module: nn.Dropout, values: Tensor, wanted: Tensor) -> Tensor:
        """Draw for the padded shape, so that a seed drops the same values as in `all_states`."""
        return values * module(torch.ones_like(padded))[wanted] if module.training else values

    state, states = padded[real], []
    for layer in layers:
        attention, attention_output, output = layer.attention.self, layer.attention.output, layer.output
        keys, values = attention.key(state), attention.value(state)
        wanted = real
        if layer is layers[-1]:  # every element is still a key and a value, but only [CLS] needs a new state
            state, wanted = state[is_cls[real]], is_cls
        memes = zip(_by_meme(attention.query(state), wanted), _by_meme(keys, real), _by_meme(values, real), strict=True)
        attended = torch.cat([_attend(*meme, heads=attention.num_attention_heads) for meme in memes])
        attended = dropout(attention_output.dropout, attention_output.dense(attended), wanted)
        state = attention_output.LayerNorm(state + attended)
        state = output.LayerNorm(state + dropout(output.dropout, output.dense(layer.intermediate(state)), wanted))
        states.append(state[is_cls[wanted]])
    return torch.stack(states)


def _by_meme(rows: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
    return rows.split(mask.sum(dim=1).tolist())


def _attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """Multi-head attention within one meme. Each argument has the shape (elements, H)."""
    queries, keys, values = (rows.unflatten(1, (heads, -1)).transpose(0, 1) for rows in (queries, keys, values))
    weights = (queries / queries.shape[2] ** 0.5 @ keys.mT).softmax(dim=2)
    return (weights @ values).transpose(0, 1).flatten(1)

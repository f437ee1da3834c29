"""Helpers for BERT-like text encoders, whichever of transformers' classes they are."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

ATTENTION = "eager"  # torch's fused kind hides its weights, and on a CPU its backward pass is slow in bfloat16

# These add positions to the words at the input, so their layers can read any sequence of vectors, such as regions.
ABSOLUTE_POSITIONS = ("bert", "camembert", "data2vec-text", "distilbert", "electra", "ernie", "roberta", "xlm-roberta")
# These compare positions inside their layers.
RELATIVE_POSITIONS = ("deberta", "deberta-v2", "modernbert", "mpnet")


def layers_of(encoder: Any) -> Any:
    """Return an encoder's stack of layers. It is empty for ALBERT, which runs the same layer again and again."""
    for name, module in encoder.named_modules():
        if isinstance(module, nn.ModuleList) and name.rpartition(".")[2] in ("layer", "layers"):
            return module
    return nn.ModuleList()


def adapt(encoder: Any) -> None:
    """Let DeBERTa be called like any other encoder."""
    if encoder.config.model_type in ("deberta", "deberta-v2"):
        encoder.forward = partial(_deberta_forward, encoder)


def _deberta_forward(encoder: Any, input_ids: Any = None, attention_mask: Any = None, *more: Any, **named: Any) -> Any:
    """Version 2's convolution fails on a boolean mask, and version 1's attention overflows under mixed precision."""
    if attention_mask is not None:
        attention_mask = attention_mask.long()
    forward = partial(type(encoder).forward, encoder, input_ids, attention_mask, *more, **named)
    if encoder.config.model_type == "deberta-v2":
        return forward()
    with torch.autocast(encoder.device.type, enabled=False):
        return forward()


def attention_bias(mask: Tensor) -> Tensor:
    """Turn a mask of shape (B, T) into what a layer adds to its attention scores, to ignore the padding."""
    return torch.where(mask, 0.0, -10000.0)[:, None, None]


def all_states(layers: Any, state: Tensor, mask: Tensor) -> list[Tensor]:
    """Run a sequence of vectors (B, T, width) through layers, and return the states after each."""
    states, bias = [], attention_bias(mask)
    for layer in layers:
        state = layer(state, bias)
        states.append(state)
    return states


def token_mean(states: Tensor, mask: Tensor) -> Tensor:
    """Average states of shape (B, T, width) over the real tokens, which gives (B, width)."""
    return (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


def text_inputs(encoder: Any, tokens: Tensor, segments: Tensor | None) -> dict[str, Any]:
    """Return the arguments for an encoder. They include the segments only if the encoder has more than one."""
    if segments is not None and getattr(encoder.config, "type_vocab_size", 1) > 1:
        return {"input_ids": tokens, "token_type_ids": segments}
    return {"input_ids": tokens}


def read_text(encoder: Any, tokens: Tensor, mask: Tensor, segments: Tensor | None = None) -> Tensor:
    """Return the encoder's last states, of shape (B, T, width)."""
    return encoder(**text_inputs(encoder, tokens, segments), attention_mask=mask).last_hidden_state


@torch.no_grad()
def quieten_tags(words: nn.Embedding, segments: nn.Embedding, separator: int, strength: float) -> None:
    """Add [SEP]'s vector, `strength` times as long as a word's, to the vector of the tags' segment.

    A sentence encoder weighs all words alike, so a tag that only names a group counts as if the caption had named it.
    A tag that looks more like a separator has little effect until training finds a use for it.
    """
    direction = F.normalize(words.weight[separator], dim=0)
    segments.weight[1] += strength * words.weight.norm(dim=1).mean() * direction

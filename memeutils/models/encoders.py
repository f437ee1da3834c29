"""Helpers for BERT-like encoders, whichever of transformers' classes they are."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

ATTENTION = "eager"  # torch's fused kind hides its weights, and on a CPU its backward pass is slow in bfloat16

# These add positions to the words at the input, so their layers can read any sequence of vectors, such as regions.
ABSOLUTE_POSITIONS = ("bert", "camembert", "data2vec-text", "distilbert", "electra", "ernie", "roberta", "xlm-roberta")
# These compare positions inside their layers.
RELATIVE_POSITIONS = ("deberta", "deberta-v2", "modernbert", "mpnet")


def layers_of(encoder: Any) -> Any:
    """Its stack of layers. It is empty for an encoder such as ALBERT, which runs the same layer again and again."""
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
    in_float32 = torch.autocast(encoder.device.type, enabled=False)
    with in_float32 if encoder.config.model_type == "deberta" else nullcontext():
        return type(encoder).forward(encoder, input_ids, attention_mask, *more, **named)


def attention_bias(mask: Tensor) -> Tensor:
    """(B, T), true where real -> what a layer adds to its attention scores."""
    return torch.where(mask, 0.0, -10000.0)[:, None, None]


def token_mean(states: Tensor, mask: Tensor) -> Tensor:
    """(B, T, width) -> (B, width), over the real tokens."""
    return (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


def text_inputs(encoder: Any, tokens: Tensor, segments: Tensor | None) -> dict[str, Any]:
    """Not all encoders know of segments."""
    known = segments is not None and getattr(encoder.config, "type_vocab_size", 1) > 1
    return {"input_ids": tokens} | ({"token_type_ids": segments} if known else {})


def read_text(encoder: Any, tokens: Tensor, mask: Tensor, segments: Tensor | None = None) -> Tensor:
    """The encoder's last states, (B, T, width)."""
    return encoder(**text_inputs(encoder, tokens, segments), attention_mask=mask).last_hidden_state

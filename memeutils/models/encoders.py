"""Helpers for BERT-like encoders, whichever of transformers' classes they are."""

from typing import Any

import torch
from torch import Tensor

ATTENTION = "eager"  # torch's fused kind hides its weights, and on a CPU its backward pass is slow in bfloat16


def layers_of(encoder: Any) -> Any:
    return (encoder.encoder if hasattr(encoder, "encoder") else encoder.transformer).layer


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

"""Helpers for BERT-like encoders, whichever of transformers' classes they are."""

from typing import Any

import torch
from torch import Tensor


def layers_of(encoder: Any) -> Any:
    return (encoder.encoder if hasattr(encoder, "encoder") else encoder.transformer).layer


def attention_bias(mask: Tensor) -> Tensor:
    """(B, T), true where real -> what a layer adds to its attention scores."""
    return torch.where(mask, 0.0, -10000.0)[:, None, None]


def text_inputs(encoder: Any, tokens: Tensor, segments: Tensor | None) -> dict[str, Any]:
    """Not all encoders know of segments."""
    known = segments is not None and getattr(encoder.config, "type_vocab_size", 1) > 1
    return {"input_ids": tokens} | ({"token_type_ids": segments} if known else {})


def read_text(encoder: Any, tokens: Tensor, mask: Tensor, segments: Tensor | None = None) -> Tensor:
    """The encoder's last states, (B, T, width)."""
    return encoder(**text_inputs(encoder, tokens, segments), attention_mask=mask).last_hidden_state

"""Helpers for BERT-like encoders, whichever of transformers' classes they are."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from memeutils.messages import UserError


def layers_of(encoder: Any) -> Any:
    return (encoder.encoder if hasattr(encoder, "encoder") else encoder.transformer).layer


def attention_bias(mask: Tensor) -> Tensor:
    """(B, T), true where real -> what a layer adds to its attention scores."""
    return torch.where(mask, 0.0, -10000.0)[:, None, None]


def need_bert(encoder: Any, system: str) -> None:
    if encoder.config.model_type != "bert":
        raise UserError(
            f"{system} is built on BERT's own layers, not {encoder.config.model_type}. Set another encoder."
        )


def pass_through_untrained_pooler(encoder: Any) -> None:
    """MiniLM's pooler was never trained: its bias is still zero, and its small random weights all but mute [CLS]."""
    pooler = getattr(encoder, "pooler", None)
    if pooler is not None and not pooler.dense.bias.any():
        torch.nn.init.eye_(pooler.dense.weight)


def text_inputs(encoder: Any, tokens: Tensor, segments: Tensor | None) -> dict[str, Any]:
    """Not all encoders know of segments."""
    known = segments is not None and getattr(encoder.config, "type_vocab_size", 1) > 1
    return {"input_ids": tokens} | ({"token_type_ids": segments} if known else {})


def read_text(encoder: Any, tokens: Tensor, mask: Tensor, segments: Tensor | None = None) -> Tensor:
    """The encoder's last states, (B, T, width)."""
    inputs = text_inputs(encoder, tokens, segments)
    frozen: FrozenLayers | None = getattr(encoder, "frozen", None)
    if frozen is None:
        return encoder(**inputs, attention_mask=mask).last_hidden_state
    state = frozen(inputs, mask)
    for layer in layers_of(encoder)[frozen.count :]:
        state = layer(state, attention_bias(mask))
    return state


class FrozenLayers:
    """An encoder's tables and first layers, left as they are. They give a text the same states in every epoch.

    So while `remembering` is on their states are kept, up to a limit, and training then runs the top layers alone.
    """

    MAX_BYTES = 2**30

    def __init__(self, encoder: Any, count: int, with_padding: bool) -> None:
        self.parts = torch.nn.ModuleList([encoder.embeddings, *layers_of(encoder)[:count]]).requires_grad_(False)
        self.count, self.with_padding = count, with_padding  # the released DisMultiHate reads its padding's states
        self.remembering, self.room = False, self.MAX_BYTES
        self.known: dict[bytes, Tensor] = {}

    @torch.no_grad()
    def __call__(self, inputs: dict[str, Any], mask: Tensor) -> Tensor:
        length = mask.shape[1]
        lengths = [length] * len(mask) if self.with_padding else mask.sum(dim=1).tolist()
        rows = torch.stack(list(inputs.values()), dim=2).cpu().numpy()
        keys = [row[:end].tobytes() + bytes(len(inputs)) for row, end in zip(rows, lengths, strict=True)]
        if all(key in self.known for key in keys):
            states = [F.pad(self.known[key], (0, 0, 0, length - len(self.known[key]))) for key in keys]
            return torch.stack(states).to(mask.device)

        tables, *layers = self.parts.eval()
        state = tables(**inputs)
        for layer in layers:
            state = layer(state, attention_bias(mask))
        if self.remembering and self.room > 0:
            self.room -= state.nbytes
            self.known |= {
                key: row[:end].to("cpu", copy=True) for key, row, end in zip(keys, state, lengths, strict=True)
            }
        return state

"""Ways to train faster. Each is kept because `memeutils benchmark --only tricks` shows what it saves."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from memeutils.core.groups import TopLayers
from memeutils.models.encoders import attention_bias, layers_of

MAX_BYTES = 2**30  # of remembered states


def micro_batches(rows: Iterable[int], examples: Sequence[Any], size: int) -> list[list[int]]:
    """Memes of like length go together, which saves padding."""
    order = sorted(rows, key=lambda row: len(examples[row].tokens.ids))
    return [order[start : start + size] for start in range(0, len(order), size)]


@contextmanager
def lower_layers_frozen(network: Any, examples: Sequence[Any], half: bool) -> Iterator[None]:
    """While this lasts, an encoder that sees only text runs its frozen layers once for each text."""
    encoder, trained, kind = network.encoder, network.settings.trained_layers, network.kind
    if kind.reads.jointly or not (
        issubclass(kind.Config, TopLayers) and 0 < trained < encoder.config.num_hidden_layers
    ):
        yield
        return
    encoder.forward = frozen = _FrozenBelow(encoder, trained, kind.reads.padding)
    try:
        if frozen.room:  # in one go, so that a run that was stopped remembers the very same states
            network.outputs(examples, half)
        frozen.room = 0
        yield
    finally:
        del encoder.forward


class _FrozenBelow:
    """An encoder's forward pass. Its tables and first layers give a text the same states in every epoch, so we keep
    those while there is room."""

    def __init__(self, encoder: Any, trained: int, with_padding: bool) -> None:
        self.lower = torch.nn.ModuleList([encoder.embeddings, *layers_of(encoder)[:-trained]])
        self.upper, self.with_padding, self.room = layers_of(encoder)[-trained:], with_padding, MAX_BYTES
        self.known: dict[bytes, Tensor] = {}

    def __call__(self, attention_mask: Tensor, **inputs: Tensor) -> Any:
        state = self.lower_states(inputs, attention_mask)
        for layer in self.upper:
            state = layer(state, attention_bias(attention_mask))
        return SimpleNamespace(last_hidden_state=state)

    @torch.no_grad()
    def lower_states(self, inputs: dict[str, Tensor], mask: Tensor) -> Tensor:
        length = mask.shape[1]
        lengths = [length] * len(mask) if self.with_padding else mask.sum(dim=1).tolist()
        rows = torch.stack(list(inputs.values()), dim=2).cpu().numpy()
        keys = [row[:end].tobytes() + bytes(len(inputs)) for row, end in zip(rows, lengths, strict=True)]
        if all(key in self.known for key in keys):
            states = [F.pad(self.known[key], (0, 0, 0, length - len(self.known[key]))) for key in keys]
            return torch.stack(states).to(mask.device)

        tables, *layers = self.lower.eval()
        state = tables(**inputs)
        for layer in layers:
            state = layer(state, attention_bias(mask))
        if self.room > 0:
            self.room -= state.nbytes
            for key, row, end in zip(keys, state, lengths, strict=True):
                self.known[key] = row[:end].to("cpu", copy=True)
        return state

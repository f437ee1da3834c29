"""Running an encoder's frozen layers only once for each text. `python -m benchmarks` shows what that saves."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from memeutils.models.encoders import ABSOLUTE_POSITIONS, RELATIVE_POSITIONS, layers_of
from memeutils.models.systems import SYSTEMS
from memeutils.training.batches import Example
from memeutils.training.network import Network

MAX_BYTES = 2**30  # of remembered states


@contextmanager
def frozen_layers_cached(network: Network, examples: Sequence[Example], bfloat16: bool) -> Iterator[None]:
    """While this lasts, an encoder that sees only text runs its frozen layers once for each text."""
    encoder, layers = network.encoder, _cacheable_layers(network)
    if not layers or not MAX_BYTES:
        yield
        return
    cached = _CachedForward(encoder.forward, layers, network.model_class.reads.padding)
    encoder.forward = cached
    try:
        with layers[-1].register_forward_hook(cached.remember):
            network.outputs(examples, bfloat16)  # in one go, so that a resumed run remembers the very same states
        yield
    finally:
        encoder.forward = cached.forward


def _cacheable_layers(network: Network) -> list[Any]:
    """The layers that give a text the same states in every epoch.

    A user's model gets none. It may read the states of any layer or of the padding, and those are not kept.
    """
    model, settings = network.model_class, network.settings
    if SYSTEMS[network.architecture].own or model.reads.jointly or not model.fine_tunes():
        return []
    if network.encoder.config.model_type not in (*ABSOLUTE_POSITIONS, *RELATIVE_POSITIONS):
        return []
    if not (settings.freeze_words and settings.trained_layers):
        return []
    return list(layers_of(network.encoder))[: -settings.trained_layers]


class _CachedForward:
    """The encoder's own forward pass. For texts that it has seen, the frozen layers return their stored result."""

    def __init__(self, forward: Any, layers: list[Any], with_padding: bool) -> None:
        self.forward = forward
        self.layers = layers
        self.with_padding = with_padding
        self.room = MAX_BYTES
        self.states: dict[bytes, Tensor] = {}
        self.texts: list[tuple[bytes, int]] = []  # the key and the length of each text in the current batch
        self.rest: tuple[None, ...] | None = None  # some layers return a tuple that starts with their states

    def __call__(self, attention_mask: Tensor, **inputs: Tensor) -> Any:
        self.texts = self._keys_and_lengths(attention_mask, inputs)
        if not all(key in self.states for key, _ in self.texts):
            return self.forward(attention_mask=attention_mask, **inputs)

        # For this one pass, each frozen layer is replaced by a function that gives the stored states of the last one.
        width = attention_mask.shape[1]
        padded = [F.pad(self.states[key], (0, 0, 0, width - length)) for key, length in self.texts]
        states = torch.stack(padded).to(attention_mask.device)
        result = states if self.rest is None else (states, *self.rest)
        for layer in self.layers:
            layer.forward = lambda *_, **__: result
        try:
            return self.forward(attention_mask=attention_mask, **inputs)
        finally:
            for layer in self.layers:
                del layer.forward

    def _keys_and_lengths(self, attention_mask: Tensor, inputs: dict[str, Tensor]) -> list[tuple[bytes, int]]:
        """A text is known by its tokens and segments. Its padding counts only if the model reads the padding."""
        if self.with_padding:
            attention_mask = torch.ones_like(attention_mask)
        lengths = attention_mask.sum(dim=1).tolist()
        rows = torch.stack(list(inputs.values()), dim=2).cpu().numpy()
        suffix = bytes(len(inputs))  # so that tokens alone never equal a shorter text's tokens and segments
        return [(row[:length].tobytes() + suffix, length) for row, length in zip(rows, lengths, strict=True)]

    def remember(self, layer: Any, inputs: Any, result: Any) -> None:
        """A hook on the last frozen layer. It keeps the states of the current batch while there is room."""
        states = result
        if isinstance(result, tuple):
            states, self.rest = result[0], (None,) * (len(result) - 1)
        for (key, length), row in zip(self.texts, states, strict=True):
            if self.room > 0 and key not in self.states:
                self.states[key] = row[:length].to("cpu", copy=True)
                self.room -= self.states[key].nbytes

"""Training an encoder's layers without the padding. `python -m benchmarks` shows what that saves."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from memeutils.models import padding
from memeutils.models.encoders import ABSOLUTE_POSITIONS, layers_of
from memeutils.models.systems import SYSTEMS
from memeutils.training.network import Network


@contextmanager
def padding_skipped(network: Network) -> Iterator[None]:
    """While this lasts, the encoder's trained layers skip the padding, and give zeros as its states."""
    layers = _skipping_layers(network)
    for layer in layers:
        layer.forward = partial(padding.forward_without_padding, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _skipping_layers(network: Network) -> list[Any]:
    """The trained layers that can skip the padding. A user's model gets none, since it may read the padding."""
    model = network.model_class
    if SYSTEMS[network.architecture].own or model.reads.padding or not model.fine_tunes():
        return []
    if network.encoder.config.model_type not in ABSOLUTE_POSITIONS:
        return []
    trained = layers_of(network.encoder)[-network.settings.trained_layers :]  # 0 means all of them
    return [layer for layer in trained if padding.can_skip(layer)]

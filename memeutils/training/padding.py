"""Training an encoder's layers without the padding. `python -m benchmarks` shows what that saves."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from memeutils.models import padding
from memeutils.models.encoders import ABSOLUTE_POSITIONS, layers_of
from memeutils.models.systems import SYSTEMS
from memeutils.training.network import Network


@contextmanager
def padding_skipped(network: Network) -> Iterator[None]:
    """While this lasts, the trained layers give zeros for the padding. Not in a user's model, which may read it."""
    model, layers = network.model_class, []
    may_read_padding = SYSTEMS[network.architecture].own or model.reads.padding
    if model.fine_tunes() and not may_read_padding and network.encoder.config.model_type in ABSOLUTE_POSITIONS:
        trained = layers_of(network.encoder)[-network.settings.trained_layers :]
        layers = [layer for layer in trained if padding.can_skip(layer)]
    for layer in layers:
        layer.forward = partial(padding.forward_without_padding, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward

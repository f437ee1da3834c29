"""Faster convolutions for the text detector on a CPU. They are timed first, since not every CPU gains."""

import timeit
from collections.abc import Callable
from functools import cache
from typing import Any

import torch


def speed_up_convolutions(network: Any) -> None:
    """On a CPU, give wide 3 x 3 convolutions to Winograd's algorithm, which needs fewer products for the same sums."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d) and layer.in_channels >= 64 and _winograd_is_faster():
            form = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups)
            if form == ((3, 3), (1, 1), (1, 1), (1, 1), 1):
                layer.forward = _winograd(layer.weight, layer.bias)  # type: ignore[assignment]
        if isinstance(layer, torch.nn.MaxPool2d) and (layer.kernel_size, layer.stride, layer.padding) == (2, 2, 0):
            layer.forward = layer.forward if layer.ceil_mode else _halve  # type: ignore[assignment]


def _halve(x: Any) -> Any:
    """Max-pooling of 2 x 2 cells. torch's own also records where each maximum was, which takes most of its time."""
    rows = x[..., :-1:2, :].maximum(x[..., 1::2, :])
    return rows[..., :-1:2].maximum(rows[..., 1::2])


def _winograd(weight: Any, bias: Any) -> Callable[[Any], Any]:
    return lambda x: torch._nnpack_spatial_convolution(x.contiguous(), weight, bias, 1)


@cache
def _winograd_is_faster() -> bool:
    if not torch.backends.nnpack.is_available():
        return False
    x, weight = torch.ones(1, 256, 64, 64), torch.ones(256, 256, 3, 3)
    ways = (lambda: _winograd(weight, None)(x), lambda: torch.conv2d(x, weight, padding=1))
    winograd, plain = (min(timeit.repeat(way, number=1, repeat=4)) for way in ways)
    return winograd < plain

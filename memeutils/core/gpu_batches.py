"""A GPU is fast only on batches. These helpers make them of single pictures, and leave each one's result as it was."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

STRIDE = 32  # of a ResNet's last map


def batched(work: Callable[[list[Any]], Sequence[Any]], device: str) -> Callable[[Any], Any]:
    """`work` on one item. Beside a GPU, the items that other threads bring while it is busy go through together."""
    waiting: list[tuple[Any, Future[Any]]] = []
    busy = threading.Lock()

    def in_a_batch(item: Any) -> Any:
        mine: Future[Any] = Future()
        waiting.append((item, mine))
        with busy:
            if not mine.done() and (batch := [waiting.pop(0) for _ in range(len(waiting))]):
                with suppress(RuntimeError):  # such as a full GPU. Each thread then tries its own item alone
                    for (_, future), result in zip(batch, work([item for item, _ in batch]), strict=True):
                        future.set_result(result)
            return mine.result() if mine.done() else work([item])[0]

    return in_a_batch if device == "cuda" else lambda item: work([item])[0]


@contextmanager
def padded(resnet: nn.Module, pictures: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
    """(3, h, w) pictures as one batch, and a mask that is true on them.

    While this lasts, the network sees zeros beyond a picture's edge in every layer, just as if it were alone.
    """
    step = STRIDE if len(pictures) > 1 else 1
    height, width = (step * -(-max(picture.shape[axis] for picture in pictures) // step) for axis in (1, 2))

    def filled(parts: Sequence[Tensor]) -> Tensor:
        return torch.stack([F.pad(x, (0, width - x.shape[-1], 0, height - x.shape[-2])) for x in parts])

    def blank_the_padding(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        stride = height // inputs[0].shape[2]
        return inputs[0] * mask[:, None, ::stride, ::stride]

    mask = filled([torch.ones_like(picture[0], dtype=torch.bool) for picture in pictures])
    with ExitStack() as hooks:
        for layer in resnet.modules() if step > 1 else ():
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d) and layer.kernel_size != (1, 1):
                hooks.enter_context(layer.register_forward_pre_hook(blank_the_padding))
        yield filled(pictures), mask


def unpadded(maps: Tensor, pictures: Sequence[Tensor], stride: int) -> list[Tensor]:
    """Each picture's own part of a batch of feature maps: (1, width, h, w)."""
    sizes = [[-(-side // stride) for side in picture.shape[1:]] for picture in pictures]
    return [maps[row : row + 1, :, :height, :width] for row, (height, width) in enumerate(sizes)]

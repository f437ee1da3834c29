"""Using the machine well. Every shortcut here is probed first, since what is fast on one CPU is slow on another."""

import ctypes
import platform
import threading
import timeit
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, wraps
from typing import Any, TypeVar

from memeutils.messages import UserError

T = TypeVar("T")
MAX_WORKERS = 8
LOADING = threading.RLock()  # transformers changes global state while it builds a model


def pick_device(choice: str = "auto") -> str:
    """CUDA, else Apple's MPS, else the CPU."""
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if choice == "auto":
        return next(name for name, there in present.items() if there)
    if not present[choice]:
        raise UserError(f"This machine has no {choice} device that torch can use. Set device to auto or cpu.")
    return choice


def use_bfloat16(precision: str, device: str) -> bool:
    """Under `auto`, only where the hardware has it. A CPU without it emulates it, several times slower."""
    import torch

    if precision != "auto":
        return precision == "bfloat16"
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and _cpu_has_bfloat16()


def mixed_precision(device: str, on: bool) -> Any:
    """A context in which matrix products run in bfloat16. It has float32's range, so no loss scaling is needed."""
    import torch

    return torch.autocast(device, torch.bfloat16, enabled=on)


def for_inference(network: Any, device: str, half: bool = False) -> Any:
    """A network that is never trained, in its fastest layout. `mixed_precision` would convert weights on every call."""
    import torch

    for layer in network.modules():
        if half and isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
            layer.bfloat16()
    return network.to(device, memory_format=torch.channels_last).eval()


@cache
def _cpu_has_bfloat16() -> bool:
    """The CPU is asked, not timed: a stopped run must make the same choice when it goes on."""
    import torch

    return any(getattr(torch.cpu, f"_is_{unit}_supported", bool)() for unit in ("avx512_bf16", "amx_tile"))


def speed_up_convolutions(network: Any) -> None:
    """On a CPU, give wide 3 x 3 convolutions to Winograd's algorithm, which needs fewer products for the same sums."""
    import torch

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
    import torch

    return lambda x: torch._nnpack_spatial_convolution(x.contiguous(), weight, bias, 1)


@cache
def _winograd_is_faster() -> bool:
    import torch

    if not torch.backends.nnpack.is_available():
        return False
    x, weight = torch.ones(1, 256, 64, 64), torch.ones(256, 256, 3, 3)
    ways = (lambda: _winograd(weight, None)(x), lambda: torch.conv2d(x, weight, padding=1))
    winograd, plain = (min(timeit.repeat(way, number=1, repeat=4)) for way in ways)
    return winograd < plain


def keep_freed_memory() -> None:
    """Ask glibc to reuse large blocks. By default every big tensor is mapped afresh, and the page faults are slow.

    It affects the whole process, so only the command line and the notebooks call it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # from malloc.h
        for option, value in {mmap_max: 0, trim_threshold: 1 << 28, arena_max: 1}.items():
            ctypes.CDLL(None).mallopt(option, value)


def once(function: Callable[..., T]) -> Callable[..., T]:
    """Like `functools.cache`, but two threads never both do the work."""
    remembered = cache(function)

    @wraps(function)
    def locked(*arguments: Any) -> T:
        with LOADING:
            return remembered(*arguments)

    return locked


def in_threads(function: Callable[[Any], T], items: Sequence[Any], workers: int = 0) -> Iterator[T]:
    """Results in order. An image for each core beats all cores on one image, and keeps a GPU fed."""
    import torch

    cores = torch.get_num_threads()
    workers = min(workers or min(cores, MAX_WORKERS), len(items))
    if workers <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(max(1, cores // workers),))
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def ahead(function: Callable[[Any], T], items: Sequence[Any], on: bool, depth: int = 4) -> Iterator[T]:
    """Results in order. If `on`, threads keep a few ready, so that a GPU does not wait for its next batch."""
    if not on:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(depth) as pool:
        ready = deque(pool.submit(function, item) for item in items[:depth])
        for index in range(depth, len(items) + depth):
            ready.extend(pool.submit(function, item) for item in items[index : index + 1])
            yield ready.popleft().result()


class Together:
    """Calls that several threads make at once go through a network as one batch."""

    def __init__(self, network: Callable[[Any], Any]) -> None:
        self.network, self.turn = network, threading.Lock()
        self.waiting: list[tuple[Any, Future[Any]]] = []

    def __call__(self, inputs: Any) -> Any:
        import torch

        answer: Future[Any] = Future()
        self.waiting.append((inputs, answer))
        with self.turn:
            if not answer.done():
                calls = [self.waiting.pop() for _ in range(len(self.waiting))]
                try:
                    outputs = self.network(torch.cat([given for given, _ in calls]))
                    for (_, future), rows in zip(calls, outputs.split([len(given) for given, _ in calls]), strict=True):
                        future.set_result(rows)
                except Exception as error:  # every caller gets it
                    for _, future in calls:
                        future.set_exception(error)
        return answer.result()

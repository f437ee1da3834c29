"""Working on several memes at once."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, TypeVar

T = TypeVar("T")
MAX_WORKERS = 8
LOADING = threading.RLock()  # transformers changes global state while it builds a model


def once(function: Callable[..., T]) -> Callable[..., T]:
    """Cache a function as `functools.cache` does, but never let two threads both do the work."""
    remembered = functools.cache(function)

    @functools.wraps(function)
    def locked(*arguments: Any) -> T:
        with LOADING:
            return remembered(*arguments)

    return locked


def cached_property(method: Callable[[Any], T]) -> "functools.cached_property[T]":
    """Make a cached property without Python 3.11's lock, which would let only one image at a time into a stage."""
    made = functools.cached_property(method)
    made.lock = nullcontext()  # type: ignore[attr-defined]
    return made


def loaded_once(method: Callable[[Any], T]) -> "functools.cached_property[T]":
    """Make a cached property for a network. Only one thread loads at a time, since two at once fail now and then."""

    def load(self: Any) -> T:
        with LOADING:
            if method.__name__ not in vars(self):
                vars(self)[method.__name__] = method(self)
            return vars(self)[method.__name__]

    return cached_property(load)


def in_threads(function: Callable[[Any], T], items: Sequence[Any], workers: int = 0) -> Iterator[T]:
    """Yield the results in order. One core for each image is faster than all cores on one, and keeps a GPU fed."""
    import torch

    cores = torch.get_num_threads()
    workers = min(workers or min(cores, MAX_WORKERS), len(items))
    if workers <= 1:
        yield from map(function, items)
        return
    import torchvision  # noqa: F401 (every stage needs it, and it must not be imported by two threads at once)

    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(max(1, cores // workers),))
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)

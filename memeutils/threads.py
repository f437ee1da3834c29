"""Working on several memes at once."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, wraps
from typing import Any, TypeVar

T = TypeVar("T")
MAX_WORKERS = 8
LOADING = threading.RLock()  # transformers changes global state while it builds a model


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

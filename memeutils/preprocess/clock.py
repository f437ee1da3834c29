"""Running a stage through the cache, and counting the time that it takes."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from memeutils.core.cache import Entry, cached
from memeutils.core.files import digest

# The other stages are at 1. Raise a stage's number whenever its code changes its result.
VERSIONS = {"text_boxes": 2, "patches": 2, "reading": 2}


def key_of(stage: str, inputs: list[Any]) -> str:
    return digest(stage, VERSIONS.get(stage, 1), inputs)


class Timer:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)  # by stage
        self.images: Counter[str] = Counter()  # that each stage was computed for

    def run(self, stage: str, inputs: list[Any], compute: Callable[[], Entry]) -> Entry:
        """A stage's result, with its `key`."""

        def timed() -> Entry:
            start = time.perf_counter()
            entry = compute()
            self.seconds[stage] += time.perf_counter() - start
            self.images[stage] += 1
            return entry

        key = key_of(stage, inputs)
        return cached(stage, key, timed) | {"key": key}

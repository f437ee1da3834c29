"""The pipeline. A single new image and a whole data set take the same path through it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from memeutils.core.messages import each_notice_once, progress
from memeutils.core.threads import in_threads
from memeutils.data import Meme
from memeutils.preprocess.assemble import assemble
from memeutils.preprocess.backends import Backends
from memeutils.preprocess.clock import Timer
from memeutils.preprocess.faults import Failures
from memeutils.preprocess.outside import OutsideStages
from memeutils.preprocess.pipeline_extras import PipelineExtras
from memeutils.preprocess.prepared import Prepared
from memeutils.preprocess.stages import Stages
from memeutils.settings import Settings

T = TypeVar("T")


class Pipeline(PipelineExtras):
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.backends, self.clock = Backends(self.settings), Timer()

    def stages(self, image: str | Path, caption: str | None = None) -> Stages:
        """One image's separate stages, for looking inside."""
        kind = OutsideStages if self.settings.assets or self.settings.entities == "google" else Stages
        return kind(Path(image), caption, self.backends, self.clock)

    def prepare(self, image: str | Path, caption: str | None = None) -> Prepared:
        """Preprocess one image. Its text is read unless a caption is given."""
        self.backends.check_files([Meme("", Path(image), caption)])
        return assemble(lambda: self.stages(image, caption))

    @each_notice_once()
    def prepare_all(self, memes: Sequence[Meme]) -> dict[str, Prepared]:
        """Preprocess memes, by id. A meme whose picture a stage fails on is named, and is not among the results."""
        self.backends.check_files(memes)
        if self.settings.entities == "google":
            self.ask_google(memes)
        return self.for_each_usable(memes, lambda meme: self.prepare(meme.image, meme.caption), "preprocessing")

    @each_notice_once()
    def for_each_usable(self, memes: Sequence[Meme], work: Callable[[Meme], T], label: str) -> dict[str, T]:
        """Like `for_each`, but a meme whose picture the work fails on is named and left out."""
        failures = Failures(len(memes), self.settings.allow_missing)
        done = self.for_each(memes, lambda meme: failures.attempt(lambda: work(meme), meme.image), label)
        return {name: result for name, result in done.items() if result is not None}

    def for_each(self, memes: Sequence[Meme], work: Callable[[Meme], T], label: str) -> dict[str, T]:
        """Some work on every meme, several at a time, by id."""
        done = progress(in_threads(work, memes, self.backends.workers), label, len(memes))
        return {meme.id: result for meme, result in zip(memes, done, strict=True)}

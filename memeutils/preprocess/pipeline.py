"""The pipeline. A single new image and a whole data set take the same path through it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from memeutils.core.groups import Shared
from memeutils.core.messages import progress
from memeutils.core.threads import in_threads
from memeutils.data import Meme
from memeutils.preprocess.altered import CleanStages, reassemble
from memeutils.preprocess.assemble import assemble
from memeutils.preprocess.backends import Backends
from memeutils.preprocess.clock import Clock
from memeutils.preprocess.faults import or_blank
from memeutils.preprocess.outside import OutsideStages
from memeutils.preprocess.prepared import Prepared
from memeutils.preprocess.stages import Stages

T = TypeVar("T")


class Pipeline:
    def __init__(self, settings: Shared | None = None) -> None:
        self.settings = settings or Shared()
        self.backends, self.clock = Backends(self.settings), Clock()

    @property
    def precomputed(self) -> bool:
        """Whether region features are read from files, not computed from pixels."""
        return self.backends.detector.backend.id == "npy"

    def stages(self, image: str | Path, caption: str | None = None) -> Stages:
        """One image's separate stages, for looking inside."""
        kind = OutsideStages if self.settings.assets or self.settings.entities == "google" else Stages
        return kind(Path(image), caption, self.backends, self.clock)

    def prepare(self, image: str | Path, caption: str | None = None) -> Prepared:
        """Preprocess one image. Its text is read unless a caption is given."""
        return assemble(lambda: self.stages(image, caption))

    def prepare_all(self, memes: Sequence[Meme]) -> dict[str, Prepared]:
        """Preprocess memes, by id."""
        self.backends.check_files(memes)
        if self.settings.entities == "google":
            self.ask_google(memes)
        return self.for_each(memes, or_blank(self.prepare, len(memes)), "preprocessing")

    def for_each(self, memes: Sequence[Meme], work: Callable[[Meme], T], label: str) -> dict[str, T]:
        """Some work on every meme, several at a time, by id."""
        done = progress(in_threads(work, memes, self.settings.workers), label, len(memes))
        return {meme.id: result for meme, result in zip(memes, done, strict=True)}

    def text_only(self, image: Path, caption: str | None = None) -> Prepared:
        """For models that read neither regions nor tags. A given caption needs no work at all."""
        lines, caption, _ = self.stages(image).text() if caption is None else ([], caption, ())
        return replace(Prepared.of_caption(image, caption), lines=tuple(lines))

    def with_picture(self, prepared: Prepared, picture: Path) -> Prepared:
        """A prepared meme over an altered copy of its cleaned picture."""
        return reassemble(prepared, lambda: CleanStages(picture, "", self.backends, self.clock))

    def ask_google(self, memes: Sequence[Meme]) -> None:
        """Send all the memes' cleaned patches in batches, after saying how many paid requests that makes."""
        cleaned = (self.stages(meme.image, meme.caption) for meme in progress(memes, "removing text"))
        self.backends.web.fetch((stages.path.name, crop) for stages in cleaned for crop in stages.patch_crops())

    def describe(self, memes: Iterable[Meme]) -> dict[str, str]:
        """Each stage's back end for these memes, in words."""
        return {stage: str(backend) for stage, backend in self.backends.by_stage(memes).items()}

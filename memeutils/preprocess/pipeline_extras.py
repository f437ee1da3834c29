"""What a `Pipeline` does besides preparing whole memes: reading text alone, altered pictures, Google, and reporting."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from memeutils.core.backend import Backend
from memeutils.core.messages import progress
from memeutils.data import Meme
from memeutils.preprocess.altered import CleanStages, reassemble
from memeutils.preprocess.backends import Backends
from memeutils.preprocess.clock import Clock
from memeutils.preprocess.faults import or_blank
from memeutils.preprocess.prepared import Prepared
from memeutils.preprocess.stages import Stages


class PipelineExtras:
    backends: Backends
    clock: Clock
    stages: Callable[..., Stages]
    for_each: Callable[..., dict[str, Prepared]]

    @property
    def precomputed(self) -> bool:
        """Whether region features are read from files, not computed from pixels."""
        return self.backends.detector.backend.id == "npy"

    def text_only(self, image: Path, caption: str | None = None) -> Prepared:
        """For models that read neither regions nor tags. A given caption needs no work at all."""
        lines, caption, _ = self.stages(image).text() if caption is None else ([], caption, ())
        return replace(Prepared.of_caption(image, caption), lines=tuple(lines))

    def read_all(self, memes: Sequence[Meme]) -> tuple[dict[str, Prepared], dict[str, Backend]]:
        """`text_only` for many memes, by id, and the reader if it was needed."""
        prepared = self.for_each(memes, or_blank(self.text_only, len(memes)), "reading")
        unread = [meme for meme in memes if meme.caption is None]
        return prepared, {"ocr": self.backends.by_stage(unread)["ocr"]} if unread else {}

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

"""What a `Pipeline` does besides preparing whole memes: reading text alone, altered pictures, Google, and reporting."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from PIL import Image

from memeutils.core.backend import Backend
from memeutils.core.images import UnreadableImage
from memeutils.core.messages import progress
from memeutils.data import Meme
from memeutils.preprocess.altered import CleanStages, reassemble
from memeutils.preprocess.backends import Backends
from memeutils.preprocess.clock import Timer
from memeutils.preprocess.faults import blamed_on_image
from memeutils.preprocess.outside import SentStages
from memeutils.preprocess.prepared import Prepared
from memeutils.preprocess.stages import Stages


class PipelineExtras:
    backends: Backends
    clock: Timer
    stages: Callable[..., Stages]
    for_each_usable: Callable[..., dict[str, Prepared]]

    @property
    def precomputed(self) -> bool:
        """Whether region features are read from files, not computed from pixels."""
        return self.backends.detector.backend.id == "npy"

    def text_only(self, image: Path, caption: str | None = None) -> Prepared:
        """For models that read neither regions nor tags. A given caption needs no work at all."""
        self.backends.check_reader([Meme("", image, caption)])
        lines, caption, _ = self.stages(image).text() if caption is None else ([], caption, ())
        return replace(Prepared.of_caption(image, caption), lines=tuple(lines))

    def read_all(self, memes: Sequence[Meme]) -> tuple[dict[str, Prepared], dict[str, Backend]]:
        """`text_only` for many memes, by id, and the reader if it was needed."""
        self.backends.check_reader(memes)
        prepared = self.for_each_usable(memes, lambda meme: self.text_only(meme.image, meme.caption), "reading")
        unread = [meme for meme in memes if meme.caption is None]
        return prepared, {"ocr": self.backends.by_stage(unread)["ocr"]} if unread else {}

    def with_picture(self, prepared: Prepared, picture: Path) -> Prepared:
        """A prepared meme over an altered copy of its cleaned picture."""
        return reassemble(prepared, lambda: CleanStages(picture, "", self.backends, self.clock))

    def ask_google(self, memes: Sequence[Meme]) -> None:
        """Send all the memes' cleaned patches in batches, after saying how many paid requests that makes."""
        self.backends.check_reader(memes)
        self.backends.web.fetch(self._crops_to_send(memes))

    def _crops_to_send(self, memes: Sequence[Meme]) -> Iterator[tuple[str, Image.Image]]:
        for meme in progress(memes, "removing text"):
            sent = SentStages(self.stages(meme.image, meme.caption))
            with suppress(UnreadableImage):  # it fails again when it is prepared, and is named then
                for crop in blamed_on_image(sent.patch_crops, meme.image):
                    yield meme.image.name, crop

    def describe(self, memes: Iterable[Meme]) -> dict[str, str]:
        """Each stage's back end for these memes, in words."""
        return {stage: str(backend) for stage, backend in self.backends.by_stage(memes).items()}

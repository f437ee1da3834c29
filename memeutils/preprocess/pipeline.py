"""The pipeline. A single new image and a whole data set take the same path through it."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from memeutils.data import Meme
from memeutils.messages import progress
from memeutils.preprocess.assemble import assemble, read_caption, reassemble
from memeutils.preprocess.backends import Backends
from memeutils.preprocess.npy_features import NpyFeatures
from memeutils.preprocess.prepared import Prepared
from memeutils.preprocess.stages import Clock, Stages
from memeutils.settings import Settings
from memeutils.threads import in_threads

T = TypeVar("T")


class Pipeline:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.backends = Backends(self.settings)
        self.clock = Clock()

    @property
    def precomputed(self) -> bool:
        """Whether region features are read from files, not computed from pixels."""
        return isinstance(self.backends.detector, NpyFeatures)

    def stages(self, image: str | Path, caption: str | None = None) -> Stages:
        """One image's separate stages, for looking inside."""
        return Stages(Path(image), caption, self.backends, self.clock)

    def prepare(self, image: str | Path, caption: str | None = None) -> Prepared:
        """Preprocess one image. Its text is read unless a caption is given."""
        return assemble(self.stages(image, caption), caption, lambda: self.stages(image, caption))

    def text_only(self, image: Path, caption: str | None = None) -> Prepared:
        """For models that read neither regions nor tags. A given caption needs no work at all."""
        return Prepared.of_caption(image, read_caption(self.stages(image), None)[1] if caption is None else caption)

    def with_picture(self, prepared: Prepared, picture: Path) -> Prepared:
        """A prepared meme whose cleaned picture has been altered in place, by blur or noise for instance."""
        return reassemble(prepared, lambda: Stages(picture, "", self.backends, self.clock, has_text=False))

    def prepare_all(self, memes: Sequence[Meme]) -> dict[str, Prepared]:
        """Preprocess memes, by id."""
        if isinstance(detector := self.backends.detector, NpyFeatures):
            for meme in memes:
                detector.paths(meme.image)  # a missing file stops us now, not hours in
        if self.settings.entities == "google":
            self.ask_google(memes)
        return self.for_each(memes, lambda meme: self.prepare(meme.image, meme.caption), "preprocessing")

    def for_each(self, memes: Sequence[Meme], work: Callable[[Meme], T], label: str) -> dict[str, T]:
        """Some work on every meme, several at a time, by id."""
        done = progress(in_threads(work, memes, self.settings.workers), label, len(memes))
        return {meme.id: result for meme, result in zip(memes, done, strict=True)}

    def ask_google(self, memes: Sequence[Meme]) -> None:
        """Send all the memes' cleaned patches in batches, after saying how many paid requests that makes."""
        self.backends.web.fetch(
            (meme.image.name, crop)
            for meme in progress(memes, "removing text")
            for crop in self.stages(meme.image, meme.caption).patch_crops()
        )

    def describe(self, memes: Iterable[Meme]) -> dict[str, str]:
        """Each stage's back end for these memes, with stand-ins named as such."""
        use, settings, names = self.backends, self.settings, {meme.image.name for meme in memes}

        def stage(kind: str, choice: str, local: str) -> str:
            if choice == "off":
                return "off"
            covered = len(names & use.files.facts[kind].keys())
            if choice not in ("auto", "published") or not (covered or choice == "published"):
                return local
            files = f"published: {', '.join(use.files.files[kind])}"
            rest = "none" if choice == "published" else local
            return (
                files if covered == len(names) else f"{files} for {covered} of {len(names)} images; the others: {rest}"
            )

        def marked(name: str, original: object, of: str) -> str:
            return name if original else f"{name} (stand-in for {of})"

        local = ("auto", "siglip", "fairface")
        ocr = "" if settings.ocr == "published" else use.ocr.name
        tagger = use.demographics.name if settings.demographics in local else ""
        entities = use.entities.name if settings.entities in local else use.web.name
        seams = "seams between panels (stand-in for a private Faster R-CNN)"
        given_patches = any("patches" in item for item in use.files.facts["entities"].values())
        described = {
            "ocr": stage("ocr", settings.ocr, marked(ocr, ocr.startswith("EasyOCR"), "EasyOCR")),
            "text removal": marked(use.inpainter.name, False, "DeepFillv2"),
            "patches": stage("entities", settings.entities, seams)
            if given_patches and settings.entities != "off"
            else seams,
            "regions": marked(use.detector.name, self.precomputed, "the papers' Faster R-CNN"),
            "faces": marked(use.faces.name, False, "dlib"),
            "perceived race and gender": stage(
                "demographics", settings.demographics, marked(tagger, use.fairface, "FairFace")
            ),
            "emotion": stage("emotion", settings.emotion, use.emotion.name),
            "entities": stage(
                "entities", settings.entities, marked(entities, settings.entities == "google", use.web.name)
            ),
        }
        if use.files.facts["objects"] and not self.precomputed:
            described["region boxes"] = stage("objects", settings.detector, "the detector's")
        return described

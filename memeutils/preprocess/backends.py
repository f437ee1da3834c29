"""Which back end serves each stage under some settings. `auto` prefers a published file; a choice never falls back."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from memeutils.core.assets import find_asset, matching, need_asset
from memeutils.core.backend import OFF, Backend
from memeutils.core.devices import pick_device, use_bfloat16
from memeutils.core.messages import UserError, notice
from memeutils.core.weights import NO_ENCODER, SIGLIP
from memeutils.data import Meme
from memeutils.preprocess import npy_features
from memeutils.preprocess.demographics import FAIRFACE_FILES, FairFaceTagger, ZeroShotTagger
from memeutils.preprocess.emotion import EmotionTagger
from memeutils.preprocess.entities import VocabularyTagger
from memeutils.preprocess.faces import FaceFinder
from memeutils.preprocess.inpaint import LAMA_FILE, LamaInpainter, NoInpainter, OpenCvInpainter
from memeutils.preprocess.npy_features import NpyFeatures
from memeutils.preprocess.ocr import EasyOcr, RapidOcr, choose_ocr
from memeutils.preprocess.picture_encoder import PictureEncoder
from memeutils.preprocess.published import Published
from memeutils.preprocess.regions import FASTER_RCNN_FILE, Detr, FasterRcnn
from memeutils.preprocess.vision_api import WebDetection
from memeutils.settings import Settings

AUTO = ("auto", "fast")
SEAMS = Backend("seams", "seams between panels", "a private Faster R-CNN")
NOTHING: dict[str, Any] = {
    "ocr": {"polygons": [], "texts": []},
    "entities": {"names": []},
    "demographics": [],
    "emotion": [],
}


def precision_of(tool: Any) -> list[str]:
    """A tool's precision, as part of a cache key. It is empty for a tool that has no `half` and so only one precision.

    Entries that were stored without it do not say which precision made them. `Stages.run_in_precision` has the rule.
    """
    if not hasattr(tool, "half"):
        return []
    return ["bfloat16" if tool.half else "float32"]


class Backends:
    """Networks load on first use, so a run that finds everything in the cache loads none."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.device = settings, pick_device(settings.device)
        self.half = use_bfloat16(settings.precision, self.device)
        self.workers = 1 if self.device == "mps" else settings.workers  # MPS crashes if two threads call it at once
        self.files = Published(settings.assets)
        for stage in NOTHING:
            if getattr(settings, stage) == "published" and not self.files.facts[stage]:
                raise UserError(
                    f"{stage} is set to published, but no file under --assets holds any. Add one, or set it to auto."
                )
        self.lama = self._file("inpaint", "lama", LAMA_FILE)
        self.fairface = self._file("demographics", "fairface", *FAIRFACE_FILES)
        self.faster_rcnn = self._file("detector", "faster-rcnn", FASTER_RCNN_FILE)
        self.faces, self.web = FaceFinder(), WebDetection()

    def _file(self, stage: str, backend: str, *names: str) -> Path | None:
        choice = getattr(self.settings, stage)
        if choice == backend:
            return need_asset(self.settings.assets, f"{stage} = {backend}", *names)
        return find_asset(self.settings.assets, *names) if choice == "auto" else None

    def published(self, kind: str, image: Path) -> Any:
        """What the published files say about an image, or None if the stage has to be run."""
        choice = getattr(self.settings, "detector" if kind == "objects" else kind)
        known = self.files.facts[kind]
        if choice not in (*AUTO, "published") or not known:
            return None
        if image.name in known:
            return known[image.name]
        instead = "get none" if choice == "published" else "go through the local back end"
        notice(f"the published {kind} do not cover every image (see the run's record); the others {instead}.")
        return NOTHING[kind] if choice == "published" else None

    @cached_property
    def ocr(self) -> EasyOcr | RapidOcr:
        return choose_ocr(self.settings.ocr, self.device, self.half, self.settings.language)

    @cached_property
    def inpainter(self) -> OpenCvInpainter | LamaInpainter | NoInpainter:
        if self.settings.inpaint == "off":
            return NoInpainter()
        return LamaInpainter(self.lama, self.device) if self.lama else OpenCvInpainter()

    @cached_property
    def detector(self) -> Any:
        """A `PictureEncoder`, a `Detr`, a `FasterRcnn` or `NpyFeatures`."""
        settings = self.settings
        if settings.detector == "npy" or (
            settings.detector == "auto" and matching(settings.assets, *npy_features.FILES)
        ):
            return NpyFeatures(settings.assets)
        if self.faster_rcnn:
            return FasterRcnn(self.faster_rcnn, settings.detector_size, self.device)
        if settings.detector == "detr" or settings.picture_encoder == NO_ENCODER:
            return Detr(settings.detector_size, self.device, self.half)
        return PictureEncoder(settings.picture_encoder, self.device, self.half, settings.picture_size)

    @property
    def one_pass(self) -> bool:
        """Whether the regions come from the very network that finds the entities."""
        return self.detector.backend.id == "encoder" and self.settings.picture_encoder == SIGLIP

    @cached_property
    def demographics(self) -> ZeroShotTagger | FairFaceTagger:
        if self.fairface:
            return FairFaceTagger(self.fairface, self.device)
        return ZeroShotTagger(self.device, self.half, self.settings.face_size)

    @cached_property
    def emotion(self) -> EmotionTagger:
        return EmotionTagger()

    @cached_property
    def entities(self) -> VocabularyTagger:
        return VocabularyTagger(
            self.settings.vocabulary, self.settings.entities_per_patch, self.settings.entity_size, self.device
        )

    def check_reader(self, memes: Iterable[Meme]) -> None:
        """Refuse a language that no reader here knows, unless every caption is given or published."""
        for meme in memes:
            if meme.caption is None and self.published("ocr", meme.image) is None and self.ocr.cannot_read:
                raise UserError(self.ocr.cannot_read)

    def check_files(self, memes: Sequence[Meme]) -> None:
        """An unknown language, an unusable encoder or a missing file of features stops us now, not hours in."""
        self.check_reader(memes)
        if isinstance(self.detector, NpyFeatures):
            for meme in memes:
                self.detector.name_of(meme.image)

    def by_stage(self, memes: Iterable[Meme]) -> dict[str, Backend]:
        """Each stage's back end for these memes."""
        settings, names = self.settings, {meme.image.name for meme in memes}
        with_patches = any("patches" in item for item in self.files.facts["entities"].values())

        def chosen(stage: str, tool: str = "") -> Backend:
            choice = getattr(settings, stage)
            local = OFF if choice in ("off", "published") else getattr(self, tool or stage).backend
            return self._with_files(stage, choice, names, local)

        backends = {
            "ocr": chosen("ocr"),
            "text removal": self.inpainter.backend,
            "patches": self._with_files("entities", settings.entities, names, SEAMS) if with_patches else SEAMS,
            "regions": self.detector.backend,
            "faces": self.faces.backend,
            "perceived race and gender": chosen("demographics"),
            "emotion": chosen("emotion"),
            "entities": chosen("entities", "web" if settings.entities == "google" else ""),
        }
        if self.files.facts["objects"] and not isinstance(self.detector, NpyFeatures):
            own = Backend(self.detector.backend.id, "the detector's")
            backends["region boxes"] = self._with_files("objects", settings.detector, names, own)
        return backends

    def _with_files(self, kind: str, choice: str, names: set[str], local: Backend) -> Backend:
        """The published files where they cover any of the images, and else the local back end."""
        covered = len(names & self.files.facts[kind].keys())
        if not (choice == "published" or (choice in AUTO and covered)):
            return local
        files = f"published: {', '.join(self.files.files[kind])}"
        if covered == len(names):
            return Backend("published", files)
        rest = Backend("", "none") if choice == "published" else local
        some = f"{files} for {covered} of {len(names)} images; the others: {rest.revision}"
        return Backend("published", some, rest.stands_in_for)

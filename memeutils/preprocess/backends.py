"""Which back end serves each stage under some settings.

`auto` prefers a published file under the assets folder. A back end that the user chose never falls back.

To add a back end:

1. Write a class beside the others of its stage, such as those in `inpaint.py`, and give it the same methods. Its
   `backend` attribute is a `Backend`, whose `revision` goes into cache keys and so must change whenever its results
   may. If it can run in either precision, it also has a `bfloat16` attribute.
2. Add its id to the choices of the stage's setting in `settings.py`.
3. Return it for that id from the stage's property below.
"""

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
from memeutils.preprocess.entities import VocabularyTagger
from memeutils.preprocess.google import WebDetection
from memeutils.preprocess.inpaint import LAMA_FILE, LamaInpainter, NoInpainter, OpenCvInpainter
from memeutils.preprocess.ocr import EasyOcr, RapidOcr, choose_ocr
from memeutils.preprocess.people import FAIRFACE_FILES, EmotionTagger, FaceFinder, FairFaceTagger, ZeroShotTagger
from memeutils.preprocess.picture_encoder import PictureEncoder, Vgg16, find_vgg16
from memeutils.preprocess.published import FEATURE_FILES, NpyFeatures, PublishedFiles
from memeutils.preprocess.regions import FASTER_RCNN_FILE, Detr, FasterRcnn
from memeutils.settings import Settings

AUTO = ("auto", "fast")
SEAMS = Backend("seams", "seams between panels", "a private Faster R-CNN")
# What an image gets from a stage that is set to `published`, if no file covers that image.
NO_FACTS: dict[str, Any] = {
    "ocr": {"polygons": [], "texts": []},
    "entities": {"names": []},
    "demographics": [],
    "emotion": [],
}


class Backends:
    """This holds a back end for each stage. Networks load on first use, so a fully cached run loads none."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.device = pick_device(settings.device)
        self.bfloat16 = use_bfloat16(settings.precision, self.device)
        self.workers = 1 if self.device == "mps" else settings.workers  # MPS crashes if two threads call it at once
        self.files = PublishedFiles(settings.assets)
        for stage in NO_FACTS:
            if getattr(settings, stage) == "published" and not self.files.facts[stage]:
                raise UserError(
                    f"{stage} is set to published, but no file under --assets holds any. Add one, or set it to auto."
                )
        self.lama = self._file("inpaint", "lama", LAMA_FILE)
        self.fairface = self._file("demographics", "fairface", *FAIRFACE_FILES)
        self.faster_rcnn = self._file("detector", "faster-rcnn", FASTER_RCNN_FILE)
        self.faces = FaceFinder()
        self.web = WebDetection()

    def _file(self, stage: str, backend: str, *names: str) -> Path | None:
        """Return the weights of a back end, if the stage's setting chooses it, or is `auto` and they are there."""
        choice = getattr(self.settings, stage)
        if choice == backend:
            return need_asset(self.settings.assets, f"{stage} = {backend}", *names)
        return find_asset(self.settings.assets, *names) if choice == "auto" else None

    def published(self, kind: str, image: Path) -> Any:
        """Return what the published files say about an image, or None if the stage has to be run."""
        choice = getattr(self.settings, "detector" if kind == "objects" else kind)
        known = self.files.facts[kind]
        if choice not in (*AUTO, "published") or not known:
            return None
        if image.name in known:
            return known[image.name]
        instead = "get none" if choice == "published" else "go through the local back end"
        notice(f"the published {kind} do not cover every image (see the run's record); the others {instead}.")
        return NO_FACTS[kind] if choice == "published" else None

    @cached_property
    def ocr(self) -> EasyOcr | RapidOcr:
        return choose_ocr(self.settings.ocr, self.device, self.bfloat16, self.settings.language)

    @cached_property
    def inpainter(self) -> OpenCvInpainter | LamaInpainter | NoInpainter:
        if self.settings.inpaint == "off":
            return NoInpainter()
        return LamaInpainter(self.lama, self.device) if self.lama else OpenCvInpainter()

    @cached_property
    def detector(self) -> Any:
        """The detector is a `PictureEncoder`, a `Detr`, a `FasterRcnn` or `NpyFeatures`."""
        settings = self.settings
        features_found = settings.detector == "auto" and matching(settings.assets, *FEATURE_FILES)
        if settings.detector == "npy" or features_found:
            return NpyFeatures(settings.assets)
        if self.faster_rcnn:
            return FasterRcnn(self.faster_rcnn, settings.detector_size, self.device)
        if settings.detector == "detr" or settings.picture_encoder == NO_ENCODER:
            return Detr(settings.detector_size, self.device, self.bfloat16)
        return PictureEncoder(settings.picture_encoder, self.device, self.bfloat16, settings.picture_size)

    @cached_property
    def demographics(self) -> ZeroShotTagger | FairFaceTagger:
        if self.fairface:
            return FairFaceTagger(self.fairface, self.device)
        return ZeroShotTagger(self.device, self.bfloat16, self.settings.face_size)

    @cached_property
    def emotion(self) -> EmotionTagger:
        return EmotionTagger()

    @cached_property
    def entities(self) -> VocabularyTagger:
        return VocabularyTagger(
            self.settings.vocabulary, self.settings.entities_per_patch, self.settings.entity_size, self.device
        )

    @cached_property
    def picture_encoder(self) -> PictureEncoder:
        """This network embeds a whole meme. It is SigLIP 2 unless the settings name another."""
        name = SIGLIP if self.settings.picture_encoder == NO_ENCODER else self.settings.picture_encoder
        return PictureEncoder(name, self.device, self.bfloat16, self.settings.picture_size)

    @cached_property
    def vgg16(self) -> Vgg16 | None:
        """This is None if VGG16 is switched off or cannot be had."""
        path = None if self.settings.vgg16 == "off" else find_vgg16(self.settings.assets)
        return Vgg16(path, self.device) if path else None

    def check_reader(self, memes: Iterable[Meme]) -> None:
        """Refuse a language that no reader here knows, unless every caption is given or published."""
        for meme in memes:
            if meme.caption is None and self.published("ocr", meme.image) is None and self.ocr.cannot_read:
                raise UserError(self.ocr.cannot_read)

    def check_files(self, memes: Sequence[Meme]) -> None:
        """Refuse an unknown language, an unusable encoder or a missing file of features, before any work."""
        self.check_reader(memes)
        if isinstance(self.detector, NpyFeatures):
            for meme in memes:
                self.detector.name_of(meme.image)

    def by_stage(self, memes: Iterable[Meme]) -> dict[str, Backend]:
        """Return each stage's back end for these memes, as a run's record names them."""
        settings = self.settings
        names = {meme.image.name for meme in memes}

        def chosen(stage: str) -> Backend:
            choice = getattr(settings, stage)
            if choice in ("off", "published"):
                local = OFF
            elif choice == "google":
                local = self.web.backend
            else:
                local = getattr(self, stage).backend
            return self._with_files(stage, choice, names, local)

        patches = SEAMS
        if any("patches" in facts for facts in self.files.facts["entities"].values()):
            patches = self._with_files("entities", settings.entities, names, SEAMS)
        backends = {
            "ocr": chosen("ocr"),
            "text removal": self.inpainter.backend,
            "patches": patches,
            "regions": self.detector.backend,
            "faces": self.faces.backend,
            "perceived race and gender": chosen("demographics"),
            "emotion": chosen("emotion"),
            "entities": chosen("entities"),
        }
        if self.files.facts["objects"] and not isinstance(self.detector, NpyFeatures):
            own = Backend(self.detector.backend.id, "the detector's")
            backends["region boxes"] = self._with_files("objects", settings.detector, names, own)
        return backends

    def _with_files(self, kind: str, choice: str, names: set[str], local: Backend) -> Backend:
        """Name the published files where they cover any of the images, and else the local back end."""
        covered = len(names & self.files.facts[kind].keys())
        if not (choice == "published" or (choice in AUTO and covered)):
            return local
        files = f"published: {', '.join(self.files.files[kind])}"
        if covered == len(names):
            return Backend("published", files)
        rest = Backend("", "none") if choice == "published" else local
        some = f"{files} for {covered} of {len(names)} images; the others: {rest.revision}"
        return Backend("published", some, rest.stands_in_for)

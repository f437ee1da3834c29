"""The stages for one image. Each runs when first asked for, and only if the cache does not have its result.

    size -> text boxes -> inpainting, patches -> reading, faces, patch embeddings -> regions, tags

A stage's key covers its version, its back end and settings, and the keys of the stages that it reads. So a change
recomputes that stage and what follows from it, and nothing else. Boxes here are in the resized picture's pixels.
"""

import functools
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from memeutils.boxes import Size, as_boxes, clip, rescale
from memeutils.cache import Entry, cached, load
from memeutils.files import digest, file_digest
from memeutils.images import open_image, resize_between
from memeutils.preprocess import demographics, emotion
from memeutils.preprocess.backends import Backends
from memeutils.preprocess.faces import face_crop
from memeutils.preprocess.inpaint import text_mask
from memeutils.preprocess.npy_features import NpyFeatures
from memeutils.preprocess.ocr import cut_out
from memeutils.preprocess.patches import find_patches
from memeutils.preprocess.siglip import SIDE, embed_pictures, name_at
from memeutils.preprocess.vision_api import entities_in

VERSIONS = {  # raise a stage's number whenever its code changes its result
    "size": 1,
    "text_boxes": 2,
    "reading": 1,
    "inpainting": 1,
    "patches": 1,
    "faces": 1,
    "regions": 1,
    "face_vectors": 1,
    "demographics": 1,
    "emotion": 1,
    "patch_vectors": 1,
    "entities": 1,
    "picture_vector": 1,
    "vgg_vector": 1,
}
PIXELS_PER_CHARACTER = 600  # chosen on MultiOFF's training memes

T = TypeVar("T")


def cached_property(method: Callable[[Any], T]) -> "functools.cached_property[T]":
    """Python 3.11's has one lock for all instances, which would let only one image at a time into a stage."""
    made = functools.cached_property(method)
    made.lock = nullcontext()  # type: ignore[attr-defined]
    return made


class Clock:
    """Seconds spent in each stage, and the number of images that it was computed for."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = dict.fromkeys(VERSIONS, 0.0)
        self.images: Counter[str] = Counter()


class Stages:
    def __init__(
        self, path: Path, caption: str | None, backends: Backends, clock: Clock, has_text: bool = True
    ) -> None:
        self.path, self.caption, self.use, self.clock = path, caption, backends, clock
        self.settings, self.has_text = backends.settings, has_text

    def _run(self, stage: str, inputs: list[Any], compute: Callable[[], Entry]) -> Entry:
        """A stage's result, with its `key`."""

        def timed() -> Entry:
            start = time.perf_counter()
            entry = compute()
            self.clock.seconds[stage] += time.perf_counter() - start
            self.clock.images[stage] += 1
            return entry

        key = digest(stage, VERSIONS[stage], inputs)
        return cached(stage, key, timed) | {"key": key}

    # Pictures. They are made on demand and never stored whole.

    @cached_property
    def original(self) -> Image.Image:
        return open_image(self.path)

    @cached_property
    def resized(self) -> Image.Image:
        return resize_between(self.original, self.settings.min_side, self.settings.max_side)

    @cached_property
    def mask(self) -> np.ndarray:
        return text_mask(self.text_boxes["polygons"], self.size)

    @cached_property
    def cleaned(self) -> Image.Image:
        pixels = np.array(self.resized)
        pixels[self.mask] = self.inpainting["fill"]
        return Image.fromarray(pixels)

    def cleaned_original(self) -> Image.Image:
        """At the file's own size, with every pixel away from the text as it was."""
        mask = Image.fromarray(self.mask).resize(self.file_size)
        return Image.composite(self.cleaned.resize(self.file_size), self.original, mask)

    def patch_crops(self) -> list[Image.Image]:
        corners = np.round(self.patches["boxes"]).astype(int).tolist()
        return [self.cleaned.crop((x1, y1, max(x2, x1 + 1), max(y2, y1 + 1))) for x1, y1, x2, y2 in corners]

    # Stages

    @cached_property
    def sizes(self) -> Entry:
        try:
            inputs = [file_digest(self.path), self.settings.min_side, self.settings.max_side]
        except OSError:
            open_image(self.path)  # it says what is wrong with the file
            raise
        return self._run("size", inputs, lambda: {"file": self.original.size, "resized": self.resized.size})

    @property
    def size(self) -> Size:
        return tuple(self.sizes["resized"])

    @property
    def file_size(self) -> Size:
        return tuple(self.sizes["file"])

    def _canvas(self) -> int:
        """The text detector's input. A long caption means small print, so the area grows with its length."""
        if self.caption is None:
            return self.settings.reading_canvas
        needed = 32 * round(math.sqrt(PIXELS_PER_CHARACTER * len(self.caption)) / 32)
        return max(self.settings.ocr_canvas, min(needed, self.settings.reading_canvas))

    @cached_property
    def text_boxes(self) -> Entry:
        if not self.has_text:
            return {"polygons": [], "texts": [], "key": digest(self.sizes["key"], "no text")}
        if given := self.use.published("ocr", self.path):
            polygons = (np.reshape(given["polygons"], (-1, 4, 2)) * np.divide(self.size, self.file_size)).tolist()
            return {"polygons": polygons, "texts": given["texts"], "key": digest(self.sizes["key"], given)}
        canvas = min(self._canvas(), max(self.size))
        inputs = [self.sizes["key"], self.use.ocr.name, canvas]
        return self._run(
            "text_boxes", inputs, lambda: {"polygons": self.use.ocr.find(np.asarray(self.resized), canvas)}
        )

    @cached_property
    def reading(self) -> Entry:
        """The lines are cut from the file itself, where small print is still sharp."""

        def compute() -> Entry:
            pixels, factor = np.asarray(self.original), np.divide(self.file_size, self.size)
            return {
                "texts": [self.use.ocr.read(cut_out(pixels, line * factor)) for line in self.text_boxes["polygons"]]
            }

        return (
            self.text_boxes if "texts" in self.text_boxes else self._run("reading", [self.text_boxes["key"]], compute)
        )

    @cached_property
    def inpainting(self) -> Entry:
        def compute() -> Entry:
            pixels = np.array(self.resized)
            return {"fill": (self.use.inpainter(pixels, self.mask) if self.mask.any() else pixels)[self.mask]}

        return self._run("inpainting", [self.text_boxes["key"], self.use.inpainter.name], compute)

    @cached_property
    def patches(self) -> Entry:
        if "patches" in (given := self.use.published("entities", self.path) or {}):
            boxes = clip(rescale(given["patches"] or [0, 0, *self.file_size], self.file_size, self.size), self.size)
            return {"boxes": boxes.tolist(), "key": digest(boxes.tolist())}
        return self._run(
            "patches", [self.text_boxes["key"]], lambda: {"boxes": find_patches(np.asarray(self.resized), self.mask)}
        )

    @cached_property
    def faces(self) -> Entry:
        found = self._run(
            "faces", [self.inpainting["key"], self.use.faces.name], lambda: {"boxes": self.use.faces(self.cleaned)}
        )
        boxes = found["boxes"][: self.settings.max_faces]
        return {"boxes": boxes, "key": digest(found["key"], len(boxes))}

    def _face_crops(self, margin: float) -> list[Image.Image]:
        return [face_crop(self.cleaned, face, margin) for face in self.faces["boxes"]]

    @cached_property
    def demographics(self) -> Entry:
        tagger = self.use.demographics
        described = self._run(
            "face_vectors",
            [self.faces["key"], tagger.network_name, demographics.MARGIN],
            lambda: {"vectors": tagger.describe(self._face_crops(demographics.MARGIN))},
        )
        return self._run(
            "demographics", [described["key"], tagger.name], lambda: {"tags": tagger.tag(described["vectors"])}
        )

    @cached_property
    def emotion(self) -> Entry:
        inputs = [self.faces["key"], self.use.emotion.name, emotion.MARGIN]
        return self._run("emotion", inputs, lambda: {"tags": self.use.emotion(self._face_crops(emotion.MARGIN))})

    @cached_property
    def patch_vectors(self) -> Entry:
        side = self.settings.entity_size
        inputs = [self.inpainting["key"], self.patches["boxes"], name_at(side)]
        return self._run("patch_vectors", inputs, lambda: self._embed(self.patch_crops(), side))

    @cached_property
    def picture_vector(self) -> Entry:
        """The meme as it is, text and all."""
        inputs = [self.sizes["key"], name_at(SIDE)]
        return self._run("picture_vector", inputs, lambda: self._embed([self.resized], SIDE))

    @cached_property
    def vgg_vector(self) -> Entry:
        network = self.use.vgg16
        assert network is not None
        return self._run("vgg_vector", [self.sizes["key"], network.name], lambda: {"vector": network(self.resized)})

    def _embed(self, pictures: list[Image.Image], side: int) -> Entry:
        return {"vectors": embed_pictures(pictures, self.use.device, side, self.use.half)}

    @cached_property
    def entities(self) -> Entry:
        if self.settings.entities == "google":
            return self._run(
                "entities",
                [self.inpainting["key"], self.patches["boxes"], self.use.web.name],
                lambda: {
                    "names": [entities_in(self.use.web.answer(self.path.name, crop)) for crop in self.patch_crops()]
                },
            )
        inputs = [self.patch_vectors["key"], self.use.entities.name]
        return self._run("entities", inputs, lambda: {"names": self.use.entities(self.patch_vectors["vectors"])})

    def vectors(self, extra: list[list[float]], key: str) -> tuple[np.ndarray, np.ndarray]:
        """The vectors of the regions and of the `extra` boxes. Training asks often, so `key` leads straight to them.

        Our own detectors' are scaled to a root mean square of 1, so that one learning rate suits them all.
        Precomputed ones stay as they are, since published checkpoints were trained on that scale.
        """
        stored = load("regions", key) or self.regions(extra)
        vectors = np.vstack([stored["vectors"], stored["extra"]]).astype(np.float32)
        if not isinstance(self.use.detector, NpyFeatures):
            vectors /= np.sqrt((vectors**2).mean(axis=1, keepdims=True)) + 1e-6
        return vectors[: -len(extra)], vectors[-len(extra) :]

    def regions(self, extra: list[list[float]]) -> Entry:
        """The best boxes with their names and vectors, and the vectors of the `extra` boxes."""
        detector, count = self.use.detector, self.settings.regions
        given = None if isinstance(detector, NpyFeatures) else self.use.published("objects", self.path)
        files = [file_digest(path) for path in detector.paths(self.path)] if isinstance(detector, NpyFeatures) else []

        def compute() -> Entry:
            if isinstance(detector, NpyFeatures):
                found, vectors = detector(self.path, self.file_size, self.size)
            else:
                found = detector(self.cleaned)
                if given is not None:
                    boxes = rescale([item["box"] for item in given], (1, 1), self.size)
                    found = found._replace(boxes=boxes, names=[item["name"] for item in given])
                if not len(found.boxes):
                    found = found._replace(boxes=as_boxes([0, 0, *self.size]), names=[""])
                vectors = found.vectors(found.boxes[:count])
            return {
                "boxes": found.boxes[:count].tolist(),
                "names": found.names[:count],
                "vectors": vectors[:count].astype(np.float16),
                "extra": found.vectors(as_boxes(extra)).astype(np.float16),
            }

        return self._run("regions", [self.inpainting["key"], detector.name, count, given, files, extra], compute)

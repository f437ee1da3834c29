"""The stages for one image. Each runs when first asked for, and only if the cache does not have its result.

    size -> text boxes -> inpainting, patches -> reading, faces, patch embeddings -> regions, tags

A stage's key covers its version, its back end, settings and precision, and the keys of the stages that it reads. So a
change recomputes that stage and what follows from it, and nothing else. Boxes here are in the resized picture's pixels.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from memeutils.core.boxes import Box, Size
from memeutils.core.cache import Entry, load
from memeutils.core.files import digest
from memeutils.core.images import crop, image_digest, open_image, resize_between
from memeutils.core.messages import UserError
from memeutils.core.threads import cached_property
from memeutils.preprocess import demographics, emotion, siglip
from memeutils.preprocess.backends import Backends, precision_of
from memeutils.preprocess.clock import Timer, key_of
from memeutils.preprocess.entities import with_objects
from memeutils.preprocess.faces import face_crop
from memeutils.preprocess.inpaint import text_mask
from memeutils.preprocess.layout import caption_patches, joined, lines_on, reading_order
from memeutils.preprocess.long_pictures import find_in_windows, is_long
from memeutils.preprocess.ocr import canvas_for, cut_out
from memeutils.preprocess.orientation import read_upright
from memeutils.preprocess.patches import find_patches
from memeutils.preprocess.prepared import Line
from memeutils.preprocess.regions import Detections, best_regions, region_vectors


class Stages:
    def __init__(self, path: Path, caption: str | None, backends: Backends, clock: Timer) -> None:
        self.path, self.caption, self.use, self.settings = path, caption, backends, backends.settings
        self.clock, self.run = clock, clock.run

    def run_in_precision(self, tool: Any, stage: str, inputs: list[Any], compute: Callable[[], Entry]) -> Entry:
        """Run a stage whose result may depend on the tool's precision.

        An earlier release's entry has an unknown precision. It serves only a model that such a release saved, so that
        the model gives the scores that it gave, and only while the user asks for no particular precision.
        """
        if (
            self.settings.any_cached_precision
            and self.settings.precision == "auto"
            and load(stage, key_of(stage, inputs))
        ):
            return self.run(stage, inputs, compute)
        return self.run(stage, [*inputs, *precision_of(tool)], compute)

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

    def patch_crops(self) -> list[Image.Image]:
        return [crop(self.cleaned, box) for box in self.patches["boxes"]]

    def face_crops(self, margin: float) -> list[Image.Image]:
        return [face_crop(self.cleaned, face, margin) for face in self.faces["boxes"]]

    # Stages

    @cached_property
    def sizes(self) -> Entry:
        inputs = [image_digest(self.path), self.settings.min_side, self.settings.max_side]
        return self.run("size", inputs, lambda: {"file": self.original.size, "resized": self.resized.size})

    @property
    def size(self) -> Size:
        return tuple(self.sizes["resized"])

    @property
    def file_size(self) -> Size:
        return tuple(self.sizes["file"])

    @property
    def canvas(self) -> int:
        return min(canvas_for(self.caption, self.settings), max(self.size))

    @cached_property
    def text_boxes(self) -> Entry:
        ocr = self.use.ocr
        inputs = [self.sizes["key"], ocr.backend.revision, self.canvas]
        if not is_long(self.file_size):
            return self.run_in_precision(
                ocr, "text_boxes", inputs, lambda: {"polygons": ocr.find(np.asarray(self.resized), self.canvas)}
            )

        def find() -> Entry:  # in the file itself, since resizing leaves nothing legible of a long picture
            polygons = find_in_windows(ocr.find, self.original, self.canvas)
            return {"polygons": (polygons * np.divide(self.size, self.file_size)).tolist()}

        return self.run_in_precision(ocr, "text_boxes", [*inputs, "in windows"], find)

    @cached_property
    def reading(self) -> Entry:
        """The text of each line, and the quarter turns that set the picture upright."""
        ocr, polygons = self.use.ocr, self.text_boxes["polygons"]
        if ocr.cannot_read:
            if self.caption is None:
                raise UserError(ocr.cannot_read)
            return {"texts": [""] * len(polygons), "turns": 0}

        def read() -> Entry:  # the lines are cut from the file itself, where small print is still sharp
            pixels, factor = np.asarray(self.original), np.divide(self.file_size, self.size)
            texts, turns = read_upright(ocr.reading, [cut_out(pixels, polygon * factor) for polygon in polygons])
            return {"texts": texts, "turns": turns}

        return self.run("reading", [self.text_boxes["key"]], read)

    @cached_property
    def inpainting(self) -> Entry:
        def paint() -> Entry:
            pixels = np.array(self.resized)
            return {"fill": (self.use.inpainter(pixels, self.mask) if self.mask.any() else pixels)[self.mask]}

        return self.run("inpainting", [self.text_boxes["key"], self.use.inpainter.backend.revision], paint)

    @cached_property
    def patches(self) -> Entry:
        inputs = [self.text_boxes["key"]]
        return self.run("patches", inputs, lambda: {"boxes": find_patches(np.asarray(self.resized), self.mask)})

    @cached_property
    def faces(self) -> Entry:
        inputs = [self.inpainting["key"], self.use.faces.backend.revision]
        found = self.run("faces", inputs, lambda: {"boxes": self.use.faces(self.cleaned)})
        boxes = found["boxes"][: self.settings.max_faces]
        return {"boxes": boxes, "key": digest(found["key"], len(boxes))}

    @cached_property
    def demographics(self) -> Entry:
        tagger, margin = self.use.demographics, demographics.MARGIN
        inputs = [self.faces["key"], tagger.network_revision, margin]
        faces = self.run_in_precision(
            tagger, "face_vectors", inputs, lambda: {"vectors": tagger.describe(self.face_crops(margin))}
        )
        inputs = [faces["key"], tagger.backend.revision]
        return self.run("demographics", inputs, lambda: {"tags": tagger.tag(faces["vectors"])})

    @cached_property
    def emotion(self) -> Entry:
        inputs = [self.faces["key"], self.use.emotion.backend.revision, emotion.MARGIN]
        return self.run("emotion", inputs, lambda: {"tags": self.use.emotion(self.face_crops(emotion.MARGIN))})

    @cached_property
    def patch_vectors(self) -> Entry:
        side, use = self.settings.entity_size, self.use
        if use.one_pass and len(self.patches["boxes"]) == 1:  # the regions' pass has seen just that
            regions = self.regions(self.anchors)
            return {"vectors": siglip.unit(regions["extra"][:1]), "key": regions["key"]}
        inputs = [self.inpainting["key"], self.patches["boxes"], siglip.revision_at(side)]
        return self.run_in_precision(
            use,
            "patch_vectors",
            inputs,
            lambda: {"vectors": siglip.embed_pictures(self.patch_crops(), use.device, side, use.half)},
        )

    @cached_property
    def entities(self) -> Entry:
        inputs = [self.patch_vectors["key"], self.use.entities.backend.revision]
        return self.run("entities", inputs, lambda: {"names": self.use.entities(self.patch_vectors["vectors"])})

    @cached_property
    def anchors(self) -> list[Any]:
        """The boxes that a token can be linked to: the whole picture, the patches and the faces."""
        return [[0, 0, *self.size], *self.patches["boxes"], *(face["box"] for face in self.tagged_faces())]

    def regions(self, anchors: list[Any]) -> Entry:
        """The best boxes with their names and vectors, and the vectors of some further boxes."""
        count = self.settings.regions
        inputs = [self.inpainting["key"], self.use.detector.backend.revision, count, *self.region_files(), anchors]
        return self.run_in_precision(
            self.use.detector, "regions", inputs, lambda: best_regions(self.detect(), count, anchors)
        )

    def vectors(self, anchors: list[Any], key: str) -> tuple[np.ndarray, np.ndarray]:
        """Those of the regions and of the anchors. `key` is the one that `regions` gave."""
        return region_vectors(load("regions", key) or self.regions(anchors), self.use.detector.backend)

    # What the stages come to

    def text(self) -> tuple[list[Line], str, tuple[int, ...]]:
        """The lines in reading order, the caption, and the patch of each of its characters. A given caption wins."""
        lines = lines_on(self.text_boxes["polygons"], self.patches["boxes"], self.size)
        caption, links, turns = self.caption, self.known_links(), 0
        # With a caption, reading is needed only to tell which of its words stand on which patch.
        if caption is None or (caption and links is None and len({line.patch for line in lines}) > 1):
            lines = [line._replace(text=text) for line, text in zip(lines, self.reading["texts"], strict=True)]
            turns = self.reading["turns"]
        lines = reading_order(lines, turns)
        if caption is None:
            return lines, *joined(lines)
        return lines, caption, caption_patches(caption, lines) if links is None else links

    def tagged_faces(self) -> list[dict[str, Any]]:
        """Each face's `box`, and the tags that are switched on."""
        faces = [{"box": box} for box in self.faces["boxes"]]
        for index, face in enumerate(faces):
            if self.settings.demographics != "off":
                face["race"], face["gender"] = self.demographics["tags"][index]
            if self.settings.emotion != "off":
                face["emotion"] = self.emotion["tags"][index]
        return faces

    def patch_entities(self, regions: Sequence[Box], names: Sequence[str]) -> tuple[tuple[str, ...], ...]:
        """For each patch: the vocabulary's nearest phrases, and the objects that the detector names on it."""
        if self.settings.entities == "off":
            return ((),) * len(self.patches["boxes"])
        return with_objects(self.entities["names"], self.patches["boxes"], regions, names)

    # `OutsideStages` answers these from published files.

    def detect(self) -> Detections:
        return self.use.detector(self.cleaned)

    def region_files(self) -> list[Any]:
        return [None, []]

    def known_links(self) -> tuple[int, ...] | None:
        return None

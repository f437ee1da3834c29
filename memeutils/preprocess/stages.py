"""The stages for one picture. Each runs when it is first asked for, and only if the cache does not have its result.

    sizes -> text_boxes -> inpainting, patches -> reading, faces, patch_vectors -> regions, tags

A stage returns a cache entry, which is a dictionary with a `key`. The key covers the stage's version, its back end,
settings and precision, and the keys of the stages that it reads. A change therefore recomputes that stage and what
follows from it, and nothing else. Where a published file covers the picture, the stage takes its answer from there.

All boxes in this file are in the pixels of the resized picture.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from memeutils.core.boxes import Box, Size, as_boxes, clip, rescale
from memeutils.core.cache import Entry, cached, load
from memeutils.core.files import digest
from memeutils.core.images import crop, image_digest, open_image, resize_between
from memeutils.core.messages import UserError
from memeutils.core.threads import cached_property
from memeutils.core.weights import SIGLIP
from memeutils.preprocess import layout, siglip
from memeutils.preprocess.backends import Backends
from memeutils.preprocess.google import entities_in
from memeutils.preprocess.inpaint import text_mask
from memeutils.preprocess.ocr import canvas_for, cut_out
from memeutils.preprocess.patches import find_patches
from memeutils.preprocess.people import EMOTION_MARGIN, FAIRFACE_MARGIN, PERSON_CLASSES, face_crop
from memeutils.preprocess.picture_encoder import Vgg16
from memeutils.preprocess.prepared import Features, Line
from memeutils.preprocess.published import NpyFeatures

# The other stages are at 1. Raise a stage's number whenever a change to its code changes its result.
VERSIONS = {"text_boxes": 2, "patches": 2, "reading": 2}


def cache_key(stage: str, inputs: list[Any]) -> str:
    return digest(stage, VERSIONS.get(stage, 1), inputs)


class Stages:
    """This gives each stage's result for one picture."""

    def __init__(self, path: Path, caption: str | None, backends: Backends) -> None:
        self.path = path
        self.caption = caption
        self.backends = backends
        self.settings = backends.settings

    def _run(self, stage: str, inputs: list[Any], compute: Callable[[], Entry], network: Any = None) -> Entry:
        """Return a stage's cache entry, and compute it first if need be.

        If the stage's `network` can run in either precision, then the key also holds the precision. Only with the
        setting `any_cached_precision` is an entry of unknown precision preferred.
        """
        key = cache_key(stage, inputs)
        if hasattr(network, "bfloat16"):
            any_will_do = self.settings.any_cached_precision and self.settings.precision == "auto"
            if not (any_will_do and load(stage, key)):
                key = cache_key(stage, [*inputs, "bfloat16" if network.bfloat16 else "float32"])
        return cached(stage, key, compute) | {"key": key}

    def _published(self, kind: str) -> Any:
        return self.backends.published(kind, self.path)

    # 1. Opening and resizing the picture. Whole pictures are made on demand, and are never stored.

    @cached_property
    def original(self) -> Image.Image:
        return open_image(self.path)

    @cached_property
    def resized(self) -> Image.Image:
        return resize_between(self.original, self.settings.min_side, self.settings.max_side)

    @cached_property
    def sizes(self) -> Entry:
        inputs = [image_digest(self.path), self.settings.min_side, self.settings.max_side]
        return self._run("size", inputs, lambda: {"file": self.original.size, "resized": self.resized.size})

    @property
    def size(self) -> Size:
        return tuple(self.sizes["resized"])

    @property
    def file_size(self) -> Size:
        return tuple(self.sizes["file"])

    # 2. Finding the text, and removing it

    @property
    def canvas(self) -> int:
        """The canvas is the longer side of the text detector's input."""
        return min(canvas_for(self.caption, self.settings), max(self.size))

    @cached_property
    def text_boxes(self) -> Entry:
        """The entry has `polygons`, one for each line of text. A published one also has their `texts`."""
        to_resized = np.divide(self.size, self.file_size)
        published = self._published("ocr")
        if published:
            polygons = (np.reshape(published["polygons"], (-1, 4, 2)) * to_resized).tolist()
            return {"polygons": polygons, "texts": published["texts"], "key": digest(self.sizes["key"], published)}
        ocr = self.backends.ocr

        def find() -> Entry:
            return {"polygons": ocr.find(np.asarray(self.resized), self.canvas)}

        def find_in_windows() -> Entry:  # in the file itself, since resizing leaves nothing legible of a long picture
            return {"polygons": (layout.find_in_windows(ocr.find, self.original, self.canvas) * to_resized).tolist()}

        inputs = [self.sizes["key"], ocr.backend.revision, self.canvas]
        if layout.is_long(self.file_size):
            return self._run("text_boxes", [*inputs, "in windows"], find_in_windows, ocr)
        return self._run("text_boxes", inputs, find, ocr)

    @cached_property
    def mask(self) -> np.ndarray:
        return text_mask(self.text_boxes["polygons"], self.size)

    @cached_property
    def inpainting(self) -> Entry:
        """The entry has `fill`, the new colours of the pixels under the mask."""
        inpainter = self.backends.inpainter

        def paint() -> Entry:
            pixels = np.array(self.resized)
            if self.mask.any():
                pixels = inpainter(pixels, self.mask)
            return {"fill": pixels[self.mask]}

        return self._run("inpainting", [self.text_boxes["key"], inpainter.backend.revision], paint)

    @cached_property
    def cleaned(self) -> Image.Image:
        pixels = np.array(self.resized)
        pixels[self.mask] = self.inpainting["fill"]
        return Image.fromarray(pixels)

    # 3. Cutting a collage into patches

    @cached_property
    def patches(self) -> Entry:
        """The entry has `boxes`, one for each panel. A picture that is no collage has one."""
        published = self._published("entities") or {}
        if "patches" in published:
            in_file = published["patches"] or [0, 0, *self.file_size]
            boxes = clip(rescale(in_file, self.file_size, self.size), self.size).tolist()
            return {"boxes": boxes, "key": digest(boxes)}
        inputs = [self.text_boxes["key"]]
        return self._run("patches", inputs, lambda: {"boxes": find_patches(np.asarray(self.resized), self.mask)})

    def patch_crops(self) -> list[Image.Image]:
        return [crop(self.cleaned, box) for box in self.patches["boxes"]]

    # 4. Reading the text

    @cached_property
    def reading(self) -> Entry:
        """The entry has the `texts` of the lines, and the quarter `turns` that set the picture upright."""
        if "texts" in self.text_boxes:
            return self.text_boxes | {"turns": 0}
        ocr = self.backends.ocr
        polygons = self.text_boxes["polygons"]
        if ocr.cannot_read:
            if self.caption is None:
                raise UserError(ocr.cannot_read)
            return {"texts": [""] * len(polygons), "turns": 0}

        def read() -> Entry:  # the lines are cut from the file itself, where small print is still sharp
            pixels = np.asarray(self.original)
            to_file = np.divide(self.file_size, self.size)
            texts, turns = layout.read_upright(ocr.reading, [cut_out(pixels, line * to_file) for line in polygons])
            return {"texts": texts, "turns": turns}

        return self._run("reading", [self.text_boxes["key"]], read)

    def text(self) -> tuple[list[Line], str, tuple[int, ...]]:
        """Return the lines in reading order, the caption, and the patch of each of the caption's characters."""
        lines = layout.lines_on(self.text_boxes["polygons"], self.patches["boxes"], self.size)
        links = None
        published = self._published("entities") or {}
        if self.caption is not None and published.get("text") == self.caption:  # it was made for this very caption
            links = tuple(published["links"]) if len(published["links"]) == len(self.caption) else None
        # A given caption wins. The text is then read only to tell which of its words stand on which patch.
        on_several_patches = len({line.patch for line in lines}) > 1
        turns = 0
        if self.caption is None or (self.caption and links is None and on_several_patches):
            lines = [line._replace(text=text) for line, text in zip(lines, self.reading["texts"], strict=True)]
            turns = self.reading["turns"]
        lines = layout.reading_order(lines, turns)
        if self.caption is None:
            return lines, *layout.join_lines(lines)
        if links is None:
            links = layout.caption_patches(self.caption, lines)
        return lines, self.caption, links

    # 5. Finding faces, and tagging them

    @cached_property
    def faces(self) -> Entry:
        """The entry has the `boxes` of the largest faces."""
        inputs = [self.inpainting["key"], self.backends.faces.backend.revision]
        found = self._run("faces", inputs, lambda: {"boxes": self.backends.faces(self.cleaned)})
        boxes = found["boxes"][: self.settings.max_faces]
        return {"boxes": boxes, "key": digest(found["key"], len(boxes))}

    def face_crops(self, margin: float) -> list[Image.Image]:
        return [face_crop(self.cleaned, face, margin) for face in self.faces["boxes"]]

    @cached_property
    def demographics(self) -> Entry:
        """The entry has `tags`, a perceived race and gender for each face."""
        tagger = self.backends.demographics

        def describe() -> Entry:
            return {"vectors": tagger.describe(self.face_crops(FAIRFACE_MARGIN))}

        inputs = [self.faces["key"], tagger.network_revision, FAIRFACE_MARGIN]
        faces = self._run("face_vectors", inputs, describe, tagger)
        inputs = [faces["key"], tagger.backend.revision]
        return self._run("demographics", inputs, lambda: {"tags": tagger.tag(faces["vectors"])})

    @cached_property
    def emotion(self) -> Entry:
        """The entry has `tags`, a perceived emotion for each face."""
        tagger = self.backends.emotion
        inputs = [self.faces["key"], tagger.backend.revision, EMOTION_MARGIN]
        return self._run("emotion", inputs, lambda: {"tags": tagger(self.face_crops(EMOTION_MARGIN))})

    def tagged_faces(self) -> list[dict[str, Any]]:
        """Return each face's `box` together with the tags that are switched on."""
        kinds = [kind for kind in ("demographics", "emotion") if getattr(self.settings, kind) != "off"]
        if not kinds:
            return [{"box": box} for box in self.faces["boxes"]]
        faces: dict[Any, dict[str, Any]] = defaultdict(dict)  # by a face's index, or by a published box
        for kind in kinds:
            published = self._published(kind)
            if published is not None:
                for name, tags in self._published_tags(published).items():
                    faces[name].update(tags)
                continue
            for index, box in enumerate(self.faces["boxes"]):
                faces[index]["box"] = box
                if kind == "demographics":
                    faces[index]["race"], faces[index]["gender"] = self.demographics["tags"][index]
                else:
                    faces[index]["emotion"] = self.emotion["tags"][index]
        return list(faces.values())

    def _published_tags(self, published: list[dict[str, Any]]) -> dict[Any, dict[str, Any]]:
        """Return published tags by their box, so that they join only the tags that have the very same box."""
        faces = {}
        seen: Counter[Any] = Counter()  # tags without a box all have the whole picture's
        for tags in published:
            is_person = max(tags["box"]) <= 1.5  # person boxes are published as fractions, and face boxes as pixels
            box = rescale(tags["box"], (1, 1) if is_person else self.file_size, self.size)[0].tolist()
            seen[tuple(box)] += 1
            faces[tuple(box), seen[tuple(box)]] = tags | {"box": box, "is_person": is_person}
        return faces

    # 6. Regions, and the appearance vectors of all boxes

    @cached_property
    def anchors(self) -> list[Any]:
        """The anchors are the boxes that a token can be linked to: the whole picture, the patches and the faces."""
        return [[0, 0, *self.size], *self.patches["boxes"], *(face["box"] for face in self.tagged_faces())]

    def regions(self, anchors: list[Any]) -> Entry:
        """The entry has the best `boxes` with their `names` and `vectors`, and the anchors' vectors as `extra`."""
        detector = self.backends.detector
        count = self.settings.regions
        if isinstance(detector, NpyFeatures):
            objects, feature_files = None, detector.digests(self.path)
        else:
            objects, feature_files = self._published("objects"), []

        def detect() -> Entry:
            if isinstance(detector, NpyFeatures):
                found = detector(self.path, self.file_size, self.size)
            else:
                found = detector(self.cleaned)
            boxes, names = found.boxes[:count], found.names[:count]
            if objects is not None:
                boxes = rescale([item["box"] for item in objects[:count]], (1, 1), self.size)
                names = [item["name"] for item in objects[:count]]
            if not names:  # the whole picture is then the only region
                boxes, names = as_boxes(anchors[0]), [""]
            vectors = found.vectors(boxes) if found.precomputed is None else found.precomputed[:count]
            extra = found.vectors(as_boxes(anchors))
            return {"boxes": boxes.tolist(), "names": names, "vectors": np.float16(vectors), "extra": np.float16(extra)}

        inputs = [self.inpainting["key"], detector.backend.revision, count, objects, feature_files, anchors]
        return self._run("regions", inputs, detect, detector)

    def features(self, anchors: list[Any], patches: int, key: str) -> Features:
        """Return the vectors of the anchors and the regions. The `key` from `regions` spares the earlier stages.

        Computed vectors are scaled to a root mean square of 1, so that one learning rate suits every detector.
        Precomputed ones stay as they are, since published checkpoints were trained on that scale.
        """
        stored = load("regions", key) or self.regions(anchors)
        vectors = np.vstack([stored["extra"], stored["vectors"]]).astype(np.float32)
        if not isinstance(self.backends.detector, NpyFeatures):
            vectors /= np.sqrt((vectors**2).mean(axis=1, keepdims=True)) + 1e-6
        whole, of_patches, of_people, of_regions = np.split(vectors, [1, 1 + patches, len(anchors)])
        return Features(whole, of_regions, of_patches, of_people)

    # 7. Entities

    @cached_property
    def patch_vectors(self) -> Entry:
        """The entry has `vectors`, SigLIP 2's embedding of each cleaned patch."""
        backends = self.backends
        side = self.settings.entity_size
        regions_by_siglip = backends.detector.backend.id == "encoder" and self.settings.picture_encoder == SIGLIP
        if regions_by_siglip and len(self.patches["boxes"]) == 1:
            regions = self.regions(self.anchors)  # the only patch is the whole picture, which is the first anchor
            return {"vectors": siglip.normalise(regions["extra"][:1]), "key": regions["key"]}

        def embed() -> Entry:
            return {"vectors": siglip.embed_pictures(self.patch_crops(), backends.device, side, backends.bfloat16)}

        inputs = [self.inpainting["key"], self.patches["boxes"], siglip.revision_at(side)]
        return self._run("patch_vectors", inputs, embed, backends)

    @cached_property
    def entities(self) -> Entry:
        """The entry has `names`, the vocabulary's nearest phrases for each patch."""
        tagger = self.backends.entities
        inputs = [self.patch_vectors["key"], tagger.backend.revision]
        return self._run("entities", inputs, lambda: {"names": tagger(self.patch_vectors["vectors"])})

    def _google_entities(self) -> Entry:
        sent = SentStages(self)
        patches = self.patches["boxes"]

        def ask() -> Entry:
            names: list[list[str]] = [[] for _ in patches]
            for box, picture in zip(sent.patches["boxes"], sent.patch_crops(), strict=True):
                patch = patches.index(box) if box in patches else layout.patch_of(box, patches)
                names[patch] += entities_in(self.backends.web.answer(self.path.name, picture))
            return {"names": names}

        return self._run("entities", [sent.inpainting["key"], patches, self.backends.web.backend.revision], ask)

    def patch_entities(self, regions: Sequence[Box], names: Sequence[str]) -> tuple[tuple[str, ...], ...]:
        """Return each patch's entities. The vocabulary's phrases are joined by the objects that the detector names."""
        patches = self.patches["boxes"]
        if self.settings.entities == "off":
            return ((),) * len(patches)
        given = self._google_entities() if self.settings.entities == "google" else self._published("entities")
        if given is None:
            found = [list(phrases) for phrases in self.entities["names"]]
            for box, name in zip(regions, names, strict=True):
                if name and name.lower() not in PERSON_CLASSES and name != "N/A":
                    found[layout.patch_of(box, patches)].append(name)
        else:
            found = given["names"] + [[]] * len(patches)  # a file may name fewer patches than the picture has
        return tuple(tuple(dict.fromkeys(tags)) for tags in found[: len(patches)])

    # Embeddings of the whole meme, with its text left on. They are no part of a `Prepared`.

    def embedding(self) -> np.ndarray:
        encoder = self.backends.picture_encoder

        def embed() -> Entry:
            whole = as_boxes([0, 0, *self.size])
            return {"vectors": siglip.normalise(encoder.pooling(self.resized)(whole))}

        return self._run("picture_vector", [self.sizes["key"], encoder.revision], embed, encoder)["vectors"][0]

    def vgg16_embedding(self, network: Vgg16) -> np.ndarray:
        inputs = [self.sizes["key"], network.backend.revision]
        return self._run("vgg_vector", inputs, lambda: {"vector": network(self.resized)})["vector"]


class CleanStages(Stages):
    """These are the stages for an altered copy of a cleaned picture. It has no text, and no published file knows it."""

    @cached_property
    def text_boxes(self) -> Entry:
        return {"polygons": [], "key": digest(self.sizes["key"], "no text")}

    def _published(self, kind: str) -> None:
        return None


class SentStages(Stages):
    """These stages give the picture as it is sent to Google: cleaned under the text boxes that were first found for it.

    Answers are kept under the pixels that were sent. Boxes that are found in another precision differ by a pixel here
    and there, and the same picture would then be paid for again. So the key of these text boxes holds no precision.
    """

    def __init__(self, stages: Stages) -> None:
        super().__init__(stages.path, stages.caption, stages.backends)
        self.stages = stages

    @cached_property
    def text_boxes(self) -> Entry:
        current = self.stages.text_boxes
        if self._published("ocr"):
            return current
        inputs = [self.sizes["key"], self.backends.ocr.backend.revision, self.canvas]
        return self._run("text_boxes", inputs, lambda: {"polygons": current["polygons"]})

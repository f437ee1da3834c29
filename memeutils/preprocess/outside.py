"""The stages for one image, where published files or Google answer for some of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from memeutils.core.boxes import Box, clip, rescale
from memeutils.core.cache import Entry
from memeutils.core.files import digest
from memeutils.core.threads import cached_property
from memeutils.preprocess.layout import patch_of
from memeutils.preprocess.npy_features import NpyFeatures
from memeutils.preprocess.regions import Detections
from memeutils.preprocess.stages import Stages
from memeutils.preprocess.vision_api import entities_in


class OutsideStages(Stages):
    def given(self, kind: str) -> Any:
        return self.use.published(kind, self.path)

    @cached_property
    def text_boxes(self) -> Entry:
        if not (given := self.given("ocr")):
            return super().text_boxes
        polygons = (np.reshape(given["polygons"], (-1, 4, 2)) * np.divide(self.size, self.file_size)).tolist()
        return {"polygons": polygons, "texts": given["texts"], "key": digest(self.sizes["key"], given)}

    @cached_property
    def reading(self) -> Entry:
        return self.text_boxes | {"turns": 0} if "texts" in self.text_boxes else super().reading

    def known_links(self) -> tuple[int, ...] | None:
        given = self.given("entities") or {}
        fits = self.caption is not None and given.get("text") == self.caption
        return tuple(given["links"]) if fits and len(given["links"]) == len(given["text"]) else None

    @cached_property
    def patches(self) -> Entry:
        if "patches" not in (given := self.given("entities") or {}):
            return super().patches
        boxes = clip(rescale(given["patches"] or [0, 0, *self.file_size], self.file_size, self.size), self.size)
        return {"boxes": boxes.tolist(), "key": digest(boxes.tolist())}

    def tagged_faces(self) -> list[dict[str, Any]]:
        """A published tag comes with its own box, so it joins only the tags that have the very same one."""
        kinds = {"demographics": ("race", "gender"), "emotion": ("emotion",)}
        published = {kind: self.given(kind) for kind in kinds if getattr(self.settings, kind) != "off"}
        faces: dict[Any, dict[str, Any]] = {}
        for kind, given in published.items():
            if given is None:
                values = np.reshape(getattr(self, kind)["tags"], (-1, len(kinds[kind]))).tolist()
                for index, (box, row) in enumerate(zip(self.faces["boxes"], values, strict=True)):
                    faces.setdefault(index, {"box": box}).update(zip(kinds[kind], row, strict=True))
            seen: list[Any] = []
            for item in given or []:
                fractions = max(item["box"]) <= 1.5  # person boxes are published as fractions, face boxes as pixels
                box = rescale(item["box"], (1, 1) if fractions else self.file_size, self.size)[0].tolist()
                seen.append(box)
                faces.setdefault((*box, seen.count(box)), {}).update(item, box=box, is_person=fractions)
        return list(faces.values()) if published else super().tagged_faces()

    def patch_entities(self, regions: Sequence[Box], names: Sequence[str]) -> tuple[tuple[str, ...], ...]:
        given, patches = self.given("entities"), self.patches["boxes"]
        if self.settings.entities == "google":
            inputs = [self.for_google.inpainting["key"], patches, self.use.web.backend.revision]
            given = self.run("entities", inputs, self._ask_google)
        if given is None:
            return super().patch_entities(regions, names)
        return tuple(tuple(dict.fromkeys(tags)) for tags in [*given["names"], *[()] * len(patches)][: len(patches)])

    @cached_property
    def for_google(self) -> "SentStages":
        return SentStages(self)

    def _ask_google(self) -> Entry:
        sent, patches = self.for_google, self.patches["boxes"]
        names: list[list[str]] = [[] for _ in patches]
        for box, crop in zip(sent.patches["boxes"], sent.patch_crops(), strict=True):
            patch = patches.index(box) if box in patches else patch_of(box, patches)
            names[patch] += entities_in(self.use.web.answer(self.path.name, crop))
        return {"names": names}

    def region_files(self) -> list[Any]:
        if isinstance(self.use.detector, NpyFeatures):
            return [None, self.use.detector.store.digests(self.use.detector.name_of(self.path))]
        return [self.given("objects"), []]

    def detect(self) -> Detections:
        if isinstance(self.use.detector, NpyFeatures):
            return self.use.detector(self.path, self.file_size, self.size)
        found = super().detect()
        if (given := self.given("objects")) is None:
            return found
        boxes = rescale([item["box"] for item in given], (1, 1), self.size)
        return found._replace(boxes=boxes, names=[item["name"] for item in given])


class SentStages(OutsideStages):
    """The picture as it is sent to Google: cleaned under the text boxes that were first found for it.

    Answers are kept under the pixels that were sent. Boxes that are found in another precision differ by a pixel here
    and there, and the same picture would then be paid for again. So this key alone holds no precision.
    """

    def __init__(self, stages: Stages) -> None:
        super().__init__(stages.path, stages.caption, stages.use, stages.clock)
        self.stages = stages

    @cached_property
    def text_boxes(self) -> Entry:
        current = self.stages.text_boxes
        if self.given("ocr"):
            return current
        inputs = [self.sizes["key"], self.use.ocr.backend.revision, self.canvas]
        return self.run("text_boxes", inputs, lambda: {"polygons": current["polygons"]})

"""Finding faces, and the person that each belongs to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from memeutils.core.backend import Backend
from memeutils.core.boxes import Box, area, as_boxes, clip, overlap, rescale
from memeutils.core.devices import for_inference
from memeutils.core.images import crop, scale
from memeutils.core.threads import loaded_once

PERSON_CLASSES = {"person", "woman", "man", "girl", "boy", "human body"}  # COCO's, then Open Images'


class FaceFinder:
    """MTCNN, on a copy of at most 480 pixels. It is small, and runs on the CPU everywhere."""

    backend = Backend("mtcnn", "MTCNN (facenet-pytorch)", "dlib")
    SURE = 0.85

    @loaded_once
    def network(self) -> Any:
        from facenet_pytorch import MTCNN

        return for_inference(MTCNN(keep_all=True, min_face_size=24, thresholds=[0.6, 0.7, 0.7]), "cpu")

    def __call__(self, picture: Image.Image) -> list[list[float]]:
        """Face boxes, largest first."""
        small = scale(picture, min(1.0, 480 / max(picture.size)))
        if min(small.size) < 26:
            return []
        found, scores = self.network.detect(small)
        if found is None:
            return []
        boxes = clip(rescale(as_boxes(found)[scores >= self.SURE], small.size, picture.size), picture.size)
        return [boxes[index].tolist() for index in np.argsort(-area(boxes)) if area(boxes)[index] >= 64]


def face_crop(picture: Image.Image, face: Sequence[float], margin: float) -> Image.Image:
    """A square around a face, with `margin` times its size added on each side."""
    x, y = (face[0] + face[2]) / 2, (face[1] + face[3]) / 2
    half = (face[2] - face[0] + face[3] - face[1]) / 4 * (1 + 2 * margin)
    return crop(picture, clip([x - half, y - half, x + half, y + half], picture.size)[0].tolist())


def person_of(face: Sequence[float], regions: Sequence[Box], names: Sequence[str]) -> int | None:
    """The person region that overlaps a face most. Of several that hold all of it, the one whose head it best fits."""
    people = [index for index, name in enumerate(names) if name.lower() in PERSON_CLASSES]
    boxes = as_boxes([regions[index] for index in people])
    shared = (overlap(face, boxes) / area(face)).round(2)
    if not shared.any():
        return None
    off_head = abs(boxes[:, 0] + boxes[:, 2] - face[0] - face[2]) / 2 + abs(boxes[:, 1] - face[1])
    return people[np.lexsort((off_head, -shared))[0]]

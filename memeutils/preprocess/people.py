"""The people in a picture: their faces, and the race, gender and emotion that models perceive in each face.

These tags are often wrong, and never say who anybody is.
"""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from memeutils.core.backend import Backend
from memeutils.core.boxes import Box, area, as_boxes, clip, overlap, rescale
from memeutils.core.devices import for_inference
from memeutils.core.files import digest, file_revision
from memeutils.core.images import crop, scale
from memeutils.core.threads import loaded_once
from memeutils.core.weights import load_whole, read_checkpoint
from memeutils.preprocess.regions import imagenet_tensor
from memeutils.preprocess.siglip import SIDE, embed_phrases, embed_pictures, revision_at

# Finding faces, and the person that each belongs to.

PERSON_CLASSES = {"person", "woman", "man", "girl", "boy", "human body"}  # COCO's, then Open Images'


class FaceFinder:
    """MTCNN finds faces in a copy of at most 480 pixels. It is small, and always runs on the CPU."""

    backend = Backend("mtcnn", "MTCNN (facenet-pytorch)", "dlib")
    MIN_SCORE = 0.85

    @loaded_once
    def network(self) -> Any:
        from facenet_pytorch import MTCNN

        return for_inference(MTCNN(keep_all=True, min_face_size=24, thresholds=[0.6, 0.7, 0.7]), "cpu")

    def __call__(self, picture: Image.Image) -> list[list[float]]:
        """Return the boxes of the faces, largest first."""
        small = scale(picture, min(1.0, 480 / max(picture.size)))
        if min(small.size) < 26:
            return []
        found, scores = self.network.detect(small)
        if found is None:
            return []
        boxes = clip(rescale(as_boxes(found)[scores >= self.MIN_SCORE], small.size, picture.size), picture.size)
        return [boxes[index].tolist() for index in np.argsort(-area(boxes)) if area(boxes)[index] >= 64]


def face_crop(picture: Image.Image, face: Sequence[float], margin: float) -> Image.Image:
    """Cut out a square around a face, with `margin` times its size added on each side."""
    x, y = (face[0] + face[2]) / 2, (face[1] + face[3]) / 2
    radius = (face[2] - face[0] + face[3] - face[1]) / 4 * (1 + 2 * margin)
    return crop(picture, clip([x - radius, y - radius, x + radius, y + radius], picture.size)[0].tolist())


def person_of(face: Sequence[float], regions: Sequence[Box], names: Sequence[str]) -> int | None:
    """Return the index of the person region that overlaps a face most. A tie goes to the one whose head it fits."""
    people = [index for index, name in enumerate(names) if name.lower() in PERSON_CLASSES]
    boxes = as_boxes([regions[index] for index in people])
    shared = (overlap(face, boxes) / area(face)).round(2)
    if not shared.any():
        return None
    head_distance = abs(boxes[:, 0] + boxes[:, 2] - face[0] - face[2]) / 2 + abs(boxes[:, 1] - face[1])
    return people[np.lexsort((head_distance, -shared))[0]]


# Perceived race and gender. A tagger first `describe`s faces as vectors, which are cached, and then `tag`s those.

FAIRFACE_FILES = ("res34_fair_align_multi_7_20190809.pt", "fairface_alldata_20191111.pt")
RACES = ("White", "Black", "Latino_Hispanic", "East Asian", "Southeast Asian", "Indian", "Middle Eastern")
GENDERS = ("Male", "Female")
FAIRFACE_MARGIN = 0.25  # FairFace's padding around a face

RACE_WORDS = {
    "White": ("white", "caucasian"),
    "Black": ("black", "african"),
    "Latino_Hispanic": ("latino", "hispanic"),
    "East Asian": ("east asian", "chinese"),
    "Southeast Asian": ("southeast asian", "filipino"),
    "Indian": ("indian", "south asian"),
    "Middle Eastern": ("middle eastern", "arab"),
}
GENDER_WORDS = {"Male": ("man", "boy", "male person"), "Female": ("woman", "girl", "female person")}
RACE_PROMPTS = {race: [f"a photo of a {word} person." for word in words] for race, words in RACE_WORDS.items()}
GENDER_PROMPTS = {gender: [f"a photo of a {word}." for word in words] for gender, words in GENDER_WORDS.items()}


class ZeroShotTagger:
    """SigLIP 2 gives a face the class whose phrases are nearest on average. It needs no labelled faces."""

    def __init__(self, device: str, bfloat16: bool = False, side: int = SIDE) -> None:
        self.device, self.bfloat16, self.side = device, bfloat16, side
        self.network_revision = revision_at(side)
        prompts = digest(RACE_PROMPTS, GENDER_PROMPTS)[:6]
        self.backend = Backend("siglip", f"zero-shot {self.network_revision}, prompts {prompts}", "FairFace")

    def describe(self, faces: Sequence[Image.Image]) -> np.ndarray:
        return embed_pictures(faces, self.device, self.side, self.bfloat16)

    def tag(self, vectors: np.ndarray) -> list[tuple[str, str]]:
        return [(self._nearest(face, RACE_PROMPTS), self._nearest(face, GENDER_PROMPTS)) for face in vectors]

    def _nearest(self, face: np.ndarray, prompts: Mapping[str, list[str]]) -> str:
        phrases = embed_phrases(tuple(phrase for group in prompts.values() for phrase in group), self.device)
        centres = phrases.reshape(len(prompts), -1, phrases.shape[1]).mean(axis=1)
        return list(prompts)[int(np.argmax(centres @ face / np.linalg.norm(centres, axis=1)))]


class FairFaceTagger:
    """FairFace's ResNet-34 has 18 outputs: 7 races, 2 genders and 9 ages. The ages are not used."""

    def __init__(self, path: Path, device: str) -> None:
        self.path, self.device = path, device
        self.network_revision = f"FairFace ({file_revision(path)})"
        self.backend = Backend("fairface", self.network_revision)

    @loaded_once
    def network(self) -> Any:
        from torchvision.models import resnet34

        network = resnet34(num_classes=18)
        load_whole(network, read_checkpoint(self.path), self.path)
        return network.to(self.device).eval()

    @torch.no_grad()
    def describe(self, faces: Sequence[Image.Image]) -> np.ndarray:
        if not faces:
            return np.zeros((0, 18))
        inputs = [imagenet_tensor(face.resize((224, 224), Image.Resampling.BILINEAR)) for face in faces]
        return self.network(torch.stack(inputs).to(self.device)).cpu().numpy()

    def tag(self, vectors: np.ndarray) -> list[tuple[str, str]]:
        return [(RACES[row[:7].argmax()], GENDERS[row[7:9].argmax()]) for row in vectors]


# Perceived emotion.

EMOTIONS = ("Angry", "Disgust", "Fear", "Happy", "Sad", "Surprise", "Neutral")
EMOTION_MARGIN = 0.0  # this network sees the bare face


class EmotionTagger:
    """This tagger uses the weights that the package facial-emotion-recognition ships.

    The package itself cannot be used: it fails without a GPU, and returns a drawn-on picture instead of labels.
    """

    def __init__(self) -> None:
        self.package = distribution("facial-emotion-recognition")
        self.backend = Backend("fer", f"facial-emotion-recognition {self.package.version}")

    @loaded_once
    def network(self) -> nn.Module:
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        for number, (inputs, outputs, stride) in enumerate([(1, 32, 1), (32, 64, 2), (64, 128, 2), (128, 256, 2)], 1):
            convolution = nn.Conv2d(inputs, outputs, 3, stride)
            layers[f"conv_{number}"] = nn.Sequential(
                nn.ReflectionPad2d(1), convolution, nn.BatchNorm2d(outputs), nn.ReLU()
            )
        layers["flatten"] = nn.Flatten()
        layers["linear"] = nn.Sequential(nn.Linear(9216, 256), nn.ReLU(), nn.Linear(256, len(EMOTIONS)))
        network = nn.Sequential(layers)
        path = Path(str(self.package.locate_file("facial_emotion_recognition/model/model.pkl")))
        load_whole(network, read_checkpoint(path, "network"), path)
        return network.eval()

    @torch.no_grad()
    def __call__(self, faces: Sequence[Image.Image]) -> list[str]:
        from torchvision.transforms.functional import to_tensor

        grey = [2 * to_tensor(face.convert("L").resize((48, 48), Image.Resampling.BILINEAR)) - 1 for face in faces]
        return [EMOTIONS[int(self.network(face[None]).argmax())] for face in grey]

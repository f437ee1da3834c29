"""Perceived race and gender: what a model makes of a face. It is often wrong, and never says who anybody is."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from memeutils.core.backend import Backend
from memeutils.core.files import digest, file_revision
from memeutils.core.threads import loaded_once
from memeutils.core.weights import load_whole, read_checkpoint
from memeutils.preprocess.regions import imagenet_tensor
from memeutils.preprocess.siglip import SIDE, embed_phrases, embed_pictures, revision_at

FAIRFACE_FILES = ("res34_fair_align_multi_7_20190809.pt", "fairface_alldata_20191111.pt")
RACES = ("White", "Black", "Latino_Hispanic", "East Asian", "Southeast Asian", "Indian", "Middle Eastern")
GENDERS = ("Male", "Female")
MARGIN = 0.25  # FairFace's padding around a face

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
    """Each class is the mean of a few phrases, and a face takes the nearest. It has seen no labelled face of ours."""

    def __init__(self, device: str, half: bool = False, side: int = SIDE) -> None:
        self.device, self.half, self.side = device, half, side
        self.network_revision, prompts = revision_at(side), digest(RACE_PROMPTS, GENDER_PROMPTS)[:6]
        self.backend = Backend("siglip", f"zero-shot {self.network_revision}, prompts {prompts}", "FairFace")

    def describe(self, faces: Sequence[Image.Image]) -> np.ndarray:
        return embed_pictures(faces, self.device, self.side, self.half)

    def tag(self, described: np.ndarray) -> list[tuple[str, str]]:
        return [(self._nearest(face, RACE_PROMPTS), self._nearest(face, GENDER_PROMPTS)) for face in described]

    def _nearest(self, face: np.ndarray, prompts: Mapping[str, list[str]]) -> str:
        phrases = embed_phrases(tuple(phrase for group in prompts.values() for phrase in group), self.device)
        centres = phrases.reshape(len(prompts), -1, phrases.shape[1]).mean(axis=1)
        return list(prompts)[int(np.argmax(centres @ face / np.linalg.norm(centres, axis=1)))]


class FairFaceTagger:
    """FairFace's ResNet-34. Its 18 outputs are 7 races, 2 genders and 9 ages, which we drop."""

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
        inputs = [imagenet_tensor(face.resize((224, 224), Image.Resampling.BILINEAR)) for face in faces]
        return self.network(torch.stack(inputs).to(self.device)).cpu().numpy() if faces else np.zeros((0, 18))

    def tag(self, described: np.ndarray) -> list[tuple[str, str]]:
        return [(RACES[row[:7].argmax()], GENDERS[row[7:9].argmax()]) for row in described]

"""Reading what earlier releases stored."""

import re
from collections.abc import Mapping
from typing import Any

from memeutils.core.backend import Backend
from memeutils.core.weights import NO_ENCODER

IDS = {  # how the sentences of 0.1.0 start
    "EasyOCR": "easyocr",
    "RapidOCR": "rapidocr",
    "OpenCV": "opencv",
    "LaMa": "lama",
    "facebook/detr": "detr",
    "torchvision": "faster-rcnn",
    "precomputed": "npy",
    "zero-shot": "siglip",
    "FairFace": "fairface",
    "Google": "google",
    "published": "published",
    "off": "off",
}
# How version 0.1.0 worked, which lacked these settings.
FORMERLY = {"picture_encoder": NO_ENCODER, "equal_steps": False, "guess_weight": 0.0}
FORMERLY |= {"fixed_places": False, "choose_threshold": False, "mean_region": False, "pixels_per_character": 600}
FORMERLY |= {"name_symbols": False}  # the release after it lacked this one too


def stored_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A run's or a model's. Any other setting that it lacks has a default that changes nothing."""
    return FORMERLY | dict(stored["settings"])


def stored_backends(stored: Mapping[str, Any]) -> dict[str, Backend]:
    """The back ends in a run's record or a model's description. Version 0.1.0 stored only a sentence about each."""
    if "backend_details" in stored:
        return {stage: Backend(**details) for stage, details in stored["backend_details"].items()}
    sentences, backends = {**stored["backends"], "weights": stored.get("started_from", "")}, {}
    for stage, sentence in sentences.items():
        if parts := re.fullmatch(r"(.+?)(?: \(stand-in for (.*)\))?", sentence):
            known = next((name for start, name in IDS.items() if sentence.startswith(start)), "")
            backends[stage] = Backend(known, parts[1], parts[2] or "")
    return backends

"""What earlier releases stored, brought up to date as it is loaded. No other code knows of their formats.

The files themselves are never changed. `tests/released/` holds a sample of what each release stored.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from memeutils.core.messages import UserError

RUN_FORMAT = 1
MODEL_FORMAT = 3

# How the kit worked before each of these settings existed. Any other missing one has a default that changes nothing.
SETTINGS_BEFORE = {
    "picture_encoder": "none",
    "equal_steps": False,
    "guess_weight": 0.0,
    "fixed_places": False,
    "choose_threshold": False,
    "mean_region": False,
    "pixels_per_character": 600,
    "name_symbols": False,
}
BACKEND_IDS = {  # version 0.1.0 stored only a sentence about each back end, which started like this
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


def upgrade_record(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    """The contents of a run's `seed<k>.json`, with every entry that a new one has."""
    _check_format(stored["format"], RUN_FORMAT, path)
    data = stored["data"]
    counts = data.get("memes", {})
    record = {
        "rows": counts.get("val", 0) + counts.get("test", 0),
        "arrays": path.with_suffix(".npz").exists(),
        "made_from": {},
        "threshold": 0.5,
        "threshold_chosen": False,
        **stored,
        **_upgrade_spec(stored),
        "data": {"groups": data["duplicates"], "targets": {}, "harmless": True, "left_out": [], "parts": [], **data},
        "backend_details": _backend_details(stored),
    }
    if "members" in record:
        record["member_experiments"] = [_upgrade_spec(member) for member in stored.get("member_experiments", [])]
    return record


def _upgrade_spec(stored: Mapping[str, Any]) -> dict[str, Any]:
    system, settings = stored["experiment"]["system"], SETTINGS_BEFORE | stored["experiment"]["settings"]
    if "ignored" not in stored:  # in version 0.1.0, some models did not read settings that they read today
        if re.search("vlbert|visualbert|vilbert|ernie-vil|uniter|villa", system):
            settings["trained_layers"] = 0
        if system.startswith("dismultihate"):
            settings["region_rate"] = settings["latent_rate"] = settings["new_layer_rate"]
    spec = stored["experiment"] | {"settings": settings}
    return {"experiment": spec, "ignored": stored.get("ignored", []), "grid": stored.get("grid", [])}


def upgrade_model(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The contents of a `model.json`, with every entry that a new one has."""
    _check_format(stored.get("format"), MODEL_FORMAT, folder)
    model = {"made_from": {}, "threshold": 0.5, "votes": "members" in stored, **stored}
    model["records_training_memes"] = stored["format"] >= 3
    model["code_hash_covers_imports"] = stored["format"] >= 3
    if "members" not in stored:
        # Such a model keeps reading the cache entries of its time, so that it gives the scores that it gave.
        model["settings"] = SETTINGS_BEFORE | stored["settings"] | {"any_cached_precision": stored["format"] < 3}
        model["backend_details"] = _backend_details(stored)
    return model


def frozen_weights(stored: Mapping[str, Any], folder: Path, read: Callable[[Path], dict[str, Any]]) -> dict[str, Any]:
    """Format 2 kept a model's frozen weights in a second file, by number."""
    names, path = stored.get("frozen"), folder / "frozen.safetensors"
    if not names:
        return {}
    numbered = read(path)
    if len(numbered) != len(names):
        raise UserError(f"{path} belongs to another model. Copy the whole folder again.")
    return {name: numbered[str(number)] for number, name in enumerate(names)}


def is_earlier_output(path: Path) -> bool:
    """Earlier releases did not note which reports, figures and tables they wrote, so those are known by their form.

    A table of predictions is not among them, since a user may have corrected one into a table of labels.
    """
    if path.suffix == ".html":
        return b"<title>memeutils report</title>" in path.read_bytes()
    if path.suffix == ".ipynb":
        return re.search(rb'"input_path": ".*[/\\]in\.ipynb"', path.read_bytes()) is not None  # the job used that name
    if path.suffix == ".png":
        named_so = re.fullmatch(r"figures/\d\d_.+|.*/compare(-\d+)?", f"{path.parent.name}/{path.stem}")
        return bool(named_so) and b"Matplotlib" in path.read_bytes()
    formats = [path.with_suffix(suffix) for suffix in (".csv", ".md", ".tex")]
    return path in formats and all(map(Path.is_file, formats)) and b"\\toprule" in formats[-1].read_bytes()


def _backend_details(stored: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    if "backend_details" in stored:
        return stored["backend_details"]
    details = {}
    for stage, sentence in {**stored["backends"], "weights": stored.get("started_from", "")}.items():
        if parts := re.fullmatch(r"(.+?)(?: \(stand-in for (.*)\))?", sentence):
            known = next((name for start, name in BACKEND_IDS.items() if sentence.startswith(start)), "")
            details[stage] = {"id": known, "revision": parts[1], "stands_in_for": parts[2] or ""}
    return details


def _check_format(found: object, supported: int, path: Path) -> None:
    if found not in range(1, supported + 1):
        raise UserError(f"{path} has format version {found}, and this release reads {supported}. Upgrade memeutils.")

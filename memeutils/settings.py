"""All settings under their flat names, and the profiles. They resolve in this order: defaults, profile, system, user.

Each is declared by its reader: in a group of `core/groups.py`, or in a model's `Config`.
"""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, fields, make_dataclass
from typing import Any, ClassVar

from memeutils.core.groups import Machine, Shared
from memeutils.core.messages import UserError, unknown
from memeutils.core.options import checked
from memeutils.core.options import listed as listed
from memeutils.core.weights import BERT, BERT_LARGE, MINILM, MULTILINGUAL_BERT, MULTILINGUAL_MINILM
from memeutils.models.systems import SYSTEMS

__all__ = ["Settings", "resolve"]

_declared = {item.name: item for row in SYSTEMS.values() for item in fields(row.model.Config)}
_own = [(name, item.type, copy(item)) for name, item in _declared.items() if not hasattr(Shared, name)]
_OfModels: Any = make_dataclass("_OfModels", _own, frozen=True)


@dataclass(frozen=True)
class Settings(_OfModels, Shared):
    """Every setting, as users type it and as runs store it. `docs/parameters.md` describes each."""


class EarlierSettings(Settings):
    """Those of a model that was saved before the cache told precisions apart. It may read that release's entries."""

    of_earlier_model: ClassVar[bool] = True


PROFILES: dict[str, dict[str, Any]] = {
    "quick": {
        "limit": 100,
        "regions": 5,
        "picture_size": 128,
        "detector_size": 224,
        "entity_size": 128,
        "entities_per_patch": 3,
        "vgg16": "off",
        "layers": 2,
        "epochs": 10,
        "learning_rate": 5e-4,
        "new_layer_rate": 5e-4,
        "batch_size": 8,
        "warmup_steps": 4,
        "half_weights": True,
    },
    "cpu": {},
    "paper": {  # what both papers share; each system's row adds its own paper's values
        "ocr": "auto",
        "ocr_canvas": 2560,
        "reading_canvas": 2560,
        "detector_size": 800,
        "max_faces": 50,
        "face_size": 224,
        "entity_size": 224,
        "encoder": BERT,
        "trained_layers": 0,
        "attention_dropout": True,
        "max_tokens": 64,
        "tag_tokens": 0,
        "name_symbols": False,
        "epochs": 12,
        "equal_steps": False,
        "choose_threshold": False,
        "batch_size": 64,
        "learning_rate": 2e-5,
        "new_layer_rate": 2e-5,
        "region_rate": 2e-5,
        "latent_rate": 2e-5,
        "schedule": "constant",
        "warmup_steps": 0,
        "freeze_words": False,
    },
}
MULTILINGUAL = {MINILM: MULTILINGUAL_MINILM, BERT: MULTILINGUAL_BERT, BERT_LARGE: MULTILINGUAL_BERT}
FIELDS = {setting.name: setting for setting in fields(Settings)}
STORED = [name for name in FIELDS if not hasattr(Machine, name)]


def resolve(profile: str = "cpu", *layers: Mapping[str, Any]) -> Settings:
    """A profile's settings with layers of values on top, the last one winning. Every value is checked."""
    if profile not in PROFILES:
        raise unknown("profile", profile, PROFILES)
    values: dict[str, Any] = {"encoder": MINILM}
    for layer in map(checked_values, (PROFILES[profile], *layers)):
        if layer.get("language", "en") != "en":  # it brings an encoder, unless it comes with one
            values["encoder"] = MULTILINGUAL.get(values["encoder"], values["encoder"])
        values |= layer
    settings = Settings(**values)
    if settings.min_side > settings.max_side:
        raise UserError("min_side is above max_side. Lower the one or raise the other.")
    if settings.folds == 1 or settings.fold > settings.folds:
        raise UserError("Cross-validation needs folds of 2 or more, and a fold from 1 to that. Change them.")
    return settings


def checked_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: checked(FIELDS, name, value) for name, value in values.items()}


def portable(settings: Settings) -> dict[str, Any]:
    """The settings as they are stored with a result."""
    return {name: getattr(settings, name) for name in STORED}

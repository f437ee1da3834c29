"""Every setting, and the profiles. Values resolve in this order: defaults, profile, system, user."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from memeutils.messages import UserError, unknown
from memeutils.weights import BERT, DISTILBERT, MINILM

__all__ = ["Settings", "resolve"]


def choice(*values: str) -> Any:
    """A setting with a few possible values, of which the first is the default."""
    return field(default=values[0], metadata={"choices": values})


def number(default: float, low: float, high: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Settings:
    """The defaults are the `cpu` profile. `docs/parameters.md` describes each value."""

    # Where things are
    assets: str = ""
    device: str = choice("auto", "cpu", "cuda", "mps")
    precision: str = choice("auto", "float32", "bfloat16")
    workers: int = number(0, 0, 64)

    # Data
    test_split: str = ""
    positive_label: str = ""
    limit: int = number(0, 0)
    folds: int = number(0, 0, 50)
    fold: int = number(0, 0, 50)

    # Preprocessing
    min_side: int = number(140, 32)
    max_side: int = number(850, 32, 4000)
    ocr: str = choice("auto", "easyocr", "rapidocr", "published")
    ocr_canvas: int = number(320, 64, 4000)
    reading_canvas: int = number(704, 64, 4000)
    inpaint: str = choice("auto", "opencv", "lama")
    detector: str = choice("auto", "detr", "faster-rcnn", "npy")
    detector_size: int = number(256, 64, 2000)
    regions: int = number(36, 1, 100)
    max_faces: int = number(4, 1)
    face_size: int = number(160, 32, 512)
    demographics: str = choice("auto", "siglip", "fairface", "published", "off")
    emotion: str = choice("auto", "fer", "published", "off")
    entities: str = choice("auto", "siglip", "google", "published", "off")
    entities_per_patch: int = number(6, 1, 50)
    entity_size: int = number(160, 32, 512)
    vocabulary: str = ""
    vgg16: str = choice("auto", "off")

    # Augmentation and sampling
    augment: str = choice("none", "i", "t", "it")
    augment_copies: int = number(1, 1, 50)
    similar: str = choice("train", "folder", "google", "off")
    similar_dir: str = ""
    text_augmenter: str = choice("auto", "wordnet", "mlm")
    mlm: str = DISTILBERT
    protect_words: bool = True
    undersample: float = number(0.0, 0)
    balanced: bool = False

    # What a model reads
    encoder: str = MINILM
    layers: int = number(0, 0)
    trained_layers: int = number(2, 0)
    attention_dropout: bool = True
    max_tokens: int = number(64, 8, 500)
    use_caption: bool = True
    use_regions: bool = True
    use_entities: bool = True
    use_demographics: bool = True
    use_emotion: bool = False
    tag_tokens: int = number(20, 0)
    tag_segment: int = number(1, 0, 1)
    join_entities: bool = False
    shuffle_regions: bool = False

    # DisMultiHate
    disentangle: bool = True
    mu: float = number(0.04, 0)
    units: int = number(6, 2)
    tau: float = number(0.3, 1e-3)
    heads: int = number(8, 1)
    dropout: float = number(0.1, 0, 0.99)
    target_names: str = "disability,nationality,race,religion,sex"
    anchoring: float = number(0.05, 0)

    # Other baselines
    adversarial_steps: int = number(1, 1)
    adversarial_size: float = number(0.1, 0)
    penalty: float = number(1.0, 0)

    # VL-BERT
    checkpoint: str = "auto"
    head: str = choice("cls", "layers")
    head_dropout: float = number(0.1, 0, 0.99)
    visual_gain: float = number(0.015, 0)
    region_rate: float = number(5e-5, 0)
    short_side: int = number(400, 32)
    loss: str = choice("sigmoid", "softmax")

    # Training
    epochs: int = number(4, 1)
    epoch_steps: int = number(0, 0)
    batch_size: int = number(16, 1)
    micro_batch: int = number(8, 1)
    learning_rate: float = number(1e-4, 0)
    new_layer_rate: float = number(3e-4, 0)
    adam_epsilon: float = number(1e-8, 0)
    weight_decay: float = number(0.0, 0)
    schedule: str = choice("linear", "constant")
    warmup_steps: int = number(10, 0)
    clip: float = number(1.0, 1e-6)
    weigh_classes: bool = False
    freeze_words: bool = True
    choose_epoch: str = choice("validation", "last")
    all_of_train: bool = False


PROFILES: dict[str, dict[str, Any]] = {
    "quick": {
        "limit": 100,
        "regions": 8,
        "detector_size": 224,
        "entity_size": 128,
        "vgg16": "off",
        "layers": 2,
        "epochs": 10,
        "learning_rate": 5e-4,
        "new_layer_rate": 5e-4,
        "batch_size": 8,
        "warmup_steps": 4,
    },
    "cpu": {},
    "paper": {  # what both papers share; each system's row adds its own paper's values
        "ocr_canvas": 2560,
        "reading_canvas": 2560,
        "detector_size": 800,
        "max_faces": 50,
        "face_size": 224,
        "entity_size": 224,
        "encoder": BERT,
        "trained_layers": 0,
        "tag_tokens": 0,
        "epochs": 12,
        "batch_size": 64,
        "learning_rate": 2e-5,
        "new_layer_rate": 2e-5,
        "region_rate": 2e-5,
        "schedule": "constant",
        "warmup_steps": 0,
        "freeze_words": False,
    },
}
FIELDS = {setting.name: setting for setting in fields(Settings)}
PLACES = ("assets", "device", "precision", "workers")  # they say where and how to work, and are no part of a result


def resolve(profile: str = "cpu", *layers: Mapping[str, Any]) -> Settings:
    """A profile's settings with layers of values on top, the last one winning. Every value is checked."""
    if profile not in PROFILES:
        raise unknown("profile", profile, PROFILES)
    values = {name: checked(name, value) for layer in (PROFILES[profile], *layers) for name, value in layer.items()}
    settings = Settings(**values)
    if settings.min_side > settings.max_side:
        raise UserError("min_side is above max_side. Lower the one or raise the other.")
    if settings.folds == 1 or settings.fold > settings.folds:
        raise UserError("Cross-validation needs folds of 2 or more, and a fold from 1 to that. Change them.")
    return settings


def listed(text: str) -> list[str]:
    """The names in a setting that joins them by commas."""
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


def portable(settings: Settings) -> dict[str, Any]:
    """The settings as they are stored with a result."""
    return {name: value for name, value in asdict(settings).items() if name not in PLACES}


def checked(name: str, value: Any) -> Any:
    """A value in its setting's type. Text from a command line is converted."""
    if name not in FIELDS:
        raise unknown("parameter", name, FIELDS)
    setting, text = FIELDS[name], str(value).strip()
    if setting.type is bool:
        return truth(name, value)
    if "choices" in setting.metadata:
        text = "off" if value is False else text.lower()  # YAML reads a bare `off` as False
        if text not in setting.metadata["choices"]:
            raise unknown(f"value for {name}:", value, setting.metadata["choices"])
        return text
    if "range" not in setting.metadata:
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else "" if value is None else text
    low, high = setting.metadata["range"]
    try:
        amount = int(text) if setting.type is int else float(text)
    except ValueError:
        amount = math.nan
    if not (low <= amount <= high and math.isfinite(amount)):
        kind = "a whole number" if setting.type is int else "a number"
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise UserError(f"{name} cannot be {value!r}. Give {kind} {span}.")
    return amount


def truth(name: str, value: Any) -> bool:
    text = str(value).strip().lower()
    if text not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise UserError(f"{name} cannot be {value!r}. Give true or false.")
    return text in ("true", "yes", "on", "1")

"""The settings that are not one model's own, in groups by who reads them. `docs/parameters.md` describes each.

The defaults are the `cpu` profile. A model's `Config` extends the groups that it reads.
"""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from memeutils.core.options import choice, code, number, option
from memeutils.core.weights import DISTILBERT, MINILM, NO_ENCODER, SIGLIP


@dataclass(frozen=True)
class Bookkeeping:
    """No model reads these, so they are not stored and never name a run."""

    assets: str = ""
    _: KW_ONLY
    data_name: str = ""
    target_column: str = ""
    allow_missing: bool = False
    for_training: ClassVar[bool] = True  # data that is only scored may lack a training split, and pictures


@dataclass(frozen=True)
class Machine(Bookkeeping):
    """Where and how to work. These are not stored either."""

    device: str = choice("auto", "cpu", "cuda", "mps")
    precision: str = choice("auto", "float32", "bfloat16")
    workers: int = number(0, 0, 64)
    of_earlier_model: ClassVar[bool] = False  # whether they belong to a model that an earlier release saved


@dataclass(frozen=True)
class Data:
    test_split: str = ""
    positive_label: str = ""
    limit: int = number(0, 0)
    folds: int = number(0, 0, 50)
    fold: int = number(0, 0, 50)
    spare_test: bool = option(False, when=lambda s: s.folds)
    image_column: str = ""
    text_column: str = ""
    label_column: str = ""
    split_column: str = ""
    group_column: str = ""
    language: str = code("en", r"[a-z]{2,3}(_[a-z]+)?", "a language's code, such as de")


# Preprocessing


@dataclass(frozen=True)
class Resizing:
    min_side: int = number(140, 32)
    max_side: int = number(850, 32, 4000)


@dataclass(frozen=True)
class Ocr(Resizing):
    ocr: str = choice("fast", "auto", "easyocr", "rapidocr", "published")
    reading_canvas: int = number(704, 64, 4000)


def only_encoder(s: "Shared") -> bool:
    """Whether the regions are sure to come from `picture_encoder`. Under `auto`, published files come first."""
    return s.picture_encoder != NO_ENCODER and (s.detector == "encoder" or (s.detector == "auto" and not s.assets))


@dataclass(frozen=True)
class Preprocessing(Ocr):
    ocr_canvas: int = number(320, 64, 4000)
    pixels_per_character: int = number(1150, 0)  # with fewer, RapidOCR misses small print on MultiOFF's training memes
    inpaint: str = choice("auto", "opencv", "lama", "off")
    detector: str = choice("auto", "encoder", "detr", "faster-rcnn", "npy")
    picture_encoder: str = option(SIGLIP, when=lambda s: s.detector in ("auto", "encoder"))
    picture_size: int = number(0, 0, 1024, when=lambda s: s.detector in ("auto", "encoder"))
    detector_size: int = number(256, 64, 2000, when=lambda s: s.detector != "npy" and not only_encoder(s))
    regions: int = number(36, 1, 100)
    max_faces: int = number(4, 1)
    face_size: int = number(160, 32, 512, when=lambda s: s.demographics in ("auto", "siglip"))
    demographics: str = choice("auto", "siglip", "fairface", "published", "off")
    emotion: str = choice("auto", "fer", "published", "off")
    entities: str = choice("auto", "siglip", "google", "published", "off")
    entities_per_patch: int = number(6, 1, 50, when=lambda s: s.entities in ("auto", "siglip"))
    entity_size: int = number(160, 32, 512, when=lambda s: s.entities in ("auto", "siglip") or "i" in s.augment)
    vocabulary: str = option("", when=lambda s: s.entities in ("auto", "siglip"))


# What a model is shown


def _any_tags(s: "Tags") -> bool:
    return s.use_entities or s.use_demographics or s.use_emotion


@dataclass(frozen=True)
class Text:
    encoder: str = MINILM
    max_tokens: int = number(256, 8, 500)
    tag_tokens: int = number(20, 0, when=lambda s: s.fixed_places or _any_tags(s))
    fixed_places: bool = option(True, when=lambda s: s.tag_tokens)
    use_caption: bool = True
    name_symbols: bool = True  # an emoji or other symbol that the vocabulary lacks is read as its name


@dataclass(frozen=True)
class Tags:
    use_entities: bool = True
    use_demographics: bool = True
    use_emotion: bool = False


@dataclass(frozen=True)
class TaggedText(Tags, Text):
    tag_segment: int = number(1, 0, 1, when=_any_tags)


@dataclass(frozen=True)
class LinkedText(TaggedText):
    join_entities: bool = option(False, when=lambda s: s.use_entities)


@dataclass(frozen=True)
class Regions:
    use_regions: bool = True
    shuffle_regions: bool = option(False, when=lambda s: s.use_regions)


# Training


@dataclass(frozen=True)
class Augmentation:
    augment: str = choice("none", "i", "t", "it")
    augment_copies: int = number(1, 1, 50, when=lambda s: s.augment != "none")
    similar: str = choice("train", "folder", "google", "off", when=lambda s: "i" in s.augment)
    similar_dir: str = option("", when=lambda s: "i" in s.augment and s.similar == "folder")
    text_augmenter: str = choice("auto", "wordnet", "mlm", when=lambda s: "t" in s.augment)
    mlm: str = option(DISTILBERT, when=lambda s: "t" in s.augment and s.text_augmenter != "wordnet")
    protect_words: bool = option(True, when=lambda s: "t" in s.augment)
    undersample: float = number(0.0, 0)


@dataclass(frozen=True)
class Learning(Augmentation):
    """For a model that learns from memes."""

    loss: str = choice("sigmoid", "softmax")
    weigh_classes: bool = False
    balanced: bool = False
    all_of_train: bool = False
    choose_threshold: bool = True


@dataclass(frozen=True)
class Loop(Learning):
    """For one that learns by gradient descent, in the training loop."""

    epochs: int = number(4, 1)
    epoch_steps: int = number(0, 0)
    equal_steps: bool = option(True, when=lambda s: s.augment != "none" or s.undersample)
    batch_size: int = number(16, 1)
    micro_batch: int = number(8, 1)
    new_layer_rate: float = number(3e-4, 0)
    adam_epsilon: float = number(1e-8, 0)
    weight_decay: float = number(0.0, 0)
    schedule: str = choice("linear", "constant")
    warmup_steps: int = number(10, 0)
    clip: float = number(1.0, 1e-6)
    choose_epoch: str = choice("validation", "last")
    half_weights: bool = False  # round what was learnt to float16, which halves the saved model


@dataclass(frozen=True)
class FineTuning(Loop):
    """For one that is built on the pre-trained encoder."""

    layers: int = number(0, 0)
    attention_dropout: bool = False
    learning_rate: float = number(1e-4, 0)
    freeze_words: bool = True


@dataclass(frozen=True)
class TopLayers(FineTuning):
    """For one that trains only the encoder's top layers."""

    trained_layers: int = number(2, 0)


@dataclass(frozen=True)
class Dropout(FineTuning):
    dropout: float = number(0.1, 0, 0.99)  # in the layers that a model adds


@dataclass(frozen=True)
class RegionRate(FineTuning):
    """For one whose layers for the regions need a rate of their own: large steps there would drown the text."""

    region_rate: float = number(5e-5, 0)


@dataclass(frozen=True)
class GentleStart(RegionRate):
    """See `models/gentle_start.py`."""

    plain_start: bool = False
    quiet_tags: float = number(0.0, 0, when=lambda s: s.tag_segment and _any_tags(s))


@dataclass(frozen=True)
class Matching(Dropout, TopLayers):
    """For DisMultiHate, both as written and as released."""

    disentangle: bool = True
    mu: float = number(0.04, 0, when=lambda s: s.disentangle)  # the weight of the matching loss
    tau: float = number(0.3, 1e-3, when=lambda s: s.disentangle and s.mu)  # the Gumbel softmax's temperature
    units: int = number(6, 2)
    heads: int = number(8, 1)


@dataclass(frozen=True)
class Shared(GentleStart, Dropout, TopLayers, Regions, LinkedText, Preprocessing, Data, Machine):
    """All the groups. `Settings` adds the models' own."""

    checkpoint: str = "auto"  # for a model that has published weights

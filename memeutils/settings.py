"""Every setting, and the three profiles. `docs/parameters.md` is generated from this file.

The defaults are the `cpu` profile. Values resolve in this order: the defaults, the profile, the system, the user's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from memeutils.core.messages import UserError, unknown
from memeutils.core.options import checked, choice, code, number
from memeutils.core.weights import BERT, BERT_LARGE, DISTILBERT, MINILM, MULTILINGUAL_BERT, MULTILINGUAL_MINILM, SIGLIP


@dataclass(frozen=True)
class Machine:
    """Where and how the work is done. These are not stored with a run, and are no part of its name."""

    device: str = choice("auto", "cpu", "cuda", "mps")
    """The device to compute on. `auto` takes a GPU if there is one."""
    precision: str = choice("auto", "float32", "bfloat16")
    """The precision of training and preprocessing. `auto` takes bfloat16 where the hardware has it."""
    workers: int = number(0, low=0, high=64)
    """How many images are preprocessed at once. 0 is one for each core."""
    assets: str = ""
    """A folder of published checkpoints, tags and features."""


@dataclass(frozen=True)
class Data:
    """Which memes are read, and how they are split."""

    image_column: str = ""
    """The column with each picture's file name, if its heading is not a usual one."""
    text_column: str = ""
    """The column with the captions, likewise."""
    label_column: str = ""
    """The column with the labels, or one column of zeros and ones for each class, joined by commas."""
    split_column: str = ""
    """The column that says train, val or test."""
    group_column: str = ""
    """A column whose equal values keep memes in one split, such as their template."""
    target_column: str = ""
    """The column that says whom a meme is about. No model trains on it."""
    positive_label: str = ""
    """The harmful label, several joined by commas, or a bound such as `>=2`. It makes the task binary."""
    data_name: str = ""
    """The name under which the results on your own data are stored."""
    language: str = code("en", r"[a-z]{2,3}(_[a-z]+)?", "a language's code, such as de")
    """The language of the memes. Any but English brings EasyOCR and a multilingual encoder."""
    test_split: str = ""
    """Another file of `fhm` or `woah` to test on."""
    allow_missing: bool = False
    """Go on although over a tenth of the pictures cannot be used."""
    limit: int = number(0, low=0)
    """Use a stratified sample of this many memes. 0 is all of them."""
    folds: int = number(0, low=0, high=50)
    """Cross-validate with this many folds, in place of the data set's own splits."""
    fold: int = number(0, low=0, high=50)
    """Run only this fold, counting from 1."""
    spare_test: bool = False
    """Leave the test split out of the folds, so that settings can be chosen on them."""


@dataclass(frozen=True)
class Preprocessing:
    """How text, regions and tags are found in a picture. `auto` takes the first back end that can be had."""

    min_side: int = number(140, low=32)
    """A picture is enlarged until its shorter side has this many pixels."""
    max_side: int = number(850, low=32, high=4000)
    """A picture is shrunk until its longer side has at most this many pixels."""
    ocr: str = choice("fast", "auto", "easyocr", "rapidocr", "published")
    """The text reader. `fast` prefers RapidOCR for English, and `auto` prefers EasyOCR."""
    reading_canvas: int = number(704, low=64, high=4000)
    """The side of the text detector's input, in pixels, where the text has to be read."""
    ocr_canvas: int = number(320, low=64, high=4000)
    """The same where a caption is given, so that the text only has to be found."""
    pixels_per_character: int = number(1150, low=0)
    """A long caption means small print, so that input grows to give each character this many pixels."""
    inpaint: str = choice("auto", "opencv", "lama", "off")
    """How the text is removed from the picture."""
    detector: str = choice("auto", "encoder", "detr", "faster-rcnn", "npy")
    """Where the regions come from: a grid over `picture_encoder`, an object detector, or files of features."""
    picture_encoder: str = SIGLIP
    """A vision model's hub name or folder. With `none`, a detector gives the regions."""
    picture_size: int = number(0, low=0, high=1024)
    """The side of that model's input, in pixels. 0 is the size that it was trained on."""
    detector_size: int = number(256, low=64, high=2000)
    """The shorter side of an object detector's input, in pixels."""
    regions: int = number(36, low=1, high=100)
    """The most regions that are kept of a picture."""
    max_faces: int = number(4, low=1)
    """The most faces that are tagged in a picture, largest first."""
    face_size: int = number(160, low=32, high=512)
    """The side of a face as SigLIP 2 sees it, in pixels."""
    demographics: str = choice("auto", "siglip", "fairface", "published", "off")
    """What tags each face with a perceived race and gender."""
    emotion: str = choice("auto", "fer", "published", "off")
    """What tags each face with a perceived emotion."""
    entities: str = choice("auto", "siglip", "google", "published", "off")
    """What describes each patch in phrases. `google` sends the pictures to Google, which charges for them."""
    entities_per_patch: int = number(6, low=1, high=50)
    """How many phrases SigLIP 2 gives a patch."""
    entity_size: int = number(160, low=32, high=512)
    """The side of a patch as SigLIP 2 sees it, in pixels."""
    vocabulary: str = ""
    """A file of your own phrases for SigLIP 2 to choose from."""


@dataclass(frozen=True)
class Augmentation:
    """How the training memes are added to, or thinned out."""

    augment: str = choice("none", "i", "t", "it")
    """Add copies of the harmful memes with new images (`i`), new texts (`t`) or both."""
    augment_copies: int = number(1, low=1, high=50)
    """How many times over that is done."""
    similar: str = choice("train", "folder", "google", "off")
    """Where a similar picture comes from."""
    similar_dir: str = ""
    """The folder of pictures for `similar = folder`."""
    text_augmenter: str = choice("auto", "wordnet", "mlm")
    """What replaces words: WordNet's synonyms, or a masked language model."""
    mlm: str = DISTILBERT
    """That language model's hub name or folder."""
    protect_words: bool = True
    """Never replace a negation or the name of a group."""
    undersample: float = number(0.0, low=0)
    """Keep only this many harmless memes for each harmful one. 0 keeps them all."""


@dataclass(frozen=True)
class Text:
    """How a caption becomes tokens."""

    encoder: str = MINILM
    """The text encoder's hub name or folder."""
    use_caption: bool = True
    """Show the model the caption."""
    max_tokens: int = number(256, low=8, high=500)
    """The most tokens that a model reads. It reads fewer if its encoder has too few token positions."""
    tag_tokens: int = number(20, low=0)
    """How many of those positions are reserved for tags. With 0, a long caption pushes the tags out."""
    fixed_places: bool = True
    """Reserve them even in a model that uses no tags, so that every model sees the same amount of the caption."""
    name_symbols: bool = True
    """Read an emoji or other symbol that the vocabulary lacks as its Unicode name, such as "snake"."""


@dataclass(frozen=True)
class Tags:
    """Which tags follow the caption."""

    use_entities: bool = True
    """Show the model the phrases that describe the picture."""
    use_demographics: bool = True
    """Show it the perceived race and gender of each face."""
    use_emotion: bool = False
    """Show it the perceived emotion of each face."""
    tag_segment: int = number(1, low=0, high=1)
    """The segment (token type) that the tags are in. The caption is in segment 0."""
    join_entities: bool = False
    """Give the entities of all patches as one section, with no separator between them."""


@dataclass(frozen=True)
class Learning:
    """What every model that learns from memes is asked to learn."""

    loss: str = choice("sigmoid", "softmax")
    """With several classes: a sigmoid for each, or one softmax on each meme's first label."""
    weigh_classes: bool = False
    """Weigh each class's memes by how rare it is."""
    balanced: bool = False
    """Draw every class equally often."""
    all_of_train: bool = False
    """Also train on a validation split that the kit took from train, and keep the last epoch."""
    choose_threshold: bool = True
    """Decide by the threshold with the best F1 on validation, and not by 0.5."""


@dataclass(frozen=True)
class Loop:
    """The training loop, for a model that learns by gradient descent."""

    epochs: int = number(4, low=1)
    """How many times training goes through the memes."""
    epoch_steps: int = number(0, low=0)
    """End each epoch after this many steps. 0 is no limit."""
    equal_steps: bool = True
    """Keep an epoch as long as it would be without augmentation or undersampling."""
    batch_size: int = number(16, low=1)
    """The number of memes in one step."""
    micro_batch: int = number(8, low=1)
    """How many of those go through the model at once. Lower it to save memory."""
    new_layer_rate: float = number(3e-4, low=0)
    """The learning rate of the layers that a model adds to its encoder."""
    schedule: str = choice("linear", "constant")
    """Whether the learning rates fall to zero after the warm-up, or stay."""
    warmup_steps: int = number(10, low=0)
    """The steps over which the learning rates rise from zero. They take at most half of the training."""
    adam_epsilon: float = number(1e-8, low=0)
    """AdamW's epsilon."""
    weight_decay: float = number(0.0, low=0)
    """AdamW's weight decay."""
    clip: float = number(1.0, low=1e-6)
    """The largest norm of the gradient."""
    choose_epoch: str = choice("validation", "last")
    """Keep the epoch with the best validation AUROC (the macro AUROC, with several classes), or the last one."""
    half_weights: bool = False
    """Round the weights to float16 after training, which halves the saved model."""


@dataclass(frozen=True)
class FineTuning:
    """How the pre-trained text encoder is trained."""

    learning_rate: float = number(1e-4, low=0)
    """The learning rate of the encoder."""
    layers: int = number(0, low=0)
    """Keep only this many of the encoder's layers, from the first. 0 keeps them all."""
    trained_layers: int = number(2, low=0)
    """Train only this many of its top layers. 0 trains the whole encoder. Dropout is off in frozen layers."""
    freeze_words: bool = True
    """Leave the table of word vectors as it is."""
    attention_dropout: bool = False
    """Keep the dropout on the attention weights, which is slow on a CPU."""


@dataclass(frozen=True)
class Architecture:
    """Settings that only some models read. Each model lists its own in `setting_names`."""

    use_regions: bool = True
    """Show the model the picture's regions."""
    shuffle_regions: bool = False
    """A control that shows each meme with another meme's picture."""
    checkpoint: str = "auto"
    """A file of published weights to start from. `auto` looks under `assets`, and `none` takes none."""
    dropout: float = number(0.1, low=0, high=0.99)
    """The dropout in the layers that a model adds."""
    region_rate: float = number(5e-5, low=0)
    """The learning rate of the layers that read regions. With a high one they overfit, and drown the text."""
    plain_start: bool = False
    """Initialise the last layer at the class priors, and the other new layers as orthogonal matrices."""
    quiet_tags: float = number(0.0, low=0)
    """How far the tags are initialised to look like separators, so that at first they count for less than words."""

    disentangle: bool = True
    """DisMultiHate: train with the matching loss."""
    mu: float = number(0.04, low=0)
    """DisMultiHate: the weight of the matching loss. `paper` has the paper's 0.05 on FHM and 0.03 on MultiOFF."""
    tau: float = number(0.3, low=1e-3)
    """DisMultiHate: the temperature of the Gumbel softmax."""
    units: int = number(6, low=2)
    """DisMultiHate: the number of latent dimensions."""
    heads: int = number(8, low=1)
    """DisMultiHate: the number of heads with which the tokens attend to the regions."""
    latent_rate: float = number(1e-2, low=0)
    """DisMultiHate: the learning rate of the two latent layers."""
    balance: float = number(0.03, low=0)
    """`dismultihate-balanced`: the weight of the term that spreads memes over the latent dimensions."""
    target_names: str = "disability,nationality,race,religion,sex"
    """`dismultihate-named`: a name for each latent dimension. Where a data set lists its targets, they serve."""
    anchoring: float = number(0.05, low=0)
    """`dismultihate-named`: the weight of the loss that ties the latent dimensions to their names."""
    guess_weight: float = number(1.0, low=0)
    """`dismultihate-named`: the weight of SigLIP 2's guess in the visual latent."""

    head: str = choice("cls", "layers")
    """VL-BERT: classify from the last layer's [CLS] state, or from a learnt mix of every layer's."""
    head_dropout: float = number(0.1, low=0, high=0.99)
    """VL-BERT: the dropout before the last layer."""
    visual_gain: float = number(0.015, low=0)
    """VL-BERT: the initial scale of the visual embeddings, where no checkpoint gives one."""
    short_side: int = number(400, low=32)
    """VL-BERT: the shorter side of the pictures that an end-to-end checkpoint sees, in pixels."""

    adversarial_steps: int = number(1, low=1)
    """VILLA: the number of steps that find each perturbation."""
    adversarial_size: float = number(0.1, low=0)
    """VILLA: the size of each of those steps."""
    mean_region: bool = True
    """ERNIE-ViL: put the mean of the regions first, as the original does."""
    penalty: float = number(1.0, low=0)
    """`tfidf` and `fusion`: the strength of the L2 penalty, which is scikit-learn's 1 / C."""
    vgg16: str = choice("auto", "off")
    """MultiOFF's three baselines: with `off`, the regions' vector of the whole picture stands in for VGG16's."""


@dataclass(frozen=True)
class Settings(Architecture, FineTuning, Loop, Learning, Tags, Text, Augmentation, Preprocessing, Data, Machine):
    """All of the above, under their plain names."""

    own: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The keyword arguments of a user's own model."""
    any_cached_precision: bool = False
    """Whether cache entries that do not state their precision will do. `core/upgrade.py` sets it for old models."""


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
    "paper": {  # what both papers share. `models/systems.py` adds each paper's own values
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


def names_in(*groups: type) -> frozenset[str]:
    return frozenset(setting.name for group in groups for setting in fields(group))


GROUPS = (Machine, Data, Preprocessing, Augmentation, Text, Tags, Learning, Loop, FineTuning, Architecture)
FIELDS = {setting.name: setting for group in GROUPS for setting in fields(group)}
NOT_STORED = names_in(Machine) | {"data_name", "target_column", "allow_missing"}  # no model's result depends on these
STORED = [name for name in FIELDS if name not in NOT_STORED]


def resolve(profile: str = "cpu", *layers: Mapping[str, Any]) -> Settings:
    """A profile's settings with layers of values on top, of which the last wins. Every value is checked."""
    if profile not in PROFILES:
        raise unknown("profile", profile, PROFILES)
    values: dict[str, Any] = {"encoder": MINILM}
    for layer in map(checked_values, (PROFILES[profile], *layers)):
        if layer.get("language", "en") != "en":  # it brings an encoder, unless the same layer names one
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
    """The settings as they are stored with a run or a model."""
    stored = {name: getattr(settings, name) for name in STORED}
    if settings.own:
        stored["own"] = dict(settings.own)
    return stored

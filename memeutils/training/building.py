"""Building a network, and finding the weights that it starts from."""

import inspect
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from memeutils.core.backend import RESNET_WIDTH, Backend
from memeutils.core.files import file_revision
from memeutils.core.messages import UserError
from memeutils.core.weights import BERT, pretrained, revision
from memeutils.models import Model
from memeutils.models.encoders import ATTENTION, adapt, layers_of
from memeutils.models.systems import SYSTEMS
from memeutils.preprocess import Pipeline, Prepared
from memeutils.settings import FIELDS, Settings
from memeutils.training.network import Network
from memeutils.training.plans import declared_settings, learns
from memeutils.training.shape import Shape

SPARE_POSITIONS = 4  # RoBERTa skips its first two, and VL-BERT needs two after the text


class NeedsCheckpoint(UserError):
    """A system that is nothing but another one's network with published weights, and those are not here."""


def checkpoint_file(system: str, settings: Settings) -> Path | None:
    published = SYSTEMS[system].model.published
    if published is None:
        return None
    found = published.find(settings.checkpoint, settings.assets)
    if published.required and not found:
        raise NeedsCheckpoint(
            f"{system} needs checkpoint {published.files[0]}, from {published.source}. Put it under --assets."
        )
    return found


def starting_weights(system: str, settings: Settings) -> Backend | None:
    row, model = SYSTEMS[system], SYSTEMS[system].model
    if not learns(model):
        return None
    if path := checkpoint_file(system, settings):
        return Backend("checkpoint", file_revision(path))
    name = revision(settings.encoder)
    name = model.starts_from.format(name) or name + (f", first {settings.layers} layers" if settings.layers else "")
    if model.published and model.published.files:
        return Backend("encoder", name, f"the pre-trained {model.published.title}")
    whole_bert = settings.encoder == BERT and not settings.layers
    return Backend("encoder", name, "" if whole_bert or model.starts_from or row.own else "BERT-base")


def tokenizer_source(system: str, settings: Settings) -> str:
    """A checkpoint needs the words that it was trained with, unless the user gives a folder of them."""
    published = SYSTEMS[system].model.published
    if published and checkpoint_file(system, settings) and not Path(settings.encoder).is_dir():
        return published.vocabulary
    return settings.encoder


def new_network(system: str, settings: Settings, frequencies: list[float], train: Sequence[Prepared] = ()) -> Network:
    """A model ready to train on these memes. Its `max_tokens` is no more than its encoder has positions for."""
    from transformers import AutoModel, BertConfig

    model, path = SYSTEMS[system].model, checkpoint_file(system, settings)
    published = model.published if path else None
    if published:
        tensors = (published.reader or published.loader).read(path)
        config = _with_dropout(BertConfig(**published.loader.sizes(tensors, path)), settings)
        encoder = AutoModel.from_config(config, attn_implementation=ATTENTION)
    else:
        config = _encoder_config(system, settings)
        encoder = pretrained(AutoModel, settings.encoder, config=config, attn_implementation=ATTENTION)
    if "trained_layers" in declared_settings(model):
        _freeze_lower_layers(encoder, settings)
    encoder.get_input_embeddings().requires_grad_(not settings.freeze_words)

    if published and path and published.tokenizer:
        tokenizer = published.tokenizer(path)
    else:
        tokenizer = _tokenizer(tokenizer_source(system, settings))
    if len(tokenizer) > config.vocab_size:
        raise UserError(f"{path or settings.encoder} has fewer word vectors than its tokenizer has words. Check it.")
    positions = getattr(config, "max_position_embeddings", 0) - SPARE_POSITIONS
    if "layers" in declared_settings(model) and 0 < positions < settings.max_tokens:
        settings = replace(settings, max_tokens=positions)

    reads, end_to_end = model.reads, getattr(encoder.config, "end_to_end", False)
    if reads.needs_regions and not settings.use_regions:
        raise UserError(f"{system} cannot run without regions. Leave use_regions on, or choose another system.")
    shape = Shape(frequencies, end_to_end, reads.vectors(settings).width if reads.vectors else 0, len(train) or 1)
    if reads.sees(settings) and not end_to_end:
        shape = shape.with_regions(Pipeline(settings).backends.detector.backend, train)
    network = built(system, encoder, tokenizer, settings, shape)
    if published:
        published.loader.load(network.model, tensors, path)
    return network


def _encoder_config(system: str, settings: Settings) -> Any:
    """The configuration of the encoder's first `layers`. An encoder that the system cannot be built on is refused."""
    from transformers import AutoConfig

    model, config = SYSTEMS[system].model, pretrained(AutoConfig, settings.encoder)
    if model.encoder_types and config.model_type not in model.encoder_types:
        raise UserError(
            f"{system} cannot be built on {settings.encoder}, whose type is {config.model_type}. "
            f"Choose an encoder of one of these types: {', '.join(model.encoder_types)}."
        )
    if model.encoder_types and getattr(config, "embedding_size", config.hidden_size) != config.hidden_size:
        raise UserError(
            f"{system} cannot be built on {settings.encoder}, since this {config.model_type} encoder has word vectors "
            "that are not as wide as its layers. Choose another encoder."
        )
    if 0 < settings.layers < config.num_hidden_layers:
        config.num_hidden_layers = settings.layers
        if getattr(config, "layer_types", None):  # ModernBERT lists each layer's kind of attention
            config.layer_types = config.layer_types[: settings.layers]
    return _with_dropout(config, settings)


def _freeze_lower_layers(encoder: Any, settings: Settings) -> None:
    """Only the top layers and the pooler stay trainable. Weights that all layers share are frozen too."""
    if not 0 < settings.trained_layers < encoder.config.num_hidden_layers:
        return
    layers = layers_of(encoder)
    if not layers:
        raise UserError(
            f"The {encoder.config.model_type} encoder {settings.encoder} has no separate top layers to train. "
            "Set trained_layers to 0, which trains all of it."
        )
    encoder.requires_grad_(False)
    layers[-settings.trained_layers :].requires_grad_(True)
    if getattr(encoder, "pooler", None) is not None:
        encoder.pooler.requires_grad_(True)


def _tokenizer(source: str) -> Any:
    from transformers import AutoTokenizer

    try:
        tokenizer = pretrained(AutoTokenizer, source)
    except (ImportError, OSError, ValueError) as error:
        raise UserError(
            f"Cannot load the tokenizer of {source} ({type(error).__name__}). Check its files. "
            "One that comes only as a SentencePiece model also needs `pip install sentencepiece`."
        ) from error
    if tokenizer.get_vocab().keys() <= set(tokenizer.all_special_tokens):  # transformers makes this up from no files
        raise UserError(f"{source} has no tokenizer. Save the encoder's tokenizer into the same folder.")
    if tokenizer.cls_token_id is None or tokenizer.sep_token_id is None:
        raise UserError(f"{source} is not a BERT-like encoder. Choose one with [CLS] and [SEP] tokens.")
    return tokenizer


def _with_dropout(config: Any, settings: Settings) -> Any:
    """Dropout on the attention weights is slow on a CPU."""
    for name in ("attention_probs_dropout_prob", "attention_dropout"):  # BERT's word for it, and DistilBERT's
        if hasattr(config, name) and not settings.attention_dropout:
            setattr(config, name, 0.0)
    return config


def built(system: str, encoder: Any, tokenizer: Any, settings: Settings, shape: Shape) -> Network:
    """The constructor gets what it asks for by name. Its `config` holds only the settings that it has declared."""
    row, outputs = SYSTEMS[system], len(shape.frequencies)
    construct: Any = row.own or row.model
    offered = {"region_width": shape.region_width, "vector_width": shape.vector_width, "training_memes": shape.memes}
    if isinstance(kind := inspect.unwrap(construct), type) and issubclass(kind, Model):
        names = [item.name for item in fields(row.model.Config) if item.name in FIELDS]
        offered["config"] = row.model.Config(**{name: getattr(settings, name) for name in names})
    asked = {name: value for name, value in offered.items() if name in inspect.signature(construct).parameters}
    if "region_width" not in asked and shape.region_width != RESNET_WIDTH:
        raise UserError(
            f"{system} takes regions that are {RESNET_WIDTH} wide, and these are {shape.region_width}. "
            "Give its constructor the argument region_width, or set detector to detr."
        )
    try:
        inspect.signature(construct).bind(encoder, outputs, **asked)
    except TypeError as error:
        raise UserError(f"{system} cannot be built as Class(encoder, outputs): {error}. Fix that.") from None
    architecture = next(name for name, other in SYSTEMS.items() if other.model is row.model)
    softmax = settings.loss == "softmax" and outputs > 1 and learns(row.model)  # one output always has a sigmoid
    adapt(encoder)
    model = construct(encoder, outputs, **asked)
    return Network(architecture, model, row.model, encoder, tokenizer, settings, shape, softmax)

"""Building a network, and finding the weights that it starts from."""

import inspect
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from memeutils.core.backend import RESNET_WIDTH, Backend
from memeutils.core.files import file_revision
from memeutils.core.groups import TopLayers
from memeutils.core.messages import UserError
from memeutils.core.weights import BERT, pretrained, revision
from memeutils.models import Model
from memeutils.models.encoders import ATTENTION, layers_of
from memeutils.models.systems import SYSTEMS
from memeutils.preprocess import Pipeline, Prepared
from memeutils.settings import FIELDS, Settings
from memeutils.training.network import Network
from memeutils.training.plans import learns
from memeutils.training.shape import Shape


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
    """A model ready to train on these memes."""
    from transformers import AutoConfig, AutoModel, AutoTokenizer, BertConfig

    model, path = SYSTEMS[system].model, checkpoint_file(system, settings)
    published = model.published if path else None
    if published:
        tensors = (published.reader or published.loader).read(path)
        config = _with_dropout(BertConfig(**published.loader.sizes(tensors, path)), settings)
        encoder = AutoModel.from_config(config, attn_implementation=ATTENTION)
    else:
        config = _with_dropout(pretrained(AutoConfig, settings.encoder), settings)
        config.num_hidden_layers = min(settings.layers or config.num_hidden_layers, config.num_hidden_layers)
        encoder = pretrained(AutoModel, settings.encoder, config=config, attn_implementation=ATTENTION)
    if settings.freeze_words:
        encoder.get_input_embeddings().requires_grad_(False)
    if issubclass(model.Config, TopLayers) and 0 < settings.trained_layers < encoder.config.num_hidden_layers:
        for part in (encoder.embeddings, *layers_of(encoder)[: -settings.trained_layers]):
            part.requires_grad_(False)

    if published and path and published.tokenizer:
        tokenizer = published.tokenizer(path)
    else:
        tokenizer = pretrained(AutoTokenizer, tokenizer_source(system, settings))
    if tokenizer.cls_token_id is None or tokenizer.sep_token_id is None:
        raise UserError(f"{settings.encoder} is not a BERT-like encoder. Choose one with [CLS] and [SEP] tokens.")
    if len(tokenizer) > encoder.config.vocab_size or settings.max_tokens + 4 > encoder.config.max_position_embeddings:
        raise UserError(
            f"{path or settings.encoder} has too few words or positions for this text. Check it and max_tokens."
        )

    reads, end_to_end = model.reads, getattr(encoder.config, "end_to_end", False)
    shape = Shape(frequencies, end_to_end, reads.vectors(settings).width if reads.vectors else 0, len(train) or 1)
    if reads.sees(settings) and not end_to_end:
        shape = shape.with_regions(Pipeline(settings).backends.detector.backend, train)
    network = built(system, encoder, tokenizer, settings, shape)
    if published:
        published.loader.load(network.model, tensors, path)
    return network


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
        raise UserError(f"{system} cannot be built as Class(encoder, outputs): {error}. Mend that.") from None
    architecture = next(name for name, other in SYSTEMS.items() if other.model is row.model)
    softmax = settings.loss == "softmax" and outputs > 1 and learns(row.model)  # one output always has a sigmoid
    model = construct(encoder, outputs, **asked)
    return Network(architecture, model, row.model, encoder, tokenizer, settings, shape, softmax)

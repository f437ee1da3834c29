"""Building a network, and finding the weights that it starts from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from memeutils.core.backend import RESNET_WIDTH, Backend
from memeutils.core.files import file_revision
from memeutils.core.messages import UserError
from memeutils.core.weights import BERT, pretrained, revision
from memeutils.models.encoders import ATTENTION, adapt, layers_of
from memeutils.models.systems import SYSTEMS
from memeutils.preprocess import Pipeline, Prepared
from memeutils.settings import Settings
from memeutils.training.batches import ModelInputs
from memeutils.training.custom import arguments_of
from memeutils.training.network import Network
from memeutils.training.vectors import vectors_for

SPARE_POSITIONS = 4  # RoBERTa skips its first two, and VL-BERT needs two after the text


class NeedsCheckpoint(UserError):
    """A system that is nothing but another one's network with published weights, and those are not here."""


def new_network(system: str, settings: Settings, frequencies: list[float], train: Sequence[Prepared] = ()) -> Network:
    """A model ready to train on these memes. Its `max_tokens` is no more than its encoder has positions for."""
    from transformers import AutoModel, BertConfig

    model, checkpoint = SYSTEMS[system].model, checkpoint_file(system, settings)
    if model.reads.needs_regions and not settings.use_regions:
        raise UserError(f"{system} cannot run without regions. Leave use_regions on, or choose another system.")
    published = model.published if checkpoint else None
    if published and checkpoint:
        tensors = published.loader.read(checkpoint)
        config = _with_dropout(BertConfig(**published.loader.sizes(tensors, checkpoint)), settings)
        encoder = AutoModel.from_config(config, attn_implementation=ATTENTION)
    else:
        config = _encoder_config(system, settings)
        encoder = pretrained(AutoModel, settings.encoder, config=config, attn_implementation=ATTENTION)
    if model.fine_tunes():
        _freeze_lower_layers(encoder, settings)
        positions = getattr(config, "max_position_embeddings", 0) - SPARE_POSITIONS
        if 0 < positions < settings.max_tokens:
            settings = replace(settings, max_tokens=positions)
    encoder.get_input_embeddings().requires_grad_(not settings.freeze_words)

    if published and checkpoint and published.tokenizer:
        tokenizer = published.tokenizer(checkpoint)
    else:
        tokenizer = _load_tokenizer(tokenizer_source(system, settings))
    if len(tokenizer) > config.vocab_size:
        source = checkpoint or settings.encoder
        raise UserError(f"{source} has fewer word vectors than its tokenizer has words. Check it.")

    vectors, end_to_end = vectors_for(model, settings), getattr(config, "end_to_end", False)
    inputs = ModelInputs(frequencies, end_to_end, vectors.width if vectors else 0, len(train) or 1)
    region_backend = None
    if model.reads.sees(settings) and not end_to_end:
        region_backend = Pipeline(settings).backends.detector.backend
        inputs = inputs.with_regions(region_backend, train)
    network = assemble_network(system, encoder, tokenizer, settings, inputs, region_backend)
    if published:
        published.loader.load(network.model, tensors, checkpoint)
    return network


def assemble_network(
    system: str,
    encoder: Any,
    tokenizer: Any,
    settings: Settings,
    inputs: ModelInputs,
    region_backend: Backend | None = None,
) -> Network:
    """Call the model's constructor with the encoder, the number of outputs, and whatever else it asks for by name."""
    row, outputs = SYSTEMS[system], len(inputs.frequencies)
    arguments = row.own.arguments if row.own else arguments_of(row.model)
    if "region_width" not in arguments and inputs.region_width != RESNET_WIDTH:
        raise UserError(
            f"{system} takes regions that are {RESNET_WIDTH} wide, and these are {inputs.region_width}. "
            "Give its constructor the argument region_width, or set detector to detr."
        )
    offered = {
        "config": settings,
        "region_width": inputs.region_width,
        "vector_width": inputs.vector_width,
        "training_memes": inputs.memes,
    }
    adapt(encoder)
    if row.own:
        model = row.own.construct(encoder, outputs, offered)
    else:
        model = row.model(encoder, outputs, **{name: value for name, value in offered.items() if name in arguments})
    architecture = next(name for name, other in SYSTEMS.items() if other.model is row.model)
    return Network(architecture, model, row.model, encoder, tokenizer, settings, inputs, region_backend)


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
    """What a run's record says that it started from. It is None for a model that learns nothing."""
    row, model = SYSTEMS[system], SYSTEMS[system].model
    if not model.learns():
        return None
    if checkpoint := checkpoint_file(system, settings):
        return Backend("checkpoint", file_revision(checkpoint))
    name = revision(settings.encoder)
    if model.starts_from:
        name = model.starts_from.format(name)
    elif settings.layers:
        name += f", first {settings.layers} layers"
    if model.published and model.published.files:
        return Backend("encoder", name, stands_in_for=f"the pre-trained {model.published.title}")
    if row.own or model.starts_from or (settings.encoder == BERT and not settings.layers):
        return Backend("encoder", name)
    return Backend("encoder", name, stands_in_for="BERT-base")


def tokenizer_source(system: str, settings: Settings) -> str:
    """A checkpoint needs the words that it was trained with, unless the user gives a folder of them."""
    published = SYSTEMS[system].model.published
    if published and checkpoint_file(system, settings) and not Path(settings.encoder).is_dir():
        return published.vocabulary
    return settings.encoder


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


def _load_tokenizer(source: str) -> Any:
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

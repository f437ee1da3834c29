"""A model with all that it needs to be fed, and the weights that it starts from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from memeutils.assets import find_asset, need_asset
from memeutils.files import file_digest
from memeutils.hardware import mixed_precision, pick_device, use_bfloat16
from memeutils.messages import UserError
from memeutils.models.dismultihate_named import NAME_TOKENS, NamedDisMultiHate
from memeutils.models.encoders import FrozenLayers
from memeutils.preprocess import Prepared
from memeutils.settings import Settings, listed
from memeutils.training.architectures import ARCHITECTURES, Shape
from memeutils.training.batches import Batcher, Example
from memeutils.training.tokens import caption_layout
from memeutils.weights import BERT, pretrained, revision

RATES = {  # which setting gives a parameter's learning rate, by how its name starts
    "learning_rate": ("encoder.", "layers.", "words.", "positions.", "norm.", "resnet."),
    # VL-BERT and ViLBERT add these layers' output to every word, so large steps in them drown the text.
    "region_rate": ("region_layer", "text_visual_norm.", "region_visual_norm.", "text_reads.", "regions_read."),
    "new_layer_rate": ("",),
}


class NeedsCheckpoint(UserError):
    """A system that is nothing but another one's network with published weights, and those are not here."""


@dataclass(frozen=True)
class Network:
    architecture: str
    model: nn.Module
    tokenizer: Any
    config: Any  # the encoder's
    settings: Settings
    shape: Shape

    @cached_property
    def batcher(self) -> Batcher:
        kind = ARCHITECTURES[self.architecture]
        vectors = kind.vectors(self.settings) if kind.vectors and self.shape.vector_width else None
        sees = reads_regions(self.architecture, self.settings)
        return Batcher(
            self.tokenizer, kind.layout, self.settings, sees, self.shape.end_to_end, kind.full_length, vectors
        )

    @property
    def softmax(self) -> bool:
        """A binary task has one output, and so always a sigmoid."""
        return self.settings.loss == "softmax" and self.shape.outputs > 1 and ARCHITECTURES[self.architecture].learns

    @property
    def device(self) -> str:
        return next(iter(self.model.state_dict().values())).device.type

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The parameters by learning rate. See `RATES`."""
        groups: dict[str, list[nn.Parameter]] = {}
        for name, parameter in self.model.named_parameters():
            if self.settings.freeze_words and name.endswith(("word_embeddings.weight", "words.weight")):
                parameter.requires_grad_(False)
            if parameter.requires_grad:
                rate = next(rate for rate, starts in RATES.items() if name.startswith(starts))
                groups.setdefault(rate, []).append(parameter)
        return [{"params": group, "lr": getattr(self.settings, rate)} for rate, group in groups.items()]

    @torch.no_grad()
    def outputs(self, examples: Sequence[Example], half: bool = False) -> tuple[Tensor, dict[str, np.ndarray]]:
        """The logits, and the latents if the model has any."""
        self.model.eval()
        order = sorted(range(len(examples)), key=lambda index: len(examples[index].tokens.ids))  # less padding
        outputs, device = [], self.device
        for batch in self.batcher.batches([examples[index] for index in order], device):
            with mixed_precision(device, half):
                output = self.model(batch)
            wanted = {"logits": output.logits} | {k: x for k, x in output.extras.items() if k.endswith("_latent")}
            outputs.append({name: values.float().cpu() for name, values in wanted.items()})
        joined = {name: torch.cat([output[name] for output in outputs])[np.argsort(order)] for name in outputs[0]}
        return joined.pop("logits"), {name: values.numpy() for name, values in joined.items()}

    def probabilities(self, logits: Tensor) -> np.ndarray:
        return (logits.double().softmax(dim=-1) if self.softmax else logits.double().sigmoid()).numpy()

    def predict(self, memes: Sequence[Prepared], seed: int = 0) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Probabilities (memes, outputs) and latents. Always in float32, so that batch-mates do not matter."""
        logits, latents = self.outputs(self.batcher.examples(memes, seed))
        return self.probabilities(logits), latents


def reads_regions(architecture: str, settings: Settings) -> bool:
    kind = ARCHITECTURES[architecture]
    return kind.sees and settings.use_regions


def needs_pipeline(architecture: str, settings: Settings) -> bool:
    """Whether it reads regions or tags. Otherwise only a meme without a caption has to be preprocessed."""
    kind = ARCHITECTURES[architecture]
    takes_tags = kind.layout is not caption_layout or (kind.vectors and kind.vectors(settings).reads_tags)
    uses_tags = settings.use_entities or settings.use_demographics or settings.use_emotion
    return reads_regions(architecture, settings) or bool(takes_tags and uses_tags) or "i" in settings.augment


def checkpoint_file(architecture: str, settings: Settings) -> Path | None:
    published, choice = ARCHITECTURES[architecture].published, settings.checkpoint
    if published is None:
        return None
    if choice.lower() not in ("auto", "none", "off", ""):
        path = Path(choice).expanduser()
        return path if path.is_file() else need_asset(settings.assets, f"checkpoint = {choice}", path.name)
    found = find_asset(settings.assets, *published.files) if choice == "auto" else None
    if published.required and not found:
        raise NeedsCheckpoint(
            f"{architecture} needs checkpoint {published.files[0]}, from {published.source}. Put it under --assets."
        )
    return found


def starting_weights(architecture: str, settings: Settings) -> str:
    """What training starts from, for the record."""
    kind = ARCHITECTURES[architecture]
    if not kind.learns:
        return ""
    if path := checkpoint_file(architecture, settings):
        return f"{path.name}@{file_digest(path)[:12]}"
    name = revision(settings.encoder)
    name = kind.start.format(name) or name + (f", first {settings.layers} layers" if settings.layers else "")
    if kind.published and kind.published.files:
        return f"{name} (stand-in for the pre-trained {kind.published.title})"
    whole_bert = settings.encoder == BERT and not settings.layers
    return name if whole_bert or kind.start or kind.version else f"{name} (stand-in for BERT-base)"


def _with_dropout(config: Any, settings: Settings) -> Any:
    """Dropout on the attention weights is slow on a CPU, where it also rules out torch's fused attention."""
    for name in ("attention_probs_dropout_prob", "attention_dropout"):  # BERT's word for it, and DistilBERT's
        if hasattr(config, name) and not settings.attention_dropout:
            setattr(config, name, 0.0)
    return config


def new_network(architecture: str, settings: Settings, frequencies: list[float], memes: int = 1) -> Network:
    """A model ready to train."""
    from transformers import AutoConfig, AutoModel, AutoTokenizer, BertConfig

    kind, path = ARCHITECTURES[architecture], checkpoint_file(architecture, settings)
    if kind.published and path:
        loader = kind.published.loader
        tensors = (kind.published.reader or loader).read(path)
        encoder = AutoModel.from_config(_with_dropout(BertConfig(**loader.sizes(tensors, path)), settings))
        vocabulary = settings.encoder if Path(settings.encoder).is_dir() else kind.published.vocabulary
        tokenizer = loader.tokenizer(path) if hasattr(loader, "tokenizer") else pretrained(AutoTokenizer, vocabulary)
    else:
        config = _with_dropout(pretrained(AutoConfig, settings.encoder), settings)
        config.num_hidden_layers = min(settings.layers or config.num_hidden_layers, config.num_hidden_layers)
        encoder = pretrained(AutoModel, settings.encoder, config=config)
        tokenizer = pretrained(AutoTokenizer, settings.encoder)
    on_cpu = pick_device(settings.device) == "cpu"
    if not settings.attention_dropout and on_cpu and use_bfloat16(settings.precision, "cpu"):
        encoder.set_attn_implementation("eager")  # in bfloat16, a CPU's fused attention has a slow backward pass
    config = encoder.config
    if tokenizer.cls_token_id is None or tokenizer.sep_token_id is None:
        raise UserError(f"{settings.encoder} is not a BERT-like encoder. Choose one with [CLS] and [SEP] tokens.")
    if len(tokenizer) > config.vocab_size or settings.max_tokens + 4 > config.max_position_embeddings:
        raise UserError(
            f"{path or settings.encoder} has too few words or positions for this text. Check it and max_tokens."
        )

    width = kind.vectors(settings).width if kind.vectors else 0
    shape = Shape(frequencies, getattr(config, "end_to_end", False), width, memes)
    model = kind.build(encoder, settings, shape)
    if kind.published and path:
        loader.load(model, tensors, path)
    if kind.text_alone and 0 < settings.trained_layers < config.num_hidden_layers:
        encoder.frozen = FrozenLayers(encoder, config.num_hidden_layers - settings.trained_layers, kind.full_length)
    if isinstance(model, NamedDisMultiHate):
        names = tokenizer(listed(settings.target_names), padding="max_length", truncation=True, max_length=NAME_TOKENS)
        model.names, model.name_mask = torch.tensor(names["input_ids"]), torch.tensor(names["attention_mask"]).bool()
    return Network(architecture, model, tokenizer, config, settings, shape)

"""The architectures, and the weights that they start from."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from memeutils.assets import find_asset, need_asset
from memeutils.files import file_digest
from memeutils.messages import UserError
from memeutils.models import vlbert_checkpoint
from memeutils.models.bert import BertClassifier
from memeutils.models.constant import Constant
from memeutils.models.dismultihate import DisMultiHate
from memeutils.models.dismultihate_released import ReleasedDisMultiHate
from memeutils.models.visualbert import VisualBert
from memeutils.models.vlbert import VLBert
from memeutils.settings import Settings
from memeutils.training.batches import Batcher
from memeutils.training.tokens import Layout, caption_layout, dismultihate_layout, vlbert_layout
from memeutils.weights import BERT, pretrained, read_checkpoint, revision

RATES = {  # which setting gives a parameter's learning rate, by how its name starts
    "learning_rate": ("encoder.", "layers.", "words.", "positions.", "norm.", "resnet."),
    # VL-BERT adds these layers' output to every word, so large steps in them drown the text.
    "region_rate": ("region_layer.", "text_visual_norm.", "region_visual_norm."),
    "new_layer_rate": ("",),
}


@dataclass(frozen=True)
class Shape:
    """What is needed, beside an encoder and the settings, to build a model."""

    frequencies: list[float]  # in training, one for each output
    end_to_end: bool = False


@dataclass(frozen=True)
class Architecture:
    build: Callable[[Any, Settings, Shape], nn.Module]
    layout: Layout = caption_layout
    sees: bool = True
    learns: bool = True
    full_length: bool = False
    takes_checkpoint: bool = False


def _dismultihate(kind: Callable[..., nn.Module]) -> Callable[[Any, Settings, Shape], nn.Module]:
    def build(encoder: Any, s: Settings, shape: Shape) -> nn.Module:
        if encoder.config.hidden_size % s.heads:
            raise UserError(f"heads must divide the encoder's width, {encoder.config.hidden_size}. Try 8.")
        return kind(encoder, len(shape.frequencies), s.units, s.heads, s.tau, s.mu if s.disentangle else 0.0, s.dropout)

    return build


ARCHITECTURES = {
    "constant": Architecture(lambda encoder, s, shape: Constant(shape.frequencies), sees=False, learns=False),
    "bert": Architecture(
        lambda encoder, s, shape: BertClassifier(encoder, len(shape.frequencies), s.dropout), sees=False
    ),
    "dismultihate": Architecture(_dismultihate(DisMultiHate), dismultihate_layout),
    "dismultihate-released": Architecture(_dismultihate(ReleasedDisMultiHate), dismultihate_layout, full_length=True),
    "visualbert": Architecture(lambda encoder, s, shape: VisualBert(encoder, len(shape.frequencies), s.dropout)),
    "vlbert": Architecture(
        lambda encoder, s, shape: VLBert(
            encoder, len(shape.frequencies), s.head, s.head_dropout, s.visual_gain, shape.end_to_end
        ),
        vlbert_layout,
        takes_checkpoint=True,
    ),
}


@dataclass(frozen=True)
class Network:
    """A model with all that it needs to be fed and saved."""

    architecture: str
    model: nn.Module
    tokenizer: Any
    config: Any  # the encoder's
    settings: Settings
    shape: Shape

    @property
    def batcher(self) -> Batcher:
        kind = ARCHITECTURES[self.architecture]
        return Batcher(self.tokenizer, kind.layout, self.settings, kind.sees, self.shape.end_to_end, kind.full_length)

    @property
    def softmax(self) -> bool:
        """A binary task has one output, and so always a sigmoid."""
        return (
            self.settings.loss == "softmax"
            and len(self.shape.frequencies) > 1
            and ARCHITECTURES[self.architecture].learns
        )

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


def checkpoint_file(architecture: str, settings: Settings) -> Path | None:
    choice = settings.checkpoint
    if not ARCHITECTURES[architecture].takes_checkpoint or choice.lower() in ("none", "off", ""):
        return None
    if choice == "auto":
        return find_asset(settings.assets, *vlbert_checkpoint.FILES)
    path = Path(choice).expanduser()
    return path if path.is_file() else need_asset(settings.assets, f"checkpoint = {choice}", path.name)


def starting_weights(architecture: str, settings: Settings) -> str:
    """What training starts from, for the record."""
    if not ARCHITECTURES[architecture].learns:
        return ""
    if path := checkpoint_file(architecture, settings):
        return f"{path.name}@{file_digest(path)[:12]}"
    name = revision(settings.encoder) + (f", first {settings.layers} layers" if settings.layers else "")
    if ARCHITECTURES[architecture].takes_checkpoint:
        return f"{name} (stand-in for the pre-trained VL-BERT)"
    return name if settings.encoder == BERT and not settings.layers else f"{name} (stand-in for BERT-base)"


def new_network(architecture: str, settings: Settings, frequencies: list[float]) -> Network:
    """A model ready to train."""
    from transformers import AutoConfig, AutoModel, AutoTokenizer, BertConfig

    tensors = None
    if path := checkpoint_file(architecture, settings):
        tensors = read_checkpoint(path)
        encoder = AutoModel.from_config(BertConfig(**vlbert_checkpoint.encoder_sizes(tensors, path)))
        uncased = settings.encoder if Path(settings.encoder).is_dir() else BERT
        tokenizer = pretrained(AutoTokenizer, uncased)
    else:
        config = pretrained(AutoConfig, settings.encoder)
        config.num_hidden_layers = min(settings.layers or config.num_hidden_layers, config.num_hidden_layers)
        encoder, tokenizer = (
            pretrained(AutoModel, settings.encoder, config=config),
            pretrained(AutoTokenizer, settings.encoder),
        )
    if tokenizer.cls_token_id is None or tokenizer.sep_token_id is None:
        raise UserError(f"{settings.encoder} is not a BERT-like encoder. Choose one with [CLS] and [SEP] tokens.")
    if len(tokenizer) > encoder.config.vocab_size or settings.max_tokens + 4 > encoder.config.max_position_embeddings:
        raise UserError(
            f"{path or settings.encoder} has too few words or positions for this text. Check it and max_tokens."
        )
    shape = Shape(frequencies, tensors is not None and vlbert_checkpoint.is_end_to_end(tensors))
    model = ARCHITECTURES[architecture].build(encoder, settings, shape)
    if tensors is not None:
        assert isinstance(model, VLBert)
        vlbert_checkpoint.load_vlbert(model, tensors, path)
    return Network(architecture, model, tokenizer, encoder.config, settings, shape)

"""The table of architectures: how each is built, what it reads, and which published weights it takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from torch import nn

from memeutils.messages import UserError
from memeutils.models.bert import BertClassifier
from memeutils.models.checkpoints import ernie_vil, glove, uniter, vilbert, visualbert, vlbert
from memeutils.models.constant import Constant
from memeutils.models.dismultihate import DisMultiHate
from memeutils.models.dismultihate_named import NamedDisMultiHate
from memeutils.models.dismultihate_released import ReleasedDisMultiHate
from memeutils.models.fusion import Fusion
from memeutils.models.recurrent import TextAndPicture
from memeutils.models.tfidf import TfIdfClassifier
from memeutils.models.uniter import Uniter
from memeutils.models.vilbert import VilBert
from memeutils.models.villa import Villa
from memeutils.models.visualbert import VisualBert
from memeutils.models.vlbert import VLBert
from memeutils.settings import Settings, listed
from memeutils.training.tokens import Layout, caption_layout, dismultihate_layout, vlbert_layout
from memeutils.training.vectors import NameNearness, SiglipVectors, Vectors, VggVectors
from memeutils.weights import BERT, BERT_CASED


@dataclass(frozen=True)
class Shape:
    """What is needed, beside an encoder and the settings, to build a model."""

    frequencies: list[float]  # in training, one for each output
    end_to_end: bool = False
    vector_width: int = 0  # of `Batch.vectors`
    memes: int = 1  # in training

    @property
    def outputs(self) -> int:
        return len(self.frequencies)


@dataclass(frozen=True)
class Published:
    """Weights that a user may fetch and put under the assets folder."""

    title: str
    loader: ModuleType  # one of `models.checkpoints`, with `read`, `sizes` and `load`
    files: tuple[str, ...] = ()  # with none, a checkpoint is used only if the user names it
    source: str = ""
    required: bool = False  # without its checkpoint, this would be another system under a false name
    vocabulary: str = BERT
    reader: ModuleType | None = None  # if the file is in another format than the loader's own


Build = Callable[[Any, Settings, Shape], nn.Module]


@dataclass(frozen=True)
class Architecture:
    build: Build
    layout: Layout = caption_layout
    sees: bool = True  # it reads regions
    vectors: type[Vectors] | None = None
    published: Published | None = None
    start: str = ""  # what it starts from without a checkpoint, if not from the text encoder as a whole
    learns: bool = True
    full_length: bool = False
    text_alone: bool = False  # its encoder sees no picture, so frozen layers need to run only once for each meme
    version: str = ""  # of a user's own model


def _dismultihate(kind: Callable[..., nn.Module], named: bool = False) -> Architecture:
    def build(encoder: Any, s: Settings, shape: Shape) -> nn.Module:
        if encoder.config.hidden_size % s.heads:
            raise UserError(f"heads must divide the encoder's width, {encoder.config.hidden_size}. Try 8.")
        units, more = (len(listed(s.target_names)), {"anchoring": s.anchoring}) if named else (s.units, {})
        return kind(encoder, shape.outputs, units, s.heads, s.tau, s.mu if s.disentangle else 0.0, s.dropout, **more)

    return Architecture(build, dismultihate_layout, vectors=NameNearness if named else None, text_alone=True)


def _plain(kind: Callable[..., nn.Module]) -> Build:
    return lambda encoder, s, shape: kind(encoder, shape.outputs, s.dropout)


def _recurrent(kind: str) -> Architecture:
    return Architecture(
        lambda encoder, s, shape: TextAndPicture(encoder, shape.outputs, kind, shape.vector_width or 2048),
        vectors=VggVectors,
        published=Published("GloVe", glove, ("glove.6B.50d.txt",), "glove.6B.zip at nlp.stanford.edu/projects/glove"),
        start="50 principal components of the word table of {}",
    )


def _mmf(name: str, loader: ModuleType, title: str, *more: str) -> Published:
    files = (f"{name}.tar.gz", f"{name}*/model.pth", *more)
    return Published(title, loader, files, "the model zoo of github.com/facebookresearch/mmf", required=True)


def _uniter(name: str, repository: str) -> Published:
    files = (f"{name}-base.pt", f"{name}-large.pt")
    return Published(name.upper(), uniter, files, f"github.com/{repository}", vocabulary=BERT_CASED)


HUB_VISUALBERT = ("*visualbert-vqa-coco-pre/model.safetensors", "*visualbert-vqa-coco-pre/pytorch_model.bin")
ZHU = "github.com/HimariO/HatefulMemesChallenge"
ARCHITECTURES = {
    "constant": Architecture(lambda encoder, s, shape: Constant(shape.frequencies), sees=False, learns=False),
    "tfidf": Architecture(
        lambda encoder, s, shape: TfIdfClassifier(encoder.config.vocab_size, shape.outputs, s.penalty),
        sees=False,
        start="zeros, with the word pieces of {}",
    ),
    "bert": Architecture(_plain(BertClassifier), sees=False, text_alone=True),
    "dismultihate": _dismultihate(DisMultiHate),
    "dismultihate-released": replace(_dismultihate(ReleasedDisMultiHate), full_length=True),
    "dismultihate-named": _dismultihate(NamedDisMultiHate, named=True),
    "visualbert": Architecture(_plain(VisualBert), published=Published("VisualBERT", visualbert)),
    "visualbert-coco": Architecture(
        _plain(VisualBert),
        published=_mmf("visual_bert.pretrained.coco", visualbert, "VisualBERT-COCO", *HUB_VISUALBERT),
    ),
    "vilbert": Architecture(_plain(VilBert), published=Published("ViLBERT", vilbert)),
    "vilbert-cc": Architecture(
        _plain(VilBert), published=_mmf("vilbert.pretrained.cc_original", vilbert, "ViLBERT-CC")
    ),
    "ernie-vil": Architecture(
        _plain(VilBert),
        vlbert_layout,
        published=Published("ERNIE-ViL", vilbert, ("*[eE][rR][nN][iI][eE]*.npz",), ZHU, reader=ernie_vil),
    ),
    "uniter": Architecture(_plain(Uniter), vlbert_layout, published=_uniter("uniter", "ChenRocks/UNITER")),
    "villa": Architecture(
        lambda encoder, s, shape: Villa(encoder, shape.outputs, s.dropout, s.adversarial_steps, s.adversarial_size),
        vlbert_layout,
        published=_uniter("villa", "zhegan27/VILLA"),
    ),
    "vlbert": Architecture(
        lambda encoder, s, shape: VLBert(
            encoder, shape.outputs, s.head, s.head_dropout, s.visual_gain, shape.end_to_end
        ),
        vlbert_layout,
        published=Published(
            "VL-BERT",
            vlbert,
            tuple(f"vl-bert-{size}-{kind}.model" for kind in ("e2e", "prec") for size in ("large", "base")),
            "github.com/jackroos/VL-BERT",
        ),
    ),
    "stacked-lstm": _recurrent("stacked"),
    "bilstm": _recurrent("bidirectional"),
    "cnn-text": _recurrent("convolutional"),
    "fusion": Architecture(
        lambda encoder, s, shape: Fusion(shape.vector_width, shape.outputs, shape.memes, s.penalty),
        sees=False,
        vectors=SiglipVectors,
        start="zeros, over frozen embeddings",
    ),
}

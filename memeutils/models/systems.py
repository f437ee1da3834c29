"""The table of systems. A system is one row: a model and some settings. Nothing branches on its name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from memeutils.core.weights import BERT_LARGE
from memeutils.models.base import Model
from memeutils.models.baselines.bert import Bert
from memeutils.models.baselines.linear import Constant, TfIdf
from memeutils.models.baselines.recurrent import BiLstm, CnnText, StackedLstm
from memeutils.models.baselines.single_stream import Uniter, Villa, VisualBert, VisualBertCoco
from memeutils.models.baselines.two_stream import ErnieVil, VilBert, VilBertCc
from memeutils.models.dismultihate import DisMultiHate
from memeutils.models.dismultihate_variants import BalancedDisMultiHate, NamedDisMultiHate, ReleasedDisMultiHate
from memeutils.models.fusion import Fusion
from memeutils.models.vlbert import VLBert


@dataclass(frozen=True)
class OwnModel:
    """What it takes to build a user's own model. `training/custom.py` makes one."""

    construct: Callable[[Any, int, Mapping[str, Any]], Any]  # from the encoder, the number of outputs and all else
    arguments: frozenset[str]  # of its constructor
    defaults: Mapping[str, Any]  # of its own settings
    limits: Mapping[str, Mapping[str, Any]]  # on their values, where it declares any
    code: Any  # the `UserCode` of a model that comes from a file


@dataclass(frozen=True)
class System:
    """One row of the table. The user's settings replace all of the values here."""

    model: type[Model]
    settings: Mapping[str, Any] = field(default_factory=dict)  # under every profile
    paper: Mapping[str, Any] = field(default_factory=dict)  # further values under the `paper` profile
    paper_seed: int = 0  # the authors' seed, which is the default under `paper`
    members: tuple[str, ...] = ()  # of an ensemble: the systems that it chooses from
    quick: Mapping[str, Any] = field(default_factory=dict)  # further values under the `quick` profile
    own: OwnModel | None = None  # of a user's own model, which `model` only describes


# Settings that several rows share

DISMULTIHATE_SEED = 1111
PAPER_MU = {"fhm": 0.05, "multioff": 0.03}  # DisMultiHate's paper has one for each of its data sets

VLBERT_PAPER = {
    "encoder": BERT_LARGE,
    "loss": "softmax",
    "head_dropout": 0.5,
    "balanced": True,
    "epochs": 10,
    "micro_batch": 4,
    "learning_rate": 4e-5,
    "new_layer_rate": 4e-5,
    "region_rate": 4e-5,
    "adam_epsilon": 1e-6,
    "weight_decay": 1e-4,
    "schedule": "linear",
    "warmup_steps": 500,
    "choose_epoch": "last",
}
# The authors ran +W with one version of their code and the other rows with another. The limits count [CLS] and [SEP].
W_PAPER = {**VLBERT_PAPER, "head": "cls", "tag_segment": 1, "join_entities": True, "max_tokens": 122}
FACES_PAPER = {**VLBERT_PAPER, "head": "layers", "tag_segment": 0, "max_tokens": 130}
# Under `quick`, two layers must learn from the picture and its tags within 80 steps.
VLBERT_QUICK = {"visual_gain": 0.03, "region_rate": 5e-5, "quiet_tags": 0}
NO_TAGS = {"use_entities": False, "use_demographics": False}


def _mmf_paper(learning_rate: float, batch_size: int) -> dict[str, Any]:
    """Return MMF's settings: about 22,000 updates on FHM's 7,650 training memes, of which 2,000 are the warm-up."""
    return {
        "learning_rate": learning_rate,
        "new_layer_rate": learning_rate,
        "region_rate": learning_rate,
        "schedule": "linear",
        "warmup_steps": 2000,
        "max_tokens": 128,
        "batch_size": batch_size,
        "epochs": round(22_000 * batch_size / 7650),
    }


def _dismultihate(**settings: Any) -> System:
    return System(DisMultiHate, settings, paper_seed=DISMULTIHATE_SEED)


def _vlbert(race_gender: bool = False, emotion: bool = False, **more: Any) -> System:
    settings = {"use_demographics": race_gender, "use_emotion": emotion, **more}
    if race_gender or emotion:
        return System(VLBert, settings, paper=FACES_PAPER, paper_seed=21349, quick=VLBERT_QUICK)
    return System(VLBert, settings, paper=W_PAPER, paper_seed=13350, quick=VLBERT_QUICK)


# The table. A saved model names the first row of `SYSTEMS` that has its class, so that row keeps its name.

VLBERT_ROWS = {  # VL-BERT+, Table 2
    "vlbert-w": _vlbert(),
    "vlbert-w-rg": _vlbert(race_gender=True),
    "vlbert-w-e": _vlbert(emotion=True),
    "vlbert-w-rg-e": _vlbert(race_gender=True, emotion=True),
    "u-vlbert-w": _vlbert(undersample=1.0),
    "u-vlbert-w-rg": _vlbert(race_gender=True, undersample=1.0),
    "i-vlbert-w": _vlbert(augment="i"),
    "i-vlbert-w-rg": _vlbert(race_gender=True, augment="i"),
    "t-vlbert-w": _vlbert(augment="t"),
    "t-vlbert-w-rg": _vlbert(race_gender=True, augment="t"),
    "it-vlbert-w": _vlbert(augment="it"),
    "it-vlbert-w-rg": _vlbert(race_gender=True, augment="it"),
}
ABLATIONS = {  # DisMultiHate, Tables 4 and 5, and each modality alone. Tags come from the picture.
    "dismultihate-no-disentangle": _dismultihate(disentangle=False),
    "dismultihate-no-entity": _dismultihate(use_entities=False),
    "dismultihate-no-demo": _dismultihate(use_demographics=False),
    "dismultihate-no-tags": _dismultihate(**NO_TAGS),
    "dismultihate-text-only": _dismultihate(use_regions=False, **NO_TAGS),
    "dismultihate-picture-only": _dismultihate(use_caption=False),
}
RECURRENTS = {
    "stacked-lstm": System(StackedLstm),
    "bilstm": System(BiLstm),
    "cnn-text": System(CnnText),
}
BASELINES = {  # DisMultiHate, Tables 2 and 3, and two rivals that it lacks
    "tfidf": System(TfIdf),
    "bert": System(Bert, paper={"schedule": "linear"}, paper_seed=DISMULTIHATE_SEED),
    **RECURRENTS,
    "visualbert": System(VisualBert, paper=_mmf_paper(5e-5, 64)),
    "visualbert-coco": System(VisualBertCoco, paper=_mmf_paper(5e-5, 64)),
    "vilbert": System(VilBert, paper=_mmf_paper(1e-5, 32)),
    "vilbert-cc": System(VilBertCc, paper=_mmf_paper(1e-5, 32)),
    "ernie-vil": System(ErnieVil, paper={"max_tokens": 128}),
    "uniter": System(Uniter, paper={"max_tokens": 128}),
    "villa": System(Villa, paper={"max_tokens": 128, "adversarial_steps": 2, "adversarial_size": 1e-3}),
    "vlbert": _vlbert(race_gender=True),
    "fusion": System(Fusion),
}
SYSTEMS = {
    "constant": System(Constant),
    "dismultihate": _dismultihate(),
    "dismultihate-released": System(
        ReleasedDisMultiHate,
        paper={"max_tokens": 64, "all_of_train": True, "choose_epoch": "last"},
        paper_seed=DISMULTIHATE_SEED,
        quick={"max_tokens": 32},  # it pads every text to this
    ),
    "dismultihate-balanced": System(BalancedDisMultiHate, paper_seed=DISMULTIHATE_SEED),
    "dismultihate-named": System(NamedDisMultiHate, paper_seed=DISMULTIHATE_SEED),
    **ABLATIONS,
    **BASELINES,
    **VLBERT_ROWS,
    "ensemble": System(VLBert, members=tuple(VLBERT_ROWS)),
}


# Lists for the notebooks

TARGET_SYSTEMS = ("constant", "bert", "visualbert", "fusion", *VLBERT_ROWS, "ensemble")  # notebook 04
CASE_STUDY_SYSTEMS = ("dismultihate", "dismultihate-no-disentangle", "dismultihate-balanced", "dismultihate-named")

"""The table of systems. A system is one row: a model and some settings. Nothing branches on its name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from memeutils.core.weights import BERT_LARGE
from memeutils.models.base import Model
from memeutils.models.baselines.bert import Bert
from memeutils.models.baselines.constant import Constant
from memeutils.models.baselines.recurrent import BiLstm, CnnText, StackedLstm
from memeutils.models.baselines.tfidf import TfIdf
from memeutils.models.baselines.uniter import Uniter
from memeutils.models.baselines.vilbert import ErnieVil, VilBert, VilBertCc
from memeutils.models.baselines.villa import Villa
from memeutils.models.baselines.visualbert import VisualBert, VisualBertCoco
from memeutils.models.dismultihate import DisMultiHate
from memeutils.models.dismultihate_balanced import BalancedDisMultiHate
from memeutils.models.dismultihate_named import NamedDisMultiHate
from memeutils.models.dismultihate_released import ReleasedDisMultiHate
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
    model: type[Model]
    settings: Mapping[str, Any] = field(default_factory=dict)
    paper: Mapping[str, Any] = field(default_factory=dict)  # further values under the `paper` profile
    paper_seed: int = 0
    members: tuple[str, ...] = ()  # of an ensemble: the systems that it chooses from
    quick: Mapping[str, Any] = field(default_factory=dict)  # further values under the `quick` profile
    own: OwnModel | None = None  # of a user's own model, which `model` only describes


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
V4 = {**VLBERT_PAPER, "head": "cls", "tag_segment": 1, "join_entities": True, "max_tokens": 122}
V5 = {**VLBERT_PAPER, "head": "layers", "tag_segment": 0, "max_tokens": 130}
# Under `quick`, two layers must learn from the picture and its tags within 80 steps.
FEW_STEPS = {"visual_gain": 0.03, "region_rate": 5e-5, "quiet_tags": 0}
SMOKE = {"epochs": 2, "epoch_steps": 2}  # a few steps, to show that it runs
NO_TAGS = {"use_entities": False, "use_demographics": False}
FOURTEEN_UPDATES = {"epochs": 7, "epoch_steps": 2, "choose_epoch": "last"}  # all that MultiOFF's authors gave theirs


def _mmf(model: type[Model], rate: float, batch: int) -> System:
    """Under `paper`, MMF's recipe: about 22,000 updates on FHM, 2,000 of them to warm up."""
    paper = {"learning_rate": rate, "new_layer_rate": rate, "schedule": "linear", "warmup_steps": 2000}
    paper |= {"region_rate": rate, "max_tokens": 128, "batch_size": batch, "epochs": round(22_000 * batch / 7650)}
    return System(model, paper=paper, quick=SMOKE)


def _with_entities(model: type[Model], **paper: Any) -> System:
    return System(model, paper={"max_tokens": 128, **paper}, quick=SMOKE)


def _dismultihate(**settings: Any) -> System:
    return System(DisMultiHate, settings, paper_seed=1111)


def _vlbert(race_gender: bool = False, emotion: bool = False, **more: Any) -> System:
    settings = {"use_demographics": race_gender, "use_emotion": emotion, **more}
    paper, seed = (V5, 21349) if race_gender or emotion else (V4, 13350)
    return System(VLBert, settings, paper, seed, quick=FEW_STEPS)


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
VLBERT_ADDITIONS = {  # the row with one thing, and the row without it
    "race and gender": ("vlbert-w-rg", "vlbert-w"),
    "emotion": ("vlbert-w-e", "vlbert-w"),
    "emotion, to +RG": ("vlbert-w-rg-e", "vlbert-w-rg"),
    **{
        f"{what}, to {tags}": (f"{prefix}-{row}", row)
        for prefix, what in {"u": "undersampling", "i": "new pictures", "t": "new texts", "it": "both"}.items()
        for row, tags in {"vlbert-w": "+W", "vlbert-w-rg": "+RG"}.items()
    },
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
    "stacked-lstm": System(StackedLstm, quick=SMOKE),
    "bilstm": System(BiLstm, quick=SMOKE),
    "cnn-text": System(CnnText, quick=SMOKE),
}
BASELINES = {  # DisMultiHate, Tables 2 and 3, and two rivals that it lacks
    "tfidf": System(TfIdf),
    "bert": System(Bert, paper={"schedule": "linear"}, paper_seed=1111),
    **RECURRENTS,
    "visualbert": _mmf(VisualBert, 5e-5, 64),
    "visualbert-coco": _mmf(VisualBertCoco, 5e-5, 64),
    "vilbert": _mmf(VilBert, 1e-5, 32),
    "vilbert-cc": _mmf(VilBertCc, 1e-5, 32),
    "ernie-vil": _with_entities(ErnieVil),
    "uniter": _with_entities(Uniter),
    "villa": _with_entities(Villa, adversarial_steps=2, adversarial_size=1e-3),
    "vlbert": replace(_vlbert(race_gender=True), quick=SMOKE),
    "fusion": System(Fusion),
}
SYSTEMS = {
    "constant": System(Constant),
    "dismultihate": _dismultihate(),
    "dismultihate-released": System(
        ReleasedDisMultiHate,
        paper={"max_tokens": 64, "all_of_train": True, "choose_epoch": "last"},
        paper_seed=1111,
        quick={"max_tokens": 32},  # it pads every text to this
    ),
    "dismultihate-balanced": System(BalancedDisMultiHate, paper_seed=1111),
    "dismultihate-named": System(NamedDisMultiHate, paper_seed=1111),
    **ABLATIONS,
    **BASELINES,
    **VLBERT_ROWS,
    "ensemble": System(VLBert, members=tuple(VLBERT_ROWS)),
}
BINARY_SYSTEMS = ("constant", "bert", "dismultihate", "dismultihate-released", "dismultihate-no-disentangle")  # 03
TARGET_SYSTEMS = ("constant", "bert", "visualbert", "fusion", *VLBERT_ROWS, "ensemble")  # notebook 04
CASE_STUDY_SYSTEMS = ("dismultihate", "dismultihate-no-disentangle", "dismultihate-balanced", "dismultihate-named")

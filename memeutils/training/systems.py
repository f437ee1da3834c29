"""The table of systems. A system is one row: an architecture and some settings. Nothing branches on its name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from memeutils.evaluation import Experiment
from memeutils.files import digest
from memeutils.messages import UserError, unknown
from memeutils.settings import portable, resolve
from memeutils.weights import BERT_LARGE


@dataclass(frozen=True)
class System:
    architecture: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    paper: Mapping[str, Any] = field(default_factory=dict)  # further values under the `paper` profile
    paper_seed: int = 0
    members: tuple[str, ...] = ()  # of an ensemble: the systems that it chooses from
    quick: Mapping[str, Any] = field(default_factory=dict)  # further values under the `quick` profile
    by_dataset: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


TARGET_NAMES = {  # by how a data set's name starts; the default is WOAH's protected groups
    "demo": {"target_names": "cat,coffee,rocket"},
    "harmeme": {"target_names": "individual,organization,community,society"},
}
# Twelve large rows, for which four epochs would take a working day. In one epoch no meme is seen twice.
CPU_BY_DATASET = {"harmeme-targets": {"epochs": 1, "attention_dropout": False}}
PAPER_BY_DATASET = {"fhm": {"mu": 0.05}, "multioff": {"mu": 0.03}}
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
SMOKE = {"epochs": 2, "epoch_steps": 2}  # a few steps, to show that it runs
NO_TAGS = {"use_entities": False, "use_demographics": False}
LINEAR = {  # a convex problem: large steps on the whole split, until it has settled
    "batch_size": 20_000,
    "micro_batch": 256,
    "epochs": 100,
    "new_layer_rate": 0.1,
    "warmup_steps": 0,
    "schedule": "linear",
    "choose_epoch": "last",
    "precision": "float32",
}
RECURRENT: dict[str, Any] = {
    "max_tokens": 256,
    "new_layer_rate": 1e-3,
    "batch_size": 32,
    "micro_batch": 32,
    "weigh_classes": True,
}
RECURRENT |= {"schedule": "constant", "warmup_steps": 0, "epochs": 20}
FOURTEEN_UPDATES = {"epochs": 7, "epoch_steps": 2, "choose_epoch": "last"}  # all that MultiOFF's authors gave those


def _mmf(architecture: str, rate: float, batch: int) -> System:
    """Under `paper`, MMF's recipe: about 22,000 updates on FHM, 2,000 of them to warm up."""
    paper = {"learning_rate": rate, "new_layer_rate": rate, "schedule": "linear", "warmup_steps": 2000}
    paper |= {"region_rate": rate, "batch_size": batch, "epochs": round(22_000 * batch / 7650)}
    return System(architecture, {"max_tokens": 128}, paper, quick=SMOKE)


def _with_entities(architecture: str, **paper: Any) -> System:
    """The challenge winner's baselines, which DisMultiHate's authors reran. They did not give their settings."""
    settings = {"max_tokens": 128, "tag_tokens": 40, "use_demographics": False, "join_entities": True}
    return System(architecture, settings, {"tag_tokens": 0, **paper}, quick=SMOKE)


def _dismultihate(**settings: Any) -> System:
    return System("dismultihate", settings, paper_seed=1111)


def _vlbert(race_gender: bool = False, emotion: bool = False, **more: Any) -> System:
    settings = {"max_tokens": 128, "tag_tokens": 40, "use_demographics": race_gender, "use_emotion": emotion, **more}
    paper, seed = (V5, 21349) if race_gender or emotion else (V4, 13350)
    return System("vlbert", settings, {**paper, "tag_tokens": 0}, seed)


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
RECURRENTS = {name: System(name, RECURRENT, quick=SMOKE) for name in ("stacked-lstm", "bilstm", "cnn-text")}
BASELINES = {  # DisMultiHate, Tables 2 and 3, and two rivals that it lacks
    "tfidf": System("tfidf", {**LINEAR, "max_tokens": 500, "weigh_classes": True}),
    "bert": System("bert", paper={"schedule": "linear"}, paper_seed=1111),
    **RECURRENTS,
    "visualbert": _mmf("visualbert", 5e-5, 64),
    "visualbert-coco": _mmf("visualbert-coco", 5e-5, 64),
    "vilbert": _mmf("vilbert", 1e-5, 32),
    "vilbert-cc": _mmf("vilbert-cc", 1e-5, 32),
    "ernie-vil": _with_entities("ernie-vil"),
    "uniter": _with_entities("uniter"),
    "villa": _with_entities("villa", adversarial_steps=2, adversarial_size=1e-3),
    "vlbert": replace(_vlbert(race_gender=True), quick=SMOKE),
    "fusion": System(  # frozen after `memeutils measure --only fusion`; SigLIP reads the words off the picture too
        "fusion",
        {**LINEAR, **NO_TAGS, "penalty": 4.0, "weigh_classes": True},
        by_dataset={"multioff": {"use_caption": False}},
    ),
}
SYSTEMS = {
    "constant": System("constant"),
    "dismultihate": _dismultihate(),
    "dismultihate-released": System(
        "dismultihate-released",
        {"tag_tokens": 0, "new_layer_rate": 2e-5},  # it sums over 64 tokens, and is unsteady above the paper's rate
        {"all_of_train": True, "choose_epoch": "last"},
        paper_seed=1111,
    ),
    "dismultihate-named": System("dismultihate-named", paper_seed=1111),
    **ABLATIONS,
    **BASELINES,
    **VLBERT_ROWS,
    "ensemble": System("vlbert", members=tuple(VLBERT_ROWS)),
}
BINARY_SYSTEMS = ("constant", "bert", "dismultihate", "dismultihate-released", "dismultihate-no-disentangle")  # 03
TARGET_SYSTEMS = ("constant", "bert", "visualbert", "fusion", *VLBERT_ROWS, "ensemble")  # notebook 04
CASE_STUDY_SYSTEMS = ("dismultihate", "dismultihate-no-disentangle", "dismultihate-named")  # notebook 07


def plan(
    system: str, dataset: str, profile: str = "cpu", seed: int | None = None, overrides: Mapping[str, Any] | None = None
) -> Experiment:
    """The experiment for a system on a named data set. Without a seed it has the authors' under `paper`, else 0."""
    if system not in SYSTEMS:
        raise unknown("system", system, SYSTEMS)
    if seed is not None and not 0 <= seed < 2**32:
        raise UserError(f"The seed cannot be {seed}. Give a whole number from 0 to {2**32 - 1}.")
    row, paper = SYSTEMS[system], profile == "paper"
    layers: list[Mapping[str, Any]] = [TARGET_NAMES.get(dataset.partition("-")[0], {})]
    layers += [CPU_BY_DATASET.get(dataset, {})] if profile == "cpu" else []
    layers += [row.settings, row.quick if profile == "quick" else {}, row.by_dataset.get(dataset, {})]
    layers += [row.paper, PAPER_BY_DATASET.get(dataset, {})] if paper else []
    plain, settings = portable(resolve(profile, *layers)), resolve(profile, *layers, overrides or {})
    changed = {name: value for name, value in portable(settings).items() if value != plain[name]}
    return Experiment(
        system, profile, (row.paper_seed if paper else 0) if seed is None else seed, settings, _slug(changed)
    )


def _slug(changed: Mapping[str, Any]) -> str:
    """A folder name for some overrides: readable where it can be, and never the same for two sets."""
    parts = [
        f"{name}={value if re.fullmatch(r'[a-z0-9._-]{1,20}', str(value).lower()) else digest(value)[:6]}"
        for name, value in sorted(changed.items())
    ]
    slug = ",".join(parts)
    return slug if len(slug) <= 80 else f"{slug[:70]}~{digest(slug)[:8]}"

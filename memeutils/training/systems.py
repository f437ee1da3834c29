"""The table of systems. A system is one row: an architecture and some settings. Nothing branches on its name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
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
VISUALBERT_PAPER = {
    "learning_rate": 5e-5,
    "new_layer_rate": 5e-5,
    "schedule": "linear",
    "warmup_steps": 2000,
    "epochs": 180,
}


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
SYSTEMS = {
    "constant": System("constant"),
    "bert": System("bert", paper={"schedule": "linear"}, paper_seed=1111),
    "dismultihate": System("dismultihate", paper_seed=1111),
    "dismultihate-released": System(
        "dismultihate-released", {"tag_tokens": 0}, {"all_of_train": True, "choose_epoch": "last"}, paper_seed=1111
    ),
    "dismultihate-no-disentangle": System("dismultihate", {"disentangle": False}, paper_seed=1111),
    "visualbert": System("visualbert", {"max_tokens": 128}, VISUALBERT_PAPER),
    **VLBERT_ROWS,
    "ensemble": System("vlbert", members=tuple(VLBERT_ROWS)),
}
BINARY_SYSTEMS = (
    "constant",
    "bert",
    "dismultihate",
    "dismultihate-released",
    "dismultihate-no-disentangle",
)  # notebook 03
TARGET_SYSTEMS = ("constant", "bert", "visualbert", *VLBERT_ROWS, "ensemble")  # notebook 04


def plan(
    system: str, dataset: str, profile: str = "cpu", seed: int | None = None, overrides: Mapping[str, Any] | None = None
) -> Experiment:
    """The experiment for a system on a named data set. Without a seed it has the authors' under `paper`, else 0."""
    if system not in SYSTEMS:
        raise unknown("system", system, SYSTEMS)
    if seed is not None and not 0 <= seed < 2**32:
        raise UserError(f"The seed cannot be {seed}. Give a whole number from 0 to {2**32 - 1}.")
    row, paper = SYSTEMS[system], profile == "paper"
    layers = [row.settings, row.paper, PAPER_BY_DATASET.get(dataset, {})] if paper else [row.settings]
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

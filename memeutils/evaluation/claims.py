"""The papers' claims, each with a verdict computed from stored runs by one rule. `RULE` states it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from memeutils.core.migrations import stored_backends
from memeutils.evaluation import units
from memeutils.evaluation.comparisons import ALPHA, Estimate, Seeds, draws, estimate, holm
from memeutils.evaluation.tables import by_system, comparable, main_metric
from memeutils.evaluation.types import Run

MARGIN, ENOUGH_SEEDS = 0.02, 3
RULE = (
    "A claim is supported if the difference has the claimed sign and its p value, corrected by Holm's method for the "
    "claims tested on that data, is under 0.05. It is contradicted if the same holds with the other sign. "
    "A binary task's F1 also depends on where a model's scores fall around 0.5, so there AUROC must show the same. "
    '"Hardly helps" is supported if the whole interval lies under 2 points, and contradicted if it lies over. '
    "The units capture targets if every seed's beat a permutation test, and do not if every seed uses just one. "
    "Anything else is too close to tell. With under three seeds on either side, a verdict is provisional."
)


class Claim(NamedTuple):
    words: str
    better: str
    worse: str
    paper: str  # the paper's own figure
    metric: str = ""  # empty: the paper's main one for the data
    hardly: bool = False


def _beats(system: str, fhm: str, multioff: str = "") -> Claim:
    figures = [f"{gain} {where}" for gain, where in ((fhm, "AUROC on FHM"), (multioff, "F1 on MultiOFF")) if gain]
    return Claim(f"DisMultiHate beats {system}", "dismultihate", system, "; ".join(figures))


BINARY_CLAIMS = (
    _beats("dismultihate-no-disentangle", "+1.4", "+3.8")._replace(words="disentangling helps"),
    _beats("dismultihate-no-entity", "+14.6", "+2.6")._replace(words="entities help"),
    _beats("dismultihate-no-demo", "+2.0", "+4.1")._replace(words="demographics help"),
    _beats("bert", "+18.1", "+8.2"),
    _beats("stacked-lstm", "", "+18.3"),
    _beats("bilstm", "", "+16.6"),
    _beats("cnn-text", "", "+18.3"),
    _beats("visualbert", "+12.2"),
    _beats("visualbert-coco", "+8.8"),
    _beats("vilbert", "+11.7"),
    _beats("vilbert-cc", "+12.7"),
    _beats("ernie-vil", "+4.1", "+11.5"),
    _beats("uniter", "+4.8", "+6.5"),
    _beats("villa", "+4.3", "+7.3"),
    _beats("vlbert", "+4.0", "+5.7"),
)
TARGET_CLAIMS = (  # the paper gives two decimals of a fraction, so its figures are whole points
    Claim("emotion tags help", "vlbert-w-rg-e", "vlbert-w-rg", "0 micro AUROC on WOAH"),
    Claim("image augmentation hardly helps", "i-vlbert-w-rg", "vlbert-w-rg", "0 micro AUROC on WOAH", hardly=True),
    Claim("text augmentation hardly helps", "t-vlbert-w-rg", "vlbert-w-rg", "-2 micro AUROC on WOAH", hardly=True),
    Claim("both together hardly help", "it-vlbert-w-rg", "vlbert-w-rg", "-2 micro AUROC on WOAH", hardly=True),
    Claim(
        "undersampling helps rare classes", "u-vlbert-w-rg", "vlbert-w-rg", "0 AUROC for disability on WOAH", "rarest"
    ),
    Claim("the ensemble helps", "ensemble", "vlbert-w-rg-e", "+1 micro F1 on WOAH", "f1"),
)
UNITS = "units capture targets"
NOT_RUN = {"fhm": "--dataset fhm", "woah": "--dataset woah"}


def verdict(found: Estimate, corrected_p: float, hardly: bool = False) -> str:
    if hardly:
        return "supported" if found.high < MARGIN else "contradicted" if found.low > MARGIN else "too close to tell"
    return "too close to tell" if corrected_p >= ALPHA else "supported" if found.value > 0 else "contradicted"


def claims_table(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each claim that real runs can test, and one for each that none can."""
    real = [group for group in comparable(runs) if not group[0].record["data"]["generated"]]
    rows = [row for group in real for row in _comparisons(group) + _units(group, runs)]
    for claim in (*BINARY_CLAIMS, Claim(UNITS, "", "", "a few chosen examples"), *TARGET_CLAIMS):
        if not any(row["claim"] == claim.words for row in rows):
            rows.append({"claim": claim.words, "the paper's figure": claim.paper, "verdict": "not tested"})
    for name, option in NOT_RUN.items():
        if not any(group[0].record["data"]["name"] == name for group in real):
            command = f"python run.py {option} --data-dir DIR --profile paper -p systems all -p seeds 0,1,2"
            rows.append(
                {"claim": "any claim on the papers' own data", "data": name, "ours": command, "verdict": "not run"}
            )
    columns = ["claim", "data", "the paper's figure", "ours", "seeds", "stand-ins", "verdict"]
    return pd.DataFrame(rows, columns=columns, dtype=object).fillna("").set_index("claim")


def _plain(group: Sequence[Run]) -> Mapping[str, Seeds]:
    """By system, the runs that share the group's commonest overrides."""
    return {name: runs for name, runs in by_system(group).items() if name == runs[0].experiment.system}


def _row(words: str, paper: str, ours: str, word: str, *sides: Seeds) -> dict[str, Any]:
    first, seeds = sides[0][0], min(map(len, sides))
    parts = [stored_backends(run.record) for side in sides for run in side]
    stand_ins = dict.fromkeys(stage for part in parts for stage, backend in part.items() if backend.stands_in_for)
    folds = ", cross-validated" * bool(first.experiment.settings.folds)
    return {
        "claim": words,
        "data": f"{first.record['data']['name']}, {first.experiment.profile}{folds}, {len(first.ids())} test memes",
        "the paper's figure": paper,
        "ours": ours,
        "seeds": str(seeds),
        "stand-ins": ", ".join(stand_ins) or "none",
        "verdict": word + " (provisional)" * (seeds < ENOUGH_SEEDS),
    }


def _comparisons(group: Sequence[Run]) -> list[dict[str, Any]]:
    systems, first, tested = _plain(group), group[0], []
    usual = main_metric(first)
    rarest = f"auroc_{first.classes[np.argmin(first.record['data']['frequencies'])]}"
    for claim in BINARY_CLAIMS if first.binary else TARGET_CLAIMS:
        if claim.better in systems and claim.worse in systems:
            metric = {"": usual, "rarest": rarest}.get(claim.metric, claim.metric)
            sides = systems[claim.better], systems[claim.worse]
            metrics = [metric, "auroc"] if first.binary and metric == "f1" else [metric]
            tested.append((claim, sides, {key: estimate(*(draws(side, key) for side in sides)) for key in metrics}))
    rows = []
    for (claim, sides, gains), p in zip(tested, holm([_joint_p(gains) for *_, gains in tested]), strict=True):
        ours = "; ".join(_worded(metric, gain) for metric, gain in gains.items())
        rows.append(_row(claim.words, claim.paper, ours, verdict(next(iter(gains.values())), p, claim.hardly), *sides))
    return rows


def _joint_p(gains: Mapping[str, Estimate]) -> float:
    """That every metric shows a difference the same way is as doubtful as the most doubtful of them."""
    same_way = len({gain.value > 0 for gain in gains.values()}) == 1
    return max(gain.p for gain in gains.values()) if same_way else 1.0


def _worded(metric: str, gain: Estimate) -> str:
    name = metric.replace("auroc", "AUROC").replace("f1", "F1").replace("_", " for ")
    return f"{100 * gain.value:+.1f} {name} [{100 * gain.low:+.1f}, {100 * gain.high:+.1f}]"


def _units(group: Sequence[Run], runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Supported if every seed's visual units tell more of the test memes' targets than shuffled targets do."""
    seeds = _plain(group).get("dismultihate", [])
    found = units.information_by_seed(seeds, runs)
    if found.empty:
        return []
    ours = f"{found['bits'].mean():.3f} bits; shuffled targets give up to {found['null, 95th percentile'].mean():.3f}"
    word = (
        "supported"
        if (found["p"] < ALPHA).all()
        else "contradicted"
        if (found["units used"] == 1).all()
        else "too close to tell"
    )
    return [_row(UNITS, "a few chosen examples", ours, word, seeds)]

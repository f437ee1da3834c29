"""The papers' claims, each with a verdict computed from stored runs by one rule. `RULE` states it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from memeutils.core.migrations import stored_backends
from memeutils.evaluation import units
from memeutils.evaluation.comparisons import ALPHA, Estimate, Seeds, difference, holm
from memeutils.evaluation.contrasts import contrast
from memeutils.evaluation.names import data_title, if_old, readable
from memeutils.evaluation.tables import by_system, comparable, main_metric, titles_for
from memeutils.evaluation.types import Run

ENOUGH_SEEDS = 3
RULE = (
    "Each claim's metrics and margin are fixed beforehand, and stand in its row. "
    "A claim is supported if every one of those differences has the claimed sign, with a p value under 0.05 after "
    "Holm's correction for the claims tested on that data. It is contradicted if the same holds with the other sign. "
    "A binary task's F1 also depends on the threshold, so there AUROC must show the same. "
    '"Hardly helps" is supported if every interval lies under the margin, and contradicted if any lies over it. '
    "The units capture targets if every seed's beat a permutation test and the model without the loss, and do not if "
    "every seed uses just one; in cross-validation each fold counts as a seed. Anything else is too close to tell, and "
    "then the data rule out a gain above the interval. That gain is held against the paper's in the same metric: F1 "
    "on MultiOFF if the paper has one, and else AUROC. With under three seeds on either side, a verdict is provisional."
)
AREAS = ("macro_auroc", "auroc")  # the micro AUROC mostly tells harmless memes from the rest, so it hardly moves


class Claim(NamedTuple):
    words: str
    better: str
    worse: str
    paper: str  # the paper's own figure
    metrics: tuple[str, ...] = ()  # that decide. Empty: AUROC, and the paper's main one for the data
    margin: float = 0.0  # if given, the claim is that the gain is less than this
    beside: tuple[str, ...] = ()  # metrics that are only reported
    effects: Mapping[str, float] = {}  # the paper's gain by metric, in points, where it found one


def _beats(system: str, fhm: str, multioff: str = "") -> Claim:
    figures = [f"{gain} {where}" for gain, where in ((fhm, "AUROC on FHM"), (multioff, "F1 on MultiOFF")) if gain]
    effects = {metric: float(gain) for metric, gain in {"auroc": fhm, "f1": multioff}.items() if gain}
    return Claim(f"DisMultiHate beats {system}", "dismultihate", system, "; ".join(figures), effects=effects)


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
    Claim("emotion tags help", "vlbert-w-rg-e", "vlbert-w-rg", "0 micro AUROC on WOAH", AREAS[:1], beside=AREAS[1:]),
    Claim("image augmentation hardly helps", "i-vlbert-w-rg", "vlbert-w-rg", "0 micro AUROC on WOAH", AREAS, 0.02),
    Claim("text augmentation hardly helps", "t-vlbert-w-rg", "vlbert-w-rg", "-2 micro AUROC on WOAH", AREAS, 0.02),
    Claim("both together hardly help", "it-vlbert-w-rg", "vlbert-w-rg", "-2 micro AUROC on WOAH", AREAS, 0.02),
    Claim(
        "undersampling helps rare classes",
        "u-vlbert-w-rg",
        "vlbert-w-rg",
        "0 AUROC for disability on WOAH",
        ("rarest",),
    ),
    Claim("the ensemble helps", "ensemble", "vlbert-w-rg-e", "+1 micro F1 on WOAH", ("f1",), effects={"f1": 1.0}),
)
UNITS, SMALLER = "units capture targets", "and so the paper's"
NOT_RUN = {"fhm": "--dataset fhm", "woah": "--dataset woah"}


def verdict(gains: Sequence[Estimate], corrected_p: float, margin: float) -> str:
    if margin:
        under, over = all(gain.high < margin for gain in gains), any(gain.low > margin for gain in gains)
        return "supported" if under else "contradicted" if over else "too close to tell"
    return "too close to tell" if corrected_p >= ALPHA else "supported" if gains[0].value > 0 else "contradicted"


def tested_claims(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """A row for each test of a claim that real runs allow. Comparisons also have numbers, for the figure."""
    real = [group for group in comparable(runs) if not group[0].record["data"]["generated"]]
    real = [group for group in real if not group[0].experiment.settings.spare_test]  # those are for choosing settings
    return [row for group in real for row in _comparisons(group) + _units(group, runs)]


def claims_table(runs: Sequence[Run]) -> pd.DataFrame:
    """Those rows, and one for each claim that no run can test."""
    rows = tested_claims(runs)
    for claim in (*BINARY_CLAIMS, Claim(UNITS, "", "", "a few chosen examples"), *TARGET_CLAIMS):
        if not any(row["claim"] == claim.words for row in rows):
            rows.append({"claim": claim.words, "the paper's figure": claim.paper, "verdict": "not tested"})
    for name, option in NOT_RUN.items():
        if not any(run.record["data"]["name"] == name and not run.experiment.settings.spare_test for run in runs):
            command = f"python run.py {option} --data-dir DIR --profile paper -p systems all -p seeds 0,1,2"
            rows.append(
                {"claim": "any claim on the papers' own data", "data": name, "ours": command, "verdict": "not run"}
            )
    columns = ["claim", "data", "the paper's figure", "judged by", "ours", "seeds", "sides differ in", "stand-ins"]
    return pd.DataFrame(rows, columns=[*columns, "rules out", "verdict"], dtype=object).fillna("").set_index("claim")


def _plain(group: Sequence[Run]) -> Mapping[str, Seeds]:
    """By system, the runs that share the group's commonest overrides."""
    return {name: runs for name, runs in by_system(group).items() if name == runs[0].experiment.system}


def _row(words: str, paper: str, rule: str, ours: str, word: str, *sides: Seeds) -> dict[str, Any]:
    first, seeds = sides[0][0], min(map(len, sides))
    parts = [stored_backends(run.record) for side in sides for run in side]
    stand_ins = dict.fromkeys(stage for part in parts for stage, backend in part.items() if backend.stands_in_for)
    folds = ", cross-validated" * bool(first.experiment.settings.folds)
    memes = f"{len(first.ids())} test memes{if_old(first)}"
    return {
        "claim": words,
        "title": re.sub(r"(?<=beats ).*", lambda system: readable(system[0]), words),
        "where": data_title(first),
        "data": f"{first.record['data']['name']}, {first.experiment.profile}{folds}, {memes}",
        "the paper's figure": paper,
        "judged by": rule,
        "ours": ours,
        "seeds": str(seeds),
        "sides differ in": contrast(*sides) if len(sides) > 1 else "",
        "stand-ins": ", ".join(stand_ins) or "none",
        "verdict": word + " (provisional)" * (seeds < ENOUGH_SEEDS),
    }


def _comparisons(group: Sequence[Run]) -> list[dict[str, Any]]:
    systems, first, tested = _plain(group), group[0], []
    rarest = f"auroc_{first.classes[np.argmin(first.record['data']['frequencies'])]}"
    for claim in BINARY_CLAIMS if first.binary else TARGET_CLAIMS:
        if claim.better in systems and claim.worse in systems:
            metrics = [rarest if name == "rarest" else name for name in claim.metrics or (main_metric(first), "auroc")]
            sides = systems[claim.better], systems[claim.worse]
            tested.append((claim, sides, {name: difference(*sides, name) for name in metrics}))
    rows, titles = [], titles_for(first) | {rarest: rarest.replace("auroc_", "AUROC for ", 1)}
    for (claim, sides, gains), p in zip(tested, holm([_joint_p(gains) for *_, gains in tested]), strict=True):
        shown = gains | {name: difference(*sides, name) for name in claim.beside}
        ours = "; ".join(
            f"{100 * gain.value:+.1f} {titles[name]} [{100 * gain.low:+.1f}, {100 * gain.high:+.1f}]"
            for name, gain in shown.items()
        )
        bound = f" under {100 * claim.margin:+.0f}" if claim.margin else " over 0"
        rule, word = " and ".join(titles[name] for name in gains) + bound, verdict([*gains.values()], p, claim.margin)
        rows.append(_row(claim.words, claim.paper, rule, ours, word, *sides) | _bound(claim, gains, titles, word))
    return rows


def _bound(claim: Claim, gains: Mapping[str, Estimate], titles: Mapping[str, str], word: str) -> dict[str, Any]:
    """The gain that can be held against the paper's, and what an undecided test still rules out."""
    metric = next((name for name in gains if name in claim.effects), next(iter(gains)))
    (value, low, high), theirs = 100 * np.array(gains[metric][:3]), claim.effects.get(metric, np.nan)
    bound = f"a gain over {high:+.1f} {titles[metric]}" + f", {SMALLER} {theirs:+.1f}" * bool(high < theirs)
    numbers = {"metric": titles[metric], "gain": value, "low": low, "high": high, "theirs": theirs}
    return numbers | {"rules out": bound * bool(word == "too close to tell" and np.isfinite(high))}


def _joint_p(gains: Mapping[str, Estimate]) -> float:
    """That every metric shows a difference the same way is as doubtful as the most doubtful of them."""
    same_way = len({gain.value > 0 for gain in gains.values()}) == 1
    return max(gain.p for gain in gains.values()) if same_way else 1.0


def _units(group: Sequence[Run], runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Even a layer that was never trained tells something of the target, so shuffled targets are not control enough."""
    seeds, without = (_plain(group).get(name, []) for name in ("dismultihate", "dismultihate-no-disentangle"))
    found, control = (units.information_by_seed(side, runs) for side in (seeds, without))
    if found.empty:
        return []
    to_beat = control["AMI"].mean() if len(control) else 0.0
    ours = f"AMI {found['AMI'].mean():.2f}" + f"; without the loss {to_beat:.2f}" * bool(len(control))
    ours += f"; its matching: {', '.join(found['matching'].unique())}" if "matching" in found else ""
    captured, collapsed = ((found["p"] < ALPHA) & (found["AMI"] > to_beat)).all(), (found["units used"] == 1).all()
    word = "supported" if captured else "contradicted" if collapsed else "too close to tell"
    return [_row(UNITS, "a few chosen examples", "AMI over both controls", ours, word, seeds)]

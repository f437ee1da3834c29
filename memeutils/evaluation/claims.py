"""One verdict for each of the papers' claims, from stored runs. `results/claims.csv` lists the claims."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

from memeutils.core.files import shipped
from memeutils.core.options import listed
from memeutils.evaluation import papers, units
from memeutils.evaluation.comparisons import ALPHA, DETECTABLE, FEW_SEEDS, Estimate, Seeds, combined, difference
from memeutils.evaluation.contrasts import contrast
from memeutils.evaluation.grouping import by_system, comparable
from memeutils.evaluation.names import DATA, data_title, encoder_of, titled
from memeutils.evaluation.run import Run
from memeutils.evaluation.tables import BINARY, MULTILABEL, cell

HOLDS, FAILS, UNDECIDED, NOT_TESTED = "holds", "does not hold", "undecided", "not tested"
NARROWLY = "the interval only just clears zero"
METRICS = {
    "auroc": "AUROC",
    "macro_auroc": "macro AUROC",
    "f1": "micro F1",
    "rarest": "rarest class's AUROC",
    "ami": "AMI",
}
RULE = (
    "A claim holds here if the 95 % interval of its gain, over all data sets, lies above zero and reaches its margin. "
    "It does not hold here if the whole interval lies under the margin. Otherwise it is undecided. A claim that "
    "something hardly helps holds if the interval lies under the margin, and does not hold if it lies above it. "
    "A data set counts once, and only if each system that the seed changes has three seeds on it."
)


class Claim(NamedTuple):
    paper: str
    claim: str
    system: str
    control: str
    metric: str
    margin: float  # in points
    expects: str  # "gain" or "no gain"
    main: bool
    paper_says: str  # where the paper's tables give no figure for it


class Comparison(NamedTuple):
    """A claim's two sides on one set of test memes."""

    system: Seeds
    control: Seeds
    gain: Estimate

    @property
    def memes(self) -> int:
        return len(self.system[0].ids())

    @property
    def data(self) -> str:
        return self.system[0].record["data"]["name"]


def claims_table(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each claim, with gains in points. Demo runs, and folds that are for choosing settings, do not count."""
    real = [run for run in runs if not run.record["data"]["generated"] and not run.experiment.settings.spare_test]
    groups = [list(by_system(group).values()) for group in comparable(real)]
    plan = pd.read_csv(shipped("results") / "claims.csv", comment="#", keep_default_na=False)
    rows = []
    for claim in (Claim(**row) for row in plan.to_dict("records")):
        found = [_compare(claim, systems) for systems in groups]
        rows.append(_row(claim, [each for each in found if each]))
    return pd.DataFrame(rows).set_index("claim")


def _disagreement(gains: Sequence[Estimate]) -> float:
    """I², the share of the spread between data sets that chance does not explain."""
    from statsmodels.stats.meta_analysis import combine_effects

    if len(gains) < 2:
        return np.nan
    variances = np.array([_error(gain) for gain in gains]) ** 2
    with np.errstate(all="ignore"):  # gains that are all the same divide by zero
        return max(0.0, float(combine_effects(np.array([gain.value for gain in gains]), variances).i2))


def _error(gain: Estimate) -> float:
    """The standard error that would give a normal interval the width of this t interval."""
    return (gain.high - gain.value) / norm.ppf(1 - ALPHA / 2)


def verdict(gain: Estimate, margin: float, expects: str = "gain") -> str:
    if gain.high < margin:
        return FAILS if expects == "gain" else HOLDS
    if expects == "gain":
        return HOLDS if gain.low > 0 else UNDECIDED
    return FAILS if gain.low > margin else UNDECIDED


def _compare(claim: Claim, systems: Sequence[Seeds]) -> Comparison | None:
    """Of the pairs of sides that share their changed settings: the plainest, and then the one with the most seeds."""
    if systems[0][0].binary == (claim.paper == "VL-BERT+"):
        return None
    whole = [seeds for seeds in systems if not seeds[0].record.get("smoke")]
    sides = [[x for x in whole if x[0].experiment.system == name] for name in (claim.system, claim.control)]
    pairs = [(ours, theirs) for ours, theirs in product(*sides) if _same_changes(ours[0], theirs[0])]
    if not pairs:
        return None
    ours, theirs = min(pairs, key=lambda pair: (len(_changes(*pair[0], *pair[1])), -len(pair[0]) * len(pair[1])))
    if claim.metric == "ami":
        gain = units.ami_difference(ours, theirs)
    elif claim.metric == "rarest":
        rarest = ours[0].classes[np.argmin(ours[0].record["data"]["frequencies"])]
        gain = difference(ours, theirs, f"auroc_{rarest}")
    else:
        gain = difference(ours, theirs, claim.metric)
    return Comparison(ours, theirs, gain) if np.isfinite(gain.value) else None


def _changes(*runs: Run) -> list[str]:
    """Such as `epochs=2`."""
    return sorted({part for run in runs for part in listed(titled(run).title.partition("@")[2])})


def _same_changes(first: Run, second: Run) -> bool:
    ours, theirs = first.experiment, second.experiment
    names = {part.partition("=")[0] for part in _changes(first, second)} - ours.ignored - theirs.ignored
    return all(getattr(ours.settings, name, None) == getattr(theirs.settings, name, None) for name in names)


def _once_each(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Folds and a test split of one data set share memes, so only one counts: if it has an interval, the larger."""

    def merit(each: Comparison) -> tuple[bool, bool, int]:
        return not each.gain.why, each.system[0].experiment.profile == "paper", each.memes

    best = {}
    for each in sorted(comparisons, key=merit):
        best[each.data.removesuffix("-binary").removesuffix("-targets").replace("woah", "fhm")] = each
    return [best[name] for name in sorted(best)]


def _row(claim: Claim, comparisons: Sequence[Comparison]) -> dict[str, Any]:
    shown = _once_each(comparisons)
    counted = [each for each in shown if not each.gain.why]
    disagreement = _disagreement([each.gain for each in counted])
    gain, word, reason = Estimate(np.nan), NOT_TESTED, "no stored runs compare these systems"
    if counted:
        gain = combined([each.gain for each in counted], [each.memes for each in counted])
        word = verdict(gain, claim.margin / 100, claim.expects)
        reason = _reason(claim, gain, word, sum(each.memes for each in counted))
    elif shown:
        gain = max(shown, key=lambda each: each.memes).gain
        word = FEW_SEEDS if gain.why == FEW_SEEDS else NOT_TESTED
        reason = "a verdict needs three seeds" if gain.why == FEW_SEEDS else gain.why
    like_the_paper = [each for each in counted if _papers_metric(claim, each) == claim.metric]
    runs = [run for each in shown for run in (*each.system, *each.control)]
    return {
        "claim": claim.claim,
        "paper": claim.paper,
        "main": claim.main,
        "verdict": word,
        "reason": reason,
        "tests the paper's": "result" if counted and len(like_the_paper) == len(counted) else "idea",
        "metric": METRICS[claim.metric],
        "margin": claim.margin,
        "gain": 100 * gain.value,
        "low": 100 * gain.low,
        "high": 100 * gain.high,
        "all data sets": cell(gain._asdict(), "+"),
        "each data set": "; ".join(f"{_where(each)}: {cell(each.gain._asdict(), '+')}" for each in shown),
        "I²": "" if np.isnan(disagreement) else f"{100 * disagreement:.0f} %",
        "the paper's figure": _papers_figures(claim),
        "against that figure": "; ".join(filter(None, (_against_the_paper(claim, each) for each in comparisons))),
        "encoder": "; ".join(sorted({encoder_of(run) for run in runs} - {""})),
        "sides differ in": " | ".join(dict.fromkeys(contrast(each.system, each.control) for each in shown)),
    }


def _where(comparison: Comparison) -> str:
    return ", ".join([data_title(comparison.system[0]), *_changes(comparison.system[0], comparison.control[0])])


def _reason(claim: Claim, gain: Estimate, word: str, memes: int) -> str:
    margin = claim.margin / 100
    if word == UNDECIDED:
        # The interval has to clear zero or the margin, and it narrows with the square root of the number of memes.
        distance = max(gain.value, margin - gain.value) if claim.expects == "gain" else abs(gain.value - margin)
        needed = memes * (DETECTABLE * _error(gain) / max(distance, 1e-4)) ** 2
        return f"about {float(f'{needed:.2g}'):,.0f} test memes would decide it"
    if gain.high < 0:
        return "the gain is negative"
    if gain.high < margin:
        return f"the gain is under the margin of {claim.margin:g}"
    if word == FAILS:
        return f"the gain is over the margin of {claim.margin:g}"
    return NARROWLY if gain.low < 0.001 else "the gain is above zero"


def _metric_on(claim: Claim, data: str) -> str:
    """The metric in which the paper reports this claim on a data set, or nothing if it has no such figure."""
    metric = "f1" if data == "multioff" or claim.metric == "f1" else "auroc"
    scores = papers.SCORES.get(data, {})
    known = all(metric in scores.get(name, {}) for name in (claim.system, claim.control))
    return metric if known and claim.metric not in ("ami", "rarest") else ""


def _papers_metric(claim: Claim, comparison: Comparison) -> str:
    """The papers' figures are for one fixed split, so folds have none."""
    return "" if comparison.system[0].experiment.settings.folds else _metric_on(claim, comparison.data)


def _papers_gain(claim: Claim, data: str) -> tuple[float, str]:
    """In points, and the title of its metric."""
    metric, scores = _metric_on(claim, data), papers.SCORES[data]
    titles = MULTILABEL if data == "woah" else BINARY
    return scores[claim.system][metric] - scores[claim.control][metric], titles[metric]


def _papers_figures(claim: Claim) -> str:
    figures = []
    for data in (data for data in papers.SCORES if _metric_on(claim, data)):
        gain, title = _papers_gain(claim, data)
        figures.append(f"{gain:+.1f} {title} on {DATA[data]}" if gain else f"no change in {title} on {DATA[data]}")
    return "; ".join(figures) or claim.paper_says


def _against_the_paper(claim: Claim, comparison: Comparison) -> str:
    """Our gain is held against the paper's only on the same test memes and in the same metric."""
    metric = _papers_metric(claim, comparison)
    if not metric:
        return ""
    ours = difference(comparison.system, comparison.control, metric)
    theirs, title = _papers_gain(claim, comparison.data)
    text = f"{_where(comparison)}: {cell(ours._asdict(), '+')} {title}"
    if ours.why:
        return text
    if 100 * ours.low <= theirs <= 100 * ours.high:
        return f"{text}, which is compatible with the paper's {theirs:+.1f}"
    return f"{text}, which is {'less' if 100 * ours.high < theirs else 'more'} than the paper's {theirs:+.1f}"

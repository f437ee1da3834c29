"""One verdict for each of the papers' claims, from stored runs. `results/claims.csv` lists the claims."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

from memeutils.core.files import shipped
from memeutils.evaluation import papers
from memeutils.evaluation.comparisons import (
    ALPHA,
    DETECTABLE,
    FEW_SEEDS,
    Estimate,
    Seeds,
    combined,
    difference,
    what_differs,
)
from memeutils.evaluation.grouping import by_system, comparable, follows_plan, planned_settings
from memeutils.evaluation.latents import ami_difference
from memeutils.evaluation.names import BINARY, DATA, MULTILABEL, changed_settings, data_title, encoder_of
from memeutils.evaluation.run import Run
from memeutils.evaluation.tables import cell

HOLDS = "holds"
FAILS = "does not hold"
UNDECIDED = "undecided"
NOT_TESTED = "not tested"
NARROWLY = "the interval only just clears zero"
METRICS = {
    "auroc": "AUROC",
    "macro_auroc": "macro AUROC",
    "f1": "micro F1",
    "rarest": "rarest class's AUROC",
    "ami": "AMI",
}
RULE = (
    "A verdict rests on the 95 % interval of the claim's gain over all data sets. The claim holds if the interval's "
    "lower end is above zero, and its upper end reaches the margin. It does not hold if the upper end is under the "
    "margin. Otherwise it is undecided. For a claim that something hardly helps, it is the other way round: that holds "
    "if the whole interval lies under the margin, and does not hold if the whole interval lies above it. A data set "
    "counts only if both models were trained on it with three random seeds. One run is enough for a model whose "
    "training is not random."
)


class Claim(NamedTuple):
    """A row of `results/claims.csv`."""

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

    @property
    def title(self) -> str:
        """The data set, with any changed settings."""
        return ", ".join([data_title(self.system[0]), *_changes(self.system[0], self.control[0])])


def claims_table(runs: Sequence[Run]) -> pd.DataFrame:
    """Give each claim a row, with gains in points. No score decides which runs are compared.

    Demo runs, folds that are for choosing settings, and models that were trained on other data do not count.
    """
    real = [run for run in runs if not run.record["data"]["generated"] and not run.experiment.settings.spare_test]
    trained_here = [run for run in real if "trained_on_data" not in run.record]
    groups = [list(by_system(group).values()) for group in comparable(trained_here)]
    claims = pd.read_csv(shipped("results") / "claims.csv", comment="#", keep_default_na=False)
    rows = []
    for fields in claims.to_dict("records"):
        claim = Claim(**fields)
        comparisons = [_compare(claim, systems) for systems in groups]
        rows.append(_row(claim, [comparison for comparison in comparisons if comparison]))
    return pd.DataFrame(rows).set_index("claim")


def verdict(gain: Estimate, margin: float, expects: str = "gain") -> str:
    """Apply `RULE`."""
    if gain.high < margin:
        return FAILS if expects == "gain" else HOLDS
    if expects == "gain":
        return HOLDS if gain.low > 0 else UNDECIDED
    return FAILS if gain.low > margin else UNDECIDED


# Choosing the runs that test a claim


def _compare(claim: Claim, systems: Sequence[Seeds]) -> Comparison | None:
    """Compare a claim's two sides among the systems of one data set, if both are there."""
    needs_binary_task = claim.paper != "VL-BERT+"
    if systems[0][0].binary != needs_binary_task:
        return None
    versions = [seeds for seeds in systems if seeds[0].experiment.system == claim.system]
    controls = [seeds for seeds in systems if seeds[0].experiment.system == claim.control]
    pairs = [(system, control) for system, control in product(versions, controls) if _is_fair(system[0], control[0])]
    if not pairs:
        return None

    system, control = min(pairs, key=_preference)
    if claim.metric == "ami":
        gain = ami_difference(system, control)
    elif claim.metric == "rarest":
        rarest = system[0].classes[np.argmin(system[0].record["data"]["frequencies"])]
        gain = difference(system, control, f"auroc_{rarest}")
    else:
        gain = difference(system, control, claim.metric)
    return Comparison(system, control, gain) if np.isfinite(gain.value) else None


def _is_fair(first: Run, second: Run) -> bool:
    """Say whether two runs agree on each setting that both read, and that was changed or that the plan gives both."""
    names = {change.partition("=")[0] for change in _changes(first, second)}
    names |= planned_settings(first).keys() & planned_settings(second).keys()
    ours, theirs = first.experiment, second.experiment
    read_by_both = names - ours.ignored - theirs.ignored
    return all(getattr(ours.settings, name, None) == getattr(theirs.settings, name, None) for name in read_by_both)


def _changes(first: Run, second: Run) -> list[str]:
    """List the settings that either run changed, such as `epochs=2`. Two runs that follow the plan have none."""
    if follows_plan(first) and follows_plan(second):
        return []
    return sorted({*changed_settings(first), *changed_settings(second)})


def _preference(pair: tuple[Seeds, Seeds]) -> tuple[bool, int, int]:
    """Rank a pair of sides: the plan's comes first, then those with fewer changes, then those with more seeds."""
    system, control = pair
    as_planned = follows_plan(system[0]) and follows_plan(control[0])
    return not as_planned, len(_changes(system[0], control[0])), -len(system) * len(control)


def _one_for_each_data_set(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Keep one comparison for each set of memes, since a data set's folds, test split and variants all share memes."""

    def merit(comparison: Comparison) -> tuple[bool, bool, int]:
        has_interval = not comparison.gain.why
        return has_interval, comparison.system[0].experiment.profile == "paper", comparison.memes

    best = {}
    for comparison in sorted(comparisons, key=merit):
        source = re.sub("(-official)?(-targets)?(-binary)?$", "", comparison.data).replace("woah", "fhm")
        best[source] = comparison
    return [best[source] for source in sorted(best)]


# A claim's row


def _row(claim: Claim, comparisons: Sequence[Comparison]) -> dict[str, Any]:
    shown = _one_for_each_data_set(comparisons)
    counted = [each for each in shown if not each.gain.why]
    if counted:
        gain = combined([each.gain for each in counted], [each.memes for each in counted])
        outcome = verdict(gain, claim.margin / 100, claim.expects)
        reason = _reason(claim, gain, outcome, sum(each.memes for each in counted))
    elif shown:
        gain = max(shown, key=lambda each: each.memes).gain
        outcome = FEW_SEEDS if gain.why == FEW_SEEDS else NOT_TESTED
        reason = "a verdict needs three seeds" if gain.why == FEW_SEEDS else gain.why
    else:
        gain = Estimate(np.nan)
        outcome = NOT_TESTED
        reason = "no stored runs compare these systems"

    tests_the_result = bool(counted) and all(_papers_metric_for(claim, each) == claim.metric for each in counted)
    against_the_paper = [_against_the_paper(claim, each) for each in comparisons if _papers_metric_for(claim, each)]
    encoders = {encoder_of(run) for each in shown for run in (*each.system, *each.control)}
    return {
        "claim": claim.claim,
        "paper": claim.paper,
        "main": claim.main,
        "verdict": outcome,
        "reason": reason,
        "tests the paper's": "result" if tests_the_result else "idea",
        "metric": METRICS[claim.metric],
        "margin": claim.margin,
        "gain": 100 * gain.value,
        "low": 100 * gain.low,
        "high": 100 * gain.high,
        "all data sets": _signed(gain),
        "each data set": "; ".join(f"{each.title}: {_signed(each.gain)}" for each in shown),
        "I²": _heterogeneity([each.gain for each in counted]),
        "the paper's figure": _papers_figures(claim),
        "against that figure": "; ".join(against_the_paper),
        "encoder": "; ".join(sorted(encoders - {""})),
        "sides differ in": " | ".join(dict.fromkeys(what_differs(each.system, each.control) for each in shown)),
    }


def _signed(gain: Estimate) -> str:
    return cell(gain._asdict(), "+")


def _reason(claim: Claim, gain: Estimate, outcome: str, memes: int) -> str:
    margin = claim.margin / 100
    if outcome == UNDECIDED:
        # The interval has to clear zero or the margin, and it narrows with the square root of the number of memes.
        distance = max(gain.value, margin - gain.value) if claim.expects == "gain" else abs(gain.value - margin)
        needed = memes * (DETECTABLE * _normal_error(gain) / max(distance, 1e-4)) ** 2
        rounded = float(f"{needed:.2g}")
        return f"about {rounded:,.0f} test memes in all would decide it"
    if gain.high < 0:
        return "the gain is negative"
    if gain.high < margin:
        return f"the gain is under the margin of {claim.margin:g}"
    if outcome == FAILS:
        return f"the gain is over the margin of {claim.margin:g}"
    return NARROWLY if gain.low < 0.001 else "the gain is above zero"


def _heterogeneity(gains: Sequence[Estimate]) -> str:
    """Give I², which is the share of the spread between data sets that chance does not explain."""
    if len(gains) < 2:
        return ""
    from statsmodels.stats.meta_analysis import combine_effects  # statsmodels is slow to import.

    values = np.array([gain.value for gain in gains])
    variances = np.array([_normal_error(gain) for gain in gains]) ** 2
    with np.errstate(all="ignore"):  # Gains that are all the same divide by zero.
        share = max(0.0, float(combine_effects(values, variances).i2))
    return f"{100 * share:.0f} %"


def _normal_error(gain: Estimate) -> float:
    """Return the standard error that would give a normal interval the width of this t interval."""
    return (gain.high - gain.value) / norm.ppf(1 - ALPHA / 2)


# The papers' own figures


def _papers_metric(claim: Claim, data: str) -> str:
    """Name the metric in which the paper reports a claim on a data set. The name is empty if it has no such figure."""
    if claim.metric in ("ami", "rarest"):
        return ""
    metric = "f1" if data == "multioff" or claim.metric == "f1" else "auroc"
    scores = papers.SCORES.get(data, {})
    has_both_sides = metric in scores.get(claim.system, {}) and metric in scores.get(claim.control, {})
    return metric if has_both_sides else ""


def _papers_metric_for(claim: Claim, comparison: Comparison) -> str:
    """Name that metric for a comparison. The papers' figures are for one fixed split, so folds have none."""
    return "" if comparison.system[0].experiment.settings.folds else _papers_metric(claim, comparison.data)


def _papers_gain(claim: Claim, data: str) -> tuple[float, str]:
    """Return the paper's gain in points, and the title of its metric."""
    metric = _papers_metric(claim, data)
    scores = papers.SCORES[data]
    titles = MULTILABEL if data == "woah" else BINARY
    return scores[claim.system][metric] - scores[claim.control][metric], titles[metric]


def _papers_figures(claim: Claim) -> str:
    figures = []
    for data in papers.SCORES:
        if _papers_metric(claim, data):
            gain, title = _papers_gain(claim, data)
            amount = f"{gain:+.1f}" if gain else "no change in"
            figures.append(f"{amount} {title} on {DATA[data]}")
    return "; ".join(figures) or claim.paper_says


def _against_the_paper(claim: Claim, comparison: Comparison) -> str:
    """Set our gain beside the paper's, on the same test memes and in the same metric."""
    ours = difference(comparison.system, comparison.control, _papers_metric_for(claim, comparison))
    theirs, title = _papers_gain(claim, comparison.data)
    text = f"{comparison.title}: {_signed(ours)} {title}"
    if ours.why:
        return text
    if 100 * ours.high < theirs:
        relation = "less than"
    elif 100 * ours.low > theirs:
        relation = "more than"
    else:
        relation = "compatible with"
    return f"{text}, which is {relation} the paper's {theirs:+.1f}"

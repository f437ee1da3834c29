"""Each claim's verdict, and which runs it rests on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import fake_run
from made_up_runs import system
from sklearn.metrics import adjusted_mutual_info_score as ami

from memeutils.core.files import shipped
from memeutils.evaluation import claims_table, load_runs, pool_folds
from memeutils.evaluation.claims import verdict
from memeutils.evaluation.comparisons import Estimate, difference
from memeutils.evaluation.grouping import follows_plan, unmodified
from memeutils.evaluation.latents import information_by_seed
from memeutils.training.plan import plan


def on(data, runs):
    for run in runs:
        run.record["data"] |= {"name": data, "fingerprint": data}
    return runs


def test_each_verdict_follows_from_the_runs():
    strengths = {"dismultihate": 1.5, "bert": 0.0, "uniter": 4.0, "dismultihate-no-disentangle": 1.5}
    runs = [run for name, strength in strengths.items() for run in system(name, strength)]
    table = claims_table(runs + system("villa", 0.0, [0]))
    rivals = table.loc[[f"DisMultiHate beats {name}" for name in ("text alone", "UNITER", "VILLA", "ViLBERT")]]
    assert list(rivals["verdict"]) == ["holds", "does not hold", "too few seeds", "not tested"]
    assert rivals["gain"].iloc[2] > 20 and np.isnan(rivals["low"].iloc[2]) and table.index.is_unique
    undecided = table.loc["Disentangling helps"]
    assert undecided["verdict"] == "undecided" and int(undecided["reason"].split()[1].replace(",", "")) > 200
    for run in runs:
        run.record["data"]["generated"] = True
    assert set(claims_table(runs)["verdict"]) == {"not tested"}


@pytest.mark.parametrize(
    ("low", "high", "helps", "hardly_helps"),
    [
        (-3, -1, "does not hold", "holds"),
        (0.2, 0.8, "does not hold", "holds"),
        (-1, 2, "undecided", "undecided"),
        (0.5, 2, "holds", "undecided"),
        (2, 3, "holds", "does not hold"),
    ],
)
def test_the_margin_decides(low, high, helps, hardly_helps):
    gain = Estimate((low + high) / 2, low, high)
    assert (verdict(gain, 1), verdict(gain, 1, "no gain")) == (helps, hardly_helps)


def test_a_claim_is_estimated_over_data_sets_and_each_sets_memes_count_once():
    first = on("harmeme", system("dismultihate", 1.5) + system("bert", 1.0))
    second = on("multi3hate", system("dismultihate", 3.0) + system("bert", 0.0))
    again = on("harmeme-targets-binary", system("dismultihate", 1.5) + system("bert", 1.0))
    a, b, both, repeated = (
        claims_table(runs).loc["DisMultiHate beats text alone"]
        for runs in (first, second, first + second, first + second + again)
    )
    assert both["gain"] == pytest.approx((a["gain"] + b["gain"]) / 2) and both["low"] == repeated["low"]
    assert both["high"] - both["low"] < max(x["high"] - x["low"] for x in (a, b))
    assert a["I²"] == "" and int(both["I²"].removesuffix(" %")) > 80


def test_only_the_papers_own_data_and_metric_are_held_against_its_figure():
    rows = {}
    for data in ("harmeme", "multioff", "fhm"):
        runs = system("dismultihate", 1.5, shared=0.5) + system("bert", 1.5, shared=0.5)
        rows[data] = claims_table(on(data, runs)).loc["DisMultiHate beats text alone"]
    assert [row["tests the paper's"] for row in rows.values()] == ["idea", "idea", "result"]
    assert rows["harmeme"]["against that figure"] == "" and "weighted F1" in rows["multioff"]["against that figure"]
    assert rows["fhm"]["against that figure"].endswith("AUROC, which is less than the paper's +18.1")


def test_a_claim_compares_only_sides_with_the_same_changed_settings():
    def side(name, strength, **settings):
        runs = system(name, strength)
        return [replace(run, experiment=plan(name, "multioff", "cpu", seed, settings)) for seed, run in enumerate(runs)]

    ours, claim = side("dismultihate", 2, epochs=9), "DisMultiHate beats text alone"
    assert claims_table(ours + side("bert", 0)).loc[claim, "verdict"] == "not tested"
    assert "epochs=9" in claims_table(ours + side("bert", 0, epochs=9)).loc[claim, "each data set"]


def with_latents(name, dimensions, targets):
    runs = system(name, 1.0)
    for run in runs:
        run.record["data"]["targets"] = {str(meme): [f"group {target}"] for meme, target in enumerate(targets)}
        run.arrays["visual_latent"] = np.tile(np.eye(4)[dimensions], (2, 1))
    return runs


@pytest.mark.parametrize(
    ("follows", "common", "expected"), [(1.0, 4, "holds"), (0.3, 4, "does not hold"), (0.3, 1, "not tested")]
)
@pytest.mark.slow
def test_latent_dimensions_are_judged_against_the_model_without_the_loss(follows, common, expected):
    rng = np.random.default_rng(0)
    targets = np.append(np.arange(195) % common, [3] * 5)
    ours, control = (np.where(rng.random(200) < share, targets, rng.integers(0, 4, 200)) for share in (follows, 0.7))
    runs = with_latents("dismultihate", ours, targets) + with_latents("dismultihate-no-disentangle", control, targets)
    row = claims_table(runs).loc["Latent dimensions capture targets"]
    assert row["verdict"] == expected
    assert row["gain"] == pytest.approx(100 * (ami(targets, ours) - ami(targets, control)))


def test_latent_dimensions_are_judged_in_each_fold_since_each_model_numbers_its_own():
    folds, memes = [], np.arange(60)
    for fold in (1, 2):
        run = fake_run(memes % 2, np.full(60, 0.5), system="dismultihate")
        run.predictions["id"] += f"-{fold}"
        run.record["data"]["targets"] = {f"{meme}-{part}": [f"group {part}"] for meme in memes for part in (1, 2)}
        run.arrays["visual_latent"] = np.tile(np.eye(3)[fold], (120, 1))  # collapsed, but onto a unit of its own
        folds.append(replace(run, experiment=plan("dismultihate", "multioff", "cpu", 0, {"folds": 2, "fold": fold})))
    pooled = pool_folds(folds)
    assert information_by_seed(pooled)["units used"].tolist() == [1, 1]


@pytest.mark.slow
def test_hardly_helping_is_contradicted_by_a_rare_class_that_micro_auroc_hides():
    classes, labels = ("none", "a", "b"), np.repeat([0, 1, 2], [1500, 480, 20])
    knows = 0.05 + np.eye(3)[labels] * [0.9, 0.9, 0.01]
    blind = np.column_stack([knows[:, :2], np.random.default_rng(0).random(len(labels)) / 20])
    runs = [
        fake_run([classes[n] for n in labels], x, classes, name, seed=seed)
        for name, x in {"t-vlbert-w-rg": knows, "vlbert-w-rg": blind}.items()
        for seed in range(3)
    ]
    row = claims_table(runs).loc["Extra texts hardly help"]
    assert difference(runs[:3], runs[3:], "auroc").high < 0.02 and row["verdict"] == "does not hold"


def planned(name, data, strength, **settings):
    """Make up a system's seeds, named as training would name them."""
    runs = on(data, system(name, strength))
    return [replace(run, experiment=plan(name, data, "cpu", seed, settings)) for seed, run in enumerate(runs)]


def test_the_plans_settings_do_not_count_as_changes_and_are_preferred_to_the_defaults():
    claim = "DisMultiHate beats a linear model on frozen features"
    ours, default = planned("dismultihate", "multioff", 1), planned("fusion", "multioff", -2)
    as_planned = planned("fusion", "multioff", 4, use_caption=False)
    assert as_planned[0].experiment.name == "fusion@use_caption=False"
    assert claims_table(ours + default).loc[claim, "verdict"] == "holds"
    row = claims_table(ours + default + as_planned).loc[claim]
    assert row["verdict"] == "does not hold" and row["each data set"].startswith("MultiOFF: ")
    assert unmodified(default + as_planned)["fusion"] == as_planned and unmodified(default)["fusion"] == default

    elsewhere = planned("dismultihate", "harmeme", 1) + planned("fusion", "harmeme", 4, use_caption=False)
    assert claims_table(elsewhere).loc[claim, "verdict"] == "not tested" and "fusion" not in unmodified(elsewhere)


def test_a_planned_run_is_not_compared_with_a_control_that_lacks_the_plans_setting():
    ours = planned("dismultihate", "multi3hate", 3, units=15)
    for settings, expected in (({"units": 15}, "holds"), ({}, "not tested"), ({"units": 8}, "not tested")):
        control = planned("dismultihate-no-disentangle", "multi3hate", 0, **settings)
        assert claims_table(ours + control).loc["Disentangling helps", "verdict"] == expected


def test_only_exactly_the_plans_settings_follow_the_plan():
    both = {"choose_epoch": "last", "quiet_tags": 0}
    cases = [("vlbert-w", both), ("bert", both), ("vlbert-w", {"quiet_tags": 0}), ("vlbert-w", both | {"epochs": 9})]
    runs = [planned(name, "multi3hate-targets", 1, **settings)[0] for name, settings in cases]
    assert [follows_plan(run) for run in runs] == [True, True, False, False]


@pytest.mark.slow
def test_every_published_run_has_the_plans_settings_except_the_best_candidate_on_harm_cs_folds():
    candidates = pd.read_csv(shipped("results") / "candidates" / "compare.csv", index_col="system")
    best = candidates["AUROC"].str.split().str[0].astype(float).idxmax()
    others = [run for run in load_runs(shipped("results")) if not follows_plan(run)]
    assert {(run.record["data"]["name"], run.experiment.name) for run in others} == {("harmeme", best)}

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import fake_run
from scipy.stats import ttest_ind
from sklearn.metrics import adjusted_mutual_info_score as ami
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests

from memeutils import UserError
from memeutils.data.splits import fold_of
from memeutils.evaluation.claims import claims_table, verdict
from memeutils.evaluation.comparisons import Estimate, difference, differences, draws, estimate, mean_score
from memeutils.evaluation.export import export_table
from memeutils.evaluation.grouping import pool_folds
from memeutils.evaluation.simulation import simulate, true_auroc
from memeutils.evaluation.tables import seed_table, split_counts
from memeutils.evaluation.units import information_by_seed
from memeutils.training.plan import plan

GOLD = np.arange(200) % 2


def system(name, strength, seeds=(0, 1, 2), shared=0.0):
    """`shared` is the part of its noise that every system has."""
    common, rng = np.random.default_rng(1).normal(size=200), np.random.default_rng(list(name.encode()))
    noises = [shared * common + (1 - shared) * rng.normal(size=200) for _ in seeds]
    scores = [1 / (1 + np.exp(-(strength * (GOLD - 0.5) + noise))) for noise in noises]
    return [fake_run(GOLD, values, system=name, seed=seed) for seed, values in zip(seeds, scores, strict=True)]


def test_intervals_and_verdicts_keep_their_error_rates():
    rng = np.random.default_rng(0)
    gold = rng.random(100_000) < 0.4
    assert roc_auc_score(gold, 0.7 * gold + rng.normal(size=len(gold))) == pytest.approx(true_auroc(0.7), abs=0.005)
    *covered, wrongly_holds, wrongly_fails, different, with_one_seed = simulate(trials=200, seed=7)["%"]
    assert all(90 <= share < 100 for share in covered)  # a share of 200 trials has a standard error of 1.5 points
    assert wrongly_holds <= 5 and wrongly_fails <= 5 and 1 <= different <= 10 < with_one_seed


def test_it_is_obuchowski_and_rockettes_variance_with_hilliss_degrees_of_freedom():
    rng = np.random.default_rng(0)
    gains = rng.normal(size=500) + rng.normal(size=(4, 500))
    covariance = np.cov(gains[:, 1:], ddof=0)[np.triu_indices(4, 1)].mean()
    between = gains[:, 0].var(ddof=1) / 4
    found = estimate(gains, np.zeros_like(gains), paired=True)
    assert found.error**2 == pytest.approx(between + covariance)
    assert found.freedom == pytest.approx(3 * (1 + covariance / between) ** 2)


def test_where_only_the_seeds_differ_it_is_welchs_test():
    a, b = np.array([0.71, 0.74, 0.78]), np.array([0.66, 0.67, 0.71, 0.70])
    assert estimate(*(np.tile(x[:, None], 50) for x in (a, b))).p == pytest.approx(
        ttest_ind(a, b, equal_var=False).pvalue
    )


def test_pairing_finds_a_difference_that_two_overlapping_intervals_hide():
    better, worse = system("a", 1.2, shared=0.95), system("b", 1.0, shared=0.95)
    assert mean_score(better, "auroc")["low"] < mean_score(worse, "auroc")["value"]
    assert difference(better, worse, "auroc").p < 0.001
    assert difference(better, better, "auroc").why == "same in every resample"


def test_copies_of_a_meme_do_not_narrow_the_interval():
    [a], [b] = system("a", 1.0, [0]), system("b", 0.5, [0])
    groups = [[str(i + 200 * copy) for copy in range(4)] for i in range(200)]
    copied = [
        [[fake_run(np.tile(GOLD, 4), np.tile(run.scores()[:, 1], 4), duplicates=known)] for run in (a, b)]
        for known in (groups, ())
    ]
    plain, grouped, ungrouped = (estimate(draws(x, "auroc"), draws(y, "auroc")).error for x, y in ([[a], [b]], *copied))
    assert grouped == pytest.approx(plain, rel=0.1) and ungrouped == pytest.approx(plain / 2, rel=0.1)


def test_p_values_are_corrected_and_other_memes_are_refused():
    pairs = {
        name: (system(name, strength), system("base", 0.5)) for name, strength in {"a": 1.2, "b": 0.6, "c": 0.5}.items()
    }
    table = differences(pairs, "auroc")
    assert table["corrected p"].min() == pytest.approx(3 * table["p"].min())
    assert table["corrected p"].to_numpy() == pytest.approx(multipletests(table["p"], method="holm")[1])
    with pytest.raises(UserError, match="other memes"):
        difference(system("a", 1), [fake_run([0, 1], [0.2, 0.8])], "auroc")


def test_folds_test_every_meme_once_keep_duplicates_together_and_share_out_the_classes(demo):
    ids = [meme.id for meme in demo.memes]
    data = replace(demo, duplicates=tuple(zip(ids[:20], ids[-20:], strict=True)))
    folds = [fold_of(data, 5, fold) for fold in range(1, 6)]
    assert sorted(meme.id for fold in folds for meme in fold.splits["test"]) == sorted(ids)
    for fold in folds:
        home = {meme.id: split for split, memes in fold.splits.items() for meme in memes}
        assert len(home) == len(fold.memes) == 99 and all(home[a] == home[b] for a, b in data.duplicates)
        assert 5 <= fold.label_counts("test")["teasing"] <= 8


def test_the_table_of_seeds_has_their_mean_and_spread():
    runs = system("a", 1.0, seeds=(0, 1, 2))
    each = [100 * roc_auc_score(GOLD, run.scores()[:, 1]) for run in runs]
    text = seed_table(runs).loc["a", "AUROC"]
    assert text.startswith(f"{np.mean(each):.1f} [") and text.endswith(f"± {np.std(each, ddof=1):.1f}")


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
def test_latent_dimensions_are_judged_against_the_model_without_the_loss(follows, common, expected):
    rng = np.random.default_rng(0)
    targets = np.append(np.arange(195) % common, [3] * 5)
    ours, control = (np.where(rng.random(200) < share, targets, rng.integers(0, 4, 200)) for share in (follows, 0.7))
    runs = with_latents("dismultihate", ours, targets) + with_latents("dismultihate-no-disentangle", control, targets)
    row = claims_table(runs).loc["Latent dimensions capture targets"]
    assert row["verdict"] == expected
    assert row["gain"] == pytest.approx(100 * (ami(targets, ours) - ami(targets, control)))


def test_a_stored_run_gives_its_data_sets_counts():
    run = fake_run([0, 0, 1], [0.1, 0.2, 0.3])
    run.record["data"]["memes"] = {"train": 10, "val": 3, "test": 3}
    assert split_counts(run).to_numpy().tolist() == [[10, 6, 4], [3, 2, 1], [3, 2, 1]]


def test_text_stays_text_in_exported_tables(tmp_path):
    table = pd.DataFrame({"=name": ["<b>$x$ | a_b & 5%", "[a](b)"], "lead": [-1.5, np.nan]}, index=["@id", "\\end"])
    export_table(table, tmp_path / "a.b")
    assert (tmp_path / "a.b.csv").read_text().splitlines()[:2] == [",'=name,lead", "'@id,<b>$x$ | a_b & 5%,-1.5"]
    assert r"\<b\>\$x\$ \| a\_b \& 5%" in (markdown := (tmp_path / "a.b.md").read_text()) and r"[a\](b)" in markdown
    assert (
        r"\$x\$ \textbar{} a\_b \& 5\%" in (latex := (tmp_path / "a.b.tex").read_text())
        and "textbackslash{}end" in latex
    )


def test_units_are_judged_in_each_fold_since_each_model_numbers_its_own():
    folds, memes = [], np.arange(60)
    for fold in (1, 2):
        run = fake_run(memes % 2, np.full(60, 0.5), system="dismultihate")
        run.predictions["id"] += f"-{fold}"
        run.record["data"]["targets"] = {f"{meme}-{part}": [f"group {part}"] for meme in memes for part in (1, 2)}
        run.arrays["visual_latent"] = np.tile(np.eye(3)[fold], (120, 1))  # collapsed, but onto a unit of its own
        folds.append(replace(run, experiment=plan("dismultihate", "multioff", "cpu", 0, {"folds": 2, "fold": fold})))
    pooled = pool_folds(folds)
    assert information_by_seed(pooled, [])["units used"].tolist() == [1, 1]

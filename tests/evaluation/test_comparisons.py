"""Differences between systems, with intervals that count both the memes and the seeds."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import fake_run
from made_up_runs import GOLD, system
from scipy.stats import ttest_ind, ttest_rel
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests

from memeutils import UserError
from memeutils.data.splits import fold_of
from memeutils.evaluation import differences, seed_table, simulate
from memeutils.evaluation.comparisons import difference, draws, estimate, mean_score
from memeutils.evaluation.simulation import true_auroc
from memeutils.training.plan import plan


@pytest.mark.slow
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


def test_where_only_the_seeds_differ_pairing_is_the_paired_t_test():
    a, b = np.array([0.57, 0.62, 0.65]), np.array([0.565, 0.612, 0.646])
    paired, apart = (estimate(*(np.tile(x[:, None], 50) for x in (a, b)), shared) for shared in (True, False))
    assert paired.p == pytest.approx(ttest_rel(a, b).pvalue) and paired.error < apart.error / 10


def test_seeds_are_paired_by_their_numbers_and_every_seed_counts():
    gold, rng = np.arange(300) % 2, np.random.default_rng(0)
    scores = [gold * strength + rng.normal(size=300) for strength in (0.2, 1, 2, 1)]
    ours, theirs = ([fake_run(gold, x, system=name, seed=k) for k, x in enumerate(scores)] for name in "ab")
    assert difference(ours, theirs[::-1], "auroc").why == "same in every resample"
    areas, fewer = [run.metrics()["auroc"]["value"] for run in ours], difference(ours, theirs[:3], "auroc")
    assert fewer.value == pytest.approx(np.mean(areas) - np.mean(areas[:3])) and fewer.error > 0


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


def test_the_table_of_seeds_has_their_mean_and_spread():
    runs = system("a", 1.0, seeds=(0, 1, 2))
    each = [100 * roc_auc_score(GOLD, run.scores()[:, 1]) for run in runs]
    text = seed_table(runs).loc["a", "AUROC"]
    assert text.startswith(f"{np.mean(each):.1f} [") and text.endswith(f"± {np.std(each, ddof=1):.1f}")


def test_folds_test_every_meme_once_keep_duplicates_together_and_share_out_the_classes(demo):
    ids = [meme.id for meme in demo.memes]
    data = replace(demo, duplicates=tuple(zip(ids[:20], ids[-20:], strict=True)))
    folds = [fold_of(data, 5, fold) for fold in range(1, 6)]
    assert sorted(meme.id for fold in folds for meme in fold.splits["test"]) == sorted(ids)
    for fold in folds:
        home = {meme.id: split for split, memes in fold.splits.items() for meme in memes}
        assert len(home) == len(fold.memes) == 99 and all(home[a] == home[b] for a, b in data.duplicates)
        assert 5 <= fold.label_counts("test")["teasing"] <= 8


def test_runs_on_other_memes_are_not_pooled_as_seeds():
    with pytest.raises(UserError, match="other memes"):
        seed_table([fake_run([0, 1, 1], [0.1, 0.2, 0.3]), fake_run([0, 1], [0.1, 0.2], seed=1)])


def test_a_comparison_lists_what_differs_between_its_sides():
    def side(system, **overrides):
        return [replace(fake_run([0, 1], [0.2, 0.8]), experiment=plan(system, "multioff", "cpu", 0, overrides))]

    pairs = {"fair": side("dismultihate-no-entity"), "unfair": side("dismultihate-no-entity", epochs=9)}
    table = differences({name: (side("dismultihate"), other) for name, other in pairs.items()}, "auroc")
    assert (
        table.loc["fair", "sides differ in"]
        == "inputs (caption, entity tags, race and gender tags, regions) vs (caption, race and gender tags, regions)"
    )
    assert "epochs 4 vs 9" in table.loc["unfair", "sides differ in"]

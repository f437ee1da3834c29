from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import fake_run
from scipy.stats import ttest_ind
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests

from memeutils import UserError
from memeutils.data.splits import fold_of
from memeutils.evaluation.claims import claims_table
from memeutils.evaluation.comparisons import difference, differences, estimate, mean_score
from memeutils.evaluation.export import export_table
from memeutils.evaluation.simulation import simulate, true_auroc
from memeutils.evaluation.tables import seed_table, split_counts
from memeutils.evaluation.units import information_by_seed
from memeutils.training import plan

GOLD = np.arange(200) % 2


def system(name, strength, seeds=(0,), shared=0.0):
    """`shared` is the part of its noise that every system has."""
    common, rng = np.random.default_rng(1).normal(size=200), np.random.default_rng(list(name.encode()))
    noises = [shared * common + (1 - shared) * rng.normal(size=200) for _ in seeds]
    scores = [1 / (1 + np.exp(-(strength * (GOLD - 0.5) + noise))) for noise in noises]
    return [fake_run(GOLD, values, system=name, seed=seed) for seed, values in zip(seeds, scores, strict=True)]


def test_intervals_cover_a_known_answer_and_equal_systems_are_rarely_called_different():
    rng = np.random.default_rng(0)
    gold = rng.random(100_000) < 0.4
    assert roc_auc_score(gold, 0.7 * gold + rng.normal(size=len(gold))) == pytest.approx(true_auroc(0.7), abs=0.005)
    *covered, different, any_different, twins, strangers, paired, unpaired, careless = simulate(trials=300)["%"]
    assert paired > unpaired + 20
    assert all(90 <= share <= 99 for share in covered)  # a share of 300 trials has a standard error of 1.3 points
    assert 94 <= twins < 100 and 92 <= strangers < 100
    assert 1 <= different <= 9 and any_different <= 9 and careless > 18


def test_where_only_the_seeds_differ_it_is_welchs_test():
    a, b = np.array([0.71, 0.74, 0.78]), np.array([0.66, 0.67, 0.71, 0.70])
    assert estimate(*(np.tile(x[:, None], 50) for x in (a, b))).p == pytest.approx(
        ttest_ind(a, b, equal_var=False).pvalue
    )


def test_pairing_finds_a_lead_that_two_overlapping_intervals_hide():
    better, worse = system("a", 1.2, shared=0.95), system("b", 1.0, shared=0.95)
    assert mean_score(better, "auroc")["low"] < mean_score(worse, "auroc")["value"]
    assert difference(better, worse, "auroc").p < 0.001 and difference(better, better, "auroc").p == 1


def test_copies_of_a_meme_do_not_narrow_the_interval():
    [a], [b] = system("a", 1.0), system("b", 0.5)
    groups = [[str(i + 200 * copy) for copy in range(4)] for i in range(200)]
    copied = [
        [[fake_run(np.tile(GOLD, 4), np.tile(run.scores()[:, 1], 4), duplicates=known)] for run in (a, b)]
        for known in (groups, ())
    ]
    plain, grouped, ungrouped = (difference(*pair, "auroc").error for pair in ([[a], [b]], *copied))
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


def test_each_verdict_follows_from_the_runs():
    strengths = {"dismultihate": 1.5, "bert": 0.0, "uniter": 4.0, "dismultihate-no-disentangle": 1.5}
    runs = [run for name, strength in strengths.items() for run in system(name, strength, (0, 1, 2))]
    verdicts = claims_table(runs + system("villa", 0.0))["verdict"]
    assert [verdicts[f"DisMultiHate beats {name}"] for name in ("bert", "uniter", "villa", "vilbert")] == [
        "supported",
        "contradicted",
        "supported (provisional)",
        "not tested",
    ]
    assert verdicts["disentangling helps"] == "too close to tell" and list(verdicts[-2:]) == ["not run"] * 2
    for run in runs:
        run.record["data"]["generated"] = True
    assert set(claims_table(runs)["verdict"]) == {"not tested", "not run"}


@pytest.mark.parametrize(
    ("unit_of", "expected"),
    [(lambda i: i % 3, "supported"), (lambda i: 0 * i, "contradicted"), (lambda i: i // 3 % 3, "too close to tell")],
)
def test_units_are_judged_by_the_targets_of_another_stored_run(unit_of, expected):
    classes, memes = ("none", "cat", "coffee"), np.arange(90)
    targets = fake_run([classes[i % 3] for i in memes], np.full((90, 3), 1 / 3), classes, "constant")
    binary = fake_run((memes % 3 > 0).astype(int), np.full(90, 0.5), system="dismultihate")
    binary.record["data"]["name"] = "toy-binary"
    binary.arrays["visual_latent"] = np.tile(np.eye(3)[unit_of(memes)], (2, 1))
    assert claims_table([binary, targets])["verdict"]["units capture targets"] == f"{expected} (provisional)"
    assert claims_table([binary])["verdict"]["units capture targets"] == "not tested"
    second = fake_run((memes % 3 > 0).astype(int), np.full(90, 0.5), system="dismultihate", seed=4)
    second.record["data"]["name"] = "toy-binary"
    second.arrays["visual_latent"] = np.tile(np.eye(3)[memes % 3], (2, 1))
    bits = information_by_seed([binary, second], [targets])["bits"]
    assert list(bits.index) == [0, 4] and bits[4] == pytest.approx(1)


def test_a_stored_run_gives_its_data_sets_counts():
    run = fake_run([0, 0, 1], [0.1, 0.2, 0.3])
    run.record["data"]["memes"] = {"train": 10, "val": 3, "test": 3}
    assert split_counts(run).to_numpy().tolist() == [[10, 6, 4], [3, 2, 1], [3, 2, 1]]


def test_a_lead_in_f1_that_comes_of_the_threshold_alone_is_no_verdict():
    [ours], [blind] = system("dismultihate", 2.0), system("uniter", 0.0)
    timid = fake_run(GOLD, ours.scores()[:, 1] / 2, system="bert")  # the same ranking, and it never flags a meme
    for run in (ours, timid, blind):
        run.record["data"]["name"] = "multioff"
    verdicts = claims_table([ours, timid, blind])["verdict"]
    assert difference([ours], [timid], "f1").p < 0.001
    assert verdicts["DisMultiHate beats bert"] == "too close to tell (provisional)"
    assert verdicts["DisMultiHate beats uniter"] == "supported (provisional)"


def test_text_stays_text_in_exported_tables(tmp_path):
    table = pd.DataFrame({"=name": ["<b>$x$ | a_b & 5%", "[a](b)"], "lead": [-1.5, np.nan]}, index=["@id", "\\end"])
    export_table(table, tmp_path / "a.b")
    assert (tmp_path / "a.b.csv").read_text().splitlines()[:2] == [",'=name,lead", "'@id,<b>$x$ | a_b & 5%,-1.5"]
    assert r"\<b\>\$x\$ \| a\_b \& 5%" in (markdown := (tmp_path / "a.b.md").read_text()) and r"[a\](b)" in markdown
    assert (
        r"\$x\$ \textbar{} a\_b \& 5\%" in (latex := (tmp_path / "a.b.tex").read_text())
        and "textbackslash{}end" in latex
    )


def test_an_undecided_claim_says_what_it_rules_out():
    names = ("dismultihate", "dismultihate-no-entity", "dismultihate-no-disentangle")
    runs = [run for name in names for run in system(name, 1.5, (0, 1, 2), shared=0.6)]
    table = claims_table(runs + system("bert", 0.0))["rules out"]
    highs = [100 * difference(runs[:3], runs[start : start + 3], "auroc").high for start in (3, 6)]
    assert table["entities help"] == f"a gain over {highs[0]:+.1f} AUROC, and so the paper's +14.6"
    assert highs[1] > 1.4 and table["disentangling helps"] == f"a gain over {highs[1]:+.1f} AUROC"
    assert table["DisMultiHate beats bert"] == ""


def test_units_are_judged_in_each_fold_since_each_model_numbers_its_own():
    folds, memes = [], np.arange(60)
    for fold in (1, 2):
        run = fake_run(memes % 2, np.full(60, 0.5), system="dismultihate")
        run.predictions["id"] += f"-{fold}"
        run.record["data"]["targets"] = {f"{meme}-{part}": [f"group {part}"] for meme in memes for part in (1, 2)}
        run.arrays["visual_latent"] = np.tile(np.eye(3)[fold], (120, 1))  # collapsed, but onto a unit of its own
        folds.append(replace(run, experiment=plan("dismultihate", "multioff", "cpu", 0, {"folds": 2, "fold": fold})))
    assert claims_table(folds)["verdict"]["units capture targets"] == "contradicted (provisional)"

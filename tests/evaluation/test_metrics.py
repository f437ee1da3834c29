"""The metrics, their baselines and intervals, and the threshold."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from helpers import fake_run
from sklearn import metrics as sk
from sklearn.metrics import f1_score

from memeutils.evaluation import finding, metrics, pool_folds, score_table, seed_table
from memeutils.evaluation.run import best_threshold
from memeutils.evaluation.tables import MAJORITY_BASELINE, RANDOM_BASELINE, cell
from memeutils.training.plan import plan

CLASSES = ("none", "a", "b")


def test_binary_metrics_equal_scikit_learns_on_the_split_and_on_its_resamples():
    rng = np.random.default_rng(0)
    gold, scores = rng.integers(0, 2, 80), rng.random(80).round(1)
    run, weights = fake_run(gold, scores), metrics.resamples(run_ids := [str(n) for n in range(80)], draws=3)
    assert run.ids() == run_ids
    ours = metrics.all_metrics(run.gold(), run.scores(), run.decisions(), run.classes, True, weights)
    for row, w in enumerate(weights):
        precision, recall, f1, _ = sk.precision_recall_fscore_support(
            gold, scores > 0.5, average="weighted", sample_weight=w
        )
        theirs = [
            f1,
            precision,
            recall,
            sk.roc_auc_score(gold, scores, sample_weight=w),
            sk.accuracy_score(gold, scores > 0.5, sample_weight=w),
        ]
        assert [values[row] for values in ours.values()] == pytest.approx(theirs)


def test_multilabel_metrics_equal_scikit_learns():
    rng = np.random.default_rng(0)
    run = fake_run(rng.choice(["none", "a", "b", "a|b"], 60), rng.random((60, 3)), CLASSES)
    ours = {name: found["value"] for name, found in run.metrics().items()}
    assert ours["f1"] == pytest.approx(sk.f1_score(run.gold(), run.scores() > 0.5, average="micro"))
    for name, average in (("auroc", "micro"), ("macro_auroc", "macro")):
        assert ours[name] == pytest.approx(sk.roc_auc_score(run.gold(), run.scores(), average=average))


def test_micro_auroc_equals_scikit_learns_on_resamples_with_ties_and_needs_no_memory_for_each_class():
    rng = np.random.default_rng(0)
    gold, scores = np.eye(200)[rng.integers(0, 200, 400)], rng.random((400, 200)).round(2)
    weights = metrics.resamples([str(n) for n in range(400)])
    tracemalloc.start()
    ours, peak = metrics.micro_auroc(gold, scores, weights), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    theirs = [sk.roc_auc_score(gold.ravel(), scores.ravel(), sample_weight=w.repeat(200)) for w in weights[:3]]
    assert ours[:3] == pytest.approx(theirs) and peak < 10 * weights.nbytes


def test_the_majority_baseline_on_multioffs_counts_is_the_papers_two_weakest_rows():
    found = fake_run([1] * 58 + [0] * 91, np.linspace(0, 1, 149)).metrics()
    assert [round(100 * found[name]["floor"], 1) for name in ("f1", "precision", "recall", "auroc")] == [
        46.3,
        37.3,
        61.1,
        50.0,
    ]


def test_an_interval_is_binomial_and_does_not_shrink_for_duplicates():
    gold, scores = np.arange(400) % 2, np.where(np.arange(400) < 300, np.arange(400) % 2, 1 - np.arange(400) % 2)
    groups = [[str(n + k) for k in range(4)] for n in range(0, 400, 4)]
    for duplicates, independent in (((), 400), (groups, 100)):
        found = fake_run(gold, scores.astype(float), duplicates=duplicates).metrics()["accuracy"]
        assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * (0.75 * 0.25 / independent) ** 0.5, rel=0.1)


def test_on_multioffs_counts_the_random_baseline_is_the_higher_one():
    run = fake_run([1] * 58 + [0] * 91, np.linspace(0, 1, 149))
    run.record["data"]["frequencies"] = [258 / 445, 187 / 445]
    for table in (score_table([run]), seed_table([run])):
        assert (
            table.loc[[MAJORITY_BASELINE, RANDOM_BASELINE], "weighted F1"].tolist() == ["46.3", "52.1"]
            and table.loc[RANDOM_BASELINE, "accuracy"] == ""
        )
    assert finding(run, "f1").endswith("random baseline of 52.1.")


def test_the_threshold_has_the_best_f1_and_stays_put_without_a_reason():
    rng = np.random.default_rng(0)
    gold = rng.integers(0, 2, 80)
    scores = 0.1 + 0.1 * gold + 0.2 * rng.random(80)
    found = best_threshold(np.eye(2)[gold], np.column_stack([1 - scores, scores]), True)
    assert f1_score(gold, scores > found, average="weighted") == max(
        f1_score(gold, scores > x, average="weighted") for x in scores
    )
    assert best_threshold(np.eye(2), np.array([[0.9, 0.1], [0.4, 0.6]]), True) == 0.5


def test_pooled_folds_keep_their_own_thresholds():
    folds = [fake_run([0, 1], [low, low + 0.2]) for low in (0.1, 0.7)]
    for fold, run in enumerate(folds):
        run.record["threshold"] = 0.2 + 0.6 * fold
        run.predictions["id"] += f"-{fold}"
        folds[fold] = replace(run, experiment=plan("bert", "multioff", "cpu", 0, {"folds": 2, "fold": fold + 1}))
    assert pool_folds(folds)[0].metrics()["accuracy"]["value"] == 1


def test_rounding_never_closes_an_interval():
    assert cell({"value": 0.9999, "low": 0.9997, "high": 1.0}) == "99.990 [99.970, 100.000]"

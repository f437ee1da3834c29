import json
import tracemalloc

import numpy as np
import pytest
from helpers import command, fake_run, write_jsonl
from sklearn import metrics as sk
from statsmodels.stats.contingency_tables import SquareTable

from memeutils import UserError
from memeutils.evaluation import load_run, load_runs, metrics
from memeutils.evaluation.ensemble import ensemble, vote
from memeutils.evaluation.significance import against, bowker
from memeutils.evaluation.woah import beside_published, score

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


def test_the_floor_on_multioffs_counts_is_the_papers_two_weakest_rows():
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


def test_a_stored_run_comes_back_whole_and_its_ids_stay_text(tmp_path):
    run = fake_run([0, 1, 0, 1], [0.1, 0.9, 0.2, 0.4])
    run.predictions.loc[4:, "id"] = ["007", "=1+1", "NA", "'é, \""]
    run.save(tmp_path)
    [back] = load_runs(tmp_path)
    assert back.predictions.equals(run.predictions) and back.experiment == run.experiment
    path = tmp_path / "toy" / "cpu" / "bert" / "seed0.json"
    assert "\n=" not in path.with_suffix(".csv").read_text(encoding="utf-8")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(UserError, match="format version 99"):
        load_run(path)


def test_a_majority_beats_confidence_and_confidence_settles_a_three_way_split():
    majority = [[0.4, 0.3, 0.3], [0.4, 0.3, 0.3], [0.0, 1.0, 0.0]]
    split = [[0.5, 0.4, 0.1], [0.1, 0.6, 0.3], [0.1, 0.2, 0.7]]
    assert vote(np.stack([majority, split], axis=1)).tolist() == [0, 2]


def test_the_ensemble_is_chosen_on_validation():
    right, gold = np.eye(3), ["none", "a", "b"]
    wrong, unsure = np.roll(right, 1, axis=1), 0.1 * right + 0.3
    runs = [
        fake_run(gold, test, CLASSES, str(n), val)
        for n, (val, test) in enumerate([(wrong, right), (right, unsure), (right, unsure), (right, wrong)])
    ]
    joint = ensemble(runs, runs[0].experiment)
    assert joint.record["members"] == ["1", "2", "3"]
    assert joint.scores() == pytest.approx((2 * unsure + wrong) / 3)
    assert joint.metrics()["f1"]["value"] == 1  # from the votes: the mean probabilities prefer the wrong class


def test_bowker_equals_statsmodels_and_is_corrected_for_the_number_of_comparisons():
    rng = np.random.default_rng(0)
    first, second = rng.choice(3, 90), rng.choice(3, 90, p=[0.5, 0.3, 0.2])
    theirs = SquareTable(sk.confusion_matrix(first, second), shift_zeros=False).symmetry()
    assert bowker(first, second, 3) == pytest.approx((theirs.statistic, theirs.df, theirs.pvalue))
    runs = [
        fake_run(["a"] * 90, np.eye(3)[labels], CLASSES, name)
        for name, labels in zip("xyz", (first, second, first), strict=True)
    ]
    assert list(against(runs[0], runs)["corrected p"]) == pytest.approx([2 * theirs.pvalue, 1])


def test_the_scorer_reproduces_the_organisers_figures(real_data, capsys):
    files = real_data / "woah" / "dev_seen.json", real_data / "woah" / "baseline_dev_seen.jsonl"
    _, [official], _ = command(capsys, "score", *files, "--official")
    expected = {
        "pc": (0.8511728240, 0.6209523810),
        "hate": (0.7031958617, 0.6468253968),
        "attack": (0.8708572072, 0.6128404669),
    }
    for task, figures in expected.items():
        assert (official[task]["auroc"], official[task]["f1"]) == pytest.approx(figures, abs=1e-9)
    once = score(*files)["pc"]
    assert (once["auroc"], once["f1"]) == pytest.approx((0.8498618271, 0.6199616123), abs=1e-9)
    assert (once["macro_auroc"], once["floor_auroc"]) == pytest.approx((0.773, 0.765), abs=3e-3)


def test_missing_predictions_are_named_unless_counting_officially(tmp_path, capsys):
    gold = write_jsonl(tmp_path / "gold.json", [{"id": n, "gold_pc": [name]} for n, name in enumerate("abab", 11)])
    rows = [{"id": f"{n:05}", "pred_pc": {"a": n % 2, "b": 1 - n % 2}} for n in (11, 12, 13)]
    predictions = write_jsonl(tmp_path / "pred.jsonl", rows)
    status, _, error = command(capsys, "score", gold, predictions)
    assert status == 2 and "no prediction: 14" in error
    assert score(gold, predictions, official=True)["pc"]["f1"] == 1
    write_jsonl(predictions, [{"id": n, "pred_pc": {"a": 1}} for n in range(11, 15)])
    with pytest.raises(UserError, match="line 1: pred_pc needs a number for each of a, b"):
        score(gold, predictions)


def test_published_predictions_are_compared_only_on_the_memes_they_cover(tmp_path):
    file = write_jsonl(
        tmp_path / "p.jsonl", [{"id": n, "pred_pc": {"b": 0.3, "a": 0.2, "none": 0.1}} for n in (2, 0, 0)]
    )
    theirs, ours = beside_published([fake_run(["none", "a", "b"], np.eye(3), CLASSES)], file)
    assert theirs.ids() == ours.ids() == ["0", "2"] and theirs.scores().tolist() == [[0.1, 0.2, 0.3]] * 2

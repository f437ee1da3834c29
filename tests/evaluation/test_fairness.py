"""Comparisons change one thing at a time, choose nothing on the wrong memes, and can fail."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import fake_prepared, fake_run, own_folder
from scipy.stats import ttest_rel
from sklearn.metrics import f1_score
from transformers import AutoTokenizer

import memeutils
from memeutils import UserError
from memeutils.evaluation import claims_table, difference, differences, finding, pool_folds, score_table, seed_table
from memeutils.evaluation.comparisons import estimate
from memeutils.evaluation.run import best_threshold
from memeutils.evaluation.tables import COIN, FLOOR
from memeutils.models import dismultihate_layout, tokenize
from memeutils.settings import Settings
from memeutils.training import steps as training_steps
from memeutils.training.build import new_network
from memeutils.training.plan import plan

TRANSFORMERS = ["bert", "dismultihate", "visualbert", "vilbert", "ernie-vil", "uniter", "villa", "vlbert-w-rg"]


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


@pytest.mark.parametrize("system", TRANSFORMERS)
def test_every_transformer_has_the_same_limits_and_trains_its_top_layer_alone(system, tiny):
    settings = plan(system, "harmeme-targets", "cpu").settings
    assert all(
        getattr(settings, x) == getattr(Settings(), x) for x in ("max_tokens", "tag_tokens", "trained_layers", "epochs")
    )
    model = new_network(system, replace(settings, encoder=tiny, trained_layers=1), [0.5]).model
    query = {name: x.requires_grad for name, x in model.named_parameters() if name.endswith("self.query.weight")}
    assert [trained for name, trained in query.items() if "region_layers" not in name] == [False, True]


def test_switching_a_tag_off_lets_in_no_more_of_anything_else(tiny):
    tokenizer, meme = AutoTokenizer.from_pretrained(tiny), fake_prepared("a " * 200, people=20, entities=["dog"] * 50)
    versions = [Settings(), Settings(use_entities=False), Settings(use_demographics=False)]
    whole, *others = (tokenize(dismultihate_layout(meme, x), tokenizer, x).kept for x in versions)
    assert min(whole.values()) > 0 and [+kept for kept in others] == [
        {kind: count for kind, count in whole.items() if kind != gone} for gone in ("entities", "people")
    ]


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


def test_augmented_and_undersampled_rows_take_as_many_steps(tiny, demo_targets, tmp_path, monkeypatch):
    steps, plain = [], training_steps.learning_schedule
    monkeypatch.setattr(training_steps, "learning_schedule", lambda *given: steps.append(given[2]) or plain(*given))
    runs = memeutils.sweep("vlbert-w,u-vlbert-w,t-vlbert-w", demo_targets, tmp_path, encoder=tiny, epochs=1)
    assert len({run.record["trained_on"] for run in runs}) == 3 and steps == [math.ceil(57 / 8)] * 3


def test_a_warm_up_never_outlasts_the_training():
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    schedule = training_steps.learning_schedule(optimiser, plan("vlbert-w", "woah", "paper").settings, 40)
    assert max(map(schedule.lr_lambdas[0], range(40))) == 1


def test_the_threshold_has_the_best_f1_and_stays_put_without_a_reason():
    rng = np.random.default_rng(0)
    gold = rng.integers(0, 2, 80)
    scores = 0.1 + 0.1 * gold + 0.2 * rng.random(80)
    found = best_threshold(np.eye(2)[gold], np.column_stack([1 - scores, scores]), True)
    assert f1_score(gold, scores > found, average="weighted") == max(
        f1_score(gold, scores > x, average="weighted") for x in scores
    )
    assert best_threshold(np.eye(2), np.array([[0.9, 0.1], [0.4, 0.6]]), True) == 0.5


def test_the_threshold_is_chosen_on_validation_and_goes_with_the_model(tiny, tmp_path):
    data = memeutils.load_dataset("", own_folder(tmp_path / "data", 60))
    data = data.with_train([x for n, x in enumerate(data.splits["train"]) if x.labels == ("negative",) or n % 5 == 0])
    values = {"encoder": tiny, "weigh_classes": False, "penalty": 50}
    run = memeutils.train("tfidf", data, tmp_path / "out", **values)
    assert run.scores()[:, 1].max() < 0.5 and run.metrics()["f1"]["value"] == 1
    predictor = memeutils.Predictor(run.model_folder)
    assert [predictor(x.image, x.caption)["label"] for x in data.splits["test"]] == [
        x.labels[0] for x in data.splits["test"]
    ]
    flipped = tuple(replace(x, labels=tuple({*data.classes} - {*x.labels})) for x in data.splits["test"])
    other = memeutils.train("tfidf", replace(data, splits={**data.splits, "test": flipped}), tmp_path / "b", **values)
    assert other.record["threshold"] == run.record["threshold"]
    assert memeutils.train("tfidf", data, tmp_path / "out", "paper", **values).record["threshold"] == 0.5
    values = {"encoder": tiny, "all_of_train": True, "epochs": 3, "learning_rate": 0, "new_layer_rate": 0}
    record = memeutils.train("bert", data, tmp_path / "out", **values).record
    assert (record["chosen_epoch"], record["threshold"]) == (3, 0.5)  # of equal epochs, a choice would keep the first


def test_pooled_folds_keep_their_own_thresholds():
    folds = [fake_run([0, 1], [low, low + 0.2]) for low in (0.1, 0.7)]
    for fold, run in enumerate(folds):
        run.record["threshold"] = 0.2 + 0.6 * fold
        run.predictions["id"] += f"-{fold}"
        folds[fold] = replace(run, experiment=plan("bert", "multioff", "cpu", 0, {"folds": 2, "fold": fold + 1}))
    assert pool_folds(folds)[0].metrics()["accuracy"]["value"] == 1


def test_on_multioffs_counts_a_coin_is_the_higher_floor():
    run = fake_run([1] * 58 + [0] * 91, np.linspace(0, 1, 149))
    run.record["data"]["frequencies"] = [258 / 445, 187 / 445]
    for table in (score_table([run]), seed_table([run])):
        assert (
            table.loc[[FLOOR, COIN], "weighted F1"].tolist() == ["46.3", "52.1"] and table.loc[COIN, "accuracy"] == ""
        )
    assert finding(run, "f1").endswith("random baseline of 52.1.")


def test_runs_on_other_memes_are_not_pooled_as_seeds():
    with pytest.raises(UserError, match="other memes"):
        seed_table([fake_run([0, 1, 1], [0.1, 0.2, 0.3]), fake_run([0, 1], [0.1, 0.2], seed=1)])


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


def test_no_transformer_chooses_its_epoch_on_the_few_validation_memes_of_multi3hates_categories():
    settings = [plan(system, "multi3hate-targets").settings for system in TRANSFORMERS]
    assert {(each.choose_epoch, each.units) for each in settings} == {("last", 15)}
    assert plan("vlbert-w-rg", "harmeme-targets").settings.choose_epoch == "validation"

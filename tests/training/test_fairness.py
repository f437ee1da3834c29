"""The systems in a comparison are trained alike, and choose nothing on the test memes."""

import math
from dataclasses import replace

import pytest
import torch
from helpers import fake_prepared, own_folder
from transformers import AutoTokenizer

import memeutils
from memeutils.models import dismultihate_layout, tokenize
from memeutils.settings import Settings
from memeutils.training import loop
from memeutils.training.build import new_network
from memeutils.training.plan import plan

TRANSFORMERS = ["bert", "dismultihate", "visualbert", "vilbert", "ernie-vil", "uniter", "villa", "vlbert-w-rg"]


@pytest.mark.parametrize("system", TRANSFORMERS)
@pytest.mark.slow
def test_every_transformer_has_the_same_limits_and_trains_its_top_layer_alone(system, tiny):
    settings = plan(system, "harmeme-targets", "cpu").settings
    assert all(
        getattr(settings, x) == getattr(Settings(), x) for x in ("max_tokens", "tag_tokens", "trained_layers", "epochs")
    )
    model = new_network(system, replace(settings, encoder=tiny, trained_layers=1), [0.5]).model
    query = {name: x.requires_grad for name, x in model.named_parameters() if name.endswith("self.query.weight")}
    assert [trained for name, trained in query.items() if "region_layers" not in name] == [False, True]


@pytest.mark.slow
def test_switching_a_tag_off_lets_in_no_more_of_anything_else(tiny):
    tokenizer, meme = AutoTokenizer.from_pretrained(tiny), fake_prepared("a " * 200, people=20, entities=["dog"] * 50)
    versions = [Settings(), Settings(use_entities=False), Settings(use_demographics=False)]
    whole, *others = (tokenize(dismultihate_layout(meme, x), tokenizer, x).kept for x in versions)
    assert min(whole.values()) > 0 and [+kept for kept in others] == [
        {kind: count for kind, count in whole.items() if kind != gone} for gone in ("entities", "people")
    ]


def test_a_warm_up_never_outlasts_the_training():
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    schedule = loop.learning_schedule(optimiser, plan("vlbert-w", "woah", "paper").settings, 40)
    assert max(map(schedule.lr_lambdas[0], range(40))) == 1


@pytest.mark.slow
def test_augmented_and_undersampled_rows_take_as_many_steps(tiny, demo_targets, tmp_path, monkeypatch):
    steps, plain = [], loop.learning_schedule
    monkeypatch.setattr(loop, "learning_schedule", lambda *given: steps.append(given[2]) or plain(*given))
    runs = memeutils.sweep("vlbert-w,u-vlbert-w,t-vlbert-w", demo_targets, tmp_path, encoder=tiny, epochs=1)
    assert len({run.record["trained_on"] for run in runs}) == 3 and steps == [math.ceil(57 / 8)] * 3


@pytest.mark.slow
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

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import fake_prepared, fake_run

from memeutils.evaluation import units
from memeutils.explain import errors, probes, shortcuts
from memeutils.explain.latents import query_latents
from memeutils.training.build import new_network
from memeutils.training.plan import plan
from memeutils.training.saved import load_model
from memeutils.training.train import train_or_reuse

TARGETS = ["a", "b", "c"] * 20


def test_information_is_what_the_units_tell_beside_a_null():
    telling = units.information(np.eye(6)[np.arange(60) % 3], TARGETS)
    collapsed = units.information(np.eye(6)[[2] * 60], TARGETS)
    unrelated = units.information(np.eye(6)[np.arange(60) // 12], TARGETS)
    assert telling["bits"] == pytest.approx(np.log2(3)) and telling["p"] < 0.01
    assert telling["null, mean"] == pytest.approx(2 * 2 / (2 * 60 * np.log(2)), rel=0.2)  # chi-squared's, in bits
    assert (collapsed["units used"], collapsed["p"]) == (1, 1) and unrelated["p"] > 0.5


def test_retrieval_stands_beside_chance():
    queries = {"a": np.eye(3)[0], "b": np.eye(3)[2], "unknown": np.eye(3)[0]}
    table = units.retrieval(queries, np.eye(3)[np.arange(60) % 3], [{name} for name in TARGETS], k=5)
    assert table["precision at k"].to_dict() == {"a": 1, "b": 0} and table["chance"].tolist() == [1 / 3] * 2


def test_a_unit_is_named_by_the_tag_that_fits_it_not_by_the_commonest():
    table = units.name_units(np.eye(3)[np.arange(60) % 2], [{"meme", "cat" if i % 2 else "dog"} for i in range(60)])
    assert table.to_dict("list") == {"memes": [30, 30, 0], "name": ["dog", "cat", units.UNNAMED], "fit": [1, 1, 0]}


def test_named_units_find_their_targets_without_target_labels(demo, demo_targets, tmp_path):
    experiment = plan("dismultihate-named", "demo", "quick")
    run, names = train_or_reuse(experiment, demo, tmp_path), demo_targets.classes[1:]
    queries = query_latents(load_model(experiment.path(tmp_path / "models", "demo")), names)
    assert [queries[name].argmax() for name in names] == [0, 1, 2] and min(map(max, queries.values())) > 0.5
    other_words = {"cats": 0, "a cat": 0, "kitten": 0, "a cup of coffee": 1, "espresso": 1, "rockets": 2, "a launch": 2}
    assert {
        query: x.argmax() for query, x in query_latents(load_model(run.model_folder), other_words).items()
    } == other_words
    assert run.metrics()["auroc"]["value"] > 0.9
    teasing = [(i, meme.labels) for i, meme in enumerate(demo_targets.splits["test"]) if meme.labels != ("none",)]
    latents = run.arrays["visual_latent"][run.rows("test")]
    assert np.mean([names[latents[i].argmax()] in labels for i, labels in teasing]) > 0.75


def test_errors_calibration_and_thresholds():
    run = fake_run([0, 0, 1, 1], [0.1, 0.7, 0.05, 0.9])
    table = errors.outcomes(run)
    assert list(zip(table.index, table["outcome"], strict=True))[:2] == [
        ("2", "false negative"),
        ("1", "false positive"),
    ]
    assert errors.always_wrong([run, fake_run([0, 0, 1, 1], [0.1, 0.1, 0.1, 0.1])]) == ["2"]
    assert errors.calibration_error(errors.calibration(run)) == pytest.approx((2 * 42.5 + 70 + 10) / 4)
    assert errors.thresholds(run).loc[0.8].tolist()[:2] == [0, 1]
    several = fake_run(["x|y", "y", "none"], [[0, 0.9, 0.1], [0, 0, 0.9], [0.9, 0, 0]], ("none", "x", "y"))
    assert errors.false_negatives(several)["count"].tolist() == [0, 0, 1]


def test_errors_are_counted_for_each_target(demo):
    table = errors.errors_by_target(answers(demo, lambda meme: "cat" in meme.targets), demo)
    assert table["count"].to_dict() == {("cat", "harmful, missed"): 0} | {
        (name, "harmful, missed"): sum(name in m.targets and "cat" not in m.targets for m in demo.splits["test"])
        for name in ("coffee", "rocket")
    }


def answers(demo, rule):
    """A run on the demo's test split that answers by a rule."""
    test = demo.splits["test"]
    run = fake_run(demo.targets(test)[:, 0].astype(int), [float(rule(meme)) for meme in test])
    run.predictions.loc[run.rows("test"), "id"] = [meme.id for meme in test]
    return run


def test_a_model_of_the_words_alone_gets_no_pair_with_one_caption_right(demo):
    table = probes.confounder_pairs(answers(demo, lambda meme: not meme.id.endswith("b")), demo)
    assert table["pairs"]["same caption"] == 9 and 5 <= table["pairs"]["same picture"] <= 9  # a hash can miss a pair
    assert table["%"].tolist() == [0, 100]


def test_duplicates_show_doubtful_labels_and_memes_seen_before(demo):
    data = replace(demo, duplicates=(("train00a", "test00b"), ("train01a", "test01a")))
    assert errors.conflicting_duplicates(data)["memes"].tolist() == ["train00a, test00b"]
    assert len(shortcuts.without_seen(answers(demo, bool), data).ids()) == 25


def test_a_planted_word_is_found_on_train_and_scored_on_test(demo):
    planted = {
        m.id: "plain" + " giveaway" * ((m.labels == ("teasing",)) == m.id.startswith("train")) for m in demo.memes
    }
    best = shortcuts.telling_words(demo, planted).iloc[0].tolist()
    assert best[:3] == ["giveaway", "teasing", 100] and best[3].startswith("0.0")


def test_shuffles_and_swaps_move_only_what_a_model_reads(tiny):
    memes = [fake_prepared("cat " * (1 + i), i, people=i % 2) for i in range(12)]
    torch.manual_seed(0)
    blind, seeing = (
        new_network(name, plan(name, "demo", overrides={"encoder": tiny}).settings, [0.5])
        for name in ("bert", "dismultihate")
    )

    def drops(network, shown):  # the labels are the network's own, so that it starts from an AUROC of 100
        scores = network.predict(shown)[0][:, 0].round(8)
        table = probes.shuffled(fake_run((scores > np.median(scores)).astype(int), scores), network, shown)
        return {name for name, drop in table["drop"].items() if drop > 10}, set(table.index[table["drop"] == 0])

    assert drops(blind, memes) == ({"captions"}, {"pictures", "tags"})
    assert drops(seeing, [fake_prepared("cat", i, people=0) for i in range(12)]) == ({"pictures"}, {"captions", "tags"})
    tagged = [replace(memes[0], entities=(("cat",) * (1 + i),)) for i in range(12)]
    assert drops(seeing, tagged) == ({"tags"}, {"captions", "pictures"})
    assert not probes.tag_swaps(blind, memes)["largest"].any()
    swaps = probes.tag_swaps(seeing, memes)["largest"]
    assert swaps["Male"] == 0 and swaps["Female"] != 0
    groups = probes.false_positives_by_group(fake_run([0] * 10 + [1, 1], [i % 2 for i in range(12)]), memes)
    assert groups["%"].to_dict() == {"all": 50, "no face": 0, "Latino_Hispanic": 100, "Male": 100}

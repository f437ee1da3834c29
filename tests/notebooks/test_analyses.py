"""The functions that the notebooks define, on small made-up runs whose right answers are known."""

import textwrap
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import fake_prepared, fake_run
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from notebook_code import functions_of

import memeutils
from memeutils import Meme, explain, viz
from memeutils.data.dataset import BLANK
from memeutils.evaluation import information, name_dimensions, retrieval
from memeutils.training.build import new_network
from memeutils.training.plan import plan

TARGETS = ["a", "b", "c"] * 20


@pytest.fixture(scope="module")
def study():
    return functions_of("07")


@pytest.fixture(scope="module")
def errors():
    return functions_of("08")


def by_id(memes):
    return {meme.id: meme for meme in memes}


def answers(demo, rule):
    """A run on the demo's test split that answers by a rule."""
    test = demo.splits["test"]
    run = fake_run(demo.targets(test)[:, 0].astype(int), [float(rule(meme)) for meme in test])
    run.predictions.loc[run.rows("test"), "id"] = [meme.id for meme in test]
    run.record["data"]["targets"] = {meme.id: meme.targets for meme in test if meme.targets}
    return run


def test_bowkers_test_is_corrected_and_uses_the_memes_that_both_runs_have():
    against, classes = functions_of("04").against, ("none", "x", "y")
    right, swapped, lopsided = (
        fake_run(classes * 20, np.eye(3)[labels * 20], classes) for labels in ([0, 1, 2], [1, 0, 2], [0, 0, 2])
    )
    lopsided = lopsided.only((lopsided.predictions["id"] != "0").to_numpy())
    p = against(right, [replace(swapped, title="swapped"), replace(lopsided, title="lopsided")])
    assert p["swapped"] == 1 and p["lopsided"] == pytest.approx(2 * 0.00016974, rel=1e-3)  # chi-squared 20, with 3 df


def test_information_is_what_the_latents_tell_beside_shuffled_targets():
    telling = information(np.eye(6)[np.arange(60) % 3], TARGETS)
    collapsed = information(np.eye(6)[[2] * 60], TARGETS)
    unrelated = information(np.eye(6)[np.arange(60) // 12], TARGETS)
    assert telling["bits"] == pytest.approx(np.log2(3)) and telling["p"] < 0.01
    assert telling["null, mean"] == pytest.approx(2 * 2 / (2 * 60 * np.log(2)), rel=0.2)  # chi-squared's, in bits
    assert (collapsed["units used"], collapsed["p"]) == (1, 1) and unrelated["p"] > 0.5


def test_an_untrained_projection_tells_the_target_only_if_the_vectors_do(study):
    noise = np.random.default_rng(0).normal(size=(60, 3))
    assert abs(study.untrained_ami(noise, 6, TARGETS)) < 0.05
    assert study.untrained_ami(np.eye(3)[np.arange(60) % 3] + 100, 6, TARGETS) > 0.8


def test_retrieval_stands_beside_chance():
    labels = [{name} for name in TARGETS]
    table = retrieval(
        {"a": np.eye(3)[0], "b": np.eye(3)[2], "unknown": np.eye(3)[0]}, np.eye(3)[np.arange(60) % 3], labels, k=5
    )
    assert table["precision at k"].to_dict() == {"a": 1, "b": 0} and table["chance"].tolist() == [1 / 3] * 2


def test_a_dimension_is_named_by_the_tag_that_fits_it_not_by_the_commonest():
    table = name_dimensions(np.eye(3)[np.arange(60) % 2], [{"meme", "cat" if i % 2 else "dog"} for i in range(60)])
    assert table.to_dict("list") == {"memes": [30, 30, 0], "name": ["dog", "cat", "(unnamed)"], "fit": [1, 1, 0]}


@pytest.mark.slow
def test_named_dimensions_find_their_targets_without_target_labels(study, demo, demo_targets, prepared, job):
    run, names = memeutils.train("dismultihate-named", demo, job / "outputs"), demo_targets.classes[1:]
    read = study.query_reader(memeutils.load_model(run.model_folder), "dismultihate-named", prepared["test00a"])
    assert [read(name).argmax() for name in names] == [0, 1, 2] and min(read(name).max() for name in names) > 0.5
    other_words = {"cats": 0, "a cat": 0, "kitten": 0, "a cup of coffee": 1, "espresso": 1, "rockets": 2, "a launch": 2}
    assert {query: read(query).argmax() for query in other_words} == other_words
    assert run.metrics()["auroc"]["value"] > 0.75
    teasing = [(i, meme.labels) for i, meme in enumerate(demo_targets.splits["test"]) if meme.labels != ("none",)]
    latents = run.arrays["visual_latent"][run.rows("test")]
    assert np.mean([names[latents[i].argmax()] in labels for i, labels in teasing]) > 0.75


def test_errors_calibration_and_thresholds(errors):
    run = fake_run([0, 0, 1, 1], [0.1, 0.7, 0.05, 0.9])
    assert errors.outcomes_of(run)["outcome"][:2].to_dict() == {"2": "false negative", "1": "false positive"}
    assert errors.always_wrong([run, fake_run([0, 0, 1, 1], [0.1, 0.1, 0.1, 0.1])]) == ["2"]
    bins = errors.calibration_of(run)[["of", "score", "%"]].to_numpy()
    assert np.allclose(bins, [[2, 7.5, 50], [1, 70, 0], [1, 90, 100]])
    assert errors.threshold_costs(run).loc[0.8].tolist()[:2] == [0, 1]
    several = fake_run(["x|y", "y", "x"], [[0, 0.9, 0.1], [0, 0, 0.9], [0, 0, 0.9]], ("none", "x", "y"))
    assert errors.outcomes_of(several)["outcome"].to_dict() == {
        "0": "false negative",
        "1": "right",
        "2": "wrong target",
    }
    one_too_many = fake_run(["x", "y"], [[0, 0.9, 0.6], [0, 0, 0.9]], ("none", "x", "y"))
    assert errors.outcomes_of(one_too_many).loc["0", ["class", "score"]].tolist() == ["y", 0.6]


def test_a_threshold_is_judged_on_validation_only(errors):
    run = fake_run([0, 1], [0.9, 0.1], val=[0.1, 0.9])
    assert errors.threshold_costs(run).loc[0.5].tolist() == [0, 0]


def test_errors_are_counted_for_each_target(errors, demo):
    missed, flagged = errors.errors_by_target(answers(demo, lambda meme: meme.targets == ("cat",))).values()
    assert missed["count"].to_dict() == {"cat": 1, "coffee": 4, "rocket": 4} and missed["of"].tolist() == [3, 4, 4]
    assert flagged["count"].to_dict() == {"cat": 2, "coffee": 0, "rocket": 0}


def test_a_model_of_the_words_alone_gets_no_pair_with_one_caption_right(errors, demo):
    run = answers(demo, lambda meme: not meme.id.endswith("b"))
    table = errors.confounder_pairs(run, by_id(demo.memes))
    assert table["pairs"]["same caption"] == 9 and 5 <= table["pairs"]["same picture"] <= 9  # a hash can miss a pair
    assert table["%"].tolist() == [0, 100]
    captions_alone = [replace(meme, image=BLANK) for meme in demo.memes]
    assert errors.confounder_pairs(run, by_id(captions_alone))["pairs"].to_dict() == {"same caption": 9}


def test_a_test_meme_is_seen_only_if_its_duplicate_is_a_training_meme(errors):
    run = fake_run([0, 1, 0], [0.1, 0.9, 0.1], duplicates=[("trained on", "0"), ("v1", "1")])
    assert errors.seen_in_training(run).tolist() == [True, False, False]


def test_a_planted_word_is_found_on_train_and_scored_on_test(errors, demo):
    planted = {}
    for meme in demo.memes:
        has_it = (meme.labels == ("teasing",)) == meme.id.startswith("train")
        planted[meme.id] = "plain giveaway" if has_it else "plain"
    assert errors.telling_words(demo, planted).iloc[0].tolist() == ["giveaway", 100, 0]
    assert errors.telling_words(demo, dict.fromkeys(planted, ""))["test AUROC"].tolist() == [50]


def test_shuffles_and_swaps_move_only_what_a_model_reads(errors, tiny):
    memes = [fake_prepared("cat " * (1 + i), i, people=i % 2) for i in range(12)]
    torch.manual_seed(0)
    blind, seeing = (
        new_network(name, plan(name, "demo", overrides={"encoder": tiny}).settings, [0.5])
        for name in ("bert", "dismultihate")
    )

    def drops(network, shown):  # the labels are the network's own, so that it starts from an AUROC of 100
        scores = network.predict(shown)[0][:, 0].round(8)
        table = explain.shuffled(fake_run((scores > np.median(scores)).astype(int), scores), network, shown)
        return {name for name, drop in table["drop"].items() if drop > 10}, set(table.index[table["drop"] == 0])

    assert drops(blind, memes) == ({"captions"}, {"pictures", "tags"})
    assert drops(seeing, [fake_prepared("cat", i, people=0) for i in range(12)]) == ({"pictures"}, {"captions", "tags"})
    tagged = [replace(memes[0], entities=(("cat",) * (1 + i),)) for i in range(12)]
    assert drops(seeing, tagged) == ({"tags"}, {"captions", "pictures"})
    assert not errors.tag_swaps(blind, memes)["largest change"].any()
    swaps = errors.tag_swaps(seeing, memes)["largest change"]
    assert swaps["Male"] == 0 and swaps["Female"] != 0


def test_real_memes_are_blurred_and_their_words_hidden_until_asked_for(study, errors, demo):
    meme = replace(demo.memes[0], caption="walrus")
    found = fake_prepared(entities=("walrus",), image=meme.image)
    tokens = pd.DataFrame({"token": ["walrus"], "weight": [1.0]})
    row = {"gold": "a", "predicted": "b", "score": 0.5, "class": "b"}
    draw_boxes = functions_of("01").draw_boxes
    for draw in (
        lambda show: viz.memes([meme], show),
        lambda show: draw_boxes(found, show),
        lambda show: study.draw_nearest("query", [meme], meme.labels, 1, show),
        lambda show: study.draw_attention(found, np.ones(3) / 3, tokens, show),
        lambda show: errors.draw_outcomes(pd.DataFrame(row, [meme.id]), {meme.id: meme}, show),
    ):
        for show in (False, True):
            figure = draw(show)
            words = " ".join(text.get_text() for text in figure.findobj(Text))
            pixels = np.asarray(figure.axes[0].images[0].get_array(), dtype=int)
            assert ("walrus" in words) == show
            assert (abs(np.diff(pixels, axis=1)).max() > 15) == show


@pytest.mark.parametrize("count", [1, pytest.param(6, marks=pytest.mark.slow)])
def test_long_captions_and_queries_are_whole_and_do_not_overlap(study, errors, demo, count):
    caption = "WOW WHAT A MEMORABLE MEME " * 12
    memes = [Meme(meme.id, meme.image, caption, meme.labels) for meme in demo.memes[:18]]
    table = pd.DataFrame(
        {"gold": "W" * 60, "predicted": "b", "score": 0.5, "class": "b"}, [meme.id for meme in memes[:count]]
    )
    nearest = study.draw_nearest("W" * 300, memes, demo.classes, count, True)
    for figure in (nearest, errors.draw_outcomes(table, by_id(memes), True)):
        FigureCanvasAgg(figure).draw()
        texts = [text for text in figure.findobj(Text) if text.get_text() and text.get_visible()]
        boxes = [text.get_window_extent() for text in texts]
        assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
        assert caption.strip() in [textwrap.fill(text.get_text(), 999) for text in texts]

"""VL-BERT+'s ensemble, and the test that it compares its systems with."""

import numpy as np
import pytest
from helpers import fake_run

from memeutils.evaluation.ensemble import ensemble, vote

CLASSES = ("none", "a", "b")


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

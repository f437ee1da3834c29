"""The shared task's scorer."""

import pytest
from helpers import command, write_jsonl

from memeutils import UserError
from memeutils.evaluation.woah import score

CLASSES = ("none", "a", "b")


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

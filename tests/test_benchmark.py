"""The benchmark runs and reports what it should. Nothing here depends on how fast."""

import pytest
import torch
from helpers import command, own_folder

from memeutils.data import load_dataset
from memeutils.measure import speed
from memeutils.measure.plain import plain_training
from memeutils.preprocess.ocr import EasyOcr, choose_ocr
from memeutils.training import plan
from memeutils.training.experiment import gather, labelled
from memeutils.training.loop import fit
from memeutils.training.networks import new_network


def test_it_times_both_sides_on_the_same_memes(capsys, monkeypatch, tiny, prepared):
    if not isinstance(choose_ocr("auto", "cpu"), EasyOcr):
        pytest.skip("the plain recipe needs EasyOCR's weights")
    monkeypatch.setattr(speed, "MEMES", 1)
    small = ["--profile", "quick", "-p", "encoder", tiny, "-p", "epochs", 1, "-p", "trained_layers", 1]
    status, lines, _ = command(capsys, "benchmark", "--only", "preprocessing,training,start", *small)
    preprocessing, training, start = (line["rows"] for line in lines)
    assert status == 0 and list(preprocessing) == ["captions given", "text read"] and len(start) == 3
    for row in (*preprocessing.values(), *training.values()):
        assert row["ratio"] == pytest.approx(row["plain, s"] / row["kit, s"], rel=0.05)
    assert preprocessing["text read"]["word F1, kit"] > 0.5 and preprocessing["text read"]["entities kept"] > 0


def test_the_papers_profile_takes_the_same_steps_as_the_plain_recipe(tmp_path, tiny):
    """Sorted micro-batches, short padding and the fused optimiser change nothing but rounding."""
    data, scores = load_dataset("", own_folder(tmp_path / "data")), []
    values = {"encoder": tiny, "epochs": 3, "micro_batch": 2, "choose_epoch": "last", "precision": "float32"}
    experiment = plan("bert", "folder", "paper", 0, values | {"learning_rate": 1e-3, "device": "cpu"})
    inputs = gather(experiment, data)
    for train_it in (lambda *given: None, plain_training, lambda *given: fit(*given, 0, "kit")):
        torch.manual_seed(0)
        network = new_network("bert", experiment.settings, [0.5])
        for layer in network.model.modules():
            layer.p = 0.0  # no dropout
        train, val = (labelled(network, inputs, data.splits[split], 0) for split in ("train", "val"))
        train_it(network, train, val)
        scores.append(network.outputs(val.examples)[0])
    untrained, plain, kit = scores
    assert (kit - plain).abs().max() < (kit - untrained).abs().max() / 100

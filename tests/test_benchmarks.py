"""The benchmark runs and reports what it should. Nothing here depends on how fast."""

import itertools
import pkgutil
from types import SimpleNamespace

import pytest
import torch
from helpers import command, own_folder

from benchmarks import speed
from benchmarks.plain import plain_training
from memeutils.data import load_dataset
from memeutils.preprocess.ocr import EasyOcr, choose_ocr
from memeutils.training.build import new_network
from memeutils.training.inputs import training_data
from memeutils.training.loop import fit
from memeutils.training.plan import plan
from memeutils.training.train import labelled


def test_it_times_both_sides_on_the_same_memes(capsys, monkeypatch, tiny, prepared):
    if not isinstance(choose_ocr("auto", "cpu"), EasyOcr):
        pytest.skip("the plain recipe needs EasyOCR's weights")
    monkeypatch.setattr(speed, "MEMES", 1)
    # The clock says 6 seconds for each plain side and 2 for the kit's, which comes second.
    readings = itertools.cycle((0, 6, 0, 2))
    monkeypatch.setattr(speed, "time", SimpleNamespace(perf_counter=lambda: next(readings)))
    small = ["--profile", "quick", "-p", "encoder", tiny, "-p", "epochs", 1, "-p", "trained_layers", 1]
    status, lines, _ = command(capsys, "benchmark", "--only", "preprocessing,training,start", *small)
    preprocessing, training, start = (line["rows"] for line in lines)
    assert status == 0 and list(preprocessing) == ["captions given", "text read"] and len(start) == 3
    [trained] = training.values()
    assert (preprocessing["text read"]["ratio"], trained["ratio"], trained["kit, s"]) == (3, 3, 2)
    assert preprocessing["text read"]["word F1, kit"] > 0.5 and preprocessing["text read"]["entities kept"] > 0


def test_each_trick_is_switched_off_at_a_name_that_exists():
    for name in (name for trick in speed.TRICKS.values() for name in trick.without):
        assert name.endswith(".sorted") or pkgutil.resolve_name(name)


def test_the_papers_profile_takes_the_same_steps_as_the_plain_recipe(tmp_path, tiny):
    """Sorted micro-batches, short padding and the fused optimiser change nothing but rounding."""
    data, scores = load_dataset("", own_folder(tmp_path / "data")), []
    values = {"encoder": tiny, "epochs": 3, "micro_batch": 2, "choose_epoch": "last", "precision": "float32"}
    experiment = plan("bert", "folder", "paper", 0, values | {"learning_rate": 1e-3, "device": "cpu"})
    inputs = training_data(experiment, data)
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

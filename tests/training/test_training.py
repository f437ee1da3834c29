import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import command, fake_prepared, labelled, own_folder, woah_folder
from sklearn.metrics import roc_auc_score
from text_models import FirstState

from memeutils import UserError
from memeutils.data import load_dataset
from memeutils.evaluation.woah import score
from memeutils.models import padding
from memeutils.models.encoders import layers_of
from memeutils.training import batches, frozen_layers
from memeutils.training import train as train_module
from memeutils.training.build import new_network
from memeutils.training.custom import add_system
from memeutils.training.loop import fit
from memeutils.training.plan import plan
from memeutils.training.saved import load_model
from memeutils.training.train import train_or_reuse

NO_TAGS = {"use_entities": False, "use_demographics": False}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.mark.slow
@pytest.mark.parametrize("system", ["dismultihate", "vlbert-w"])
def test_it_learns_from_the_picture(system, demo, out):
    def auroc(name, **overrides):
        return train_or_reuse(plan(name, "demo", "quick", 0, overrides), demo, out).metrics()["auroc"]["value"]

    words, seeing, shuffled = auroc("bert"), auroc(system, **NO_TAGS), auroc(system, **NO_TAGS, shuffle_regions=True)
    assert seeing > words + 0.15
    assert shuffled < words + 0.12 and shuffled < seeing - 0.1


def test_a_run_is_seeded_and_reused_only_if_settings_and_data_match(tiny, demo, tmp_path, monkeypatch):
    fits = []
    monkeypatch.setattr(train_module, "fit", lambda *args, **more: fits.append(1) or fit(*args, **more))

    def scores(data=demo, out=tmp_path, seed=0, epochs=1):
        return train_or_reuse(
            plan("bert", "demo", "quick", seed, {"encoder": tiny, "epochs": epochs}), data, out
        ).scores()

    first = scores()
    assert np.array_equal(scores(), first) and len(fits) == 1
    assert np.array_equal(scores(out=tmp_path / "elsewhere"), first) and len(fits) == 2
    assert not np.array_equal(scores(seed=1), first)
    scores(epochs=2)
    scores(demo.with_train(demo.splits["train"][1:]))
    assert len(fits) == 5


def test_test_labels_play_no_part_in_training(tiny, demo, tmp_path):
    flipped = [replace(meme, labels=tuple(set(demo.classes) - set(meme.labels))) for meme in demo.splits["test"]]
    spec = plan("bert", "demo", "quick", 0, {"encoder": tiny, "epochs": 3})
    versions = (demo, replace(demo, splits={**demo.splits, "test": tuple(flipped)}))
    first, second = (train_or_reuse(spec, data, tmp_path) for data in versions)
    assert np.array_equal(first.scores(), second.scores()) and not np.array_equal(first.gold(), second.gold())


def test_the_authors_protocol_takes_all_of_train_and_the_last_epoch(tiny, demo, tmp_path):
    overrides = {"encoder": tiny, "epochs": 2, "all_of_train": True, "choose_epoch": "last"}
    record = train_or_reuse(
        plan("bert", "demo", "quick", 0, overrides), replace(demo, made_validation_split=True), tmp_path
    ).record
    assert (record["trained_on"], record["chosen_epoch"]) == (72, 2) and "validation memes too" in " ".join(
        record["notes"]
    )


def train_toy(tiny, device="cpu", contrary=False, before=lambda network: None, **overrides):
    """Twelve memes without dropout. With `contrary`, validation has the opposite labels, so training only hurts."""
    torch.manual_seed(0)
    overrides = {"encoder": tiny, "warmup_steps": 0, "precision": "float32", **overrides}
    network = new_network("bert", plan("bert", "demo", "cpu", 0, overrides).settings, [0.5])
    for module in network.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    memes = [fake_prepared(("cat " if n % 2 else "dog ") * (1 + n)) for n in range(12)]
    first = torch.arange(12) % 2
    train, val = (labelled(network, memes, gold) for gold in (first, 1 - first if contrary else first))
    network.model.to(device)
    before(network)
    history = fit(network, train, val, 0, "toy")
    logits = network.outputs(val.examples)[0]
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, val.labels.gold).item()
    return logits, history.curves, history.chosen, loss


@pytest.mark.slow
@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")])
def test_out_of_memory_halves_the_micro_batch_and_keeps_the_effective_batch(error, tiny, tmp_path, capsys):
    room = []

    class Cramped(torch.nn.Module):
        def __init__(self, encoder, outputs):
            super().__init__()
            self.scores = torch.nn.Embedding(32, outputs)

        def forward(self, batch):
            if self.training and len(batch.tokens) > room[-1]:
                raise error
            return (self.scores(batch.tokens) * batch.token_mask[..., None]).sum(dim=1)

    def scores(memes):
        room.append(memes)
        add_system("cramped", Cramped, **values, **NO_TAGS)
        return train_or_reuse(plan("cramped", data), data, tmp_path / "out").scores()

    data = load_dataset("", own_folder(tmp_path / "data"))
    values = {"encoder": tiny, "use_regions": False, "batch_size": 7, "new_layer_rate": 0.1, "precision": "float32"}
    assert scores(1) == pytest.approx(scores(7), abs=1e-5) and "micro_batch is now 1" in capsys.readouterr().err
    with pytest.raises(UserError, match="even one meme"):
        scores(0)


def test_workers_that_prepare_batches_ahead_change_no_result(tiny, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("only Linux has such workers")
    alone, beside_a_gpu = train_toy(tiny, epochs=1)[0], batches.loader_options("cuda")
    assert beside_a_gpu["num_workers"]
    monkeypatch.setattr(batches, "loader_options", lambda device: beside_a_gpu)
    assert torch.equal(train_toy(tiny, epochs=1)[0], alone)


def test_frozen_layers_run_once_for_each_meme_and_change_no_result(tiny, monkeypatch):
    calls = []

    def count(network):
        network.model.encoder.encoder.layer[0].output.register_forward_hook(lambda _, x, __: calls.append(len(x[0])))

    remembered = train_toy(tiny, before=count, trained_layers=1, epochs=3)[0]
    assert sum(calls) == 36  # twelve to train on, the same twelve to validate, and those again after training
    monkeypatch.setattr(frozen_layers, "MAX_BYTES", 0)
    torch.testing.assert_close(
        remembered, train_toy(tiny, before=count, trained_layers=1, epochs=3)[0], atol=1e-4, rtol=0
    )
    assert sum(calls) > 90


@pytest.mark.parametrize("system", ["bert", "dismultihate", "villa", "ernie-vil", "dismultihate-released", "mine"])
def test_skipping_the_padding_changes_no_score(system, tiny, monkeypatch):
    add_system("mine", FirstState)
    settings = plan(system, "demo", "cpu", 0, {"encoder": tiny, "epochs": 2, "precision": "float32"}).settings
    prepared, packed = [fake_prepared("cat"), fake_prepared("a dog and a cat and a dog")], set()

    def scores():
        torch.manual_seed(0)
        network = new_network(system, replace(settings, learning_rate=1e-2), [0.5])
        inner = layers_of(network.encoder)[-1].intermediate
        inner.register_forward_pre_hook(lambda _, inputs: packed.add(inputs[0].dim() == 2))
        memes = labelled(network, prepared, torch.arange(2))
        fit(network, memes, memes, 0, "toy")
        return network.outputs(memes.examples)[0]

    skipped = scores()
    assert (True in packed) == (system not in ("dismultihate-released", "mine"))  # those two may read the padding
    monkeypatch.setattr(padding, "can_skip", lambda layer: False)
    torch.testing.assert_close(skipped, scores(), atol=1e-4, rtol=0)


def test_bfloat16_stays_near_float32(tiny):
    full, half = (train_toy(tiny, precision=kind, choose_epoch="last")[0] for kind in ("float32", "bfloat16"))
    assert 0 < (full - half).abs().max() < 0.05


def test_accumulating_gradients_equals_one_large_batch(tiny):
    whole, parts = (train_toy(tiny, batch_size=7, micro_batch=size, choose_epoch="last")[0] for size in (7, 2))
    torch.testing.assert_close(whole, parts, atol=1e-4, rtol=0)


def test_the_weights_kept_are_those_of_the_best_validation_epoch(tiny):
    _, curves, chosen, loss = train_toy(tiny, contrary=True, batch_size=4, learning_rate=1e-3)
    assert curves[chosen - 1]["val_auroc"] == max(epoch["val_auroc"] for epoch in curves)
    assert loss == pytest.approx(curves[chosen - 1]["val_loss"]) != curves[-1]["val_loss"]


def test_a_task_with_several_outputs_is_validated_by_macro_auroc(tiny, demo_targets, tmp_path):
    values = {"encoder": tiny, "epochs": 2, "precision": "float32", "half_weights": False}
    run = train_or_reuse(plan("bert", demo_targets, "quick", 0, values), demo_targets, tmp_path)
    macro, micro = (roc_auc_score(run.gold("val"), run.scores("val"), average=kind) for kind in ("macro", "micro"))
    assert abs(macro - micro) > 0.05
    assert run.record["curves"][run.record["chosen_epoch"] - 1]["val_auroc"] == pytest.approx(macro, abs=5e-3)


@pytest.mark.parametrize("system", ["bert", "dismultihate", "vlbert-w", "visualbert", "vilbert", "uniter", "mine"])
def test_dropout_is_off_in_frozen_layers_and_on_in_trained_ones(system, tiny):
    add_system("mine", FirstState)
    overrides = {"encoder": tiny, "trained_layers": 1, "epochs": 1}
    network = new_network(system, plan(system, "demo", "cpu", 0, overrides).settings, [0.5])
    outputs = [
        module
        for name, module in network.model.named_modules()
        if name.endswith("attention.output") and "region_layers" not in name
    ]
    modes = set()
    outputs[-1].dense.register_forward_hook(lambda *_: modes.add(tuple(module.dropout.training for module in outputs)))
    memes = labelled(network, [fake_prepared("cat"), fake_prepared("dog")], torch.arange(2))
    fit(network, memes, memes, 0, "toy")
    assert modes == {(False, True), (False, False)}  # while it trains, and while it validates


@pytest.mark.gpu
def test_a_gpu_agrees_with_the_cpu(tiny):
    if not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        pytest.skip("there is no CUDA or MPS device")
    gpu, ours = "cuda" if torch.cuda.is_available() else "mps", train_toy(tiny)[0]
    torch.testing.assert_close(ours, train_toy(tiny, gpu)[0], atol=1e-2, rtol=0)
    torch.testing.assert_close(ours, train_toy(tiny, gpu, precision="auto")[0], atol=5e-2, rtol=0)


@pytest.mark.slow
def test_train_on_woah_writes_submissions_that_the_scorer_takes(tmp_path, tiny, demo_targets, capsys):
    folder = woah_folder(tmp_path / "data", demo_targets)
    arguments = ["--data-dir", folder, "--profile", "quick", "-p", "encoder", tiny, "-p", "epochs", 1]
    status, [result], _ = command(capsys, "train", "--system", "vlbert-w", "--out", tmp_path / "out", *arguments)
    assert status == 0 and load_model(result["model"]).inputs.frequencies[0] > 0.5
    files = {path.name: path for path in (tmp_path / "out" / "submissions").rglob("*.jsonl")}
    unlabelled = [json.loads(line) for line in files["test.jsonl"].read_text().splitlines()]
    assert [(row["id"], row["set_name"], len(row["pred_pc"])) for row in unlabelled] == [
        (n, "test", 6) for n in range(66, 72)
    ]
    assert list(score(folder / "annotations" / "dev_seen.json", files["dev_all.jsonl"])) == ["pc"]
    [table] = (tmp_path / "out" / "results").rglob("*.csv")
    assert {line.split(",")[1] for line in table.read_text().splitlines()} == {"split", "val", "test"}


def test_the_data_folder_is_never_written_to(tmp_path, demo_targets):
    data = load_dataset("", woah_folder(tmp_path, demo_targets))
    with pytest.raises(UserError, match="inside the data folder"):
        train_or_reuse(plan("constant", "woah"), data, tmp_path / "out")

"""The benchmark runs and reports what it should. Nothing here depends on how fast."""

import inspect
import itertools
import json
import pkgutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import own_folder

from benchmarks import commands, quality, speed, templates
from benchmarks.__main__ import main
from benchmarks.plain import plain_training
from benchmarks.tricks import TRICKS
from memeutils.core import shipped
from memeutils.data import load_dataset
from memeutils.preprocess.ocr import EasyOcr, choose_ocr
from memeutils.training.build import new_network
from memeutils.training.inputs import training_data
from memeutils.training.loop import fit
from memeutils.training.plan import plan
from memeutils.training.train import labelled


def command(capsys, *arguments):
    status = main([*map(str, arguments), "--json"])
    out, err = capsys.readouterr()
    return status, [json.loads(line) for line in out.splitlines()], err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["benchmark", "--only", "strat"], "start"),
        (["benchmark", "--only", "job", "--beside", "nowhere"], "checkout"),
        (["benchmark", "-p", "epochs", "many"], "epochs"),
        (["measure", "nowhere", "--only", "orc"], "ocr"),
    ],
)
def test_a_mistake_exits_2_with_a_message(capsys, arguments, message):
    status, lines, err = command(capsys, *arguments)
    assert (status, lines) == (2, []) and message in err


def test_a_measure_without_an_interval_is_still_json(capsys, monkeypatch, tmp_path):
    figures = {"word F1": {"value": 0.5, "low": np.nan, "high": np.nan, "n": 1}}
    monkeypatch.setitem(quality.MEASURES, "ocr", lambda pipeline, folder: figures)
    _, lines, _ = command(capsys, "measure", tmp_path, "--only", "ocr")
    assert lines == [{"stage": "ocr", "figures": {"word F1": {"value": 0.5, "low": None, "high": None, "n": 1}}}]


def test_the_job_runs_a_copy_of_each_checkout(capsys, monkeypatch, tmp_path):
    for name in commands.NEEDED_BY_THE_JOB:
        (tmp_path / name).mkdir()
    (tmp_path / "memeutils" / "__init__.py").touch()
    (tmp_path / "memeutils" / "__main__.py").touch()
    before = sorted(tmp_path.rglob("*"))

    def files_of(folder):
        (folder / "code" / "memeutils" / "left behind").touch()
        return {"files": len(list(folder.glob("code/memeutils/*.py")))}

    monkeypatch.setattr(commands, "_time_the_job", files_of)
    [line] = command(capsys, "benchmark", "--only", "job", "--beside", tmp_path)[1]
    row = line["rows"]["files"]
    assert row["other"] == 2 and row["ratio"] == row["this"] / 2 > 1
    assert sorted(tmp_path.rglob("*")) == before


def test_templates_ranks_the_scores_within_each_fold(monkeypatch, tmp_path, demo):
    """Each fold's model is perfect, but on a scale of its own."""

    def train(fold, *_):
        test = fold.splits["test"]
        harmful = np.array([meme.labels[0] == fold.classes[1] for meme in test]) / 10 + next(offsets)
        return SimpleNamespace(ids=lambda: [meme.id for meme in test], scores=lambda: np.c_[1 - harmful, harmful])

    offsets = itertools.cycle([0.0, 0.2, 0.4, 0.6, 0.8])
    memes = tuple(replace(meme, group=meme.id) for meme in demo.memes)
    data = replace(demo, splits={"train": memes, "val": (), "test": ()})
    monkeypatch.setattr(templates, "load_dataset", lambda *_: data)
    monkeypatch.setattr(templates, "plan", lambda system, fold: fold)
    monkeypatch.setattr(templates, "train_or_reuse", train)
    monkeypatch.setattr(templates, "METRICS", {"multi3hate": "auroc"})
    figures = templates.templates(None, tmp_path)
    assert [figures[f"multi3hate, tfidf: by {way}"]["value"] for way in ("template", "meme")] == [1, 1]


@pytest.mark.slow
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
    for name in (name for trick in TRICKS.values() for name in trick.without):
        if name.endswith(".sorted"):  # a built-in function is replaced in the module that calls it
            assert "sorted(" in inspect.getsource(pkgutil.resolve_name(name.removesuffix(".sorted")))
        else:
            assert pkgutil.resolve_name(name)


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


def test_each_other_country_counts_equally_and_the_us_not_at_all(tmp_path, capsys):
    votes = ["en,7,1", "de,7,1.0", "de,7,1.0", "de,7,0.0", "de,7,1.0", "zh,7,0.0", "en,10,0", "hi,10,1.0"]
    (tmp_path / "raw_annotations.csv").write_text("\n".join(["dataset_language,Meme ID,hatespeech", *votes]))
    assert command(capsys, "votes", tmp_path, tmp_path / "out" / "people.csv")[0] == 0
    assert (tmp_path / "out" / "people.csv").read_text() == "id,score\n7,0.375\n10,1.0\n"


def test_the_published_votes_are_those_of_multi3hate(real_data, tmp_path, capsys):
    command(capsys, "votes", real_data / "multi3hate", tmp_path / "people.csv")
    published = shipped("results") / "outside" / "multi3hate-other-countries.csv"
    assert (tmp_path / "people.csv").read_text() == published.read_text()

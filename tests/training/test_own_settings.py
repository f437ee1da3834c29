"""A keyword argument of a user's constructor is a setting of its own."""

import json
from pathlib import Path

import pytest
from helpers import command
from text_models import cats_and_dogs

import memeutils
from memeutils import UserError
from memeutils.data.dataset import BLANK
from memeutils.models.systems import SYSTEMS

GATED = """
from torch import nn

class Net(nn.Module):
    default_settings = {"use_regions": False, "use_entities": False, "use_demographics": False, "epochs": 1}

    def __init__(self, encoder, outputs, gate_width=32, dropout=0.5, heads=3, head="linear", scale: float = 1):
        super().__init__()
        self.given = {"dropout": dropout, "heads": heads, "head": head, "scale": scale}
        self.gate = nn.Embedding(encoder.config.vocab_size, gate_width)
        self.classify = nn.Linear(gate_width, outputs)

    def forward(self, batch):
        return self.classify((self.gate(batch.tokens) * batch.token_mask[..., None]).sum(dim=1))
"""
# The manual showed just this file, so it must keep running unchanged.
GLANCE = """
from dataclasses import dataclass

from torch import nn

from memeutils.core.groups import Loop
from memeutils.core.options import number
from memeutils.models import Model, Output, Reads


class Glance(Model):
    @dataclass(frozen=True)
    class Config(Loop):  # the settings that it reads: the loop's, and one of its own
        hidden: int = number(64, low=1)

    reads = Reads(text=None, regions=True)

    def __init__(self, encoder, outputs, config, region_width):
        super().__init__()
        self.look, self.classify = nn.Linear(region_width, config.hidden), nn.Linear(config.hidden, outputs)

    def forward(self, batch):
        return Output(self.classify(self.look(batch.anchors[:, 0]).relu()))
"""


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my.py").write_text(GATED)
    return cats_and_dogs(tmp_path / "data")


@pytest.fixture
def train(tiny, capsys):
    arguments = ["train", "--data-dir", "data", "--system", "my.py:Net", "-p", "encoder", tiny]
    return lambda *more: command(capsys, *arguments, *more)


def width_of(folder, system="my.py:Net"):
    return memeutils.load_model(folder, system).model.gate.embedding_dim


def test_it_names_the_run_is_recorded_and_survives_loading_predicting_and_a_rerun(train, data, capsys):
    status, [trained], error = train("-p", "gate_width", 64)
    assert status == 0 and "not read" not in error and Path(trained["model"]).parent.name.endswith("gate_width=64")
    [record] = Path("outputs").rglob("seed0.json")
    assert json.loads(record.read_text())["experiment"]["settings"]["own"]["gate_width"] == 64

    del SYSTEMS["my.Net"]  # as in a new process
    assert width_of(trained["model"]) == 64
    [run] = memeutils.load_runs("outputs")
    [found] = memeutils.predict(trained["model"], BLANK, text=data.splits["test"][0].caption, system="my.py:Net")
    assert found["scores"]["positive"] == pytest.approx(run.scores()[0, 1], abs=1e-5)
    _, [again], _ = command(capsys, "rerun", record, "--data-dir", "data", "--system", "my.py:Net", "--out", "again")
    assert again["largest_change"] == 0 and width_of(again["model"]) == 64
    with pytest.raises(UserError, match="keeps the gate_width"):
        memeutils.load_model(trained["model"], "my.py:Net", gate_width=8)


def test_its_default_is_the_plain_run(train):
    plain = train()[1]
    _, same, error = train("-p", "gate_width", 32)
    assert same == plain and "reusing" in error and width_of(plain[0]["model"]) == 32


def test_in_a_sweep_it_names_only_the_model_that_has_it(tiny, capsys):
    arguments = ["--data-dir", "data", "--systems", "tfidf,my.py:Net,bert", "-p", "encoder", tiny, "-p", "epochs", 1]
    status, [found], _ = command(capsys, "sweep", *arguments, "-p", "gate_width", 64, "-p", "head", "mlp")
    assert status == 0
    assert [run["name"].endswith("gate_width=64,head=mlp") for run in found["runs"]] == [False, True, False]


def test_a_name_that_the_kit_uses_too_keeps_the_constructors_default(data, tiny):
    def given(**settings):
        run = memeutils.train("my.py:Net", data, encoder=tiny, **settings)
        return memeutils.load_model(run.model_folder).model.given

    assert given() == {"dropout": 0.5, "heads": 3, "head": "linear", "scale": 1}
    assert given(dropout=0.1, heads=0, scale=0.5) == {"dropout": 0.1, "heads": 0, "head": "linear", "scale": 0.5}


def test_add_system_gives_it_another_default(data, tiny):
    names = {}
    exec(GATED, names)
    memeutils.add_system("gated", names["Net"], gate_width=64, encoder=tiny)
    plain, [narrow] = memeutils.train("gated", data), memeutils.sweep("gated", data, gate_width=8)
    assert (plain.experiment.name, width_of(plain.model_folder, "")) == ("gated", 64)
    assert (narrow.experiment.name, width_of(narrow.model_folder, "")) == ("gated@gate_width=8", 8)
    with pytest.raises(UserError, match="Did you mean 'gate_width'"):
        memeutils.add_system("gated", names["Net"], gate_widht=64)


def test_it_is_a_parameter_of_a_notebook(tiny):
    typed = 'dataset = ""\ndata_dir = "data"\nprofile = ""\nout_dir = ""\nsystems = "my.py:Net"\nseeds = ""'
    notebook = {"In": [typed, f"# Parameters\nencoder = {tiny!r}\ngate_width = 64"]}
    exec("\n".join(notebook["In"]), notebook)
    session = memeutils.start(notebook)
    [run] = session.run(session.chosen([]), session.data)
    assert width_of(run.model_folder) == 64


@pytest.mark.parametrize(
    ("old", "new", "setting", "message"),
    [
        ("", "", "gate_width wide", "gate_width cannot be 'wide'. Give a whole number."),
        ("", "", "gate_widht 64", "Unknown parameter 'gate_widht'. Did you mean 'gate_width'"),
        ("heads=3", "heads=3, layers=2", "layers 1", "layers is both a setting of the kit and an argument of my.Net."),
        ("heads=3", "heads=3, top=2", "top 1", "top is both a parameter of the kit and a setting of your model."),
        ("(gate_width, outputs)", "(gate_width, 2)", "heads 1", "For 2 memes, your model gives (2, 2). Return logits"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(old, new, setting, message, train):
    Path("my.py").write_text(GATED.replace(old, new))
    status, _, error = train("-p", *setting.split())
    assert status == 2 and error.splitlines()[-1].startswith(f"memeutils: {message}")
    assert not Path("outputs").exists()


def test_two_outputs_on_a_binary_task_are_refused_in_a_file_that_has_trained_before(train):
    [first] = train()[1]
    Path("my.py").write_text(GATED.replace("(gate_width, outputs)", "(gate_width, 2)"))
    status, _, error = train()
    assert status == 2 and "a binary task has one logit" in error.splitlines()[-1]
    assert Path(first["model"], "model.json").exists()


@pytest.mark.slow
def test_a_field_of_its_config_is_such_a_setting(tiny, capsys):
    Path("my.py").write_text(GLANCE)
    arguments = ["train", "--system", "my.py:Glance", "-p", "encoder", tiny, "-p", "epochs", 1, "-p", "hidden"]
    _, [trained], _ = command(capsys, *arguments, 5)
    assert Path(trained["model"]).parent.name.endswith("epochs=1,hidden=5")
    assert memeutils.load_model(trained["model"], "my.py:Glance").model.look.out_features == 5
    status, _, error = command(capsys, *arguments, 0)
    assert status == 2 and "at least 1" in error

"""A user's model, in their own file."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import command, own_folder, python

import memeutils
from memeutils import UserError
from memeutils.models.systems import SYSTEMS
from memeutils.training.build import new_network
from memeutils.training.plan import plan

PLAIN = """
from pathlib import Path
from torch import nn

Path(__file__).with_name("imported").touch()

class Net(nn.Module):
    default_settings = {"use_regions": False, "use_entities": False, "use_demographics": False, "new_layer_rate": 0.1}

    def __init__(self, encoder, outputs):
        super().__init__()
        self.scores = nn.Embedding(encoder.config.vocab_size, outputs, _weight=encoder.pooler.dense.weight[:32, :1] * 0)

    def forward(self, batch):
        return (self.scores(batch.tokens) * batch.token_mask[..., None]).sum(dim=1)
"""
CONTRARY = """
    def training_loss(self, output, labels):
        return nn.functional.binary_cross_entropy_with_logits(output.logits, 1 - labels.gold)
"""


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my models").mkdir()
    (file := tmp_path / "my models" / "my.py").write_text(PLAIN)
    own_folder(tmp_path / "data")
    return file


@pytest.mark.slow
def test_it_trains_once_for_each_version_of_its_file_and_predicts_only_when_named(work, tiny, capsys):
    arguments = ["train", "--data-dir", "data", "--system", "my models/my.py:Net", "-p", "encoder", tiny]
    status, [first], _ = command(capsys, *arguments)
    assert status == 0 and first["metrics"]["test"]["auroc"] == 1 and Path(first["model"]).parent.name[:6] == "my.Net"
    assert "reusing" in python("memeutils", *arguments, cwd=Path.cwd()).stderr
    assert str(work.parent) not in "".join(path.read_text() for path in Path("outputs").rglob("*.json"))

    del SYSTEMS["my.Net"]
    (imported := work.with_name("imported")).unlink()
    predict = ["predict", "data/001.png", "--text", "cat", "--model", first["model"]]
    status, _, error = command(capsys, *predict)
    assert status == 2 and "--system my.py:Net" in error and not imported.exists()
    assert command(capsys, *predict, "--system", f"{work}:Net")[1][0]["label"] == "positive"

    work.write_text(PLAIN + CONTRARY)
    status, _, error = command(capsys, *predict, "--system", f"{work}:Net")
    assert status == 2 and "has changed since" in error
    kept_code = re.search(r"give --system (.+:Net)", error)[1]
    _, [second], error = command(capsys, *arguments)
    assert "model's code" in error and second["model"] == first["model"]
    assert second["metrics"]["test"]["auroc"] == 0  # its own loss asks for the opposite
    predict[-1] = first["model"].replace("outputs", "outputs/earlier/1")
    assert command(capsys, *predict, "--system", kept_code)[1][0]["label"] == "positive"


def test_it_stands_in_a_sweep_beside_ours_and_may_import_its_neighbours(work, tiny, capsys):
    work.with_name("other.py").write_text("from my import Net\n\nclass Other(Net):\n    pass\n")
    systems = f"constant,{work}:Net,{work.with_name('other.py')}:Other"
    arguments = ["--data-dir", "data", "--system", systems, "--folds", 2, "-p", "encoder", tiny]
    status, [found], _ = command(capsys, "sweep", *arguments)
    assert status == 0 and [run["name"].partition("@")[0] for run in found["runs"]] == [
        "constant",
        "my.Net",
        "other.Other",
    ]


@pytest.mark.parametrize(
    ("old", "new", "system", "message"),
    [
        ("", "", "nowhere.py:Net", "Cannot read the model file"),
        ("", "", "{}", "after a colon, as in my.py:Net. It has: Net"),
        ("", "", "{}:Nett", "It has: Net"),
        ("class Net(nn.Module):", "class Net(nn.Module)", "{}:Net", "line 7: SyntaxError"),
        ("import nn", "import nnn", "{}:Net", "line 3: ImportError"),
        ("batch.tokens", "batch.words", "{}:Net", "line 15: AttributeError"),
        ("encoder, outputs):", "encoder):", "{}:Net", "cannot be built as Class(encoder, outputs)"),
        ("sum(dim=1)", "sum(dim=(1, 2))", "{}:Net", "gives (2,). Return logits of shape (2, 1)"),
        ('"use_regions"', '"use_region"', "{}:Net", "Did you mean 'use_regions'"),
    ],
)
def test_a_mistake_in_it_exits_2_with_its_place(old, new, system, message, work, tiny, capsys):
    work.write_text(PLAIN.replace(old, new))
    arguments = ["--data-dir", "data", "--system", system.format(work), "-p", "encoder", tiny]
    status, _, error = command(capsys, "train", *arguments)
    assert status == 2 and message in error and not Path("outputs").exists()


def test_two_files_of_one_name_are_refused_in_one_sweep(work, demo):
    Path("my.py").write_text(PLAIN + CONTRARY)
    with pytest.raises(UserError, match="both be stored as my.Net"):
        memeutils.sweep([f"{work}:Net", "my.py:Net"], demo)


def test_the_encoder_gets_its_own_rate_whatever_it_is_called(tiny):
    class Net(torch.nn.Module):
        def __init__(self, encoder, outputs):
            super().__init__()
            self.bert, self.layers = encoder, torch.nn.Linear(64, outputs)

    memeutils.add_system("net", Net, encoder=tiny, use_regions=False)
    network = new_network("net", plan("net", "demo").settings, [0.5])
    rates = {weight: group["lr"] for group in network.parameter_groups() for weight in group["params"]}
    assert (rates[network.model.bert.pooler.dense.weight], rates[network.model.layers.weight]) == (1e-4, 3e-4)
    assert network.model.bert.get_input_embeddings().weight not in rates


@pytest.mark.slow
def test_regions_are_as_wide_as_their_back_end_says_and_a_model_that_does_not_ask_keeps_2048(few, tiny, tmp_path):
    class Fixed(torch.nn.Module):
        def __init__(self, encoder, outputs):
            super().__init__()
            self.classify = torch.nn.Linear(2048, outputs)

        def forward(self, batch):
            return memeutils.Output(self.classify(batch.regions.mean(dim=1)))

    for meme in few.memes:
        np.save(tmp_path / f"{meme.id}.npy", np.full((2, 12), float("teasing" in meme.labels), np.float32))
    values = {"assets": tmp_path, "encoder": tiny, "epochs": 1, "epoch_steps": 2, "out": tmp_path / "out"}
    for run in memeutils.sweep(
        ["dismultihate", "vlbert-w", "uniter", "visualbert", "vilbert", "bilstm"], few, **values
    ):
        assert run.record["backend_details"]["regions"]["width"] == 12
        assert json.loads((run.model_folder / "model.json").read_text())["shape"]["region_width"] == 12
    meme = few.splits["test"][0]
    scores = memeutils.Predictor(run.model_folder, assets=tmp_path)(meme.image, meme.caption)["scores"]
    assert scores["teasing"] == pytest.approx(run.scores()[0, 1], abs=1e-5)
    with pytest.raises(UserError, match="12 wide"):
        memeutils.Predictor(run.model_folder, detector="detr")(meme.image, meme.caption)

    memeutils.add_system("fixed", Fixed)
    with pytest.raises(UserError, match="2048 wide, and these are 12.*region_width"):
        memeutils.train("fixed", few, **values)
    assert memeutils.train("fixed", few, detector="detr", **values).record["backend_details"]["regions"]["id"] == "detr"

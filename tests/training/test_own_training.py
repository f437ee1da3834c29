"""A user's model is trained like its rivals, and a change in any of its files is a change of its code."""

import os
import sys
from dataclasses import dataclass

import pytest
import torch
from text_models import TEXT_ONLY, FirstState, cats_and_dogs, save_encoder
from transformers import AutoModel

import memeutils
from memeutils.core.files import digest
from memeutils.core.groups import Loop
from memeutils.models.systems import SYSTEMS
from memeutils.training.custom import system_named


class Declared(FirstState, memeutils.Model):
    def forward(self, batch):
        return memeutils.Output(super().forward(batch))


class WithLoopConfig(Declared):
    @dataclass(frozen=True)
    class Config(Loop):
        pass


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"), "bert")


@pytest.fixture
def train(encoder, tmp_path):
    data = cats_and_dogs(tmp_path / "data")
    values = {"encoder": encoder, "epochs": 1, "batch_size": 8, "precision": "float32"}
    return lambda system, **changes: memeutils.train(system, data, tmp_path / "out", **values | changes)


def changed_weights(run, encoder):
    """The names of the encoder's weights that training has moved."""
    before = AutoModel.from_pretrained(encoder).state_dict()
    after = memeutils.load_model(run.model_folder).encoder.state_dict()
    return {name for name in after if not torch.equal(after[name], before[name]) and "key.bias" not in name}


@pytest.mark.slow
@pytest.mark.parametrize("build", [FirstState, Declared, WithLoopConfig, lambda e, outputs: FirstState(e, outputs)])
def test_the_encoders_settings_take_effect_and_name_the_run_as_for_its_rivals(build, train, encoder):
    memeutils.add_system("mine", build, **TEXT_ONLY)
    plain = train("mine")
    assert {name.split(".")[2] for name in changed_weights(plain, encoder)} == {"1", "2"}
    for name, value in {"trained_layers": 1, "learning_rate": 0.0, "layers": 2, "freeze_words": False}.items():
        mine, rival = train("mine", **{name: value}), train("bert", **{name: value})
        assert changed_weights(mine, encoder) == changed_weights(rival, encoder) != changed_weights(plain, encoder)
        assert f"{name}={value}" in mine.experiment.name and mine.record["key"] != plain.record["key"]


def test_a_rate_that_its_hook_names_makes_a_new_run(train):
    class SlowHead(FirstState):
        def learning_rates(self):
            return {"region_rate": [self.classify]}

    memeutils.add_system("mine", SlowHead)
    assert train("mine", region_rate=0.1).scores() != pytest.approx(train("mine").scores(), abs=1e-4)


def test_its_encoder_returns_in_training_all_that_it_returns_otherwise(train):
    agreed = []

    class Curious(FirstState):
        def forward(self, batch):
            output = self.encoder(batch.tokens, batch.token_mask, batch.segments, output_hidden_states=True)
            alone = self.encoder(batch.tokens[:1], batch.token_mask[:1], output_hidden_states=True)
            agreed.append(torch.allclose(output.hidden_states[1][:1], alone.hidden_states[1], atol=1e-5))
            agreed.append(len(output.hidden_states) == 4 and bool(output.hidden_states[1].all()))
            return self.classify(output.pooler_output)

    memeutils.add_system("mine", Curious)
    train("mine")
    assert len(agreed) > 10 and all(agreed)


MODEL = """
import torch
{top}

class Net(torch.nn.Module):
    default_settings = {{"use_regions": False, "use_entities": False, "use_demographics": False}}

    def __init__(self, encoder, outputs):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def forward(self, batch):
        {inside}
        return 0 * self.unused + torch.full((len(batch.tokens), 1), float(LOGIT))
"""
IMPORTS = {  # the line at the top of the file, the line inside `forward`, and the file that holds the value
    "neighbour": ("from shift import LOGIT", "", "shift.py"),
    "inside a function": ("", "from shift import LOGIT", "shift.py"),
    "package": ("from parts import LOGIT", "", "parts/deep/shift.py"),
    "folder without __init__": ("", "from loose import shift; LOGIT = shift.LOGIT", "loose/shift.py"),
    "importlib": ("import importlib", "LOGIT = importlib.import_module('shift').LOGIT", "shift.py"),
    "computed name": ("LOGIT = __import__('SHIFT'.lower()).LOGIT", "", "shift.py"),
    "added path": ("import sys; sys.path.append(__file__[:-5] + 'lib')", "from shift import LOGIT", "lib/shift.py"),
}


def write_model(folder, how, logit):
    """Every version of a file has the same size and time, which is all that Python's own cache looks at."""
    top, inside, holder = IMPORTS[how]
    files = {"my.py": MODEL.format(top=top, inside=inside), holder: f"LOGIT = {logit}"}
    files |= {"parts/__init__.py": "from .deep.middle import LOGIT", "parts/deep/middle.py": "from .shift import LOGIT"}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        os.utime(folder / name, (1e9, 1e9))
    return f"{folder / 'my.py'}:Net"


def logit_of(run):
    return round(torch.tensor(run.scores()[0, 1]).logit().item(), 3)


@pytest.fixture(autouse=True)
def own_search_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("how", IMPORTS)
def test_a_change_in_an_imported_file_trains_the_new_code(how, train, tmp_path):
    first = train(write_model(tmp_path / "code", how, 1))
    assert logit_of(first) == 1
    second = train(write_model(tmp_path / "code", how, 2))
    assert logit_of(second) == 2
    assert first.record["made_from"]["model's code"] != second.record["made_from"]["model's code"]


def test_a_model_is_refused_after_an_imported_file_changes_and_opens_with_the_kept_code(train, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "__init__.py").write_text("")
    (sign := tmp_path / "parts" / "sign.py").write_text("SIGN = 1")
    source = "from memeutils.models.baselines.bert import Bert\nfrom parts.sign import SIGN\nclass Net(Bert):\n"
    (tmp_path / "signed.py").write_text(source + "    def forward(self, b): return SIGN * super().forward(b).logits")
    run = train(system := f"{tmp_path / 'signed.py'}:Net")
    picture = memeutils.data.dataset.BLANK
    before = memeutils.Predictor(run.model_folder, system)(picture, "a cat")["scores"]
    sign.write_text("SIGN = -1")
    with pytest.raises(memeutils.UserError, match="has changed since"):
        memeutils.Predictor(run.model_folder, system)
    [kept] = (tmp_path / "out" / "code").glob("*/signed.py")
    assert memeutils.Predictor(run.model_folder, f"{kept}:Net")(picture, "a cat")["scores"] == before


def test_the_version_depends_on_the_imported_files_and_on_nothing_else(tmp_path):
    def described(system):
        return SYSTEMS[system_named(system)].model

    here = described(write_model(tmp_path / "here", "package", 1))
    (tmp_path / "there").mkdir()
    (tmp_path / "there" / "unrelated.py").write_text("x = 1")
    assert described(write_model(tmp_path / "there", "package", 1)).code_version == here.code_version
    assert here.code_version != digest((tmp_path / "here" / "my.py").read_bytes())

    (alone := tmp_path / "alone.py").write_text(MODEL.format(top="import json, numpy, memeutils", inside=""))
    assert described(f"{alone}:Net").code_version == digest(alone.read_bytes())


def test_two_models_each_get_their_own_neighbour_of_the_same_name(encoder, tmp_path):
    first = write_model(tmp_path / "one", "inside a function", 1)
    write_model(tmp_path / "two", "inside a function", 2)
    second = (tmp_path / "two" / "my.py").rename(tmp_path / "two" / "other.py")
    data = cats_and_dogs(tmp_path / "data")
    runs = memeutils.sweep([first, f"{second}:Net"], data, tmp_path / "out", encoder=encoder, epochs=1)
    assert [logit_of(run) for run in runs] == [1, 2]


def test_a_worker_runs_the_code_that_was_hashed_even_if_the_file_has_changed_since(train, tmp_path):
    cloudpickle = pytest.importorskip("cloudpickle")
    name = system_named(write_model(tmp_path / "code", "neighbour", 1))
    sent = cloudpickle.dumps(SYSTEMS[name])
    write_model(tmp_path / "code", "neighbour", 2)
    SYSTEMS[name] = cloudpickle.loads(sent)
    assert logit_of(train(name)) == 1


def test_a_mistake_in_an_imported_file_is_told_with_its_line(train, tmp_path):
    with pytest.raises(memeutils.UserError, match="shift.py fails at line 1: ZeroDivisionError"):
        train(write_model(tmp_path / "code", "inside a function", "1 / 0"))

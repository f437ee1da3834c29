"""Each family of text encoders works in each kind of model, or is refused by name before any preprocessing."""

import itertools

import numpy as np
import pytest
import torch
from helpers import fake_prepared
from text_models import TEXT_ONLY, FirstState, cats_and_dogs, save_encoder

import memeutils
from memeutils.preprocess import Pipeline
from memeutils.training import frozen_layers
from memeutils.training.vectors import NameNearness

FAMILIES = ["float16", "bfloat16", "roberta", "electra", "electra-small", "albert"]
FAMILIES += ["mpnet", "deberta", "deberta-v2", "modernbert"]
# The balanced form calls its encoder exactly as `dismultihate` does.
FORMS = ["dismultihate", "dismultihate-released", "dismultihate-named"]
ONLY_BERT = ["visualbert", "uniter", "villa"]


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    root = tmp_path_factory.mktemp("encoders")
    folders = {name: save_encoder(root / name, "bert", getattr(torch, name)) for name in ("float16", "bfloat16")}
    folders["electra-small"] = save_encoder(root / "electra-small", "electra", embedding_size=8)
    return folders | {kind: save_encoder(root / kind, kind) for kind in FAMILIES if kind not in folders}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return cats_and_dogs(tmp_path_factory.mktemp("captions") / "data")


@pytest.fixture
def train(data, encoders, tmp_path, monkeypatch):
    """The named variant's guess comes from a large network that has no part in these tests, so it is replaced."""
    monkeypatch.setattr(NameNearness, "__call__", lambda self, memes, pictures: np.ones((len(memes), self.width)))
    monkeypatch.setattr(NameNearness, "backends", lambda self: {})
    memeutils.add_system("mine", FirstState)

    def train(system, family, out="out", **changes):
        values = {"encoder": encoders[family], "epochs": 1, "batch_size": 8, "vgg16": "off", "precision": "float32"}
        return memeutils.train(system, data, tmp_path / out, **TEXT_ONLY | values | changes)

    return train


def is_refused(system, family):
    if system in ONLY_BERT:
        return "float" not in family
    return system == "vlbert-w" and family not in ("float16", "bfloat16", "roberta", "electra")


PAIRS = list(itertools.product(["bert", *FORMS, "mine", "vlbert-w", *ONLY_BERT, "tfidf", "bilstm"], FAMILIES))


@pytest.mark.parametrize(("system", "family"), [pair for pair in PAIRS if is_refused(*pair)])
def test_an_encoder_that_does_not_fit_is_refused_by_name(system, family, train, monkeypatch):
    monkeypatch.setattr(Pipeline, "read_all", lambda *_: pytest.fail("preprocessing has started"))
    with pytest.raises(memeutils.UserError, match=f"{system} cannot be built on .*{family}"):
        train(system, family)


@pytest.mark.slow
@pytest.mark.parametrize(("system", "family"), [pair for pair in PAIRS if not is_refused(*pair)])
def test_it_trains_saves_and_loads(system, family, train, data):
    run = train(system, family, trained_layers=0 if family == "albert" else 2)
    network = memeutils.load_model(run.model_folder)
    alone = [network.predict([fake_prepared(meme.caption)])[0][0, 0] for meme in data.splits["test"]]
    assert alone == pytest.approx(run.scores()[:, 1], abs=1e-5) and len(set(alone)) > 1


@pytest.mark.parametrize("system", ["vilbert", "ernie-vil"])
def test_two_streams_need_a_bert_and_regions(system, train):
    with pytest.raises(memeutils.UserError, match="cannot run without regions"):
        train(system, "float16")
    for family in FAMILIES:
        if "float" not in family:
            with pytest.raises(memeutils.UserError, match=f"{system} cannot be built on .*{family}"):
                train(system, family, use_regions=True)


@pytest.mark.parametrize("family", ["bert", "deberta-v2"])
def test_an_encoder_without_its_tokenizer_is_refused(family, data, tmp_path):
    encoder = save_encoder(tmp_path / "encoder", family)
    for file in (tmp_path / "encoder").glob("tokenizer*"):
        file.unlink()
    with pytest.raises(memeutils.UserError, match="has no tokenizer"):
        memeutils.train("bert", data, tmp_path / "out", encoder=encoder)


def test_albert_has_no_top_layers_to_train_alone(train):
    with pytest.raises(memeutils.UserError, match="albert.*Set trained_layers to 0"):
        train("bert", "albert")


@pytest.mark.parametrize("family", ["electra-small", "mpnet", "deberta", "deberta-v2", "modernbert"])
@pytest.mark.parametrize("system", ["bert", "dismultihate-released"])
@pytest.mark.slow
def test_running_the_frozen_layers_once_changes_no_score(system, family, train, monkeypatch):
    cached = train(system, family, learning_rate=1e-2).scores()
    monkeypatch.setattr(frozen_layers, "MAX_BYTES", 0)
    assert train(system, family, "again", learning_rate=1e-2).scores() == pytest.approx(cached, abs=1e-4)


@pytest.mark.parametrize("family", ["mpnet", "deberta", "deberta-v2", "modernbert"])
@pytest.mark.slow
def test_it_trains_in_bfloat16_with_fewer_layers(family, train):
    run = train("dismultihate", family, precision="bfloat16", layers=2, trained_layers=1)
    assert np.isfinite(run.scores()).all()
    assert memeutils.load_model(run.model_folder).encoder.config.num_hidden_layers == 2

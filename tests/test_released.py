"""What each release stored, as `released/pin.py` saved it, still opens and gives the same scores."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from released import own_models

import memeutils

RELEASED = Path(__file__).parent / "released"
EXPECTED = {path.parent.name: json.loads(path.read_text()) for path in sorted(RELEASED.glob("*/expected.json"))}
STORED = [(release, system) for release, pinned in EXPECTED.items() for system in pinned["systems"]]


@pytest.fixture(scope="module")
def caches(tmp_path_factory):
    return {name: shutil.copytree(RELEASED / name / "cache", tmp_path_factory.mktemp(name) / "c") for name in EXPECTED}


@pytest.mark.parametrize(("release", "system"), STORED)
def test_a_stored_run_gives_the_same_scores(release, system):
    expected = EXPECTED[release]["systems"][system]
    [run] = memeutils.load_runs(RELEASED / release / "results" / system)
    assert run.scores()[:2] == pytest.approx(np.array(expected["scores"]))
    for name, score in expected["metrics"].items():
        assert run.metrics()[name]["value"] == pytest.approx(score["value"], nan_ok=True)


@pytest.mark.parametrize(("release", "system"), STORED)
def test_a_stored_model_gives_the_same_scores_over_its_cache(release, system, caches, monkeypatch):
    pinned, folder = EXPECTED[release], RELEASED / release
    expected = pinned["systems"][system]
    monkeypatch.setenv("MEMEUTILS_CACHE", str(caches[release]))
    memeutils.add_system("product", own_models.Product)
    code = f"{own_models.__file__}:{system.partition('.')[2]}" if "." in system else ""
    predictor = memeutils.Predictor(folder / "models" / system, code)

    def scores(image, caption):
        return list(predictor(folder / image, caption)["scores"].values())

    found = [scores(image, caption) for image, caption in pinned["captions"].items()]
    assert np.array(found) == pytest.approx(np.array(expected["scores"]), abs=1e-5)
    if "unusual" in expected:
        first_image = next(iter(pinned["captions"]))
        assert scores(first_image, pinned["unusual_caption"]) == pytest.approx(expected["unusual"], abs=1e-5)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_entry_of_unknown_precision_is_not_served_as_a_chosen_one(precision, tmp_path, monkeypatch):
    folder = RELEASED / "9681cd6"
    monkeypatch.setenv("MEMEUTILS_CACHE", str(shutil.copytree(folder / "cache", tmp_path / "cache")))
    before = set(tmp_path.glob("cache/*/regions/*/*"))
    image, caption = next(iter(EXPECTED["9681cd6"]["captions"].items()))
    memeutils.Predictor(folder / "models" / "dismultihate", precision=precision)(folder / image, caption)
    assert set(tmp_path.glob("cache/*/regions/*/*")) > before


def test_stored_folds_are_still_pooled():
    table = memeutils.compare(RELEASED / "9681cd6" / "folds")
    assert "tfidf@encoder=tiny" in table.index and len(memeutils.load_runs(RELEASED / "9681cd6" / "folds")) == 2


def test_a_model_that_did_not_record_its_training_memes_is_not_scored_on_data_that_may_hold_them(tmp_path):
    rows = [f"so useless {number},{'teasing' if number % 2 else 'benign'}" for number in range(20)]
    (tmp_path / "memes.csv").write_text("\n".join(["text,label", *rows]))
    model = RELEASED / "9681cd6" / "models" / "tfidf"
    with pytest.raises(memeutils.UserError, match="--split all"):
        memeutils.evaluate(model, tmp_path)
    assert memeutils.evaluate(model, tmp_path, split="all")["memes"]["test"] == 20

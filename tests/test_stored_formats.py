"""The first stored formats open, and a later one is refused."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import fake_prepared

from memeutils import UserError
from memeutils.core import cache
from memeutils.evaluation.store import load_run
from memeutils.training.saved import load_model

STORED = Path(__file__).with_name("stored")


def test_a_run_a_model_and_a_cache_entry_of_format_1_still_open(monkeypatch):
    run = load_run(STORED / "1" / "run" / "seed0.json")
    expected = json.loads((STORED / "1" / "expected.json").read_text())
    assert (
        run.metrics()["auroc"]["value"] == pytest.approx(expected["auroc"])
        and run.arrays["visual_latent"].shape[1] == 6
    )
    assert load_model(STORED / "1" / "model").predict([fake_prepared(width=2048)])[0].item() == pytest.approx(
        expected["score"], abs=1e-5
    )
    monkeypatch.setenv("MEMEUTILS_CACHE", str(STORED / "1" / "cache"))
    entry = cache.load("regions", "sample")
    assert entry["names"] == ["cat"] and entry["vectors"].shape == (1, 2048)


def test_a_later_format_is_refused_by_name(tmp_path):
    shutil.copytree(STORED / "1", tmp_path, dirs_exist_ok=True)
    for path, load in {"run/seed0.json": load_run, "model/model.json": lambda path: load_model(path.parent)}.items():
        (tmp_path / path).write_text((tmp_path / path).read_text().replace('"format": 1', '"format": 99'))
        with pytest.raises(UserError, match="format version 99.*Upgrade"):
            load(tmp_path / path)

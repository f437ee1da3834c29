"""Other machines, as far as this one can stand in for them, and the disk and the work that the kit saves."""

import shutil
import threading

import numpy as np
import pytest
import torch

import memeutils
from memeutils import UserError
from memeutils.core.devices import pick_device
from memeutils.preprocess import Pipeline, backends, siglip
from memeutils.preprocess.entities import VOCABULARY, read_vocabulary
from memeutils.settings import resolve


def test_only_one_thread_calls_mps(monkeypatch, demo):
    monkeypatch.setattr(backends, "pick_device", lambda choice: "mps")
    threads = Pipeline(resolve("quick", {"workers": 4})).for_each(demo.memes, lambda _: threading.get_ident(), "")
    assert set(threads.values()) == {threading.get_ident()}


def test_a_card_that_torch_has_no_kernels_for_is_named_with_the_fix(monkeypatch, capsys):
    answers = {"is_available": True, "get_arch_list": ["sm_75", "sm_120"], "get_device_name": "V100"}
    for name, answer in (answers | {"get_device_capability": (7, 0)}).items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    with pytest.raises(UserError, match="V100. Run: pip install .*cu126"):
        pick_device("cuda")
    assert pick_device() != "cuda" and "cu126" in capsys.readouterr().err
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 5))
    assert pick_device() == "cuda"


def test_the_shipped_phrases_are_the_default_vocabularys_and_equal_the_models(monkeypatch, tmp_path, empty_cache):
    phrases = tuple(f"a photo of {phrase}." for phrase in read_vocabulary(VOCABULARY))
    with monkeypatch.context() as patch:
        patch.setattr(siglip, "_text_tower", None)  # it is not needed
        shipped = siglip.embed_phrases.__wrapped__(phrases, "cpu")
    np.savez(tmp_path / "none.npz", keys=[], vectors=[])
    monkeypatch.setattr(siglip, "SHIPPED", tmp_path / "none.npz")
    assert siglip.embed_phrases.__wrapped__(phrases[::100], "cpu") == pytest.approx(shipped[::100], abs=1e-5)


def test_siglips_text_model_is_loaded_once_for_all_batches(monkeypatch, empty_cache):
    loads, load = [], siglip.pretrained
    monkeypatch.setattr(siglip, "pretrained", lambda *given: loads.append(given) or load(*given))
    for phrase in ("the first new phrase", "the second new phrase"):
        assert siglip.embed_phrases((phrase,), "cpu").shape == (1, 768)
    assert len(loads) <= 1  # an earlier test may have loaded it


def test_each_model_of_a_sweep_stands_alone(demo, tiny, tmp_path):
    runs = memeutils.sweep(["bert", "vlbert-w"], demo, tmp_path / "out", encoder=tiny, epochs=1)
    shutil.copytree(runs[1].model_folder, tmp_path / "copy")
    shutil.rmtree(tmp_path / "out")
    meme = demo.splits["test"][0]
    scores = memeutils.Predictor(tmp_path / "copy")(meme.image, meme.caption)["scores"]
    assert list(scores.values()) == pytest.approx(runs[1].scores()[0], abs=1e-5)

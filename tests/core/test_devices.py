"""Choosing a device, on mock hardware."""

import threading

import pytest
import torch

from memeutils import UserError
from memeutils.core.devices import pick_device
from memeutils.preprocess import Pipeline, backends
from memeutils.settings import resolve


def test_a_card_that_torch_has_no_kernels_for_is_named_with_the_fix(monkeypatch, capsys):
    answers = {"is_available": True, "get_arch_list": ["sm_75", "sm_120"], "get_device_name": "V100"}
    for name, answer in (answers | {"get_device_capability": (7, 0)}).items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    with pytest.raises(UserError, match="V100. Run: pip install .*cu126"):
        pick_device("cuda")
    assert pick_device() != "cuda" and "cu126" in capsys.readouterr().err
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 5))
    assert pick_device() == "cuda"


def test_only_one_thread_calls_mps(monkeypatch, demo):
    monkeypatch.setattr(backends, "pick_device", lambda choice: "mps")
    threads = Pipeline(resolve("quick", {"workers": 4})).for_each(demo.memes, lambda _: threading.get_ident(), "")
    assert set(threads.values()) == {threading.get_ident()}

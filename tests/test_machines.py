"""Other machines, as far as this one can stand in for them, and the disk and the work that the kit saves."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import memeutils
from memeutils import UserError
from memeutils.core.devices import pick_device
from memeutils.core.gpu_batches import batched
from memeutils.models.vlbert_resnet import RegionResNet
from memeutils.preprocess import Pipeline, backends, siglip
from memeutils.preprocess.entities import VOCABULARY, read_vocabulary
from memeutils.preprocess.regions import Detr
from memeutils.settings import resolve


def test_beside_a_gpu_waiting_items_go_together_and_a_failed_batch_is_tried_one_by_one():
    sizes, started = [], threading.Semaphore(0)

    def work(items):
        for _ in range(6 * (not sizes)):
            started.acquire()
        time.sleep(0.3 * (not sizes))  # the first call lasts until the others wait
        sizes.append(len(items))
        if 3 in items and len(items) > 1:
            raise RuntimeError("out of memory")
        return [2 * item for item in items]

    double = batched(work, "cuda")
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda item: started.release() or double(item), range(6))) == [0, 2, 4, 6, 8, 10]
    assert max(sizes) > 1


def test_detr_finds_the_same_in_a_padded_batch():
    torch.manual_seed(0)
    detr, pictures = Detr(96, "cpu"), [torch.randn(3, 97, 130), torch.randn(3, 161, 70)]
    for picture, together in zip(pictures, detr.look_at_all(pictures), strict=True):
        torch.testing.assert_close(together, detr.look_at_all([picture])[0], atol=2e-3, rtol=1e-3)


@torch.no_grad()
def test_the_resnet_gives_the_same_vectors_in_a_padded_batch():
    torch.manual_seed(0)
    resnet, pictures = RegionResNet(), [torch.randn(3, 45, 70), torch.randn(3, 81, 33)]
    for name, buffer in resnet.named_buffers():
        buffer.add_(0.1 * name.endswith("bias"))  # so the padding does not stay zero by itself
    boxes = [torch.tensor([[0.0, 0, picture.shape[2] - 1, picture.shape[1] - 1]]) for picture in pictures]
    alone = torch.cat([resnet.appearance([picture], [own]) for picture, own in zip(pictures, boxes, strict=True)])
    torch.testing.assert_close(resnet.appearance(pictures, boxes), alone, atol=1e-4, rtol=1e-4)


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
        patch.setattr(siglip, "pretrained", None)  # the text tower is not needed
        shipped = siglip.embed_phrases.__wrapped__(phrases, "cpu")
    np.savez(tmp_path / "none.npz", keys=[], vectors=[])
    monkeypatch.setattr(siglip, "SHIPPED", tmp_path / "none.npz")
    assert siglip.embed_phrases.__wrapped__(phrases[::100], "cpu") == pytest.approx(shipped[::100], abs=1e-5)


def test_models_share_their_frozen_weights_and_each_still_stands_alone(demo, tiny, tmp_path):
    runs = memeutils.sweep(["bert", "vlbert-w"], demo, tmp_path / "out", encoder=tiny, epochs=1)
    first, second = (run.model_folder / "frozen.safetensors" for run in runs)
    assert first.samefile(second)
    shutil.copytree(runs[1].model_folder, tmp_path / "copy")
    shutil.rmtree(tmp_path / "out")
    meme = demo.splits["test"][0]
    scores = memeutils.Predictor(tmp_path / "copy")(meme.image, meme.caption)["scores"]
    assert list(scores.values()) == pytest.approx(runs[1].scores()[0], abs=1e-5)


def test_the_main_jobs_output_takes_under_500_mb(job):
    files = {file.stat().st_ino: file.stat().st_size for file in (job / "outputs").rglob("*") if file.is_file()}
    assert sum(files.values()) < 500e6

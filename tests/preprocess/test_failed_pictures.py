"""A picture that a stage fails on is left out by name. A machine that runs out of room is no picture's fault."""

import errno

import cv2
import numpy as np
import pytest
import torch
from helpers import own_folder
from vision_models import saved

import memeutils
from memeutils import UserError
from memeutils.augment import augmenter
from memeutils.preprocess import Pipeline
from memeutils.preprocess.ocr import RapidOcr
from memeutils.preprocess.stages import Stages
from memeutils.settings import resolve

LIGHT = {"entities": "off", "demographics": "off", "emotion": "off", "epochs": 1, "ocr_canvas": 64}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return memeutils.load_dataset("", own_folder(tmp_path_factory.mktemp("memes")))


@pytest.fixture(scope="module")
def light(tiny, tmp_path_factory):
    return LIGHT | {"encoder": tiny, "picture_encoder": saved("Dinov2", tmp_path_factory.mktemp("dino"))}


def fail_on(monkeypatch, stage, is_bad):
    """Make a stage fail on the pictures whose path `is_bad`."""
    works = getattr(Stages, stage)

    def fails(self, *arguments):
        if is_bad(self.path):
            raise ValueError("a strange picture")
        return works(self, *arguments)

    monkeypatch.setattr(Stages, stage, fails)


@pytest.mark.slow
@pytest.mark.parametrize(("system", "stage"), [("dismultihate", "regions"), ("fusion", "embedding")])
def test_it_is_neither_trained_on_nor_scored(system, stage, data, light, tmp_path, monkeypatch, capsys):
    bad = [data.splits["train"][0], data.splits["test"][0]]
    fail_on(monkeypatch, stage, lambda path: path in [meme.image for meme in bad])
    run = memeutils.train(
        system, data, tmp_path, use_caption=False, use_entities=False, use_demographics=False, **light
    )
    assert list(run.record["data"]["left_out"]) == sorted(f"{meme.image.name} (cannot be preprocessed)" for meme in bad)
    assert run.ids() == [meme.id for meme in data.splits["test"][1:]]
    assert run.record["trained_on"] == len(data.splits["train"]) - 1
    assert f"{bad[1].image.name} cannot be preprocessed (ValueError" in capsys.readouterr().err


@pytest.mark.slow
def test_over_a_tenth_stops_unless_that_is_allowed(data, light, tmp_path, monkeypatch):
    bad = [meme.image for meme in data.splits["train"][:4]]
    fail_on(monkeypatch, "regions", lambda path: path in bad)
    with pytest.raises(UserError, match="a tenth.*allow_missing"):
        memeutils.train("dismultihate", data, tmp_path, **light)
    run = memeutils.train("dismultihate", data, tmp_path, allow_missing=True, **light)
    assert len(run.record["data"]["left_out"]) == 4


@pytest.mark.slow
def test_missing_and_failed_pictures_count_together(light, tmp_path, monkeypatch):
    folder = own_folder(tmp_path / "memes")
    for name in ("000.png", "001.png"):
        (folder / name).unlink()
    fail_on(monkeypatch, "regions", lambda path: path.name in ("002.png", "003.png"))
    with pytest.raises(UserError, match="4 of 30 images"):
        memeutils.train("dismultihate", memeutils.load_dataset("", folder), tmp_path / "out", **light)


@pytest.mark.slow
def test_a_failed_augmentation_costs_only_its_copy(data, light, tmp_path, monkeypatch, capsys):
    harmful, alter = (
        [meme for meme in data.splits["train"] if meme.labels != data.classes[:1]],
        augmenter.altered_picture,
    )
    monkeypatch.setattr(
        augmenter, "altered_picture", lambda x, seed: 1 / 0 if x.image == harmful[0].image else alter(x, seed)
    )
    run = memeutils.train("dismultihate", data, tmp_path, augment="i", similar="off", **light)
    assert run.record["trained_on"] == len(data.splits["train"]) + len(harmful) - 1
    assert f"{harmful[0].image.name} cannot be preprocessed" in capsys.readouterr().err


def raising(error):
    def work():
        raise error

    return work


def in_onnxruntime():
    """RapidOCR wraps its engine's error in one of its own."""
    raise Exception("inference failed") from Exception("Failed to allocate memory for requested buffer of size 9")


@pytest.mark.parametrize(
    "work",
    [
        lambda: torch.empty(2**60, dtype=torch.uint8),
        lambda: np.empty(2**60, np.uint8),
        lambda: cv2.resize(np.zeros((2, 2, 3)), (2**28, 2**28)),
        in_onnxruntime,
        raising(RuntimeError("MPS backend out of memory")),
        raising(torch.OutOfMemoryError("CUDA")),
        raising(OSError(errno.ENOSPC, "No space left on device")),
    ],
)
def test_running_out_of_room_is_an_error_and_blames_no_picture(work, data, monkeypatch, empty_cache, capsys):
    monkeypatch.setattr(RapidOcr, "find", lambda *_: work())
    with pytest.raises(Exception, match="run out of memory or disk space") as caught:
        Pipeline(resolve("quick", {"allow_missing": True})).prepare_all(data.memes)
    assert not isinstance(caught.value, UserError) and "left out" not in capsys.readouterr().err


@pytest.mark.slow
def test_predict_scores_the_other_pictures_when_an_embedding_fails(data, light, tmp_path, monkeypatch):
    unread = {"use_caption": False, "use_entities": False, "use_demographics": False}
    model = memeutils.train("fusion", data, tmp_path / "out", **unread, **light).model_folder
    images = [meme.image for meme in data.memes[:3]]
    fail_on(monkeypatch, "embedding", lambda path: path == images[0])
    with pytest.raises(UserError, match=images[0].name):
        memeutils.predict(model, images, csv=tmp_path / "scores.csv", text="a cat")
    assert len((tmp_path / "scores.csv").read_text().splitlines()) == 3

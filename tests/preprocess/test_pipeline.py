"""A picture's whole way through the pipeline, and what the cache spares."""

import random
import shutil

import numpy as np
import pytest
import torch
from computed_stages import computed_stages
from helpers import command, noise_picture
from PIL import Image

import memeutils
from benchmarks.quality import word_f1
from memeutils.core.cache import cache_dir
from memeutils.core.images import open_image
from memeutils.data.demo import collage, photograph, view, write
from memeutils.preprocess import Pipeline, entities, ocr
from memeutils.preprocess.people import EMOTIONS, GENDERS, RACES, person_of
from memeutils.settings import resolve


@pytest.fixture(scope="module")
def two_panels(tmp_path_factory):
    """A cat under white capitals beside a face over yellow ones, in a file larger than the working size."""
    rng = random.Random(0)
    picture, boxes = collage([[view("chelsea", (480, 360), rng), photograph("astronaut").crop((0, 0, 480, 360))]])
    write(picture, "when the cat wakes", boxes[0], size=32)
    write(picture, "time for breakfast", boxes[1], top=False, colour="yellow", size=32)
    picture.save(path := tmp_path_factory.mktemp("memes") / "два panels.png")
    return path


@pytest.mark.slow
def test_the_command_reads_splits_tags_and_cleans_and_names_what_it_cannot_read(two_panels, tmp_path, capsys):
    (tmp_path / "cut.png").write_bytes(two_panels.read_bytes()[:5000])
    status, [found], error = command(
        capsys, "preprocess", tmp_path / "cut.png", two_panels, "--out", tmp_path / "clean", "-p", "reading_canvas", 480
    )
    assert status == 2 and "cut.png is damaged" in error
    assert word_f1(found["text"], "when the cat wakes time for breakfast") > 0.8 and found["text"].startswith("WHEN")
    assert np.allclose(found["patches"], [[0, 0, 480, 360], [480, 0, 960, 360]], atol=4)
    assert "cat" in found["entities"] and found["regions"] == 14
    [person] = found["people"]
    assert person["race"] in RACES and person["gender"] in GENDERS and person["emotion"] in EMOTIONS
    assert person["box"] == person["face"] and 650 < person["face"][0] < person["face"][2] < 770

    before, after = np.asarray(open_image(two_panels)), np.asarray(open_image(tmp_path / "clean" / "два panels.png"))
    assert np.array_equal(before[90:270], after[90:270])
    assert len(ocr.RapidOcr().find(before, 480)) >= 2 and ocr.RapidOcr().find(after, 480) == []


@pytest.mark.slow
def test_a_given_caption_wins_and_its_words_find_their_patches(two_panels, pipeline):
    caption = "Time for breakfast! When the kitten wakes"
    _, text, links = pipeline.stages(two_panels, caption).text()
    assert text == caption and links == (1,) * 20 + (0,) * 21


@pytest.mark.slow
@pytest.mark.parametrize("size", [(300, 200), (3, 2), (2000, 12)])
def test_a_picture_of_nothing_is_ordinary(size, tmp_path, pipeline):
    Image.new("RGB", size, "teal").save(tmp_path / "plain.png")
    found = pipeline.prepare(tmp_path / "plain.png")
    assert (found.caption, found.people, len(found.patches), len(found.regions)) == ("", (), 1, 5)
    assert all(np.isfinite(vectors).all() for vectors in found.features())


@pytest.mark.slow
def test_a_single_image_gets_what_it_got_in_its_data_set(demo, prepared, pipeline, tmp_path):
    meme = demo.splits["test"][0]
    alone = pipeline.prepare(shutil.copy(meme.image, tmp_path / "new.png"), meme.caption)
    assert alone.key == prepared[meme.id].key
    assert not np.allclose(alone.features().regions[1], alone.features().whole[0])  # a quarter, and the whole


@pytest.mark.slow
def test_a_change_recomputes_only_its_stage_and_what_follows(tmp_path, empty_cache, monkeypatch):
    monkeypatch.setattr(entities, "embed_phrases", lambda phrases, device: np.eye(len(phrases), 768))
    image = noise_picture(tmp_path / "a.png", 0, (200, 160))

    def computed(**overrides):
        pipeline = Pipeline(resolve("quick", {"ocr": "rapidocr", "demographics": "off", **overrides}))
        with computed_stages() as stages:
            pipeline.prepare(image, "words")
        return stages

    everything = computed()
    assert computed() == set()
    assert computed(entities_per_patch=2) == {"entities"}
    assert computed(regions=3) == {"regions", "entities"}  # of a single patch, they come from the same pass
    assert computed(detector="detr", detector_size=64) == {"regions", "patch_vectors", "entities"}
    assert computed(detector="detr", detector_size=96) == {"regions"}
    assert computed(ocr_canvas=96) == everything - {"size"}
    for entry in (cache_dir() / "patches").rglob("*.npz"):
        entry.write_bytes(b"damaged")
    assert computed() == {"patches"}


@pytest.mark.slow
def test_tags_can_be_switched_off(demo, prepared):
    meme = next(meme for meme in demo.memes if prepared[meme.id].people)
    found = Pipeline(resolve("quick", {"demographics": "off", "entities": "off"})).prepare(meme.image, meme.caption)
    assert (found.people[0].race, found.people[0].gender) == (None, None) and not any(found.entities)
    assert found.people[0].emotion in EMOTIONS


def test_a_face_goes_to_the_person_that_overlaps_it_most():
    regions, names = [(0, 0, 25, 99), (0, 0, 99, 99), (15, 0, 60, 99)], ["person", "dog", "person"]
    assert person_of((20, 5, 40, 25), regions, names) == 2
    assert person_of((70, 5, 90, 25), regions, names) is None


@pytest.mark.slow
@pytest.mark.gpu
def test_regions_on_a_gpu_agree_with_the_cpu():
    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    from memeutils.preprocess.regions import Detr

    ours, theirs = (Detr(224, device)(photograph("chelsea")) for device in ("cpu", "cuda"))
    assert np.allclose(ours.boxes[0], theirs.boxes[0], atol=2)


@pytest.mark.slow
@pytest.mark.parametrize("size", [(600, 1), (20, 20_000)])
@pytest.mark.parametrize("engine", ["auto", "rapidocr"])
def test_a_thin_picture_goes_through_every_stage(size, engine, tmp_path):
    Image.new("RGB", size, "red").save(tmp_path / "thin.png")
    for caption in ("a caption", None):
        found = Pipeline(resolve("quick", {"ocr": engine})).prepare(tmp_path / "thin.png", caption)
        assert found.size == size and np.isfinite(found.features().regions).all()


@pytest.mark.slow
def test_each_model_of_a_sweep_stands_alone(demo, tiny, tmp_path):
    runs = memeutils.sweep(["bert", "vlbert-w"], demo, tmp_path / "out", encoder=tiny, epochs=1)
    shutil.copytree(runs[1].model_folder, tmp_path / "copy")
    shutil.rmtree(tmp_path / "out")
    meme = demo.splits["test"][0]
    scores = memeutils.Predictor(tmp_path / "copy")(meme.image, meme.caption)["scores"]
    assert list(scores.values()) == pytest.approx(runs[1].scores()[0], abs=1e-5)

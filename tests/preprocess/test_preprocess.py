import random
import shutil

import numpy as np
import pytest
import torch
from helpers import command, noise_picture
from memeutils.core.migrations import stored_settings
from PIL import Image, ImageDraw, ImageOps

from benchmarks.collages import generated_collages
from benchmarks.quality import word_f1
from memeutils import UserError
from memeutils.core.boxes import overlap
from memeutils.core.cache import cache_dir
from memeutils.core.images import open_image, resize_between
from memeutils.data.demo import collage, photograph, view, write
from memeutils.preprocess import Pipeline, entities, ocr
from memeutils.preprocess.demographics import GENDERS, RACES
from memeutils.preprocess.emotion import EMOTIONS
from memeutils.preprocess.faces import person_of
from memeutils.preprocess.layout import caption_patches, reading_order
from memeutils.preprocess.patches import find_patches
from memeutils.preprocess.prepared import Line
from memeutils.preprocess.words import repair
from memeutils.settings import Settings, resolve


@pytest.fixture(scope="module")
def two_panels(tmp_path_factory):
    """A cat under white capitals beside a face over yellow ones, in a file larger than the working size."""
    rng = random.Random(0)
    picture, boxes = collage([[view("chelsea", (480, 360), rng), photograph("astronaut").crop((0, 0, 480, 360))]])
    write(picture, "when the cat wakes", boxes[0], size=32)
    write(picture, "time for breakfast", boxes[1], top=False, colour="yellow", size=32)
    picture.save(path := tmp_path_factory.mktemp("memes") / "два panels.png")
    return path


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


def test_a_given_caption_wins_and_its_words_find_their_patches(two_panels, pipeline):
    caption = "Time for breakfast! When the kitten wakes"
    _, text, links = pipeline.stages(two_panels, caption).text()
    assert text == caption and links == (1,) * 20 + (0,) * 21


def test_the_small_print_of_a_long_caption_is_removed(tmp_path, pipeline):
    lines = [f"line {number} of a long story about a cat that would not get out of bed" for number in range(14)]
    page = Image.new("RGB", (850, 300), "white")
    ImageDraw.Draw(page).multiline_text((20, 20), "\n".join(lines), "black", font_size=12, spacing=7)
    page.save(tmp_path / "page.png")
    ink = np.asarray(page.convert("L")) < 128
    assert pipeline.stages(tmp_path / "page.png", " ".join(lines)).mask[ink].mean() > 0.98


@pytest.mark.parametrize("size", [(300, 200), (3, 2), (2000, 12)])
def test_a_picture_of_nothing_is_ordinary(size, tmp_path, pipeline):
    Image.new("RGB", size, "teal").save(tmp_path / "plain.png")
    found = pipeline.prepare(tmp_path / "plain.png")
    assert (found.caption, found.people, len(found.patches), len(found.regions)) == ("", (), 1, 5)
    assert all(np.isfinite(vectors).all() for vectors in found.features())


def test_a_single_image_gets_what_it_got_in_its_data_set(demo, prepared, pipeline, tmp_path):
    meme = demo.splits["test"][0]
    alone = pipeline.prepare(shutil.copy(meme.image, tmp_path / "new.png"), meme.caption)
    assert alone.key == prepared[meme.id].key
    assert not np.allclose(alone.features().regions[1], alone.features().whole[0])  # a quarter, and the whole


def test_a_change_recomputes_only_its_stage_and_what_follows(tmp_path, empty_cache, monkeypatch):
    monkeypatch.setattr(entities, "embed_phrases", lambda phrases, device: np.eye(len(phrases), 768))
    image = noise_picture(tmp_path / "a.png", 0, (200, 160))

    def computed(**overrides):
        pipeline = Pipeline(resolve("quick", {"ocr": "rapidocr", "demographics": "off", **overrides}))
        pipeline.prepare(image, "words")
        return set(pipeline.clock.images)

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


def test_tags_can_be_switched_off(demo, prepared):
    meme = next(meme for meme in demo.memes if prepared[meme.id].people)
    found = Pipeline(resolve("quick", {"demographics": "off", "entities": "off"})).prepare(meme.image, meme.caption)
    assert (found.people[0].race, found.people[0].gender) == (None, None) and not any(found.entities)
    assert found.people[0].emotion in EMOTIONS


def test_without_easyocrs_weights_auto_falls_back_with_a_notice_and_a_choice_never(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("EASYOCR_MODULE_PATH", str(tmp_path))
    described = Pipeline(resolve("paper")).describe([])["ocr"]
    assert "RapidOCR" in described and "stand-in for EasyOCR" in described
    assert capsys.readouterr().err.count("RapidOCR stands in") == 1
    with pytest.raises(UserError, match="craft_mlt_25k.pth"):
        ocr.choose_ocr("easyocr", "cpu")


def test_rapidocr_does_not_take_a_framed_photograph_for_text():
    framed = ImageOps.expand(photograph("astronaut").crop((120, 20, 344, 244)), 48, "gray")
    assert ocr.RapidOcr().find(np.asarray(framed), 480) == []


def test_patches_of_generated_collages():
    right = 0
    for picture, boxes in generated_collages(20, seed=1):
        found = find_patches(np.asarray(picture), np.zeros(picture.size[::-1], bool))
        right += len(found) == len(boxes) and [overlap(box, found).argmax() for box in boxes] == list(range(len(boxes)))
    assert right >= 17


def test_a_caption_bar_is_no_panel():
    picture = ImageOps.expand(photograph("coffee"), (0, 150, 0, 0), "white")
    assert len(find_patches(np.asarray(picture), np.zeros(picture.size[::-1], bool))) == 1


def test_reading_order_is_by_patch_then_row_then_column():
    lines = [
        ((60, 2, 90, 22), "b", 0),
        ((0, 6, 50, 26), "a", 0),
        ((0, 30, 90, 50), "c", 0),
        ((100, 0, 190, 20), "d", 1),
    ]
    assert [line.text for line in reading_order([Line(*line) for line in reversed(lines)])] == list("abcd")


def test_repeated_words_go_to_different_patches():
    lines = [Line((0, 0, 1, 1), "THIS IS FINE", 0), Line((0, 0, 1, 1), "THIS IS NOT FINE", 1)]
    assert caption_patches("this is fine this is not fine", lines) == (0,) * 13 + (1,) * 16


def test_lost_spaces_are_mended_and_spelling_is_left_alone():
    assert repair("| said YOUWEREBORN in olfice 2015, doggo") == "I said YOU WERE BORN in office 2015, doggo"


def test_a_face_goes_to_the_person_that_overlaps_it_most():
    regions, names = [(0, 0, 25, 99), (0, 0, 99, 99), (15, 0, 60, 99)], ["person", "dog", "person"]
    assert person_of((20, 5, 40, 25), regions, names) == 2
    assert person_of((70, 5, 90, 25), regions, names) is None


@pytest.mark.parametrize(
    ("size", "expected"), [((1700, 400), (850, 200)), ((70, 100), (140, 200)), ((500, 300), (500, 300))]
)
def test_resizing(size, expected):
    assert resize_between(Image.new("RGB", size), 140, 850).size == expected


def test_odd_pictures_open_as_a_viewer_shows_them(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("CMYK", (30, 20)).save(tmp_path / "turned.png", "JPEG", exif=exif)
    Image.new("RGBA", (5, 5), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    Image.fromarray(np.full((5, 5), 128 * 257, np.uint16)).save(tmp_path / "deep.png")
    assert open_image(tmp_path / "turned.png").size == (20, 30)
    assert [open_image(tmp_path / name).getpixel((0, 0)) for name in ("clear.png", "deep.png")] == [
        (255,) * 3,
        (128,) * 3,
    ]


@pytest.mark.gpu
def test_regions_on_a_gpu_agree_with_the_cpu():
    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    from memeutils.preprocess.regions import Detr

    ours, theirs = (Detr(224, device)(photograph("chelsea")) for device in ("cpu", "cuda"))
    assert np.allclose(ours.boxes[0], theirs.boxes[0], atol=2)


@pytest.mark.parametrize("size", [(600, 1), (20, 20_000)])
@pytest.mark.parametrize("engine", ["auto", "rapidocr"])
def test_a_thin_picture_goes_through_every_stage(size, engine, tmp_path):
    Image.new("RGB", size, "red").save(tmp_path / "thin.png")
    for caption in ("a caption", None):
        found = Pipeline(resolve("quick", {"ocr": engine})).prepare(tmp_path / "thin.png", caption)
        assert found.size == size and np.isfinite(found.features().regions).all()


@pytest.mark.parametrize(("colours", "divider"), [(("navy", "darkred"), 0), (("white", "white"), 3)])
def test_two_flat_panels_are_read_one_after_the_other(colours, divider, tmp_path, pipeline):
    picture, boxes = collage([[Image.new("RGB", (320, 240), colour) for colour in colours]], divider, "black")
    for box, lines in zip(boxes, [("when the cat", "wakes up"), ("time for", "breakfast")], strict=True):
        for line, top in zip(lines, (True, False), strict=True):
            write(picture, line, box, top, "black" if divider else "white", 26)
    picture.save(tmp_path / "panels.jpg")
    lines, text, _ = pipeline.stages(tmp_path / "panels.jpg").text()
    assert text.lower() == "when the cat wakes up time for breakfast" and {line.patch for line in lines} == {0, 1}


def test_a_grid_of_flat_panels_is_cut_into_rows_first():
    pixels, text = np.full((400, 600, 3), 255, np.uint8), np.zeros((400, 600), bool)
    pixels[199:201], pixels[:, 299:301] = 0, 0
    text[20:50, 350:550] = text[220:250, 50:250] = text[220:250, 350:550] = True  # the first panel has no words
    assert np.array(find_patches(pixels, text)) == pytest.approx(
        np.array([[0, 0, 600, 200], [0, 200, 300, 400], [300, 200, 600, 400]]), abs=2
    )


def test_a_short_caption_gets_the_small_canvas_and_an_earlier_releases_model_the_one_it_had():
    then = Settings(**stored_settings({"settings": {}}))
    assert [ocr.canvas_for("x" * length, Settings()) for length in (96, 200, 400)] == [320, 480, 672]
    assert [ocr.canvas_for("x" * length, then) for length in (96, 200, 400)] == [320, 352, 480]

"""Pictures as people really have them: phone photos, long screenshots, animations, and text that lies on its side."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import command, noise_picture
from PIL import Image, ImageDraw, ImageFont

import memeutils
from memeutils.core.files import file_digest
from memeutils.core.images import image_digest, open_image
from memeutils.preprocess import Pipeline
from memeutils.preprocess.ocr import RapidOcr

WORDS = ["walrus", "kettle", "harbour", "pencil", "window", "turnip", "ladder", "meadow", "button", "saddle"]


def sentence(seed, words=4):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def page(size, lines, font_size=24):
    """A white picture with each text at its place."""
    picture = Image.new("RGB", size, "white")
    for place, text in lines.items():
        ImageDraw.Draw(picture).text(place, text, "black", ImageFont.load_default(font_size))
    return picture


def text_of(path, **settings):
    return Pipeline(memeutils.settings.resolve("cpu", settings)).text_only(path).caption


def test_phone_photos_are_listed_and_opened(tmp_path):
    for number in range(30):
        suffix = ("HEIC", "heif", "jpg")[number % 3]
        noise_picture(tmp_path / ("hateful" if number % 2 else "not_hateful") / f"{number}.{suffix}", number)
    data = memeutils.load_dataset("", tmp_path)
    assert (len(data.memes), data.left_out) == (30, ())


def test_a_phone_photo_is_turned_upright_once_and_a_damaged_one_is_named(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    page((400, 120), {(20, 40): sentence(0)}).rotate(90, expand=True).save(tmp_path / "a.heic", exif=exif.tobytes())
    assert open_image(tmp_path / "a.heic").size == (400, 120)
    (tmp_path / "cut.heic").write_bytes((tmp_path / "a.heic").read_bytes()[:-300])
    with pytest.raises(memeutils.UserError, match="cut.heic is damaged"):
        open_image(tmp_path / "cut.heic")


@pytest.mark.parametrize("size", [(600, 6000), (6000, 600)])
def test_every_line_of_a_long_picture_is_read_once_and_in_order(size, tmp_path):
    places = (
        [(20, y) for y in range(15, size[1] - 40, 213)] if size[0] == 600 else [(x, 90) for x in range(9, 5600, 610)]
    )
    lines = {place: sentence(number) for number, place in enumerate(places)}
    page(size, lines, 22).save(tmp_path / "long.png")
    assert text_of(tmp_path / "long.png") == " ".join(lines.values())


@pytest.mark.parametrize("engine", ["fast", "auto"])
@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_picture_that_is_not_upright_is_read_in_order(degrees, engine, tmp_path):
    lines = {(20, 60 + 55 * row): sentence(row, 3) for row in range(3)}
    page((440, 280), lines, 30).rotate(degrees, expand=True).save(tmp_path / "turned.png")
    assert text_of(tmp_path / "turned.png", ocr=engine) == " ".join(lines.values())


@pytest.mark.parametrize("suffix", ["gif", "webp", "png"])
@pytest.mark.parametrize(("durations", "shown"), [([100, 200, 3000], 2), ([100, 100, 100], 1), ([900, 200, 100], 1)])
def test_an_animation_is_the_frame_that_shows_longest_and_never_a_blank_one(durations, shown, suffix, tmp_path):
    frames = [page((400, 160), {(20, 60): text}) for text in ("", sentence(1), sentence(2))]
    path = tmp_path / f"animated.{suffix}"
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=durations, lossless=True)
    assert np.array_equal(open_image(path), frames[shown])
    assert image_digest(path) != file_digest(path)  # what the cache holds of its first frame is not served


def test_preprocess_and_predict_read_them_under_default_settings(tmp_path, demo, capsys):
    folder, frames = tmp_path / "pictures", [page((400, 200), {(20, 60): text}) for text in ("", sentence(0))]
    folder.mkdir()
    frames[0].save(folder / "animated.gif", save_all=True, append_images=frames[1:], duration=[100, 3000])
    frames[1].rotate(90, expand=True).save(folder / "sideways.heic")
    page((400, 4000), {(20, 3000): sentence(0)}).save(folder / "tall.png")
    status, found, _ = command(capsys, "preprocess", folder)
    assert (status, [one["text"] for one in found]) == (0, [sentence(0)] * 3)
    model = memeutils.train("tfidf", demo, tmp_path / "out").model_folder
    assert [one["text"] for one in memeutils.predict(model, folder)] == [sentence(0)] * 3


def outlined(text, gap):
    """A line of narrow white capitals with black outlines, and `gap` pixels between its words."""
    font = ImageFont.load_default(60)
    picture = Image.new("RGB", (1400, 84), "slategray")
    for stroke, colour in ((7, "black"), (2, "white")):
        left = 15
        for word in text.split():
            ImageDraw.Draw(picture).text((left, 5), word, colour, font, stroke_width=stroke, stroke_fill=colour)
            left += font.getlength(word) + gap
    return np.asarray(picture.crop((0, 0, left + 10, 84)).resize((int(0.65 * left), 84)))


def test_the_words_of_tight_outlined_capitals_are_kept_apart():
    texts = ["WHEN THE CAT IS ON A SOFA", "MY TEA WAS COLD AGAIN", "ALL OF THE SOCKS ARE GONE"]
    reader = RapidOcr()
    assert [reader.read(outlined(text, 12)) for text in texts] == texts


def test_a_real_meme_whose_words_ran_together_has_them_all(real_data):
    assert len(text_of(real_data / "multioff" / "Labelled Images" / "kzLhUFd.png").split()) >= 19


def test_two_pictures_can_be_in_the_reader_at_once(monkeypatch):
    reader, both = RapidOcr(), threading.Barrier(2, timeout=60)
    pixels = np.asarray(page((400, 60), {(20, 15): sentence(0)}))
    for network in (reader.engine.text_det, reader.engine.text_rec):

        def waits_for_the_other(inputs, session=network.session):
            both.wait()
            return session(inputs)

        monkeypatch.setattr(network, "session", waits_for_the_other)
    with ThreadPoolExecutor(2) as pool:
        found, read = pool.submit(reader.find, pixels, 400), pool.submit(reader.read, pixels)
        assert (len(found.result()), read.result()) == (1, sentence(0))

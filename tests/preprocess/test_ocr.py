"""Finding and reading text: reading order, long and turned pictures, lost spaces and other languages."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import easyocr
import numpy as np
import pytest
from data.layouts import TOYS, plain
from helpers import command, noise_picture
from PIL import Image, ImageDraw, ImageFont, ImageOps
from printed_pages import page, sentence

import memeutils
from memeutils import UserError
from memeutils.core.upgrade import SETTINGS_BEFORE
from memeutils.core.weights import MINILM, MULTILINGUAL_BERT, MULTILINGUAL_MINILM
from memeutils.data.demo import collage, photograph, write
from memeutils.preprocess import Pipeline, ocr
from memeutils.preprocess.layout import caption_patches, reading_order
from memeutils.preprocess.ocr import RapidOcr, repair
from memeutils.preprocess.prepared import Line
from memeutils.settings import Settings, resolve
from memeutils.training.plan import plan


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


def test_a_short_caption_gets_the_small_canvas_and_an_earlier_releases_model_the_one_it_had():
    then = Settings(pixels_per_character=SETTINGS_BEFORE["pixels_per_character"])
    assert [ocr.canvas_for("x" * length, Settings()) for length in (96, 200, 400)] == [320, 480, 672]
    assert [ocr.canvas_for("x" * length, then) for length in (96, 200, 400)] == [320, 352, 480]


def test_without_easyocrs_weights_auto_falls_back_with_a_notice_and_a_choice_never(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("EASYOCR_MODULE_PATH", str(tmp_path))
    described = Pipeline(resolve("paper")).describe([])["ocr"]
    assert "RapidOCR" in described and "stand-in for EasyOCR" in described
    assert capsys.readouterr().err.count("RapidOCR stands in") == 1
    with pytest.raises(UserError, match="craft_mlt_25k.pth"):
        ocr.choose_ocr("easyocr", "cpu")


@pytest.mark.slow
def test_rapidocr_does_not_take_a_framed_photograph_for_text():
    framed = ImageOps.expand(photograph("astronaut").crop((120, 20, 344, 244)), 48, "gray")
    assert ocr.RapidOcr().find(np.asarray(framed), 480) == []


@pytest.mark.slow
def test_the_small_print_of_a_long_caption_is_removed(tmp_path, pipeline):
    lines = [f"line {number} of a long story about a cat that would not get out of bed" for number in range(14)]
    page = Image.new("RGB", (850, 300), "white")
    ImageDraw.Draw(page).multiline_text((20, 20), "\n".join(lines), "black", font_size=12, spacing=7)
    page.save(tmp_path / "page.png")
    ink = np.asarray(page.convert("L")) < 128
    assert pipeline.stages(tmp_path / "page.png", " ".join(lines)).mask[ink].mean() > 0.98


@pytest.mark.slow
@pytest.mark.parametrize(("colours", "divider"), [(("navy", "darkred"), 0), (("white", "white"), 3)])
def test_two_flat_panels_are_read_one_after_the_other(colours, divider, tmp_path, pipeline):
    picture, boxes = collage([[Image.new("RGB", (320, 240), colour) for colour in colours]], divider, "black")
    for box, lines in zip(boxes, [("when the cat", "wakes up"), ("time for", "breakfast")], strict=True):
        for line, top in zip(lines, (True, False), strict=True):
            write(picture, line, box, top, "black" if divider else "white", 26)
    picture.save(tmp_path / "panels.jpg")
    lines, text, _ = pipeline.stages(tmp_path / "panels.jpg").text()
    assert text.lower() == "when the cat wakes up time for breakfast" and {line.patch for line in lines} == {0, 1}


def text_of(path, **settings):
    return Pipeline(memeutils.settings.resolve("cpu", settings)).text_only(path).caption


@pytest.mark.slow
@pytest.mark.parametrize("size", [(600, 6000), (6000, 600)])
def test_every_line_of_a_long_picture_is_read_once_and_in_order(size, tmp_path):
    places = (
        [(20, y) for y in range(15, size[1] - 40, 213)] if size[0] == 600 else [(x, 90) for x in range(9, 5600, 610)]
    )
    lines = {place: sentence(number) for number, place in enumerate(places)}
    page(size, lines, 22).save(tmp_path / "long.png")
    assert text_of(tmp_path / "long.png") == " ".join(lines.values())


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["fast", "auto"])
@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_picture_that_is_not_upright_is_read_in_order(degrees, engine, tmp_path):
    lines = {(20, 60 + 55 * row): sentence(row, 3) for row in range(3)}
    page((440, 280), lines, 30).rotate(degrees, expand=True).save(tmp_path / "turned.png")
    assert text_of(tmp_path / "turned.png", ocr=engine) == " ".join(lines.values())


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_words_of_tight_outlined_capitals_are_kept_apart():
    texts = ["WHEN THE CAT IS ON A SOFA", "MY TEA WAS COLD AGAIN", "ALL OF THE SOCKS ARE GONE"]
    reader = RapidOcr()
    assert [reader.reading(outlined(text, 12))[0] for text in texts] == texts


@pytest.mark.slow
def test_a_real_meme_whose_words_ran_together_has_them_all(real_data):
    assert len(text_of(real_data / "multioff" / "Labelled Images" / "kzLhUFd.png").split()) >= 19


@pytest.mark.slow
def test_two_pictures_can_be_in_the_reader_at_once(monkeypatch):
    reader, both = RapidOcr(), threading.Barrier(2, timeout=60)
    pixels = np.asarray(page((400, 60), {(20, 15): sentence(0)}))
    for network in (reader.engine.text_det, reader.engine.text_rec):

        def waits_for_the_other(inputs, session=network.session):
            both.wait()
            return session(inputs)

        monkeypatch.setattr(network, "session", waits_for_the_other)
    with ThreadPoolExecutor(2) as pool:
        found, read = pool.submit(reader.find, pixels, 400), pool.submit(reader.reading, pixels)
        assert (len(found.result()), read.result()[0]) == (1, sentence(0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "language", "note"),
    [
        ("when the coffee is cold again", "en", ""),
        ("పిల్లి కాఫీ తాగింది", "en", "100% of the tokens are [UNK]"),
        ("кошка снова выпила мой кофе", "en", "it spells them out"),
        ("పిల్లి కాఫీ తాగింది", "te", ""),
    ],
)
def test_words_that_the_encoder_does_not_know_are_noted(text, language, note, tmp_path, capsys):
    data = memeutils.load_dataset("", plain(tmp_path / "data", toys=[t._replace(text=f"{text} {t.n}") for t in TOYS]))
    notes = memeutils.train("tfidf", data, tmp_path / "out", language=language).record["notes"]
    assert len(notes) == bool(note) and note in "".join(notes) and note in capsys.readouterr().err


@pytest.mark.slow
def test_text_that_is_found_and_cannot_be_read_is_noted(tmp_path, tiny, capsys, monkeypatch, empty_cache):
    monkeypatch.setattr(ocr.RapidOcr, "find", lambda *_: [[[5, 5], [90, 5], [90, 30], [5, 30]]])
    monkeypatch.setattr(ocr.RapidOcr, "reading", lambda *_: ("", 0.0))
    toys = [one._replace(text="cat dog" if one.n > 4 else "") for one in TOYS]
    data = memeutils.load_dataset("", plain(tmp_path / "data", toys=toys, split=lambda one: one.split))
    [note] = memeutils.train("tfidf", data, tmp_path / "out", encoder=tiny, ocr="rapidocr").record["notes"]
    assert note.startswith("In 5 of 30 memes, text was found") and "set language" in capsys.readouterr().err


def test_a_language_brings_a_multilingual_encoder_unless_one_is_chosen():
    def encoder(profile="cpu", **values):
        return plan("vlbert-w", "folder", profile, 0, values).settings.encoder

    assert (encoder(), encoder(language="DE"), encoder(language="de", encoder=MINILM)) == (
        MINILM,
        MULTILINGUAL_MINILM,
        MINILM,
    )
    assert encoder("paper", language="de") == MULTILINGUAL_BERT
    with pytest.raises(memeutils.UserError, match="code, such as de"):
        encoder(language="German")


@pytest.mark.slow
def test_a_language_chooses_easyocrs_reader_and_english_does_not_mend_its_words(monkeypatch):
    class Reader:
        def __init__(self, languages, **options):
            self.languages, self.detector = languages, None

        def recognize(self, *_, **__):
            return [(None, f"olfice {'+'.join(self.languages)}", 0.9)]

    monkeypatch.setattr(easyocr, "Reader", Reader)
    monkeypatch.setattr(ocr, "offline", lambda: False)
    reader = ocr.choose_ocr("fast", "cpu", language="zh")
    assert reader.reading(np.zeros((9, 9, 3), np.uint8))[0] == "olfice ch_sim+en"
    assert reader.backend.revision.endswith("zh")
    assert isinstance(ocr.choose_ocr("fast", "cpu"), ocr.RapidOcr)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "engine", "cause"),
    [
        ("el", "fast", "EasyOCR does not support the language 'el'"),
        ("el", "easyocr", "EasyOCR does not support the language 'el'"),
        ("fi", "auto", "EasyOCR does not support the language 'fi'.* Set ocr to rapidocr"),
        ("ru", "rapidocr", "RapidOCR cannot read the language 'ru'"),
        ("ru", "fast", "weights for 'ru' are not on this machine"),
    ],
)
def test_a_language_without_a_reader_is_refused_before_any_work(language, engine, cause, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("EASYOCR_MODULE_PATH", str(tmp_path))
    monkeypatch.setenv("MEMEUTILS_CACHE", str(tmp_path / "cache"))
    image = noise_picture(tmp_path / "a.png", 0)
    status, found, error = command(capsys, "preprocess", image, "-p", "language", language, "-p", "ocr", engine)
    assert (status, found) == (2, []) and re.search(cause, error)
    assert ("download" in error) == ("weights" in cause)
    assert not (tmp_path / "cache").exists()


@pytest.mark.slow
def test_given_captions_need_no_reader_for_their_language(tmp_path):
    stages = Pipeline(resolve("quick", {"language": "el"})).stages(noise_picture(tmp_path / "a.png", 0), "μια γάτα")
    assert stages.text()[1] == "μια γάτα"

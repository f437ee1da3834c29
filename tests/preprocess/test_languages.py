"""Memes that are not in English."""

import re

import easyocr
import numpy as np
import pytest
from helpers import command, noise_picture
from layouts import TOYS, plain

import memeutils
from memeutils.core.weights import MINILM, MULTILINGUAL_BERT, MULTILINGUAL_MINILM
from memeutils.preprocess import Pipeline, ocr
from memeutils.settings import resolve
from memeutils.training.plan import plan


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


def test_a_language_chooses_easyocrs_reader_and_english_does_not_mend_its_words(monkeypatch):
    class Reader:
        def __init__(self, languages, **options):
            self.languages, self.detector = languages, None

        def recognize(self, *_, **__):
            return [(None, f"olfice {'+'.join(self.languages)}", 0.9)]

    monkeypatch.setattr(easyocr, "Reader", Reader)
    monkeypatch.setattr(ocr, "offline", lambda: False)
    reader = ocr.choose_ocr("fast", "cpu", language="zh")
    assert reader.read(np.zeros((9, 9, 3), np.uint8)) == "olfice ch_sim+en" and reader.backend.revision.endswith("zh")
    assert isinstance(ocr.choose_ocr("fast", "cpu"), ocr.RapidOcr)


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


def test_given_captions_need_no_reader_for_their_language(tmp_path):
    stages = Pipeline(resolve("quick", {"language": "el"})).stages(noise_picture(tmp_path / "a.png", 0), "μια γάτα")
    assert stages.text()[1] == "μια γάτα"

"""Finding text and reading it, with EasyOCR or RapidOCR.

A reader has two steps: `find` gives a polygon for each line, and `reading` gives the text of one line. They are
separate because a meme whose caption is given needs only the first.
"""

import math
import os
import re
import warnings
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from memeutils.core.backend import Backend
from memeutils.core.devices import for_inference, mixed_precision
from memeutils.core.messages import UserError, is_exhaustion, notice
from memeutils.core.threads import loaded_once, once
from memeutils.core.weights import MINILM, fetched_dir, model_folder, offline, time_limited
from memeutils.preprocess.layout import LONG, WINDOW, Reading, is_sideways
from memeutils.settings import Preprocessing

EASYOCR_FILES = ("craft_mlt_25k.pth", "english_g2.pth")
EASYOCR_CODES = {"zh": "ch_sim", "sr": "rs_cyrillic", "tg": "tjk"}  # where its codes are not the usual ones
RAPIDOCR_LANGUAGES = {  # those of its PP-OCRv6 recogniser: Chinese, Japanese and many in Latin letters
    *("zh", "ch_sim", "ch_tra", "ja", "en", "af", "az", "bs", "ca", "cs", "cy", "da", "de", "es", "et", "eu", "fi"),
    *("fr", "ga", "gl", "hr", "hu", "id", "is", "it", "ku", "la", "lb", "lt", "lv", "mi", "ms", "mt", "nl", "no"),
    *("oc", "pl", "pt", "qu", "rm", "ro", "rs_latin", "sk", "sl", "sq", "sv", "sw", "tl", "tr", "uz", "vi"),
}
Polygon = list[list[float]]  # four corners, clockwise from the top left


class EasyOcr:
    """EasyOCR is the reader that the papers use."""

    GOOD_SCORE = 1.8  # a line that scores less is read again by RapidOCR
    MIN_SCORE = 0.8  # a line that scores less counts as unreadable
    MIN_FOREIGN_CONFIDENCE = 0.2  # the least confidence for a line in another language
    THRESHOLDS = {"text_threshold": 0.5, "low_text": 0.3, "link_threshold": 0.3}  # its defaults miss small print
    cannot_read = ""  # it is only ever chosen for a language that it knows

    def __init__(self, device: str, bfloat16: bool = False, language: str = "en") -> None:
        self.device, self.bfloat16, self.language = device, bfloat16, language
        self.rapidocr = RapidOcr()
        detail = language
        if language == "en":
            detail = f"with doubtful lines read again by {self.rapidocr.backend.revision}"
        self.backend = Backend("easyocr", f"EasyOCR {version('easyocr')}, {detail}")

    def find(self, pixels: np.ndarray, canvas: int) -> list[Polygon]:
        """Find the lines. EasyOCR joins words only from left to right, so a sideways picture is turned first."""
        if not is_sideways([cut_out(pixels, polygon) for polygon in self.rapidocr.find(pixels, canvas)]):
            return self._find_level(pixels, canvas)
        turned = self._find_level(np.ascontiguousarray(np.rot90(pixels)), canvas)
        width = pixels.shape[1]
        return [[[width - y, x] for x, y in (polygon[3], *polygon[:3])] for polygon in turned]

    def _find_level(self, pixels: np.ndarray, canvas: int) -> list[Polygon]:
        if min(pixels.shape[:2]) * canvas < 4 * max(pixels.shape[:2]):  # too thin to hold text, or to be scaled down
            return []
        level, tilted = load_easyocr(self.device, self.bfloat16, self.language).detect(
            pixels, canvas_size=canvas, min_size=8, reformat=False, **self.THRESHOLDS
        )
        boxes = [[[x1, y1], [x2, y1], [x2, y2], [x1, y2]] for x1, x2, y1, y2 in level[0]]
        return np.array([*boxes, *tilted[0]], dtype=float).tolist()

    def reading(self, line: np.ndarray) -> Reading:
        """Outlined capitals confuse its recogniser, so RapidOCR's reads a doubtful line again, and the better wins."""
        warnings.filterwarnings("ignore", ".*pin_memory")  # it asks for pinned memory on every call
        grey = cv2.cvtColor(line, cv2.COLOR_RGB2GRAY)
        found = load_easyocr(self.device, self.bfloat16, self.language).recognize(grey, contrast_ths=0, reformat=False)
        if self.language != "en":  # the word list and the second reader know only English
            text, confidence = found[0][1:] if found else ("", 0.0)
            return (text if confidence >= self.MIN_FOREIGN_CONFIDENCE else ""), confidence
        score, text = _scored(*found[0][1:]) if found else (0.0, "")
        if score < self.GOOD_SCORE:
            other, confidence = self.rapidocr.recognise(line)
            score, text = max((score, text), _scored(other, confidence**3))  # its confidence runs higher
        return (text if score >= self.MIN_SCORE else ""), score / 2


def _scored(text: str, confidence: float) -> tuple[float, str]:
    """Return a score from 0 to 2 and the repaired text. The score is the confidence plus the share of known words."""
    return confidence + known_share(repair(text)), repair(text)


class RapidOcr:
    """RapidOCR is a lighter reader that ships its weights. It finds text in any language, but reads only some."""

    SPACE = 0.05  # a space this likely between two letters is taken. It was chosen on MultiOFF's training memes
    WIDEST = 250  # times a line's height. A wider line is squeezed, which bounds the memory that it takes
    cannot_read = ""  # if it does not know the memes' language, the message that says so

    def __init__(self) -> None:
        self.backend = Backend("rapidocr", f"RapidOCR {version('rapidocr')}", "EasyOCR")

    @loaded_once
    def engine(self) -> Any:
        """The engine keeps the options of its last call. They never change after this, so threads can share it."""
        from rapidocr import RapidOCR

        engine = RapidOCR(
            params={
                "Global.log_level": "critical",
                "Global.max_side_len": WINDOW,
                "Det.limit_side_len": 64,  # by default it enlarges every picture to 736 pixels
                "EngineConfig.onnxruntime.intra_op_num_threads": torch.get_num_threads(),
            }
        )
        blank = np.zeros((32, 32, 3), np.uint8)
        engine(blank, use_det=False, use_cls=False, use_rec=True)  # each network loads when it is first called
        engine(blank, use_det=True, use_cls=False, use_rec=False)
        return engine

    def find(self, pixels: np.ndarray, canvas: int) -> list[Polygon]:
        height, width = pixels.shape[:2]
        factor = min(1.0, canvas / max(height, width))
        size = (max(32, round(width * factor)), max(32, round(height * factor)))
        small = cv2.resize(pixels[..., ::-1], size, interpolation=cv2.INTER_AREA)
        boxes = getattr(self.engine(small), "boxes", None)
        polygons = [] if boxes is None else (boxes * np.divide((width, height), size)).tolist()
        return [polygon for polygon in polygons if self._is_text(pixels, polygon)]

    def _is_text(self, pixels: np.ndarray, polygon: Polygon) -> bool:
        """Its detector can take a framed photograph for one huge character, so a large, squat box must be legible."""
        line = cut_out(pixels, polygon)
        short, long = sorted(line.shape[:2])
        side = min(max(pixels.shape[:2]), LONG * min(pixels.shape[:2]))
        return short < side / 8 or long > 3 * short or sum(map(str.isalnum, self.reading(line)[0])) >= 2

    def recognise(self, line: np.ndarray) -> Reading:
        """Read one line, keeping the spaces that RapidOCR would lose.

        The recogniser gives each narrow column of a line the probability of every character, and of none.
        Between tight, outlined capitals, a space is often only the runner-up to none. RapidOCR's own decoding takes
        the likeliest alone, and so runs such words together.
        """
        network = self.engine.text_rec
        characters = network.postprocess_op.character
        _, height, width = network.rec_image_shape
        ratio = float(np.clip(line.shape[1] / line.shape[0], width / height, self.WIDEST))
        [columns] = network.session(network.resize_norm_img(np.ascontiguousarray(line[..., ::-1]), ratio)[None])
        best = columns.argmax(axis=1)  # class 0 is no character
        spaces = columns[:, -1]  # the last class is the space
        text = ""
        confidences = []
        previous = -1
        for column in np.flatnonzero(best):
            character = characters[best[column]]
            gap = spaces[previous + 1 : column]
            if gap.size or previous < 0 or best[column] != best[previous]:  # a wide character fills several columns
                if (gap > self.SPACE).any() and _may_separate(text[-1:], character):
                    text += " "
                text += character
                confidences.append(columns[column, best[column]])
            previous = column
        return text.strip(), float(np.mean(confidences)) if confidences else 0.0

    def reading(self, line: np.ndarray) -> Reading:
        text, confidence = self.recognise(line)
        return (text if confidence >= 0.5 else ""), confidence


def _may_separate(before: str, after: str) -> bool:
    """A doubtful space may part two letters, or a letter and a digit. Scripts without capitals are left alone."""
    letters = [character for character in (before, after) if character.isupper() or character.islower()]
    return len(letters) == 2 or (len(letters) == 1 and (before.isdigit() or after.isdigit()))


def choose_ocr(choice: str, device: str, bfloat16: bool = False, language: str = "en") -> EasyOcr | RapidOcr:
    """Return the reader for the setting `ocr`.

    `fast` and `auto` differ only for English, which RapidOCR reads about as well in a fraction of the time.

    Where no reader will do, RapidOCR still finds the text of memes whose captions are given. Its `cannot_read` then
    holds the refusal for any meme that has none.
    """
    rapid = RapidOcr()
    rapid_knows = language in RAPIDOCR_LANGUAGES
    fix = "Set ocr to rapidocr, which can." if rapid_knows else "Check the code, or give the captions in a table."
    if choice == "rapidocr" or (choice == "fast" and language == "en"):
        if not rapid_knows:
            rapid.cannot_read = f"RapidOCR cannot read the language {language!r}. Set ocr to auto, or give captions."
        return rapid
    if not _easyocr_knows(language):
        rapid.cannot_read = f"EasyOCR does not support the language {language!r}, so it cannot read the text. {fix}"
    elif _easyocr_ready(easyocr_folder(), device, bfloat16, language):
        return EasyOcr(device, bfloat16, language)
    else:
        cause = f"EasyOCR's weights for {language!r} are not on this machine and cannot be downloaded"
        if rapid_knows and choice != "easyocr":
            notice(f"{cause}, so RapidOCR stands in.")
            return rapid
        files = " and ".join(EASYOCR_FILES) if language == "en" else "them"
        instead = "set ocr to rapidocr" if rapid_knows else "give the captions in a table"
        rapid.cannot_read = f"{cause}. Put {files} in {easyocr_folder()}, or {instead}."
    if choice == "easyocr":
        raise UserError(rapid.cannot_read)
    return rapid


def _easyocr_knows(language: str) -> bool:
    if language == "en":  # EasyOCR takes seconds to import
        return True
    from easyocr.config import all_lang_list

    return EASYOCR_CODES.get(language, language) in all_lang_list


def canvas_for(caption: str | None, settings: Preprocessing) -> int:
    """Return the side of the text detector's input. A long caption means small print, so it gets a larger one."""
    if caption is None:
        return settings.reading_canvas
    needed = 32 * round(math.sqrt(settings.pixels_per_character * len(caption)) / 32)
    return max(settings.ocr_canvas, min(needed, settings.reading_canvas))


def cut_out(pixels: np.ndarray, polygon: Polygon) -> np.ndarray:
    """Cut one line of text out of a picture, and set it level."""
    corners = np.array(polygon, dtype=np.float32)
    width, height = (max(4, round(float(np.linalg.norm(corners[0] - corners[other])))) for other in (1, 3))
    level = np.array([[0, 0], [width, 0], [width, height], [0, height]], dtype=np.float32)
    transform = cv2.getPerspectiveTransform(corners, level)
    return cv2.warpPerspective(
        pixels, transform, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )


def easyocr_folder() -> Path:
    if all((fetched_dir() / "easyocr" / name).exists() for name in EASYOCR_FILES):
        return fetched_dir() / "easyocr"
    home = os.environ.get("EASYOCR_MODULE_PATH") or os.environ.get("MODULE_PATH") or Path.home() / ".EasyOCR"
    return Path(home, "model")


@cache
def _easyocr_ready(folder: Path, device: str, bfloat16: bool, language: str) -> bool:
    """Tell whether EasyOCR's weights for a language are on this machine, after downloading them if need be."""
    if language == "en" and all((folder / name).exists() for name in EASYOCR_FILES):
        return True
    if offline() and not (folder / EASYOCR_FILES[0]).exists():
        return False
    if not offline():
        notice(f"EasyOCR downloads its weights for {language!r} (about 100 MB) from GitHub, unless it has them.")
    try:
        load_easyocr(device, bfloat16, language)
    except UserError:
        return False
    return True


@once
def load_easyocr(device: str, bfloat16: bool, language: str) -> Any:
    """Return EasyOCR's reader, with its text detector in the given precision."""
    import easyocr

    forced = os.environ.get("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "0")
    os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = "1"  # EasyOCR would unpickle anything
    try:
        with time_limited(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            reader = easyocr.Reader(
                list(dict.fromkeys([EASYOCR_CODES.get(language, language), "en"])),
                gpu=False if device == "cpu" else device,
                model_storage_directory=str(easyocr_folder()),
                download_enabled=not offline(),
                verbose=False,
            )
    except Exception as error:  # network, zip and checksum errors alike
        if is_exhaustion(error):
            raise
        raise UserError(f"Cannot load EasyOCR ({error}). Empty {easyocr_folder()}, or set ocr to rapidocr.") from error
    finally:
        os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = forced
    network = for_inference(reader.detector, device, bfloat16) if bfloat16 else reader.detector

    def heat_maps(pixels: torch.Tensor) -> tuple[torch.Tensor, None]:
        with mixed_precision(device, bfloat16):
            return network(pixels)[0].float(), None

    reader.detector = heat_maps
    return reader


# Fixing EasyOCR's commonest errors: lost spaces in tight capitals, and letters that look alike.
# Other spelling is never corrected, because in memes a misspelling is often the point.

SHORT_WORDS = set("a i am an as at be by do go he if in is it me my no of oh on or so to up us we".split())  # noqa: SIM905
LOOK_ALIKES = {"i": "lt", "l": "itf", "0": "o", "1": "il", "5": "s"}  # what was read, and what it may have been
RARE = 12_000  # words ranked below this are known, but are not used as the parts of a split


@cache
def _ranks() -> dict[str, int]:
    """BERT's vocabulary lists whole words by frequency, so it serves as a dictionary."""
    words = (model_folder(MINILM) / "vocab.txt").read_text(encoding="utf-8").split("\n")
    return {word: rank for rank, word in enumerate(word for word in words if word.isascii() and word.isalpha())}


def repair(text: str) -> str:
    """Fix the words of an English line that were probably misread."""
    text = re.sub(r"(?<!\S)\|(?=\s|'|$)", "I", text)
    return re.sub(r"(?<![\w'])(?=\d*[A-Za-z])[A-Za-z015]{3,60}(?![\w'])", lambda match: _repair_word(match[0]), text)


def known_share(text: str) -> float:
    """Return the share of a text's letters and digits that stand in known words."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    known = [word for word in words if word in SHORT_WORDS or (len(word) > 2 and word in _ranks())]
    return sum(map(len, known)) / max(1, sum(map(len, words)))


def _repair_word(word: str) -> str:
    ranks, lower = _ranks(), word.lower()
    if lower in ranks or lower.removesuffix("s") in ranks:
        return word
    guesses = [lower[:at] + new + lower[at + 1 :] for at, old in enumerate(lower) for new in LOOK_ALIKES.get(old, "")]
    common = [guess for guess in guesses if _is_common(guess)]
    if common:
        guess = min(common, key=ranks.__getitem__)
        return guess.upper() if word.isupper() else guess
    if lower[-1] in "il1" and len(lower) > 4 and _is_common(lower[:-1]):
        return word[:-1] + "!"
    return _split(word) if len(word) > 5 else word  # short unknown words are more often slang than two words


def _is_common(word: str) -> bool:
    return _ranks().get(word, RARE) < RARE


def _split(word: str) -> str:
    """Return the likeliest way to write an unknown word as common words, or else the word itself."""
    best: dict[int, tuple[float, list[str]]] = {0: (0.0, [])}  # by length: the cheapest split of that much of the word
    for end in range(1, len(word) + 1):
        options = []
        for start, (cost, parts) in best.items():
            part = word[start:end].lower()
            if part in SHORT_WORDS or (len(part) > 2 and _is_common(part)):
                options.append((cost + math.log(_ranks()[part] + 10), [*parts, word[start:end]]))
        if options:
            best[end] = min(options)
    cost, parts = best.get(len(word), (math.inf, []))
    return " ".join(parts) if cost < 2.6 * len(word) else word

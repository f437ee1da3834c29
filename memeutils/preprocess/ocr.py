"""Finding text and reading it. Finding is a step of its own, since a given caption needs no reading."""

import math
import os
import warnings
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from memeutils.core.backend import Backend
from memeutils.core.devices import for_inference, is_exhaustion, mixed_precision
from memeutils.core.messages import UserError, notice
from memeutils.core.threads import loaded_once, once
from memeutils.core.weights import fetched_dir, offline, time_limited
from memeutils.preprocess.long_pictures import LONG, WINDOW
from memeutils.preprocess.orientation import Reading, is_sideways
from memeutils.preprocess.words import known_share, repair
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
    """The papers' engine."""

    SURE, UNREADABLE = 1.8, 0.8  # merits: no second reading above the one, and no text below the other
    FOREIGN = 0.2  # the least confidence for a line in another language
    EAGER = {"text_threshold": 0.5, "low_text": 0.3, "link_threshold": 0.3}  # its defaults miss small print
    cannot_read = ""  # it is only ever chosen for a language that it knows

    def __init__(self, device: str, half: bool = False, language: str = "en") -> None:
        self.device, self.half, self.language = device, half, language
        self.second = RapidOcr()
        again = f"with doubtful lines read again by {self.second.backend.revision}"
        self.backend = Backend("easyocr", f"EasyOCR {version('easyocr')}, {again if language == 'en' else language}")

    def find(self, pixels: np.ndarray, canvas: int) -> list[Polygon]:
        """It joins words only from left to right, so a picture is turned first if RapidOCR finds it on its side."""
        if not is_sideways([cut_out(pixels, polygon) for polygon in self.second.find(pixels, canvas)]):
            return self._find_level(pixels, canvas)
        turned, width = self._find_level(np.ascontiguousarray(np.rot90(pixels)), canvas), pixels.shape[1]
        return [[[width - y, x] for x, y in (polygon[3], *polygon[:3])] for polygon in turned]

    def _find_level(self, pixels: np.ndarray, canvas: int) -> list[Polygon]:
        if min(pixels.shape[:2]) * canvas < 4 * max(pixels.shape[:2]):  # too thin to hold text, or to be scaled down
            return []
        level, tilted = _easyocr(self.device, self.half, self.language).detect(
            pixels, canvas_size=canvas, min_size=8, reformat=False, **self.EAGER
        )
        boxes = [[[x1, y1], [x2, y1], [x2, y2], [x1, y2]] for x1, x2, y1, y2 in level[0]]
        return np.array([*boxes, *tilted[0]], dtype=float).tolist()

    def read(self, line: np.ndarray) -> str:
        return self.reading(line)[0]

    def reading(self, line: np.ndarray) -> Reading:
        """Outlined capitals confuse its recogniser, so RapidOCR's reads a doubtful line again, and the better wins."""
        warnings.filterwarnings("ignore", ".*pin_memory")  # it asks for pinned memory on every call
        grey = cv2.cvtColor(line, cv2.COLOR_RGB2GRAY)
        found = _easyocr(self.device, self.half, self.language).recognize(grey, contrast_ths=0, reformat=False)
        if self.language != "en":  # the word list and the second reader know only English
            text, confidence = found[0][1:] if found else ("", 0.0)
            return (text if confidence >= self.FOREIGN else ""), confidence
        merit, text = _judged(*found[0][1:]) if found else (0.0, "")
        if merit < self.SURE:
            other, confidence = self.second.recognise(line)
            merit, text = max((merit, text), _judged(other, confidence**3))  # its confidence runs higher
        return (text if merit >= self.UNREADABLE else ""), merit / 2


def _judged(text: str, confidence: float) -> tuple[float, str]:
    """A reading's merit, from 0 to 2: the engine's confidence plus the share of it that is known words."""
    return confidence + known_share(repair(text)), repair(text)


class RapidOcr:
    """A lighter engine whose weights come with its package. It finds text in any language, but reads only some."""

    SPACE = 0.05  # a space this likely between two letters is taken. It was chosen on MultiOFF's training memes
    WIDEST = 250  # times a line's height. A wider line is squeezed, which bounds the memory that it takes
    cannot_read = ""  # if it does not know the memes' language, the message that says so

    def __init__(self) -> None:
        self.backend = Backend("rapidocr", f"RapidOCR {version('rapidocr')}", "EasyOCR")

    @loaded_once
    def engine(self) -> Any:
        """It remembers the options of its last call. They never change after this, so threads can share it."""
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
        return short < side / 8 or long > 3 * short or sum(map(str.isalnum, self.read(line))) >= 2

    def recognise(self, line: np.ndarray) -> Reading:
        """The recogniser gives each narrow column of a line the probability of every character, and of none.

        Between tight, outlined capitals, a space is often only the runner-up to none. RapidOCR's own decoding takes
        the likeliest alone, and so runs such words together.
        """
        network = self.engine.text_rec
        characters, (_, height, width) = network.postprocess_op.character, network.rec_image_shape
        ratio = float(np.clip(line.shape[1] / line.shape[0], width / height, self.WIDEST))
        [columns] = network.session(network.resize_norm_img(np.ascontiguousarray(line[..., ::-1]), ratio)[None])
        best, spaces = columns.argmax(axis=1), columns[:, -1]  # the first class is none, and the last is the space
        text, confidences, previous = "", [], -1
        for column in np.flatnonzero(best):
            character, gap = characters[best[column]], spaces[previous + 1 : column]
            if gap.size or previous < 0 or best[column] != best[previous]:  # a wide character fills several columns
                if (gap > self.SPACE).any() and _may_part(text[-1:], character):
                    text += " "
                text += character
                confidences.append(columns[column, best[column]])
            previous = column
        return text.strip(), float(np.mean(confidences)) if confidences else 0.0

    def reading(self, line: np.ndarray) -> Reading:
        text, confidence = self.recognise(line)
        return (text if confidence >= 0.5 else ""), confidence

    def read(self, line: np.ndarray) -> str:
        return self.reading(line)[0]


def _may_part(before: str, after: str) -> bool:
    """A doubtful space may part two letters, or a letter and a digit. Scripts without capitals are left alone."""
    letters = [character for character in (before, after) if character.isupper() or character.islower()]
    return len(letters) == 2 or (len(letters) == 1 and (before.isdigit() or after.isdigit()))


def choose_ocr(choice: str, device: str, half: bool = False, language: str = "en") -> EasyOcr | RapidOcr:
    """`fast` and `auto` differ only for English, which RapidOCR reads about as well in a fraction of the time.

    Where no reader will do, RapidOCR still finds the text of memes whose captions are given. Its `cannot_read` then
    holds the refusal for any meme that has none.
    """
    rapid, rapid_knows = RapidOcr(), language in RAPIDOCR_LANGUAGES
    fix = "Set ocr to rapidocr, which can." if rapid_knows else "Check the code, or give the captions in a table."
    if choice == "rapidocr" or (choice, language) == ("fast", "en"):
        if not rapid_knows:
            rapid.cannot_read = f"RapidOCR cannot read the language {language!r}. Set ocr to auto, or give captions."
        return rapid
    if not _easyocr_knows(language):
        rapid.cannot_read = f"EasyOCR does not support the language {language!r}, so it cannot read the text. {fix}"
    elif _easyocr_ready(easyocr_folder(), device, half, language):
        return EasyOcr(device, half, language)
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
    """The text detector's input. A long caption means small print, so the area grows with its length."""
    if caption is None:
        return settings.reading_canvas
    needed = 32 * round(math.sqrt(settings.pixels_per_character * len(caption)) / 32)
    return max(settings.ocr_canvas, min(needed, settings.reading_canvas))


def cut_out(pixels: np.ndarray, polygon: Polygon) -> np.ndarray:
    """One line of text, set level."""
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
def _easyocr_ready(folder: Path, device: str, half: bool, language: str) -> bool:
    if language == "en" and all((folder / name).exists() for name in EASYOCR_FILES):
        return True
    if offline() and not (folder / EASYOCR_FILES[0]).exists():
        return False
    if not offline():
        notice(f"EasyOCR downloads its weights for {language!r} (about 100 MB) from GitHub, unless it has them.")
    try:
        _easyocr(device, half, language)
    except UserError:
        return False
    return True


@once
def _easyocr(device: str, half: bool, language: str) -> Any:
    """EasyOCR's reader, with its detector in bfloat16 if `half`."""
    reader = load_easyocr(device, language)
    network = for_inference(reader.detector, device, half) if half else reader.detector

    def heat_maps(pixels: torch.Tensor) -> tuple[torch.Tensor, None]:
        with mixed_precision(device, half):
            return network(pixels)[0].float(), None

    reader.detector = heat_maps
    return reader


def load_easyocr(device: str, language: str = "en") -> Any:
    import easyocr

    forced = os.environ.get("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "0")
    os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = "1"  # EasyOCR would unpickle anything
    try:
        with time_limited(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return easyocr.Reader(
                list(dict.fromkeys([EASYOCR_CODES.get(language, language), "en"])),
                gpu=device != "cpu" and device,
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

"""Finding text and reading it. Finding is a step of its own, since a given caption needs no reading."""

import math
import os
import threading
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
from memeutils.core.gpu_batches import batched
from memeutils.core.groups import Preprocessing
from memeutils.core.messages import UserError, notice
from memeutils.core.threads import loaded_once, once
from memeutils.core.weights import fetched_dir, offline, time_limited
from memeutils.preprocess.words import known_share, repair

EASYOCR_FILES = ("craft_mlt_25k.pth", "english_g2.pth")
EASYOCR_CODES = {"zh": "ch_sim", "sr": "rs_cyrillic"}  # where its codes are not the usual ones
Polygon = list[list[float]]  # four corners, clockwise from the top left


class EasyOcr:
    """The papers' engine."""

    SURE, UNREADABLE = 1.8, 0.8  # merits: no second reading above the one, and no text below the other
    FOREIGN = 0.2  # the least confidence for a line in another language
    EAGER = {"text_threshold": 0.5, "low_text": 0.3, "link_threshold": 0.3}  # its defaults miss small print

    def __init__(self, device: str, half: bool = False, language: str = "en") -> None:
        self.device, self.half, self.language = device, half, language
        self.second = RapidOcr()
        again = f"with doubtful lines read again by {self.second.backend.revision}"
        self.backend = Backend("easyocr", f"EasyOCR {version('easyocr')}, {again if language == 'en' else language}")

    def find(self, pixels: np.ndarray, canvas: int) -> list[Polygon]:
        if min(pixels.shape[:2]) * canvas < 4 * max(pixels.shape[:2]):  # too thin to hold text, or to be scaled down
            return []
        level, tilted = _easyocr(self.device, self.half, self.language).detect(
            pixels, canvas_size=canvas, min_size=8, reformat=False, **self.EAGER
        )
        boxes = [[[x1, y1], [x2, y1], [x2, y2], [x1, y2]] for x1, x2, y1, y2 in level[0]]
        return np.array([*boxes, *tilted[0]], dtype=float).tolist()

    def read(self, line: np.ndarray) -> str:
        """Outlined capitals confuse its recogniser, so RapidOCR's reads a doubtful line again, and the better wins."""
        warnings.filterwarnings("ignore", ".*pin_memory")  # it asks for pinned memory on every call
        grey = cv2.cvtColor(line, cv2.COLOR_RGB2GRAY)
        found = _easyocr(self.device, self.half, self.language).recognize(grey, contrast_ths=0, reformat=False)
        if self.language != "en":  # the word list and the second reader know only English
            return found[0][1] if found and found[0][2] >= self.FOREIGN else ""
        merit, text = _judged(*found[0][1:]) if found else (0.0, "")
        if merit < self.SURE:
            other, confidence = self.second.recognise(line)
            merit, text = max((merit, text), _judged(other, confidence**3))  # its confidence runs higher
        return text if merit >= self.UNREADABLE else ""


def _judged(text: str, confidence: float) -> tuple[float, str]:
    """A reading's merit, from 0 to 2: the engine's confidence plus the share of it that is known words."""
    return confidence + known_share(repair(text)), repair(text)


class RapidOcr:
    """A lighter engine whose weights come with its package."""

    def __init__(self) -> None:
        self.backend = Backend("rapidocr", f"RapidOCR {version('rapidocr')}", "EasyOCR")
        self.turn = threading.Lock()  # the engine remembers the options of its last call

    def _call(self, pixels: np.ndarray, find: bool) -> Any:
        with self.turn:
            return self.engine(pixels, use_det=find, use_cls=False, use_rec=not find)

    @loaded_once
    def engine(self) -> Any:
        from rapidocr import RapidOCR

        return RapidOCR(
            params={
                "Global.log_level": "critical",
                "Det.limit_side_len": 64,  # by default it enlarges every picture to 736 pixels
                "EngineConfig.onnxruntime.intra_op_num_threads": torch.get_num_threads(),
            }
        )

    def find(self, pixels: np.ndarray, canvas: int) -> list[Polygon]:
        height, width = pixels.shape[:2]
        factor = min(1.0, canvas / max(height, width))
        size = (max(32, round(width * factor)), max(32, round(height * factor)))
        small = cv2.resize(pixels[..., ::-1], size, interpolation=cv2.INTER_AREA)
        boxes = getattr(self._call(small, find=True), "boxes", None)
        polygons = [] if boxes is None else (boxes * np.divide((width, height), size)).tolist()
        return [polygon for polygon in polygons if self._is_text(pixels, polygon)]

    def _is_text(self, pixels: np.ndarray, polygon: Polygon) -> bool:
        """Its detector can take a framed photograph for one huge character, so a large, squat box must be legible."""
        line = cut_out(pixels, polygon)
        short, long = sorted(line.shape[:2])
        return short < max(pixels.shape) / 8 or long > 3 * short or sum(map(str.isalnum, self.read(line))) >= 2

    def recognise(self, line: np.ndarray) -> tuple[str, float]:
        found = self._call(np.ascontiguousarray(line[..., ::-1]), find=False)
        return (found.txts[0].strip(), found.scores[0]) if getattr(found, "txts", None) else ("", 0.0)

    def read(self, line: np.ndarray) -> str:
        text, confidence = self.recognise(line)
        return text if confidence >= 0.5 else ""


def choose_ocr(choice: str, device: str, half: bool = False, language: str = "en") -> EasyOcr | RapidOcr:
    """`fast` and `auto` differ only for English, which RapidOCR reads about as well in a fraction of the time."""
    if choice == "rapidocr" or (choice, language) == ("fast", "en"):
        return RapidOcr()
    if _easyocr_ready(easyocr_folder(), device, half, language):
        return EasyOcr(device, half, language)
    cause = f"EasyOCR's weights for {language!r} are not on this machine and cannot be downloaded"
    if choice == "easyocr":
        files = " and ".join(EASYOCR_FILES) if language == "en" else "them"
        raise UserError(f"{cause}. Put {files} in {easyocr_folder()}, or set ocr to rapidocr.")
    notice(f"{cause}, so RapidOCR stands in.")
    return RapidOcr()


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
    """EasyOCR's reader, with its detector in batches on a GPU, and in bfloat16 if `half`."""
    reader = load_easyocr(device, language)
    network = for_inference(reader.detector, device, half) if half else reader.detector

    def heat_maps(pictures: list[torch.Tensor]) -> list[torch.Tensor]:
        """It pads each side to a multiple of 32, so many pictures have the same size. Those go together."""
        found: dict[int, torch.Tensor] = {}
        for shape in {picture.shape for picture in pictures}:
            alike = {index: picture for index, picture in enumerate(pictures) if picture.shape == shape}
            with mixed_precision(device, half):
                found |= zip(alike, network(torch.cat(list(alike.values())))[0].float().split(1), strict=True)
        return [found[index] for index in range(len(pictures))]

    heat_map = batched(heat_maps, device)
    reader.detector = lambda pixels: (heat_map(pixels), None)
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
        raise UserError(f"Cannot load EasyOCR ({error}). Empty {easyocr_folder()}, or set ocr to rapidocr.") from error
    finally:
        os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = forced

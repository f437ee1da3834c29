"""Removing text: a mask over every line that was found, and inpainting under the mask."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from memeutils.core.backend import OFF, Backend
from memeutils.core.boxes import Size
from memeutils.core.files import file_revision
from memeutils.core.messages import UserError
from memeutils.core.threads import loaded_once
from memeutils.preprocess.ocr import Polygon

LAMA_FILE = "big-lama.pt"


def text_mask(polygons: Sequence[Polygon], size: Size) -> np.ndarray:
    """Return a mask that is true on each line of text and on a thin rim around it.

    The authors' code masks only white pixels, which leaves outlines and coloured text behind.
    """
    mask = np.zeros(size[::-1], np.uint8)
    for polygon in polygons:
        corners = np.round(polygon).astype(np.int32)
        height = min(np.linalg.norm(corners[0] - corners[1]), np.linalg.norm(corners[0] - corners[3]))
        cv2.fillPoly(mask, [corners], 1)
        cv2.polylines(mask, [corners], True, 1, thickness=int(np.clip(height / 6, 3, 10)))
    return mask.astype(bool)


class NoInpainter:
    """This back end leaves the text on the picture, where an encoder such as SigLIP can read it."""

    backend = OFF

    def __call__(self, pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return pixels


class OpenCvInpainter:
    """Telea's method runs at half size, which is several times faster. What it paints is smooth anyway."""

    backend = Backend("opencv", "OpenCV Telea inpainting", "DeepFillv2")

    def __call__(self, pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
        size = (max(2, mask.shape[1] // 2), max(2, mask.shape[0] // 2))
        small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        hole = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0
        small[hole] = 127  # what is left if text covers everything
        return cv2.resize(cv2.inpaint(small, hole.astype(np.uint8), 3, cv2.INPAINT_TELEA), mask.shape[::-1])


class LamaInpainter:
    """LaMa is a TorchScript program. It takes RGB from 0 to 1 and a mask, with sides that are multiples of 8."""

    def __init__(self, path: Path, device: str) -> None:
        self.path, self.device = path, device
        self.backend = Backend("lama", f"LaMa ({file_revision(path)})", "DeepFillv2")

    @loaded_once
    def network(self) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # TorchScript is deprecated, but it is how LaMa is published
                return torch.jit.load(self.path, map_location=self.device).eval()
        except (RuntimeError, ValueError) as error:
            raise UserError(f"{self.path} is not a TorchScript file. Download {LAMA_FILE} again.") from error

    @torch.no_grad()
    def __call__(self, pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
        height, width = mask.shape
        both = np.pad(np.dstack([pixels / 255, mask]), ((0, -height % 8), (0, -width % 8), (0, 0)), mode="symmetric")
        inputs = torch.tensor(both, dtype=torch.float32, device=self.device).permute(2, 0, 1)[None]
        painted = self.network(inputs[:, :3], inputs[:, 3:])[0, :, :height, :width]
        return (painted.permute(1, 2, 0) * 255).round().clamp(0, 255).byte().cpu().numpy()

"""Opening any picture as upright RGB, and the paper's resizing."""

import struct
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence, ImageStat
from pillow_heif import register_heif_opener

from memeutils.core.files import digest, file_digest
from memeutils.core.messages import UserError, is_exhaustion

register_heif_opener()

MAX_PIXELS = 80_000_000
SUFFIXES = {
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".gif",
    ".webp",
    ".bmp",
    ".tif",
    ".tiff",
    ".avif",
    ".heic",
    ".heif",
    ".hif",
}
FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF", "HEIF")
ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # the further frames of other formats are pages, previews or depth maps


class UnreadableImage(UserError):
    """This is raised for a file that is absent or cannot be decoded, and for a picture that a stage fails on."""


def open_image(path: Path) -> Image.Image:
    """Return the picture as a viewer shows it: turned upright, and on white if it is transparent.

    If all that shows is pale, such as white text, the background is black instead.
    Of an animation, it is the frame that shows longest.
    """
    with _opened(path) as file:
        if _is_animation(file):
            file.seek(_main_frame(path, file_digest(path)))
        return _to_rgb(ImageOps.exif_transpose(file))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(path, formats=FORMATS) as file:
                if file.width * file.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                yield file
    except FileNotFoundError:
        raise UnreadableImage(f"There is no image at {path}. Check the path.") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(f"{path} has over {MAX_PIXELS // 10**6} million pixels. Shrink it.") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, struct.error) as error:
        if is_exhaustion(error):
            raise
        raise UnreadableImage(f"{path} is damaged or is not an image. Replace or remove it.") from None


def _is_animation(file: Image.Image) -> bool:
    return file.format in ANIMATED and getattr(file, "is_animated", False)


@cache
def _main_frame(path: Path, _version: str) -> int:
    """Return the number of the first frame that shows longest. A frame of one colour ranks below all others.

    Frames beyond the first `MAX_PIXELS` pixels of an animation are not looked at.
    """
    with _opened(path) as file:
        if not _is_animation(file):
            return 0
        ranks = []
        for frame in islice(ImageSequence.Iterator(file), MAX_PIXELS // (file.width * file.height)):
            darkest, lightest = _to_rgb(frame).convert("L").getextrema()
            ranks.append((darkest != lightest, frame.info.get("duration", 0)))
        return ranks.index(max(ranks))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white
        image = Image.fromarray((np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
        all_pale = alpha.getbbox() is not None and min(ImageStat.Stat(image.convert("L"), alpha).extrema[0]) > 200
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black" if all_pale else "white"), image)
    return image.convert("RGB")


def resize_between(image: Image.Image, min_side: int, max_side: int) -> Image.Image:
    """Scale proportionally until both sides lie between the limits. If both cannot, the upper limit wins."""
    return scale(image, min(max(1.0, min_side / min(image.size)), max_side / max(image.size)))


def scale(image: Image.Image, factor: float) -> Image.Image:
    size = (max(1, round(image.width * factor)), max(1, round(image.height * factor)))
    return image if size == image.size else image.resize(size, Image.Resampling.LANCZOS)


def crop(image: Image.Image, box: Sequence[float]) -> Image.Image:
    """Cut out a box, and make it at least one pixel wide and high."""
    x1, y1, x2, y2 = map(round, box)
    return image.crop((x1, y1, max(x2, x1 + 1), max(y2, y1 + 1)))


def image_digest(path: Path) -> str:
    """Return a hash of what `open_image` shows: the file's bytes, and the frame if that is not the first."""
    try:
        content = file_digest(path)
    except OSError:
        open_image(path)  # it says what is wrong with the file
        raise
    frame = _main_frame(path, content)
    return digest(content, frame) if frame else content


def fault_of(path: Path) -> str:
    """Return what is wrong with an image, in words that follow its name. The text is empty if nothing is."""
    try:
        open_image(path)
    except UnreadableImage as error:
        return str(error).removeprefix(f"{path} ").partition(". ")[0]
    return ""


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")

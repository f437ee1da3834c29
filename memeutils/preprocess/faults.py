"""One bad image does not end a job."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch

from memeutils.core.images import UnreadableImage
from memeutils.core.messages import UserError, notice
from memeutils.data import Meme
from memeutils.data.types import BLANK

T = TypeVar("T")


def blamed_on_image(work: Callable[[], T], image: Path) -> T:
    """A stage that fails on a picture, for no reason that lies with the machine or the user, names that picture."""
    try:
        return work()
    except (UserError, MemoryError, ImportError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # OpenCV and the networks fail in many ways
        cause = f"{type(error).__name__}: {str(error).strip()[:200]}"
        raise UnreadableImage(f"{image} cannot be preprocessed ({cause}). Replace or remove it.") from error


def or_blank(prepare: Callable[[Path, str | None], T], memes: int) -> Callable[[Meme], T]:
    """A meme whose picture fails keeps its caption, on a blank one. If over a tenth fail, the fault lies elsewhere."""
    failed = []

    def attempt(meme: Meme) -> T:
        try:
            return blamed_on_image(lambda: prepare(meme.image, meme.caption), meme.image)
        except UnreadableImage as error:
            failed.append(meme)
            if len(failed) > max(1, memes / 10) or memes == 1:
                raise
            notice(f"{error} A blank picture stands in.")
            return prepare(BLANK, meme.caption or "")

    return attempt

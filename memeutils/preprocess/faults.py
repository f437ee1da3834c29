"""A picture that a stage fails on is left out by name. It does not end the job, and nothing is scored in its place."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from memeutils.core.images import UnreadableImage
from memeutils.core.messages import UserError, is_exhaustion, notice

T = TypeVar("T")


def blamed_on_image(work: Callable[[], T], image: Path) -> T:
    """Do some work on a picture. Raise `UnreadableImage` for a failure that is not the machine's or the user's."""
    try:
        return work()
    except (UserError, ImportError):
        raise
    except Exception as error:  # OpenCV and the networks fail in many ways
        if is_exhaustion(error):
            error.add_note("The machine has run out of memory or disk space. Free some, or set workers to 1.")
            raise
        cause = f"{type(error).__name__}: {str(error).strip()[:200]}"
        raise UnreadableImage(f"{image} cannot be preprocessed ({cause}). Replace or remove it.") from error


class Failures:
    """This counts the pictures that fail in one pass over `total` memes. If many do, the fault lies elsewhere."""

    def __init__(self, total: int, allow_missing: bool, outcome: str = "It is left out.") -> None:
        self.total, self.allow_missing, self.outcome = total, allow_missing, outcome
        self.images: list[Path] = []  # a list, since several threads add to it

    def attempt(self, work: Callable[[], T], image: Path) -> T | None:
        """Return the work's result, or None if it fails on this picture."""
        try:
            return blamed_on_image(work, image)
        except UnreadableImage as error:
            self.images.append(image)
            failed = len(self.images)
            if failed == self.total:
                raise
            if failed > max(1, self.total / 10) and not self.allow_missing:
                raise UserError(
                    f"{error} Over a tenth of the {self.total} pictures have failed. "
                    "To go on without those memes, give -p allow_missing true."
                ) from error
            notice(f"{error} {self.outcome}")
            return None

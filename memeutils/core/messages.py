"""What the kit says to its user: errors, notices and progress. All of it goes to standard error."""

import difflib
import errno
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_shown: list[set[str]] = []  # the notices of the calls that are under way, outermost first


class UserError(Exception):
    """A mistake that the user can put right. The message names the cause and the fix.

    >>> try:
    ...     memeutils.load_dataset("multioff")
    ... except memeutils.UserError as error:
    ...     print(error)
    The data set multioff needs your copy of it. Give its folder or zip as --data-dir (data_dir).
    """

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return [str(self)]


def notice(message: str) -> None:
    """Say something that the user should know."""
    shown = _shown[0] if _shown else set()
    if message not in shown:
        shown.add(message)
        print(f"Note: {message}", file=sys.stderr, flush=True)


@contextmanager
def each_notice_once() -> Iterator[None]:
    """Within one command or call, no notice is repeated. The next call gives its own. It also works as a decorator."""
    _shown.append(set())
    try:
        yield
    finally:
        _shown.pop()


def unknown(kind: str, name: object, known: Iterable[str]) -> UserError:
    """Return the error for a name that is not in a list, with the nearest right name."""
    names = list(dict.fromkeys(known))
    nearest = difflib.get_close_matches(str(name), names, n=3)
    message = f"Unknown {kind} {name!r}."
    if nearest:
        message += f" Did you mean {' or '.join(map(repr, nearest))}?"
    if len(names) <= 50:
        return UserError(f"{message} Choose from: {', '.join(names)}.")
    return UserError(message if nearest else f"{message} The manual's page on parameters lists them all.")


def some(names: Iterable[object], most: int = 10) -> str:
    """Join names with commas, and count those beyond the first `most`."""
    items = [str(name) for name in names]
    text = ", ".join(items[:most])
    if len(items) > most:
        text += f" and {len(items) - most} more"
    return text


def progress(items: Iterable[Any] | None, label: str, total: int | None = None) -> Any:
    """Return a progress bar with the time left. It shows only for work that takes more than a moment."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 3
    return tqdm(items, desc=label, total=total, file=sys.stderr, leave=False, delay=2, mininterval=interval, ncols=100)


# Recognising that the machine has run out of memory or disk space, which is never a picture's fault.

EXHAUSTION_CODES = {errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE}
# Most libraries have no error type of their own for this, so only their message tells.
EXHAUSTION_MESSAGES = re.compile(
    "|".join(
        [
            "out of memory",  # CUDA, MPS and Pillow
            "(can't|cannot|failed to|unable to) allocate",  # torch on a CPU, onnxruntime and OpenCV
            "(not enough|insufficient) memory",  # torch on Windows, and OpenCV
            "bad[ _]alloc",  # C++
            "alloc_failed",  # cuBLAS and cuDNN
            "memory allocation error",  # libheif
            "can't start new thread",
            "no space left on device",
        ]
    ),
    re.IGNORECASE,
)


def is_exhaustion(error: BaseException) -> bool:
    """Tell whether an error, or one that caused it, says that memory, disk space or file handles have run out."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    if isinstance(error, OSError) and error.errno is not None:
        return error.errno in EXHAUSTION_CODES
    if isinstance(error, OSError) and str(error).startswith("cannot identify"):
        return False  # Pillow quotes the file's name here, and a name can say anything
    if EXHAUSTION_MESSAGES.search(str(error)):
        return True
    return error.__cause__ is not None and is_exhaustion(error.__cause__)

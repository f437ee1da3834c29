"""Recognising that the machine has run out of memory or disk space, which is never a picture's fault."""

import errno
import re

NUMBERS = {errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE}
# Most libraries have no error type of their own for this, so only their message tells.
MESSAGES = re.compile(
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
    """Whether an error, or one that caused it, says that memory, disk space or file handles have run out."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    if isinstance(error, OSError) and error.errno is not None:
        return error.errno in NUMBERS
    if isinstance(error, OSError) and str(error).startswith("cannot identify"):
        return False  # Pillow quotes the file's name here, and a name can say anything
    if MESSAGES.search(str(error)):
        return True
    return error.__cause__ is not None and is_exhaustion(error.__cause__)

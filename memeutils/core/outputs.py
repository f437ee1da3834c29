"""Writing tables, figures and reports without ever overwriting a file of the user's.

A hidden folder beside each such file notes the hash of what the kit wrote there. A file that has no note, or that was
edited since, is the user's.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from memeutils.core.files import atomic, write_text
from memeutils.core.messages import UserError, some
from memeutils.core.upgrade import is_earlier_output

NOTES = ".memeutils"


def write_output(path: Path, content: str | bytes) -> None:
    """Write a file atomically, unless that would replace one of the user's."""
    data = content.encode() if isinstance(content, str) else content
    check_replaceable([path])
    # The note comes first and keeps the old hash too, so that it is right wherever the program is stopped.
    versions = [path.read_bytes(), data] if path.exists() else [data]
    write_text(_note_of(path), "\n".join(map(_hash, versions)))
    with atomic(path) as partial:
        partial.write_bytes(data)


def check_replaceable(paths: Iterable[Path]) -> None:
    """Refuse to go on if any of these files cannot be written, or is the user's."""
    paths = list(paths)
    for folder in {path.parent for path in paths}:
        check_writable(folder)
    theirs = [path for path in paths if os.path.lexists(path) and not _is_ours(path)]
    if theirs:
        raise UserError(
            f"The kit never overwrites a file that it did not write, or that was changed since: {some(theirs, 3)}. "
            "Move or delete what is in the way, or write somewhere else."
        )


def check_writable(folder: Path) -> None:
    nearest = next(place for place in (folder.resolve(), *folder.resolve().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(f"Cannot write to {folder}, since {nearest} is a file or is read-only. Choose another place.")


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    if _note_of(path).is_file():
        return _hash(path.read_bytes()) in _note_of(path).read_text("utf-8").split()
    return is_earlier_output(path)


def _note_of(path: Path) -> Path:
    return path.parent / NOTES / _hash(os.fsencode(path.name))


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]

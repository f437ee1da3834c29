"""Atomic writes and content hashes."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from memeutils.core.messages import UserError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write a file or folder to. It becomes `path` only if the block finishes."""
    partial = path.with_name(f"{_draft_prefix(path)}{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        with _writing(path):
            yield partial
            if partial.is_dir() and path.is_dir():
                shutil.rmtree(path)
            partial.replace(path)
    finally:
        _remove(partial)


def move(source: Path, target: Path) -> None:
    with _writing(target):
        shutil.move(source, target)


def remove_drafts(path: Path) -> None:
    """Remove what a killed process left of writing `path`, with whatever suffix. Call it only while `locked`."""
    for draft in path.parent.glob(f"{_draft_prefix(path)}*"):
        _remove(draft)


def _draft_prefix(path: Path) -> str:
    return f".{digest(path.stem)[:8]}-"  # not the name itself, which may already be as long as a name can be


def _remove(path: Path) -> None:
    if os.path.isdir(path):  # noqa: PTH112 (unlike Path.is_dir, it never raises)
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        path.unlink()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """One process at a time works on `path`. The lock goes when its process does, however that ends."""
    from filelock import FileLock

    lock = FileLock(path.with_name(f".{path.name}.lock"))
    with _writing(path):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """Make the folder that `path` goes in, and turn a failure to write there into a `UserError`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        fix = "Free some space or choose a folder that you can write to."
        raise UserError(f"Cannot write {path}: {error.strerror or error}. {fix}") from error


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def digest(*values: Any) -> str:
    """Return a hash of JSON-like values that is the same on every machine."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """Return a hash of a file's bytes."""
    status = path.stat()
    return _hash_file(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def file_revision(path: Path) -> str:
    """Return a file's name and hash, for cache keys and records."""
    return f"{path.name}@{file_digest(path)[:12]}"


@cache
def _hash_file(path: Path, *_version: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def common_folder(files: Iterable[Path]) -> Path:
    return Path(os.path.commonpath({file.parent for file in files}))


def shipped(name: str) -> Path:
    """Return the folder `notebooks` or `results`. It lies inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name

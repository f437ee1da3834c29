"""The cache: one small file for each image and stage, named by a hash of everything that went into it."""

import io
import json
import os
import shutil
import zipfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from memeutils.core.files import atomic

FORMAT = 1
PAID = "web_detection"  # Google's answers
READ_OFTEN = {"regions"}  # in every epoch, so they are not compressed
IN_MEMORY = 2048  # this many entries stay in memory, since every run and epoch reads the same ones
Entry = dict[str, Any]  # values are NumPy arrays or plain JSON


def cache_dir() -> Path:
    root = os.environ.get("MEMEUTILS_CACHE") or platformdirs.user_cache_dir("memeutils")
    return Path(root).expanduser().absolute() / f"v{FORMAT}"


def _path(stage: str, key: str) -> Path:
    return cache_dir() / stage / key[:2] / f"{key}.npz"


def load(stage: str, key: str) -> Entry | None:
    """Return the stored entry, or None if it is absent or damaged."""
    try:
        path = _path(stage, key)
        status = path.stat()
        arrays = dict(_read(path, status.st_size, status.st_mtime_ns, status.st_ino))
        return json.loads(arrays.pop("json").tobytes()) | arrays
    except Exception:  # a damaged zip can fail in any way
        return None


@lru_cache(IN_MEMORY)
def _read(path: Path, *_version: int) -> dict[str, np.ndarray]:
    """Read every array whole, which checks its checksum. `_version` makes a file that has changed be read again."""
    data = path.read_bytes()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {name.removesuffix(".npy"): archive.read(name) for name in archive.namelist()}
    if len(parts) != int.from_bytes(data[-12:-10], "little"):  # a zip ends with the number of its parts
        raise zipfile.BadZipFile(path)
    return {name: np.load(io.BytesIO(part), allow_pickle=False) for name, part in parts.items()}


def store(stage: str, key: str, entry: Entry) -> None:
    """Write an entry as an `.npz` file of its arrays, with its other values as JSON."""
    arrays: Entry = {name: value for name, value in entry.items() if isinstance(value, np.ndarray)}
    plain = json.dumps({name: value for name, value in entry.items() if name not in arrays})
    with atomic(_path(stage, key)) as partial:
        save = np.savez if stage in READ_OFTEN else np.savez_compressed
        save(partial, json=np.frombuffer(plain.encode(), np.uint8), **arrays)


def cached(stage: str, key: str, compute: Callable[[], Entry]) -> Entry:
    """Return the stored entry, and compute and store it first if need be."""
    entry = load(stage, key)
    if entry is None:
        entry = compute()
        store(stage, key, entry)
    return entry


def sizes() -> dict[str, int]:
    """Return the bytes that each kind of entry takes."""
    kinds = sorted(cache_dir().glob("*/"))
    return {kind.name: sum(file.stat().st_size for file in kind.rglob("*") if file.is_file()) for kind in kinds}


def clear(paid_too: bool = False) -> None:
    """Empty the cache. Only the kit's own versioned folder is touched, wherever `MEMEUTILS_CACHE` points."""
    for kind in cache_dir().glob("*/"):
        if paid_too or kind.name != PAID:
            shutil.rmtree(kind)

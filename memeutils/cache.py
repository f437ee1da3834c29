"""The cache: one small file for each image and stage, named by a hash of everything that went into it."""

import json
import os
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from memeutils.files import atomic

FORMAT = 1
Entry = dict[str, Any]  # values are NumPy arrays or plain JSON


def cache_dir() -> Path:
    root = os.environ.get("MEMEUTILS_CACHE") or platformdirs.user_cache_dir("memeutils")
    return Path(root).expanduser().absolute() / f"v{FORMAT}"


def _path(stage: str, key: str) -> Path:
    return cache_dir() / stage / key[:2] / f"{key}.npz"


def load(stage: str, key: str) -> Entry | None:
    """The stored entry, or None if it is absent or damaged."""
    try:
        with _path(stage, key).open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
            arrays = {name: stored[name] for name in stored.files}
        return json.loads(arrays.pop("json").tobytes()) | arrays
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        return None


def store(stage: str, key: str, entry: Entry) -> None:
    arrays: Entry = {name: value for name, value in entry.items() if isinstance(value, np.ndarray)}
    plain = json.dumps({name: value for name, value in entry.items() if name not in arrays})
    with atomic(_path(stage, key)) as partial:
        np.savez_compressed(partial, json=np.frombuffer(plain.encode(), np.uint8), **arrays)


def cached(stage: str, key: str, compute: Callable[[], Entry]) -> Entry:
    """The stored entry; it is computed and stored first if need be."""
    entry = load(stage, key)
    if entry is None:
        entry = compute()
        store(stage, key, entry)
    return entry

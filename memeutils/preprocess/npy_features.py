"""Precomputed region features, as `.npy` files or MMF's LMDB. Of their pickles, only plain arrays get through."""

import hashlib
import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from memeutils.core.assets import find_assets
from memeutils.core.backend import Backend
from memeutils.core.boxes import Size, area, as_boxes, overlap, rescale
from memeutils.core.files import file_digest
from memeutils.core.messages import UserError
from memeutils.core.threads import once
from memeutils.preprocess.regions import Detections

FILES = ("data.mdb", "*.lmdb", "*.npy")  # an LMDB is a folder with the first, or one file
FAULTS = (OSError, ValueError, TypeError, EOFError, AttributeError, pickle.UnpicklingError)
ALLOWED = {
    *((f"numpy.{core}.multiarray", name) for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
    *((f"numpy.{core}.numeric", "_frombuffer") for core in ("core", "_core")),
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("_codecs", "encode"),
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ALLOWED:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def read_npy(path: Path) -> dict[str, Any]:
    """A stored dictionary, or a bare array as its `features`."""
    try:
        with path.open("rb") as stream:
            formats = np.lib.format
            header = (
                formats.read_array_header_1_0 if formats.read_magic(stream) == (1, 0) else formats.read_array_header_2_0
            )
            if header(stream)[2].hasobject:
                return dict(_ArraysOnly(stream, encoding="latin1").load().item())
        return {"features": np.load(path, allow_pickle=False)}
    except FAULTS as error:
        raise UserError(f"Cannot read {path} as plain arrays ({error}). Download or extract it again.") from error


class _Files:
    """`<image stem>.npy`, with its boxes in the same file or in `<image stem>_info.npy`."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = {path.stem: path for path in paths}
        self.names = {stem for stem in self.paths if not stem.endswith("_info")}

    def _of(self, name: str) -> list[Path]:
        return [self.paths[stem] for stem in (name, f"{name}_info") if stem in self.paths]

    def read(self, name: str) -> dict[str, Any]:
        return {key: value for path in reversed(self._of(name)) for key, value in read_npy(path).items()}

    def digests(self, name: str) -> list[str]:
        return [file_digest(path) for path in self._of(name)]


class _Database:
    """A pickled dictionary under each image's stem, and the list of those under `keys`."""

    def __init__(self, paths: list[Path]) -> None:
        self.places = {}
        for path in paths:
            for key in self._unpickled(path, b"keys"):
                self.places[Path(key.decode()).name] = path, key
        self.names = set(self.places)

    def _bytes(self, path: Path, key: bytes) -> bytes:
        import lmdb

        try:
            with _opened(path.resolve()).begin() as reading:
                return reading.get(key, b"")
        except lmdb.Error as error:
            raise UserError(f"Cannot read {path} as an LMDB ({error}). Download or unpack it again.") from error

    def _unpickled(self, path: Path, key: bytes) -> Any:
        try:
            return _ArraysOnly(io.BytesIO(self._bytes(path, key)), encoding="latin1").load()
        except FAULTS as error:
            raise UserError(f"Cannot read {key!r} in {path} as plain arrays ({error}). Download it again.") from error

    def read(self, name: str) -> dict[str, Any]:
        return {key: value for key, value in self._unpickled(*self.places[name]).items() if value is not None}

    def digests(self, name: str) -> list[str]:
        return [hashlib.sha256(self._bytes(*self.places[name])).hexdigest()]


@once  # a process may open it only once
def _opened(path: Path) -> Any:
    import lmdb

    database = lmdb.open(str(path), subdir=False, readonly=True, lock=False)  # a lock would write to the user's folder
    if path.stat().st_size < (database.info()["last_pgno"] + 1) * database.stat()["psize"]:  # reading on would crash
        raise UserError(f"{path} is cut short. Download or unpack it again.")
    return database


class NpyFeatures:
    def __init__(self, assets: str) -> None:
        paths = find_assets(assets, *FILES)
        self.store = _Database(paths) if paths and paths[0].suffix != ".npy" else _Files(paths)
        shape: Any = np.shape(self.store.read(min(self.store.names)).get("features", [])) if self.store.names else ()
        if len(shape) != 2:
            where = paths[0] if paths else "--assets"
            raise UserError(f"Found no features of shape regions x width in {where}. Give .npy files or an LMDB.")
        kind = ".npy" if isinstance(self.store, _Files) else "LMDB"
        self.backend = Backend("npy", f"precomputed {kind} features", width=shape[-1])

    def name_of(self, image: Path) -> str:
        for name in (image.stem, image.stem.lstrip("0"), image.name):
            if name in self.store.names:
                return name
        raise UserError(f"The features under --assets have no {image.stem}.npy. Add it, or set detector to detr.")

    def __call__(self, image: Path, file_size: Size, size: Size) -> Detections:
        """The detections in a picture of `size`."""
        name, width = self.name_of(image), self.backend.width
        stored, where = self.store.read(name), f"{name}.npy under --assets"
        features = np.asarray(stored.get("features", []), dtype=np.float32)
        if features.ndim != 2 or features.shape[1] != width or not len(features):
            raise UserError(f"{where} has features of shape {features.shape}. Give files with regions x {width}.")
        if not np.isfinite(features).all():
            raise UserError(f"{where} has features that are not finite numbers. Extract it again.")
        given = stored.get("bbox", stored.get("boxes", [[0, 0, *file_size]] * len(features)))
        if len(given) != len(features):
            raise UserError(f"{where} has {len(features)} vectors but {len(given)} boxes. Extract it again.")
        measured = (stored.get("image_width", file_size[0]), stored.get("image_height", file_size[1]))
        boxes = rescale(np.asarray(given)[:, :4], measured, size)

        def vectors(wanted: np.ndarray) -> np.ndarray:
            """There is no feature map, so a box gets the mean of the regions, weighted by how far they lie in it."""
            weights = np.array([overlap(box, boxes) / area(boxes).clip(min=1) for box in as_boxes(wanted)]) + 1e-6
            return (weights / weights.sum(axis=1, keepdims=True)) @ features

        return Detections(boxes, [""] * len(boxes), vectors, features)

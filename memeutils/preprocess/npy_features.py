"""Precomputed region features in `.npy` files. They are pickles, so only arrays and plain values are let through."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from memeutils.core.assets import find_assets
from memeutils.core.backend import Backend
from memeutils.core.boxes import Size, area, as_boxes, overlap, rescale
from memeutils.core.messages import UserError
from memeutils.preprocess.regions import Detections

ALLOWED = {
    *((f"numpy.{core}.multiarray", name) for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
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
    except (OSError, ValueError, TypeError, EOFError, AttributeError, pickle.UnpicklingError) as error:
        raise UserError(f"Cannot read {path} as plain arrays ({error}). Download or extract it again.") from error


class NpyFeatures:
    """`<image stem>.npy`, with its boxes in the same file or, as MMF has it, in `<image stem>_info.npy`."""

    def __init__(self, assets: str) -> None:
        self.files = {path.stem: path for path in find_assets(assets, "*.npy")}
        first = next((path for stem, path in self.files.items() if not stem.endswith("_info")), None)
        shape: Any = np.shape(read_npy(first).get("features", [])) if first else ()
        if len(shape) != 2:
            raise UserError(
                f"Found no features of shape regions x width in {first or '--assets'}. Give .npy files of them."
            )
        self.backend = Backend("npy", "precomputed .npy features", width=shape[-1])

    def paths(self, image: Path) -> list[Path]:
        for stem in (image.stem, image.stem.lstrip("0"), image.name):
            if stem in self.files:
                return [self.files[name] for name in (stem, f"{stem}_info") if name in self.files]
        raise UserError(f"There is no {image.stem}.npy under the assets folder. Add it, or set detector to detr.")

    def __call__(self, image: Path, file_size: Size, size: Size) -> Detections:
        """The detections in a picture of `size`."""
        paths, width = self.paths(image), self.backend.width
        stored = {key: value for path in reversed(paths) for key, value in read_npy(path).items()}
        features = np.asarray(stored.get("features", []), dtype=np.float32)
        if features.ndim != 2 or features.shape[1] != width or not len(features):
            raise UserError(f"{paths[0]} has features of shape {features.shape}. Give files with regions x {width}.")
        if not np.isfinite(features).all():
            raise UserError(f"{paths[0]} has features that are not finite numbers. Extract it again.")
        given = stored.get("bbox", stored.get("boxes", [[0, 0, *file_size]] * len(features)))
        if len(given) != len(features):
            raise UserError(f"{paths[0]} has {len(features)} vectors but {len(given)} boxes. Extract it again.")
        measured = (stored.get("image_width", file_size[0]), stored.get("image_height", file_size[1]))
        boxes = rescale(np.asarray(given)[:, :4], measured, size)

        def vectors(wanted: np.ndarray) -> np.ndarray:
            """There is no feature map, so a box gets the mean of the regions, weighted by how far they lie in it."""
            weights = np.array([overlap(box, boxes) / area(boxes).clip(min=1) for box in as_boxes(wanted)]) + 1e-6
            return (weights / weights.sum(axis=1, keepdims=True)) @ features

        return Detections(boxes, [""] * len(boxes), vectors, features)

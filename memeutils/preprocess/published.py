"""Published files from the assets folder, which replace the stages that made them: tags, boxes and region features."""

import hashlib
import io
import json
import pickle
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from memeutils.core.assets import find_assets
from memeutils.core.backend import Backend
from memeutils.core.boxes import Size, area, as_boxes, bounds, overlap, rescale
from memeutils.core.files import file_digest
from memeutils.core.messages import UserError
from memeutils.core.threads import once
from memeutils.data.tables import read_table, read_text
from memeutils.preprocess.people import RACES
from memeutils.preprocess.regions import Detections

# What a file may know about an image. Patches and lines are in its pixels; objects and people run from 0 to 1.
Facts = Iterator[tuple[str, dict[str, Any]]]
WHOLE = [0.0, 0.0, 1.0, 1.0]
ANY_RACE = "|".join(sorted(RACES, key=len, reverse=True)).replace("_", "[_ ]")
PERSON = re.compile(f"({ANY_RACE}) (Male|Female)")


def _entity_file(path: Path) -> Facts:
    columns = {name: [name] for name in ("img", "image_partition", "partition_description")}
    for row in read_table(path, columns, {"text": ["text"], "links": ["text_char_partition_id"]}):
        patches = [[float(value) for value in box[:4]] for box in row.values["image_partition"]]
        entities = [[str(name) for name in names] for names in row.values["partition_description"]]
        links = [min(max(int(link), 0), max(len(patches) - 1, 0)) for link in row.values.get("links") or []]
        facts = {"patches": patches, "names": entities, "text": row.values.get("text"), "links": links}
        yield row.need("img"), {"entities": facts}


def _tag_file(path: Path) -> Facts:
    """These tags are joined by spaces and have no boxes, so they belong to the whole picture."""
    for row in read_table(path, {name: [name] for name in ("img", "entity", "race")}):
        people = [
            {"box": WHOLE, "race": race.replace("Latino Hispanic", "Latino_Hispanic"), "gender": gender}
            for race, gender in PERSON.findall(row.text("race"))
        ]
        names = [row.text("entity")] if row.text("entity") else []
        yield row.need("img"), {"entities": {"names": [names]}, "demographics": people}


def _box_file(path: Path) -> Facts:
    for item in json.loads(read_text(path)):
        found = [
            {**box, "box": [float(box[key]) for key in ("xmin", "ymin", "xmax", "ymax")]}
            for box in item["boxes_and_score"]
        ]
        found.sort(key=lambda box: -box["score"])
        facts: dict[str, Any] = {"objects": [{"box": box["box"], "name": box["class_name"]} for box in found]}
        if "race" in path.name:
            facts["demographics"] = [
                {key: box.get(key) for key in ("box", "race", "gender")} for box in found if box.get("race")
            ]
        if "emotion" in path.name:
            facts["emotion"] = [{key: box[key] for key in ("box", "emotion")} for box in found if box.get("emotion")]
        yield item["img_name"], facts


def _face_file(path: Path) -> Facts:
    for name, item in json.loads(read_text(path)).items():
        faces = zip(item["face_boxes"], item["face_race"], item["face_gender"], strict=True)
        yield name, {"demographics": [{"box": box[:4], "race": race, "gender": gender} for box, race, gender in faces]}


def _ocr_file(path: Path) -> Facts:
    for name, lines in json.loads(read_text(path)).items():
        boxes = [bounds(np.reshape(box, (-1, 2))) for box, *_ in lines]
        polygons = [[[x1, y1], [x2, y1], [x2, y2], [x1, y2]] for x1, y1, x2, y2 in boxes]
        yield name, {"ocr": {"polygons": polygons, "texts": [str(line[1]) for line in lines]}}


READERS: dict[str, Callable[[Path], Facts]] = {  # where two files know the same thing, the earlier one wins
    "*.entity.jsonl": _entity_file,
    "box_annos*.json": _box_file,
    "face_race_boxes.json": _face_file,
    "published_tags.jsonl": _tag_file,
    **{f"{data}_{split}.json": _tag_file for data in ("harm", "mem") for split in ("train", "test")},  # PromptHate's
    "ocr.box.json": _ocr_file,
}


class PublishedFiles:
    """This reads every tag and box file under the assets folder, and keeps what they say about each image."""

    def __init__(self, assets: str) -> None:
        self.facts: dict[str, dict[str, Any]] = defaultdict(dict)  # by kind, then by image name
        self.files: dict[str, list[str]] = defaultdict(list)
        for pattern, read in READERS.items():
            for path in sorted(find_assets(assets, pattern), key=lambda path: "aug" in path.name):  # originals first
                try:
                    self._add(path.name, read(path))
                except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
                    raise UserError(f"{path} is not in its published format ({error!r}). Download it again.") from error

    def _add(self, file: str, facts: Facts) -> None:
        for image, known in facts:
            for kind, value in known.items():
                self.facts[kind].setdefault(PurePosixPath(image).name, value)
                if file not in self.files[kind]:
                    self.files[kind].append(file)


# Precomputed region features, as `.npy` files or MMF's LMDB. Only plain arrays are unpickled from them.

FEATURE_FILES = ("data.mdb", "*.lmdb", "*.npy")  # an LMDB is a folder with the first, or one file
READ_ERRORS = (OSError, ValueError, TypeError, EOFError, AttributeError, pickle.UnpicklingError)
SAFE_TO_UNPICKLE = {
    *((f"numpy.{core}.multiarray", name) for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
    *((f"numpy.{core}.numeric", "_frombuffer") for core in ("core", "_core")),
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("_codecs", "encode"),
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in SAFE_TO_UNPICKLE:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def read_npy(path: Path) -> dict[str, Any]:
    """Return a file's dictionary. A bare array is returned under the key `features`."""
    try:
        with path.open("rb") as stream:
            if np.lib.format.read_magic(stream) == (1, 0):
                _, _, dtype = np.lib.format.read_array_header_1_0(stream)
            else:
                _, _, dtype = np.lib.format.read_array_header_2_0(stream)
            if dtype.hasobject:
                return dict(_ArraysOnly(stream, encoding="latin1").load().item())
        return {"features": np.load(path, allow_pickle=False)}
    except READ_ERRORS as error:
        raise UserError(f"Cannot read {path} as plain arrays ({error}). Download or extract it again.") from error


def _lmdb_bytes(path: Path, key: bytes) -> bytes:
    import lmdb

    try:
        with _opened(path.resolve()).begin() as reading:
            return reading.get(key, b"")
    except lmdb.Error as error:
        raise UserError(f"Cannot read {path} as an LMDB ({error}). Download or unpack it again.") from error


def read_lmdb(path: Path, key: bytes) -> Any:
    try:
        return _ArraysOnly(io.BytesIO(_lmdb_bytes(path, key)), encoding="latin1").load()
    except READ_ERRORS as error:
        raise UserError(f"Cannot read {key!r} in {path} as plain arrays ({error}). Download it again.") from error


@once  # a process may open it only once
def _opened(path: Path) -> Any:
    import lmdb

    database = lmdb.open(str(path), subdir=False, readonly=True, lock=False)  # a lock would write to the user's folder
    if path.stat().st_size < (database.info()["last_pgno"] + 1) * database.stat()["psize"]:  # reading on would crash
        raise UserError(f"{path} is cut short. Download or unpack it again.")
    return database


class NpyFeatures:
    """This takes the place of a detector, and reads each image's regions from files.

    An image's features are in `<stem>.npy`, and its boxes are there too or in `<stem>_info.npy`. Or else an LMDB holds
    a pickled dictionary under each image's stem, and the list of stems under `keys`.
    """

    def __init__(self, assets: str) -> None:
        paths = find_assets(assets, *FEATURE_FILES)
        self.files = {path.stem: path for path in paths if path.suffix == ".npy"}
        self.in_lmdb: dict[str, tuple[Path, bytes]] = {}
        for path in paths:
            if path.suffix != ".npy":
                self.in_lmdb |= {Path(key.decode()).name: (path, key) for key in read_lmdb(path, b"keys")}
        self.names = set(self.in_lmdb) | {stem for stem in self.files if not stem.endswith("_info")}
        first = self._read(min(self.names)) if self.names else {}
        shape = np.shape(first.get("features", []))
        if len(shape) != 2:
            where = paths[0] if paths else "--assets"
            raise UserError(f"Found no features of shape regions x width in {where}. Give .npy files or an LMDB.")
        kind = "LMDB" if self.in_lmdb else ".npy"
        self.backend = Backend("npy", f"precomputed {kind} features", width=shape[-1])

    def name_of(self, image: Path) -> str:
        for name in (image.stem, image.stem.lstrip("0"), image.name):
            if name in self.names:
                return name
        raise UserError(f"The features under --assets have no {image.stem}.npy. Add it, or set detector to detr.")

    def digests(self, image: Path) -> list[str]:
        """Return the hashes of an image's features, for its cache key."""
        name = self.name_of(image)
        if self.in_lmdb:
            return [hashlib.sha256(_lmdb_bytes(*self.in_lmdb[name])).hexdigest()]
        return [file_digest(path) for path in self._files_of(name)]

    def _read(self, name: str) -> dict[str, Any]:
        if self.in_lmdb:
            return {key: value for key, value in read_lmdb(*self.in_lmdb[name]).items() if value is not None}
        return {key: value for path in reversed(self._files_of(name)) for key, value in read_npy(path).items()}

    def _files_of(self, name: str) -> list[Path]:
        return [self.files[stem] for stem in (name, f"{name}_info") if stem in self.files]

    def __call__(self, image: Path, file_size: Size, size: Size) -> Detections:
        """Return an image's regions, with their boxes scaled to a picture of `size`."""
        name = self.name_of(image)
        stored = self._read(name)
        width = self.backend.width
        where = f"{name}.npy under --assets"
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

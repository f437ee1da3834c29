"""Published tag and box files from the assets folder, which stand in for the stages that made them."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from memeutils.core.assets import find_assets
from memeutils.core.boxes import bounds
from memeutils.core.messages import UserError
from memeutils.data.tables import read_table, read_text
from memeutils.preprocess.demographics import RACES

# What a file may know about an image. Patches and lines are in its pixels; objects and people run from 0 to 1.
Facts = Iterator[tuple[str, dict[str, Any]]]
WHOLE = [0.0, 0.0, 1.0, 1.0]
PERSON = re.compile(f"({'|'.join(sorted(RACES, key=len, reverse=True)).replace('_', '[_ ]')}) (Male|Female)")


def _entity_file(path: Path) -> Facts:
    columns = {name: [name] for name in ("img", "image_partition", "partition_description")}
    for row in read_table(path, columns, {"text": ["text"], "links": ["text_char_partition_id"]}):
        patches = [[float(value) for value in box[:4]] for box in row.values["image_partition"]]
        entities = [[str(name) for name in names] for names in row.values["partition_description"]]
        links = [min(max(int(link), 0), max(len(patches) - 1, 0)) for link in row.values.get("links") or []]
        yield (
            row.need("img"),
            {"entities": {"patches": patches, "names": entities, "text": row.values.get("text"), "links": links}},
        )


def _tag_file(path: Path) -> Facts:
    """These tags are joined by spaces and have no boxes, so they belong to the whole picture."""
    for row in read_table(path, {name: [name] for name in ("img", "entity", "race")}):
        people = [
            {"box": WHOLE, "race": race.replace("o H", "o_H"), "gender": gender}
            for race, gender in PERSON.findall(row.text("race"))
        ]
        yield (
            row.need("img"),
            {"entities": {"names": [[row.text("entity")] if row.text("entity") else []]}, "demographics": people},
        )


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
                {k: box.get(k) for k in ("box", "race", "gender")} for box in found if box.get("race")
            ]
        if "emotion" in path.name:
            facts["emotion"] = [{k: box[k] for k in ("box", "emotion")} for box in found if box.get("emotion")]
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


FILES: dict[str, Callable[[Path], Facts]] = {  # where two files know the same thing, the earlier one wins
    "*.entity.jsonl": _entity_file,
    "box_annos*.json": _box_file,
    "face_race_boxes.json": _face_file,
    "published_tags.jsonl": _tag_file,
    **{f"{data}_{split}.json": _tag_file for data in ("harm", "mem") for split in ("train", "test")},  # PromptHate's
    "ocr.box.json": _ocr_file,
}


class Published:
    def __init__(self, assets: str) -> None:
        self.facts: dict[str, dict[str, Any]] = defaultdict(dict)  # by kind, then by image name
        self.files: dict[str, list[str]] = defaultdict(list)
        for pattern, read in FILES.items():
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

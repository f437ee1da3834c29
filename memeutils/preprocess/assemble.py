"""Joining one image's stage results into a `Prepared`: the links between text, patches, faces and people."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from memeutils.boxes import Box, as_tuples, bounds, clip, rescale
from memeutils.files import digest
from memeutils.preprocess.faces import PERSON_CLASSES, person_of
from memeutils.preprocess.layout import caption_patches, patch_of, reading_order
from memeutils.preprocess.prepared import Features, Line, Person, Prepared
from memeutils.preprocess.stages import Stages


def assemble(stages: Stages, caption: str | None, again: Callable[[], Stages]) -> Prepared:
    """`again` makes new stages for the same image, so that the result need not keep pictures in memory."""

    def in_file(boxes: Any) -> tuple[Box, ...]:
        return as_tuples(rescale(boxes, stages.size, stages.file_size))

    patches = stages.patches["boxes"]
    lines, caption, links = read_caption(stages, caption)
    faces = tagged_faces(stages)
    extra: list[Any] = [[0, 0, *stages.size], *patches, *(face["box"] for face in faces)]
    regions = stages.regions(extra)
    key = regions["key"]  # `features` keeps this, and not the vectors
    owners = [
        None if face.get("is_person") else person_of(face["box"], regions["boxes"], regions["names"]) for face in faces
    ]
    people = tuple(
        Person(
            in_file(face["box"] if owner is None else regions["boxes"][owner])[0],
            in_file(face["box"])[0],
            *(face.get(tag) for tag in ("race", "gender", "emotion")),
        )
        for face, owner in zip(faces, owners, strict=True)
    )
    entities = _entities(stages, regions["boxes"], regions["names"])

    def features() -> Features:
        vectors, others = again().vectors(extra, key)
        whole, of_patches, of_faces = np.split(others, [1, 1 + len(patches)])
        for index, owner in enumerate(owners):
            if owner is not None:
                of_faces[index] = vectors[owner]
        return Features(whole, vectors, of_patches, of_faces)

    return Prepared(
        image=stages.path,
        size=stages.file_size,
        caption=caption,
        caption_patches=links,
        lines=tuple(line._replace(box=in_file(line.box)[0]) for line in lines),
        patches=in_file(patches),
        entities=entities,
        regions=in_file(regions["boxes"]),
        region_names=tuple(regions["names"]),
        people=people,
        key=digest(regions["key"], caption, links, entities, [vars(person) for person in people]),
        features=features,
        cleaned=lambda: again().cleaned,
    )


def reassemble(prepared: Prepared, again: Callable[[], Stages]) -> Prepared:
    """The same meme over an altered copy of its cleaned picture: new regions, and the same patches, tags and links."""
    stages = again()
    boxes = [(0, 0, *prepared.size), *prepared.patches, *(person.box for person in prepared.people)]
    extra = rescale(boxes, prepared.size, stages.size).tolist()
    regions = stages.regions(extra)
    key = regions["key"]  # `features` keeps this, and not the vectors

    def features() -> Features:
        vectors, others = again().vectors(extra, key)
        whole, of_patches, of_people = np.split(others, [1, 1 + len(prepared.patches)])
        return Features(whole, vectors, of_patches, of_people)

    return replace(
        prepared,
        image=stages.path,
        regions=as_tuples(rescale(regions["boxes"], stages.size, prepared.size)),
        region_names=tuple(regions["names"]),
        key=digest(prepared.key, regions["key"]),
        features=features,
        cleaned=lambda: again().cleaned,
    )


def read_caption(stages: Stages, caption: str | None) -> tuple[list[Line], str, tuple[int, ...]]:
    """The lines in reading order, the caption, and the patch of each of its characters. A given caption wins."""
    boxes = as_tuples(clip([bounds(polygon) for polygon in stages.text_boxes["polygons"]], stages.size))
    homes = [patch_of(box, stages.patches["boxes"]) for box in boxes]
    given = stages.use.published("entities", stages.path) or {}
    linked = caption is not None and given.get("text") == caption and len(given["links"]) == len(caption)
    # With a caption, reading is needed only to tell which of its words stand on which patch.
    must_read = caption is None or (caption != "" and len(set(homes)) > 1 and not linked)
    texts = stages.reading["texts"] if must_read else [""] * len(boxes)
    lines = reading_order([Line(*line) for line in zip(boxes, texts, homes, strict=True)])
    if caption is None:
        links = [line.patch for line in lines if line.text for _ in range(len(line.text) + 1)]
        return lines, " ".join(line.text for line in lines if line.text), tuple(links[:-1])
    return lines, caption, tuple(given["links"]) if linked else caption_patches(caption, lines)


def tagged_faces(stages: Stages) -> list[dict[str, Any]]:
    """Each face's `box` and tags, from the published files where they cover the image and else from the taggers."""
    faces: dict[Any, dict[str, Any]] = {}
    for kind, tags in (("demographics", ("race", "gender")), ("emotion", ("emotion",))):
        if getattr(stages.settings, kind) == "off":
            continue
        given = stages.use.published(kind, stages.path)
        if given is None:
            values = np.reshape(getattr(stages, kind)["tags"], (-1, len(tags))).tolist()
            for index, (box, row) in enumerate(zip(stages.faces["boxes"], values, strict=True)):
                faces.setdefault(index, {"box": box}).update(zip(tags, row, strict=True))
        seen: list[Any] = []
        for item in given or []:
            fractions = max(item["box"]) <= 1.5  # person boxes are published as fractions, face boxes as pixels
            box = rescale(item["box"], (1, 1) if fractions else stages.file_size, stages.size)[0].tolist()
            seen.append(box)
            faces.setdefault((*box, seen.count(box)), {}).update(item, box=box, is_person=fractions)
    if stages.settings.demographics == stages.settings.emotion == "off":
        return [{"box": box} for box in stages.faces["boxes"]]
    return list(faces.values())


def _entities(stages: Stages, boxes: list[Box], names: list[str]) -> tuple[tuple[str, ...], ...]:
    patches = stages.patches["boxes"]
    if stages.settings.entities == "off":
        return ((),) * len(patches)
    given = stages.use.published("entities", stages.path)
    found = [list(tags) for tags in (given or stages.entities)["names"]]
    found = (found + [[] for _ in patches])[: len(patches)]
    if given is None and stages.settings.entities != "google":  # the detector's classes join the vocabulary's phrases
        for box, name in zip(boxes, names, strict=True):
            if name and name.lower() not in PERSON_CLASSES and name != "N/A":
                found[patch_of(box, patches)].append(name)
    return tuple(tuple(dict.fromkeys(tags)) for tags in found)

"""Joining one image's stage results into a `Prepared`: the links between text, patches, faces and people."""

from collections.abc import Callable
from typing import Any

import numpy as np

from memeutils.core.boxes import Box, as_tuples, rescale
from memeutils.core.files import digest
from memeutils.preprocess.faces import person_of
from memeutils.preprocess.prepared import Features, Person, Prepared
from memeutils.preprocess.stages import Stages


def assemble(new_stages: Callable[[], Stages]) -> Prepared:
    """The result calls `new_stages` again when it is asked for a picture or for vectors, so it holds neither."""
    stages = new_stages()

    def in_file(boxes: Any) -> tuple[Box, ...]:
        return as_tuples(rescale(boxes, stages.size, stages.file_size))

    lines, caption, links = stages.text()
    patches, faces, anchors = stages.patches["boxes"], stages.tagged_faces(), stages.anchors
    regions = stages.regions(anchors)
    boxes, names, key = regions["boxes"], regions["names"], regions["key"]
    owners = [None if face.get("is_person") else person_of(face["box"], boxes, names) for face in faces]
    people = tuple(
        Person(
            in_file(face["box"] if owner is None else boxes[owner])[0],
            in_file(face["box"])[0],
            *(face.get(tag) for tag in ("race", "gender", "emotion")),
        )
        for face, owner in zip(faces, owners, strict=True)
    )
    entities = stages.patch_entities(boxes, names)

    def features() -> Features:
        of_regions, of_anchors = new_stages().vectors(anchors, key)
        whole, of_patches, of_people = np.split(of_anchors, [1, 1 + len(patches)])
        for index, owner in enumerate(owners):
            if owner is not None:
                of_people[index] = of_regions[owner]
        return Features(whole, of_regions, of_patches, of_people)

    return Prepared(
        image=stages.path,
        size=stages.file_size,
        caption=caption,
        caption_patches=links,
        lines=tuple(line._replace(box=in_file(line.box)[0]) for line in lines),
        patches=in_file(patches),
        entities=entities,
        regions=in_file(boxes),
        region_names=tuple(names),
        people=people,
        key=digest(key, caption, links, entities, [vars(person) for person in people]),
        features=features,
        cleaned=lambda: new_stages().cleaned,
        region_backend=stages.use.detector.backend,
    )

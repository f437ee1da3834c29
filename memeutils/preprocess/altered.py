"""A meme whose cleaned picture has been altered in place, by blur or noise for instance."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from memeutils.core.boxes import as_tuples, rescale
from memeutils.core.cache import Entry
from memeutils.core.files import digest
from memeutils.core.threads import cached_property
from memeutils.preprocess.prepared import Features, Prepared
from memeutils.preprocess.stages import Stages


class CleanStages(Stages):
    """For a picture whose text is already gone."""

    @cached_property
    def text_boxes(self) -> Entry:
        return {"polygons": [], "key": digest(self.sizes["key"], "no text")}


def reassemble(prepared: Prepared, new_stages: Callable[[], Stages]) -> Prepared:
    """It gets new regions, and keeps its patches, tags and links."""
    stages = new_stages()
    boxes = [(0, 0, *prepared.size), *prepared.patches, *(person.box for person in prepared.people)]
    anchors = rescale(boxes, prepared.size, stages.size).tolist()
    regions = stages.regions(anchors)
    key = regions["key"]  # `features` keeps this, and not the vectors

    def features() -> Features:
        of_regions, of_anchors = new_stages().vectors(anchors, key)
        whole, of_patches, of_people = np.split(of_anchors, [1, 1 + len(prepared.patches)])
        return Features(whole, of_regions, of_patches, of_people)

    return replace(
        prepared,
        image=stages.path,
        regions=as_tuples(rescale(regions["boxes"], stages.size, prepared.size)),
        region_names=tuple(regions["names"]),
        key=digest(prepared.key, key),
        features=features,
        cleaned=lambda: new_stages().cleaned,
    )

"""`Batch.vectors`: what frozen networks make of a whole meme. They are computed once, and cached."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from memeutils.core.backend import Backend
from memeutils.core.boxes import as_boxes
from memeutils.core.weights import SIGLIP
from memeutils.data import Meme
from memeutils.preprocess import Pipeline, Prepared, siglip
from memeutils.preprocess.faults import blamed_on_image
from memeutils.preprocess.picture_encoder import PictureEncoder
from memeutils.preprocess.stages import Stages


class Vectors:
    """A model's file extends this. With a `width` of 0 there are none, and the model reads the regions instead."""

    width: int
    encoder = SIGLIP  # of the pictures

    def __init__(self, settings: Any) -> None:
        self.settings, self.pipeline = settings, Pipeline(settings)

    def __call__(self, memes: Sequence[Prepared], pictures: Sequence[Prepared]) -> np.ndarray:
        """(memes, width). `pictures` are the memes themselves, unless a control has shuffled them."""
        return self.of_pictures(pictures)

    @cached_property
    def network(self) -> PictureEncoder:
        use = self.pipeline.backends
        return PictureEncoder(self.encoder, use.device, use.half, self.settings.picture_size)

    def backends(self) -> dict[str, Backend]:
        kind = "siglip" if self.encoder == SIGLIP else "encoder"
        return {"embeddings": Backend(kind, self.network.revision, width=self.network.backend.width)}

    def of_picture(self, stages: Stages) -> np.ndarray:
        """The meme as it is, text and all."""

        def embed() -> dict[str, np.ndarray]:
            return {"vectors": siglip.unit(self.network.pooling(stages.resized)(as_boxes([0, 0, *stages.size])))}

        inputs = [stages.sizes["key"], self.network.revision]
        return stages.run_in_precision(self.network, "picture_vector", inputs, embed)["vectors"][0]

    def of_file(self, image: Path) -> np.ndarray:
        """One picture's vector. A picture that the network fails on raises an `UnreadableImage` with its name."""
        return blamed_on_image(lambda: self.of_picture(self.pipeline.stages(image)), image)

    def of_pictures(self, pictures: Sequence[Prepared]) -> np.ndarray:
        files = [Meme(str(index), picture.image) for index, picture in enumerate(pictures)]
        found = self.pipeline.for_each(files, lambda file: self.of_file(file.image), "embedding")
        return np.array(list(found.values()))

    def of_texts(self, texts: Sequence[str]) -> np.ndarray:
        return siglip.embed_phrases(tuple(texts), self.pipeline.backends.device)

"""`Batch.vectors`: what frozen networks make of a whole meme. They are computed once, and cached."""

from collections.abc import Sequence

import numpy as np

from memeutils.data import Meme
from memeutils.messages import UserError
from memeutils.preprocess import Pipeline, Prepared, siglip, vgg
from memeutils.preprocess.stages import Stages
from memeutils.settings import Settings, listed
from memeutils.training.tokens import tag_text


class Vectors:
    """The part that all kinds share. With a `width` of 0 there are none, and the model reads the regions instead."""

    width: int
    backends: dict[str, str]
    reads_tags = False

    def __init__(self, settings: Settings) -> None:
        self.settings, self.pipeline = settings, Pipeline(settings)

    def __call__(self, memes: Sequence[Prepared], pictures: Sequence[Prepared]) -> np.ndarray:
        """(memes, width). `pictures` are the memes themselves, unless a control has shuffled them."""
        raise NotImplementedError

    def of_picture(self, stages: Stages) -> np.ndarray:
        return stages.picture_vector["vectors"][0]

    def of_pictures(self, pictures: Sequence[Prepared]) -> np.ndarray:
        files = [Meme(str(index), picture.image) for index, picture in enumerate(pictures)]
        found = self.pipeline.for_each(
            files, lambda file: self.of_picture(self.pipeline.stages(file.image)), "embedding"
        )
        return np.array(list(found.values()))

    def of_texts(self, texts: Sequence[str]) -> np.ndarray:
        return siglip.embed_phrases(tuple(texts), self.pipeline.backends.device)


class SiglipVectors(Vectors):
    """The picture, and then the caption and the tags if they are in use."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.reads_tags = settings.use_entities or settings.use_demographics
        self.width, self.backends = (
            siglip.WIDTH * (1 + settings.use_caption + self.reads_tags),
            {"embeddings": siglip.name_at(siglip.SIDE)},
        )

    def __call__(self, memes: Sequence[Prepared], pictures: Sequence[Prepared]) -> np.ndarray:
        parts = [self.of_pictures(pictures)]
        if self.settings.use_caption:
            parts.append(self.of_texts([meme.caption for meme in memes]))
        if self.reads_tags:
            parts.append(self.of_texts([tag_text(meme, self.settings) for meme in memes]))
        return np.hstack(parts)


class NameNearness(Vectors):
    """The cosine of each target's name with the picture, and then with the caption."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.names = listed(settings.target_names)
        if len(self.names) < 2:
            raise UserError("Named units need two names or more. Give target_names, such as women,immigrants.")
        self.width, self.backends = 2 * len(self.names), {"embeddings": siglip.name_at(siglip.SIDE)}

    def __call__(self, memes: Sequence[Prepared], pictures: Sequence[Prepared]) -> np.ndarray:
        names = self.of_texts([f"a meme about {name}." for name in self.names]).T
        return np.hstack([self.of_pictures(pictures) @ names, self.of_texts([meme.caption for meme in memes]) @ names])


class VggVectors(Vectors):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        network = self.pipeline.backends.vgg16
        self.width = vgg.WIDTH if network else 0
        stand_in = "the detector's vector of the whole cleaned picture (stand-in for VGG16)"
        self.backends = {"picture vector": network.name if network else stand_in}

    def of_picture(self, stages: Stages) -> np.ndarray:
        return stages.vgg_vector["vector"]

    def __call__(self, memes: Sequence[Prepared], pictures: Sequence[Prepared]) -> np.ndarray:
        return self.of_pictures(pictures)

"""`Batch.vectors`: what a frozen network makes of a whole meme, text and all. A model asks for one kind by its name."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from memeutils.core.assets import find_asset
from memeutils.core.backend import Backend
from memeutils.core.boxes import as_boxes
from memeutils.core.messages import UserError, unknown
from memeutils.core.options import listed
from memeutils.core.weights import NO_ENCODER, SIGLIP
from memeutils.data import Meme
from memeutils.models import Model, dismultihate_layout
from memeutils.preprocess import Pipeline, Prepared, siglip, vgg
from memeutils.preprocess.faults import blamed_on_image
from memeutils.preprocess.picture_encoder import PictureEncoder, width_of
from memeutils.preprocess.stages import Stages
from memeutils.settings import Settings


class Vectors:
    """What the three kinds share. With a `width` of 0 there are no vectors, and the model reads the regions instead."""

    width: int
    setting_names = frozenset({"min_side", "max_side", "picture_size"})
    encoder = SIGLIP  # of the pictures

    def __init__(self, settings: Settings) -> None:
        self.settings, self.pipeline = settings, Pipeline(settings)

    def __call__(self, memes: Sequence[Prepared], pictures: Sequence[Prepared]) -> np.ndarray:
        """(memes, width). `pictures` are the memes themselves, unless a control has shuffled them."""
        return self.of_pictures(pictures)

    @cached_property
    def network(self) -> PictureEncoder:
        backends = self.pipeline.backends
        return PictureEncoder(self.encoder, backends.device, backends.half, self.settings.picture_size)

    def backends(self) -> dict[str, Backend]:
        kind = "siglip" if self.encoder == SIGLIP else "encoder"
        return {"embeddings": Backend(kind, self.network.revision, width=self.network.backend.width)}

    def of_picture(self, stages: Stages) -> np.ndarray:
        def embed() -> dict[str, np.ndarray]:
            whole = as_boxes([0, 0, *stages.size])
            return {"vectors": siglip.unit(self.network.pooling(stages.resized)(whole))}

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


class Embeddings(Vectors):
    """The picture by `picture_encoder`, and then by SigLIP 2 the caption and the tags, if they are in use."""

    setting_names = Vectors.setting_names | {"picture_encoder", "use_caption", "use_entities", "use_demographics"}

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.encoder = SIGLIP if settings.picture_encoder == NO_ENCODER else settings.picture_encoder
        self.with_tags = settings.use_entities or settings.use_demographics
        self.part = max(width_of(self.encoder), siglip.WIDTH)  # a narrower part is filled up with zeros
        self.width = self.part * (1 + settings.use_caption + self.with_tags)

    def __call__(self, memes: Sequence[Prepared], pictures: Sequence[Prepared]) -> np.ndarray:
        parts = [self.of_pictures(pictures)]
        if self.settings.use_caption:
            parts.append(self.of_texts([meme.caption for meme in memes]))
        if self.with_tags:
            sections = [dismultihate_layout(meme, self.settings)[1:] for meme in memes]
            parts.append(self.of_texts([" ".join(section.text.strip() for section in tags) for tags in sections]))
        return np.hstack([np.pad(part, [(0, 0), (0, self.part - part.shape[1])]) for part in parts])


class NameNearness(Vectors):
    """The cosine of each target's name with the picture, and then with the caption."""

    setting_names = Vectors.setting_names | {"target_names"}

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.names = listed(settings.target_names)
        if len(self.names) < 2:
            raise UserError("Named latent dimensions need two names or more. Give target_names, such as cats,dogs.")
        self.width = 2 * len(self.names)

    def __call__(self, memes: Sequence[Prepared], pictures: Sequence[Prepared]) -> np.ndarray:
        names = self.of_texts([f"a meme about {name}." for name in self.names]).T
        return np.hstack([self.of_pictures(pictures) @ names, self.of_texts([meme.caption for meme in memes]) @ names])


class VggVectors(Vectors):
    """The picture by VGG16, as MultiOFF's own baselines see it."""

    setting_names = frozenset({"min_side", "max_side", "vgg16"})

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        path = None if settings.vgg16 == "off" else find_asset(settings.assets, vgg.FILE) or vgg.from_the_hub()
        self.network: Any = vgg.Vgg16(path, self.pipeline.backends.device) if path else None
        self.width = self.network.backend.width if self.network else 0

    def backends(self) -> dict[str, Backend]:
        stand_in = Backend("off", "the regions' vector of the whole cleaned picture", "VGG16")
        return {"picture vector": self.network.backend if self.network else stand_in}

    def of_picture(self, stages: Stages) -> np.ndarray:
        inputs = [stages.sizes["key"], self.network.backend.revision]
        return stages.run("vgg_vector", inputs, lambda: {"vector": self.network(stages.resized)})["vector"]


KINDS: dict[str, type[Vectors]] = {"embeddings": Embeddings, "name nearness": NameNearness, "vgg16": VggVectors}


def kind_of(model: type[Model]) -> type[Vectors] | None:
    name = model.reads.vectors
    if name and name not in KINDS:
        raise unknown("kind of vectors", name, KINDS)
    return KINDS.get(name)


def vectors_for(model: type[Model], settings: Settings) -> Vectors | None:
    kind = kind_of(model)
    return kind(settings) if kind else None

"""`Batch.vectors`: what a frozen network makes of a whole meme, text and all. A model asks for one kind by its name."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from memeutils.core.backend import Backend
from memeutils.core.messages import UserError, unknown
from memeutils.core.options import listed
from memeutils.core.weights import NO_ENCODER, SIGLIP
from memeutils.data import Meme
from memeutils.models import Model, dismultihate_layout
from memeutils.preprocess import Pipeline, Prepared, siglip
from memeutils.preprocess.picture_encoder import width_of
from memeutils.settings import Settings


class Vectors:
    """This is the base of the three kinds. By itself it gives the picture's embedding by `picture_encoder`."""

    width: int  # with 0 there are no vectors, and the model reads the regions instead
    setting_names = frozenset({"min_side", "max_side", "picture_size"})  # the settings that change the vectors

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.pipeline = Pipeline(settings)

    def __call__(self, memes: Sequence[Prepared], pictures: Sequence[Prepared]) -> np.ndarray:
        """Return a row for each meme. `pictures` are the memes themselves, unless a control has shuffled them."""
        return self.of_pictures(pictures)

    def backends(self) -> dict[str, Backend]:
        encoder = self.pipeline.backends.picture_encoder
        kind = "siglip" if encoder.name == SIGLIP else "encoder"
        return {"embeddings": Backend(kind, encoder.revision, width=encoder.backend.width)}

    def of_file(self, image: Path) -> np.ndarray:
        """Return one picture's vector. A picture that the network fails on raises `UnreadableImage`."""
        return self.pipeline.embed_picture(image)

    def of_pictures(self, pictures: Sequence[Prepared]) -> np.ndarray:
        files = [Meme(str(index), picture.image) for index, picture in enumerate(pictures)]
        found = self.pipeline.for_each(files, lambda file: self.of_file(file.image), "embedding")
        return np.array(list(found.values()))


class Embeddings(Vectors):
    """These join the picture's embedding with SigLIP 2's embeddings of the caption and the tags, if those are used."""

    setting_names = Vectors.setting_names | {"picture_encoder", "use_caption", "use_entities", "use_demographics"}

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        encoder = SIGLIP if settings.picture_encoder == NO_ENCODER else settings.picture_encoder
        self.with_tags = settings.use_entities or settings.use_demographics
        self.part_width = max(width_of(encoder), siglip.WIDTH)  # a narrower part is padded with zeros
        self.width = self.part_width
        if settings.use_caption:
            self.width += self.part_width
        if self.with_tags:
            self.width += self.part_width

    def __call__(self, memes: Sequence[Prepared], pictures: Sequence[Prepared]) -> np.ndarray:
        parts = [self.of_pictures(pictures)]
        if self.settings.use_caption:
            parts.append(self.pipeline.embed_texts([meme.caption for meme in memes]))
        if self.with_tags:
            sections = [dismultihate_layout(meme, self.settings)[1:] for meme in memes]
            texts = [" ".join(section.text.strip() for section in tags) for tags in sections]
            parts.append(self.pipeline.embed_texts(texts))
        return np.hstack([np.pad(part, [(0, 0), (0, self.part_width - part.shape[1])]) for part in parts])


class NameNearness(Vectors):
    """These are the cosines of each target's name with the picture, and then with the caption."""

    setting_names = Vectors.setting_names | {"target_names"}

    def __init__(self, settings: Settings) -> None:
        super().__init__(replace(settings, picture_encoder=SIGLIP))  # pictures must share a space with the names
        self.names = listed(settings.target_names)
        if len(self.names) < 2:
            raise UserError("Named latent dimensions need two names or more. Give target_names, such as cats,dogs.")
        self.width = 2 * len(self.names)

    def __call__(self, memes: Sequence[Prepared], pictures: Sequence[Prepared]) -> np.ndarray:
        names = self.pipeline.embed_texts(f"a meme about {name}." for name in self.names)
        captions = self.pipeline.embed_texts(meme.caption for meme in memes)
        return np.hstack([self.of_pictures(pictures) @ names.T, captions @ names.T])


class VggVectors(Vectors):
    """These are the picture's vectors by VGG16, as in MultiOFF's own baselines."""

    setting_names = frozenset({"min_side", "max_side", "vgg16"})

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.network = self.pipeline.backends.vgg16
        self.width = self.network.backend.width if self.network else 0

    def backends(self) -> dict[str, Backend]:
        stand_in = Backend("off", "the regions' vector of the whole cleaned picture", "VGG16")
        return {"picture vector": self.network.backend if self.network else stand_in}

    def of_file(self, image: Path) -> np.ndarray:
        return self.pipeline.embed_with_vgg16(image)


KINDS: dict[str, type[Vectors]] = {"embeddings": Embeddings, "name nearness": NameNearness, "vgg16": VggVectors}


def kind_of(model: type[Model]) -> type[Vectors] | None:
    """Return the kind of vectors that a model asks for, or None if it reads none."""
    name = model.reads.vectors
    if name and name not in KINDS:
        raise unknown("kind of vectors", name, KINDS)
    return KINDS.get(name)


def vectors_for(model: type[Model], settings: Settings) -> Vectors | None:
    kind = kind_of(model)
    return kind(settings) if kind else None

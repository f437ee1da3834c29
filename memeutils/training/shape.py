"""What is needed, beside an encoder and the settings, to build and feed a model. It is saved with the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from memeutils.core.backend import RESNET_WIDTH, Backend
from memeutils.core.groups import Shared
from memeutils.core.images import UnreadableImage
from memeutils.core.messages import notice, some
from memeutils.data import Meme
from memeutils.preprocess import Pipeline, Prepared

SAMPLE = 1000  # about this many training memes tell what is usual for a region


@dataclass(frozen=True)
class Shape:
    frequencies: list[float]  # in training, one for each output
    end_to_end: bool = False
    vector_width: int = 0
    memes: int = 1  # in training
    region_width: int = RESNET_WIDTH
    region_mean: list[float] = field(default_factory=lambda: [0.0])
    region_deviation: list[float] = field(default_factory=lambda: [1.0])

    def with_regions(self, source: Backend, train: Sequence[Prepared]) -> "Shape":
        """An encoder's vectors are much alike, and a few features dwarf the rest, so each is standardised."""
        if source.id != "encoder" or not train:
            return replace(self, region_width=source.width)
        vectors = np.vstack([meme.features().regions for meme in train[:: 1 + len(train) // SAMPLE]])
        mean, deviation = vectors.mean(axis=0), vectors.std(axis=0) + 0.01
        return replace(self, region_width=source.width, region_mean=mean.tolist(), region_deviation=deviation.tolist())

    def fitting(self, memes: Sequence[Prepared], settings: Shared) -> Sequence[Prepared]:
        """Memes that were prepared with another back end than the model's get its own regions."""
        if self.end_to_end or not memes or memes[0].features().whole.shape[1] == self.region_width:
            return memes
        notice("this model reads other regions, which are computed now. Prepare with `Pipeline(network.settings)`.")
        again = [Meme(str(index), meme.image, meme.caption) for index, meme in enumerate(memes)]
        found = Pipeline(settings).prepare_all(again)
        if failed := [meme.image.name for meme in again if meme.id not in found]:
            raise UnreadableImage(f"This model's regions cannot be computed for {some(failed)}. Leave those memes out.")
        return list(found.values())

    def region_vectors(self, meme: Prepared) -> np.ndarray:
        """The anchors' and then the regions', as the model reads them."""
        found = meme.features()
        vectors = np.vstack([found.whole, found.patches, found.people, found.regions])
        return (vectors - np.array(self.region_mean, np.float32)) / np.array(self.region_deviation, np.float32)

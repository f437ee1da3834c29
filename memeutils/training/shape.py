"""What is needed, beside an encoder and the settings, to build a model. It is saved with the model."""

from dataclasses import dataclass

from memeutils.core.backend import RESNET_WIDTH


@dataclass(frozen=True)
class Shape:
    frequencies: list[float]  # in training, one for each output
    end_to_end: bool = False
    vector_width: int = 0
    memes: int = 1  # in training
    region_width: int = RESNET_WIDTH

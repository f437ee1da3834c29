"""Turning prepared memes into batches of tensors."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import ImageOps
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from memeutils.core.backend import RESNET_WIDTH, Backend
from memeutils.core.boxes import Size, as_boxes, mirror, rescale
from memeutils.core.devices import loader_options
from memeutils.core.images import scale
from memeutils.core.messages import UserError
from memeutils.models import Batch, Reads, caption_layout, tokenize
from memeutils.models.tokens import Tokens
from memeutils.preprocess import Prepared
from memeutils.settings import Settings
from memeutils.training.vectors import Vectors

SAMPLE = 1000  # about this many training memes give the regions' mean and standard deviation


@dataclass(frozen=True)
class ModelInputs:
    """The sizes and statistics of what a model is shown. They are saved with the model."""

    frequencies: list[float]  # in training, one for each output
    end_to_end: bool = False  # it is shown pixels, and computes the regions' vectors itself
    vector_width: int = 0
    memes: int = 1  # in training
    region_width: int = RESNET_WIDTH
    region_mean: list[float] = field(default_factory=lambda: [0.0])
    region_deviation: list[float] = field(default_factory=lambda: [1.0])

    def with_regions(self, source: Backend, train: Sequence[Prepared]) -> "ModelInputs":
        """An encoder's vectors are much alike, and a few features dwarf the rest, so each feature is standardised."""
        if source.id != "encoder" or not train:
            return replace(self, region_width=source.width)
        vectors = np.vstack([meme.features().regions for meme in train[:: 1 + len(train) // SAMPLE]])
        mean, deviation = vectors.mean(axis=0), vectors.std(axis=0) + 0.01
        return replace(self, region_width=source.width, region_mean=mean.tolist(), region_deviation=deviation.tolist())

    def region_vectors(self, meme: Prepared) -> np.ndarray:
        """The anchors' and then the regions', as the model reads them."""
        found = meme.features()
        vectors = np.vstack([found.whole, found.patches, found.people, found.regions])
        return (vectors - np.array(self.region_mean, np.float32)) / np.array(self.region_deviation, np.float32)


@dataclass(frozen=True)
class Example:
    """One meme, ready to join a batch."""

    tokens: Tokens
    picture: Prepared | None  # None for a model that reads only text
    vector: np.ndarray | None = None


@dataclass(frozen=True)
class Batcher:
    tokenizer: Any
    reads: Reads
    settings: Settings
    inputs: ModelInputs
    vectors: Vectors | None
    region_backend: Backend | None  # what computed the regions that the model is trained on

    def examples(self, memes: Sequence[Prepared], seed: int = 0, pictures: Sequence[Prepared] = ()) -> list[Example]:
        """Each meme is shown with its own picture, unless `pictures` are given or the settings shuffle them."""
        settings, layout = self.settings, self.reads.text or caption_layout
        pictures = list(pictures or memes)
        if settings.shuffle_regions:
            random.Random(seed).shuffle(pictures)
        self._check_regions(pictures)
        tokens = [tokenize(layout(meme, settings), self.tokenizer, settings) for meme in memes]
        shown = pictures if self.reads.sees(settings) else [None] * len(memes)
        vectors = list(self.vectors(memes, pictures)) if self.vectors else [None] * len(memes)
        return [Example(*parts) for parts in zip(tokens, shown, vectors, strict=True)]

    def loader(
        self, examples: Any, batches: Sequence[list[int]] = (), device: str = "cpu", flips: str = ""
    ) -> DataLoader:
        """Batches of the examples at the given indices. Without those, it gives micro-batches in order."""
        sizes: dict[str, Any] = {"batch_sampler": batches} if batches else {"batch_size": self.settings.micro_batch}
        return DataLoader(examples, collate_fn=partial(self, flips=flips), **sizes, **loader_options(device))

    def __call__(self, examples: Sequence[Example], flips: str = "") -> Batch:
        """One batch. In training, `flips` seeds the random flipping and shrinking of an end-to-end model's pictures."""
        texts = [example.tokens for example in examples]
        pictures = [self._picture_fields(example.picture, flips) for example in examples]
        length = self.settings.max_tokens if self.reads.padding else max(len(text.ids) for text in texts)

        def padded(rows: list[list[int]], value: int = 0) -> Tensor:
            return torch.from_numpy(np.array([row + [value] * (length - len(row)) for row in rows], np.int64))

        # A meme may be shown another's picture, which has fewer anchors than its tokens are linked to.
        links = [[link % len(x["anchors"]) for link in text.links] for text, x in zip(texts, pictures, strict=True)]
        return Batch(
            tokens=padded([text.ids for text in texts], self.tokenizer.pad_token_id),
            segments=padded([text.segments for text in texts]),
            token_mask=padded([[1] * len(text.ids) for text in texts]).bool(),
            links=padded(links),
            pixels=tuple(picture.pop("pixels") for picture in pictures if "pixels" in picture),
            vectors=torch.from_numpy(np.array([x.vector for x in examples], np.float32)) if self.vectors else None,
            **{name: pad_sequence([picture[name] for picture in pictures], batch_first=True) for name in pictures[0]},
        )

    def _picture_fields(self, meme: Prepared | None, flips: str) -> dict[str, Tensor]:
        """One meme's share of a batch's visual fields. Without a picture it has one blank anchor and no region."""
        anchors, boxes, size = 1, as_boxes([0, 0, 1, 1]), (1, 1)
        vectors: Any = np.zeros((1, self.inputs.region_width), np.float32)
        found: dict[str, Any] = {}
        if meme:
            size, vectors = meme.size, self.inputs.region_vectors(meme)
            anchor_boxes = [(0, 0, size[0] - 1, size[1] - 1), *meme.patches, *(person.box for person in meme.people)]
            anchors, boxes = len(anchor_boxes), as_boxes([*anchor_boxes, *meme.regions])
            if self.inputs.end_to_end:
                found["pixels"], boxes, size = with_pixels(meme, boxes, self.settings.short_side, flips)
        real = np.ones(len(boxes), bool)
        found["sizes"] = np.array(size, np.float32)
        found |= {"anchors": vectors[:anchors], "anchor_boxes": boxes[:anchors], "anchor_mask": real[:anchors]}
        found |= {"regions": vectors[anchors:], "boxes": boxes[anchors:], "region_mask": real[anchors:]}
        return {name: torch.as_tensor(value) for name, value in found.items()}

    def _check_regions(self, memes: Sequence[Prepared]) -> None:
        """Vectors of the same width from another network would be scored without a word, and wrongly."""
        if self.region_backend is None:
            return
        for backend in {meme.region_backend for meme in memes if meme.region_backend}:
            if backend.network != self.region_backend.network:
                raise UserError(
                    f"This model reads regions from {self.region_backend.revision}, and these memes were prepared with "
                    f"{backend.revision}. Prepare them with the model's own settings, or use `Predictor`."
                )


def micro_batches(rows: Iterable[int], examples: Sequence[Example], size: int) -> list[list[int]]:
    """Memes of like length go together, which saves padding."""
    order = sorted(rows, key=lambda row: len(examples[row].tokens.ids))
    return [order[start : start + size] for start in range(0, len(order), size)]


def with_pixels(meme: Prepared, boxes: np.ndarray, side: int, flips: str) -> tuple[np.ndarray, np.ndarray, Size]:
    """The cleaned picture at VL-BERT's size, its boxes and that size. In the original, boxes do not follow a flip."""
    picture, rng = meme.cleaned(), random.Random(flips + meme.key)
    factor = min(side / min(picture.size), 2 * side / max(picture.size))
    if flips and rng.random() < 0.3:
        factor *= rng.uniform(0.7, 1)
    picture = scale(picture, factor)
    boxes = rescale(boxes, meme.size, picture.size)
    if flips and rng.random() < 0.5:
        picture, boxes = ImageOps.mirror(picture), mirror(boxes, picture.width)
    return np.array(picture).transpose(2, 0, 1), boxes, picture.size

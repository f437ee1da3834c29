"""Turning prepared memes into batches."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import ImageOps
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from memeutils.boxes import as_boxes, mirror, rescale
from memeutils.images import scale
from memeutils.models.base import REGION_WIDTH, Batch
from memeutils.preprocess import Prepared
from memeutils.settings import Settings
from memeutils.threads import ahead
from memeutils.training.tokens import Layout, Tokens, tokenize
from memeutils.training.vectors import Vectors


@dataclass(frozen=True)
class Example:
    tokens: Tokens
    picture: Prepared | None  # None for a model that reads only text
    vector: np.ndarray | None = None


@dataclass(frozen=True)
class Batcher:
    tokenizer: Any
    layout: Layout
    settings: Settings
    sees: bool = True
    pixels: bool = False
    full_length: bool = False  # pad to `max_tokens`, not to the longest meme
    vectors: Vectors | None = None

    def examples(self, memes: Sequence[Prepared], seed: int = 0, pictures: Sequence[Prepared] = ()) -> list[Example]:
        """Each meme is shown with its own picture, unless `pictures` are given or the settings shuffle them."""
        pictures = list(pictures or memes)
        if self.settings.shuffle_regions:
            random.Random(seed).shuffle(pictures)
        vectors = list(self.vectors(memes, pictures)) if self.vectors else [None] * len(memes)
        return [
            Example(
                tokenize(self.layout(meme, self.settings), self.tokenizer, self.settings),
                picture if self.sees else None,
                vector,
            )
            for meme, picture, vector in zip(memes, pictures, vectors, strict=True)
        ]

    def batches(self, examples: Sequence[Example], device: str) -> Iterator[Batch]:
        """Micro-batches, in order."""
        size = self.settings.micro_batch
        parts = [examples[start : start + size] for start in range(0, len(examples), size)]
        return (batch.to(device) for batch in ahead(self, parts, device != "cpu"))

    def __call__(self, examples: Sequence[Example], rng: random.Random | None = None) -> Batch:
        """With `rng`, pixels are flipped and shrunk at random, as in training."""
        length = self.settings.max_tokens if self.full_length else max(len(example.tokens.ids) for example in examples)

        def padded(rows: list[list[int]], value: int = 0) -> Tensor:
            table = np.full((len(rows), length), value, np.int64)
            for target, row in zip(table, rows, strict=True):
                target[: len(row)] = row
            return torch.from_numpy(table)

        texts, vectors = [example.tokens for example in examples], [example.vector for example in examples]
        if self.sees:
            views = [self._view(example.picture, rng) for example in examples]
            names = views[0].keys() - {"pixels"}
            visual = {name: pad_sequence([view[name] for view in views], batch_first=True) for name in names}
        else:
            views = [self._view(None, None)] * len(examples)
            visual = {name: value.expand(len(examples), *value.shape) for name, value in views[0].items()}
        links = [[link % len(view["anchors"]) for link in text.links] for text, view in zip(texts, views, strict=True)]
        return Batch(
            tokens=padded([text.ids for text in texts], self.tokenizer.pad_token_id),
            segments=padded([text.segments for text in texts]),
            token_mask=padded([[1] * len(text.ids) for text in texts]).bool(),
            links=padded(links),
            pixels=tuple(view["pixels"] for view in views if "pixels" in view),
            vectors=torch.from_numpy(np.array(vectors, np.float32)) if self.vectors else None,
            **visual,
        )

    def _view(self, meme: Prepared | None, rng: random.Random | None) -> dict[str, Tensor]:
        """One meme's share of a batch's visual fields."""
        view: dict[str, Any] = {}
        if meme is None:
            size, count, boxes = (1, 1), 1, as_boxes([0, 0, 1, 1])
            vectors: Any = np.zeros((1, REGION_WIDTH), np.float32)
        else:
            anchors = [
                (0, 0, meme.size[0] - 1, meme.size[1] - 1),
                *meme.patches,
                *(person.box for person in meme.people),
            ]
            size, count, boxes, features = meme.size, len(anchors), as_boxes([*anchors, *meme.regions]), meme.features()
            vectors = np.vstack([features.whole, features.patches, features.people, features.regions])
            if self.pixels:
                view["pixels"], boxes, size = self._pixels(meme, boxes, rng)
        real = np.ones(len(boxes), bool)
        view |= {"anchors": vectors[:count], "anchor_boxes": boxes[:count], "anchor_mask": real[:count]}
        view |= {"regions": vectors[count:], "boxes": boxes[count:], "region_mask": real[count:]}
        return {name: torch.as_tensor(value) for name, value in (view | {"sizes": np.array(size, np.float32)}).items()}

    def _pixels(
        self, meme: Prepared, boxes: np.ndarray, rng: random.Random | None
    ) -> tuple[Tensor, np.ndarray, tuple[int, int]]:
        """The cleaned picture at VL-BERT's size. All boxes follow its resize and flip (upstream's do not)."""
        picture, side = meme.cleaned(), self.settings.short_side
        factor = min(side / min(picture.size), 2 * side / max(picture.size))
        picture = scale(picture, factor * (rng.uniform(0.7, 1) if rng and rng.random() < 0.3 else 1))
        boxes = rescale(boxes, meme.size, picture.size)
        if rng and rng.random() < 0.5:
            picture, boxes = ImageOps.mirror(picture), mirror(boxes, picture.width)
        return torch.from_numpy(np.array(picture)).permute(2, 0, 1), boxes, picture.size

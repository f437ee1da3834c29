"""Turning prepared memes into batches."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from memeutils.core.boxes import as_boxes
from memeutils.core.devices import loader_options
from memeutils.models import Batch, Reads, caption_layout, tokenize
from memeutils.models.tokens import Tokens
from memeutils.models.vectors import Vectors
from memeutils.preprocess import Prepared
from memeutils.settings import Settings
from memeutils.training.pixels import with_pixels
from memeutils.training.shape import Shape


@dataclass(frozen=True)
class Example:
    tokens: Tokens
    picture: Prepared | None  # None for a model that reads only text
    vector: np.ndarray | None = None


@dataclass(frozen=True)
class Batcher:
    tokenizer: Any
    reads: Reads
    settings: Settings
    shape: Shape
    vectors: Vectors | None

    def examples(self, memes: Sequence[Prepared], seed: int = 0, pictures: Sequence[Prepared] = ()) -> list[Example]:
        """Each meme is shown with its own picture, unless `pictures` are given or the settings shuffle them."""
        settings, layout, pictures = self.settings, self.reads.text or caption_layout, list(pictures or memes)
        if settings.shuffle_regions:
            random.Random(seed).shuffle(pictures)
        tokens = [tokenize(layout(meme, settings), self.tokenizer, settings) for meme in memes]
        shown = self.shape.fitting(pictures, settings) if self.reads.sees(settings) else [None] * len(memes)
        vectors = list(self.vectors(memes, pictures)) if self.vectors else [None] * len(memes)
        return [Example(*parts) for parts in zip(tokens, shown, vectors, strict=True)]

    def loader(self, examples: Any, parts: Any = None, device: str = "cpu", flips: str = "") -> DataLoader:
        """A batch for each of `parts`, which are lists of indices. Without them, micro-batches in order."""
        sizes = {"batch_sampler": parts} if parts else {"batch_size": self.settings.micro_batch}
        return DataLoader(examples, collate_fn=partial(self, flips=flips), **sizes, **loader_options(device))

    def __call__(self, examples: Sequence[Example], flips: str = "") -> Batch:
        """`flips` seeds the random flipping and shrinking of pixels in training."""
        texts, views = [example.tokens for example in examples], [self._view(x.picture, flips) for x in examples]
        length = self.settings.max_tokens if self.reads.padding else max(len(text.ids) for text in texts)

        def padded(rows: list[list[int]], value: int = 0) -> Tensor:
            return torch.from_numpy(np.array([row + [value] * (length - len(row)) for row in rows], np.int64))

        # A meme may be shown another's picture, with fewer anchors.
        links = [[link % len(view["anchors"]) for link in text.links] for text, view in zip(texts, views, strict=True)]
        return Batch(
            tokens=padded([text.ids for text in texts], self.tokenizer.pad_token_id),
            segments=padded([text.segments for text in texts]),
            token_mask=padded([[1] * len(text.ids) for text in texts]).bool(),
            links=padded(links),
            pixels=tuple(view.pop("pixels") for view in views if "pixels" in view),
            vectors=torch.from_numpy(np.array([x.vector for x in examples], np.float32)) if self.vectors else None,
            **{name: pad_sequence([view[name] for view in views], batch_first=True) for name in views[0]},
        )

    def _view(self, meme: Prepared | None, flips: str) -> dict[str, Tensor]:
        """One meme's share of a batch's visual fields. Without a picture it has one blank anchor and no region."""
        count, boxes, size = 1, as_boxes([0, 0, 1, 1]), (1, 1)
        vectors: Any = np.zeros((1, self.shape.region_width), np.float32)
        view: dict[str, Any] = {}
        if meme:
            size, vectors = meme.size, self.shape.region_vectors(meme)
            anchors = [(0, 0, size[0] - 1, size[1] - 1), *meme.patches, *(person.box for person in meme.people)]
            count, boxes = len(anchors), as_boxes([*anchors, *meme.regions])
            if self.shape.end_to_end:
                view["pixels"], boxes, size = with_pixels(meme, boxes, self.settings.short_side, flips)
        real, view["sizes"] = np.ones(len(boxes), bool), np.array(size, np.float32)
        view |= {"anchors": vectors[:count], "anchor_boxes": boxes[:count], "anchor_mask": real[:count]}
        view |= {"regions": vectors[count:], "boxes": boxes[count:], "region_mask": real[count:]}
        return {name: torch.as_tensor(value) for name, value in view.items()}

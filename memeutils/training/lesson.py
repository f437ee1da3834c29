"""What a model that is written in a notebook needs: a demo set as batches, an encoder, and the library's own model."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from memeutils.data import load_dataset
from memeutils.evaluation.metrics import auroc, interval, resamples
from memeutils.evaluation.tables import cell
from memeutils.models import Batch
from memeutils.training.inputs import training_data
from memeutils.training.plan import plan
from memeutils.training.train import network_for


class Lesson:
    """A demo set that is ready for a hand-written model. It has the `quick` profile's settings, on the CPU."""

    def __init__(self, system: str, dataset: str, overrides: Mapping[str, Any]) -> None:
        self.data = load_dataset(dataset)
        spec = plan(system, self.data, "quick", 0, overrides)
        self.settings = spec.settings
        inputs = training_data(spec, self.data)
        self.prepared = inputs.prepared
        self._network = network_for(system, spec.settings, inputs)
        self.tokenizer = self._network.tokenizer
        self.region_width = self._network.inputs.region_width
        examples = self._network.batcher.examples(list(self.prepared.values()))
        self._examples = dict(zip(self.prepared, examples, strict=True))

    def encoder(self) -> Any:
        """A fresh copy of a small pre-trained BERT. Its table of word vectors is frozen."""
        return deepcopy(self._network.encoder)

    def library_model(self) -> Any:
        """A copy of the library's own model, untrained and in evaluation mode."""
        return deepcopy(self._network.model).eval()

    def batch(self, memes: Any) -> tuple[Batch, Tensor]:
        """Some memes, and their labels as zeros and ones: (memes, outputs)."""
        batch = self._network.batcher([self._examples[meme.id] for meme in memes])
        return batch, torch.from_numpy(self.data.targets(memes))

    def batches(self, size: int) -> Iterator[tuple[Batch, Tensor]]:
        """The training memes, in a new order each time."""
        train = self.data.splits["train"]
        return (self.batch([train[index] for index in part]) for part in torch.randperm(len(train)).split(size))

    def score(self, logits: Tensor, split: str) -> str:
        """A split's AUROC with its 95 % interval: the mean over the outputs, so that chance gives 50."""
        memes = self.data.splits[split]
        gold = self.data.targets(memes)
        scores = logits.detach().numpy()
        weights = resamples([meme.id for meme in memes])
        areas = [auroc(gold[:, output], scores[:, output], weights) for output in range(gold.shape[1])]
        return f"AUROC {cell(interval(np.mean(areas, axis=0)))} on {len(memes)} {split} memes. Chance is 50."

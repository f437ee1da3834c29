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
    """It has the `quick` profile's settings, and stays on the CPU."""

    def __init__(self, system: str, dataset: str, machine: Mapping[str, Any]) -> None:
        self.data = data = load_dataset(dataset)
        spec = plan(system, data, "quick", 0, machine)
        inputs = training_data(spec, data)
        self.prepared, self._network = inputs.prepared, network_for(system, spec.settings, inputs)
        self.tokenizer, self.region_width = self._network.tokenizer, self._network.inputs.region_width
        self._examples = dict(
            zip(self.prepared, self._network.batcher.examples([*self.prepared.values()]), strict=True)
        )

    def encoder(self) -> Any:
        """A fresh copy of a small pre-trained BERT. Its table of word vectors is frozen."""
        return deepcopy(self._network.encoder)

    def library_model(self) -> Any:
        """Untrained, and in evaluation mode."""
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
        """A split's AUROC with its 95 % interval: the mean over the outputs, so that its floor is 50."""
        memes = self.data.splits[split]
        gold, weights = self.data.targets(memes), resamples([meme.id for meme in memes])
        areas = [
            auroc(column, scores, weights) for column, scores in zip(gold.T, logits.detach().numpy().T, strict=True)
        ]
        return f"AUROC {cell(interval(np.mean(areas, axis=0)))} on {len(memes)} {split} memes; chance is 50.0"

"""A model with all that it needs to be fed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from memeutils.core.devices import mixed_precision
from memeutils.models import Model
from memeutils.preprocess import Prepared
from memeutils.settings import Settings
from memeutils.training.batches import Batcher, Example
from memeutils.training.shape import Shape
from memeutils.training.speed import micro_batches


@dataclass(frozen=True)
class Network:
    architecture: str  # a system that has this model
    model: Model
    kind: type[Model]  # its declarations
    encoder: Any
    tokenizer: Any
    settings: Settings
    shape: Shape
    softmax: bool  # or else a sigmoid for each output

    @cached_property
    def batcher(self) -> Batcher:
        reads, shape = self.kind.reads, self.shape
        vectors = reads.vectors(self.settings) if reads.vectors and shape.vector_width else None
        return Batcher(self.tokenizer, reads, self.settings, shape, vectors)

    @property
    def device(self) -> str:
        return next(iter(self.model.state_dict().values())).device.type

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The parameters that are trained, by learning rate."""
        rate_of = dict.fromkeys(self.encoder.parameters(), "learning_rate")
        for rate, parts in self.model.learning_rates().items():
            rate_of |= {parameter: rate for part in parts for parameter in part.parameters()}
        groups: dict[str, list[Tensor]] = {}
        for parameter in (parameter for parameter in self.model.parameters() if parameter.requires_grad):
            groups.setdefault(rate_of.get(parameter, "new_layer_rate"), []).append(parameter)
        return [{"params": group, "lr": getattr(self.settings, rate)} for rate, group in groups.items()]

    def set_training_mode(self) -> None:
        """Switch dropout on, except in the parts whose weights are all frozen."""
        self.model.train()
        for module in self.model.modules():
            trained = [parameter.requires_grad for parameter in module.parameters()]
            if trained and not any(trained) and not isinstance(module, torch.nn.RNNBase):  # cuDNN's need this mode
                module.eval()

    @torch.no_grad()
    def outputs(self, examples: Sequence[Example], half: bool = False) -> tuple[Tensor, dict[str, np.ndarray]]:
        """The logits, and the latents if the model has any."""
        self.model.eval()
        outputs, device = [], self.device
        parts = micro_batches(range(len(examples)), examples, self.settings.micro_batch)
        for batch in self.batcher.loader(examples, parts, device):
            with mixed_precision(device, half):
                output = self.model(batch.to(device))
            wanted = {"logits": output.logits} | {k: x for k, x in output.extras.items() if k.endswith("_latent")}
            outputs.append({name: values.float().cpu() for name, values in wanted.items()})
        order = np.argsort(np.concatenate(parts))
        joined = {name: torch.cat([output[name] for output in outputs])[order] for name in outputs[0]}
        return joined.pop("logits"), {name: values.numpy() for name, values in joined.items()}

    def probabilities(self, logits: Tensor) -> np.ndarray:
        return (logits.double().softmax(dim=-1) if self.softmax else logits.double().sigmoid()).numpy()

    def predict(self, memes: Sequence[Prepared], seed: int = 0) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Probabilities (memes, outputs) and latents. Always in float32, so that batch-mates do not matter."""
        logits, latents = self.outputs(self.batcher.examples(memes, seed))
        return self.probabilities(logits), latents

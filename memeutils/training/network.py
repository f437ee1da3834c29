"""A model together with all that it takes to feed it and to read its answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from memeutils.core.backend import Backend
from memeutils.core.devices import mixed_precision
from memeutils.models import Model
from memeutils.preprocess import Prepared
from memeutils.settings import Settings
from memeutils.training.batches import Batcher, Example, ModelInputs, micro_batches
from memeutils.training.vectors import vectors_for


@dataclass(frozen=True)
class Network:
    architecture: str  # the first system that has this model
    model: Model
    model_class: type[Model]  # what the model declares. A user's module need not be an instance of it
    encoder: Any
    tokenizer: Any
    settings: Settings
    inputs: ModelInputs
    region_backend: Backend | None  # None unless it reads region vectors

    @cached_property
    def batcher(self) -> Batcher:
        vectors = vectors_for(self.model_class, self.settings) if self.inputs.vector_width else None
        return Batcher(self.tokenizer, self.model_class.reads, self.settings, self.inputs, vectors, self.region_backend)

    @property
    def device(self) -> str:
        return next(iter(self.model.state_dict().values())).device.type

    @property
    def softmax(self) -> bool:
        """Whether its outputs share one softmax. Otherwise each has a sigmoid, as a single output always does."""
        return self.settings.loss == "softmax" and len(self.inputs.frequencies) > 1 and self.model_class.learns()

    @property
    def single_label(self) -> bool:
        """Whether it gives only its likeliest class."""
        return self.softmax or not self.model_class.learns()

    def set_training_mode(self) -> None:
        """Switch dropout on, except in the parts whose weights are all frozen."""
        self.model.train()
        for module in self.model.modules():
            trained = [parameter.requires_grad for parameter in module.parameters()]
            if trained and not any(trained) and not isinstance(module, torch.nn.RNNBase):  # cuDNN's need this mode
                module.eval()

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The parameters that are trained, grouped by their learning rate."""
        setting_of = dict.fromkeys(self.encoder.parameters(), "learning_rate")
        for setting, parts in self.model.learning_rates().items():
            setting_of |= {parameter: setting for part in parts for parameter in part.parameters()}
        groups: dict[str, list[Tensor]] = {}
        for parameter in self.model.parameters():
            if parameter.requires_grad:
                groups.setdefault(setting_of.get(parameter, "new_layer_rate"), []).append(parameter)
        rates = vars(self.settings) | dict(self.settings.own)
        return [{"params": group, "lr": rates[setting]} for setting, group in groups.items()]

    @torch.no_grad()
    def outputs(self, examples: Sequence[Example], bfloat16: bool = False) -> tuple[Tensor, dict[str, np.ndarray]]:
        """The logits, and the latents if the model has any."""
        self.model.eval()
        outputs, device = [], self.device
        batches = micro_batches(range(len(examples)), examples, self.settings.micro_batch)
        for batch in self.batcher.loader(examples, batches, device):
            with mixed_precision(device, bfloat16):
                output = self.model(batch.to(device))
            latents = {name: values for name, values in output.extras.items() if name.endswith("_latent")}
            outputs.append(
                {name: values.float().cpu() for name, values in {"logits": output.logits, **latents}.items()}
            )
        order = np.argsort(np.concatenate(batches))
        joined = {name: torch.cat([output[name] for output in outputs])[order] for name in outputs[0]}
        return joined.pop("logits"), {name: values.numpy() for name, values in joined.items()}

    def probabilities(self, logits: Tensor) -> np.ndarray:
        return (logits.double().softmax(dim=-1) if self.softmax else logits.double().sigmoid()).numpy()

    def predict(self, memes: Sequence[Prepared], seed: int = 0) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Probabilities (memes, outputs) and latents. They are computed in float32, so a batch does not affect them."""
        logits, latents = self.outputs(self.batcher.examples(memes, seed))
        return self.probabilities(logits), latents

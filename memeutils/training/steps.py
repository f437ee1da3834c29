"""What the training loop is given: its optimiser, its schedule, and the memes of each step."""

from typing import Any

import numpy as np
import torch

from memeutils.augment.sampling import balanced_order, shuffled_order
from memeutils.core.groups import Loop
from memeutils.training.network import Network
from memeutils.training.speed import micro_batches


def optimiser_for(network: Network, steps: int) -> tuple[torch.optim.Optimizer, Any]:
    """AdamW, and its schedule."""
    settings, fused = network.settings, network.device != "mps"
    optimiser = torch.optim.AdamW(
        network.parameter_groups(), eps=settings.adam_epsilon, weight_decay=settings.weight_decay, fused=fused
    )
    return optimiser, learning_schedule(optimiser, settings, steps)


def learning_schedule(optimiser: torch.optim.Optimizer, settings: Loop, steps: int) -> Any:
    """Warm up, for half of the steps at most, then fall to zero or hold."""
    from transformers import get_scheduler

    kind = "linear" if settings.schedule == "linear" else "constant_with_warmup"
    return get_scheduler(kind, optimiser, min(settings.warmup_steps, steps // 2), steps)


def steps_of_an_epoch(settings: Loop, train: Any, memes: int, rng: np.random.Generator) -> list[list[list[int]]]:
    """For each step its micro-batches, over which the gradient is added up. Each lists some memes."""
    first = train.labels.first.tolist()
    order = balanced_order(first, rng, memes) if settings.balanced else shuffled_order(len(first), rng, memes)
    batches = np.split(order, range(settings.batch_size, memes, settings.batch_size))
    return [micro_batches(batch.tolist(), train.examples, settings.micro_batch) for batch in batches]

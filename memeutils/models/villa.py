"""VILLA (Gan et al. 2020): UNITER, trained to give the same answer when its embeddings are pushed the worst way."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from memeutils.models.base import Batch
from memeutils.models.uniter import Uniter

CONSISTENCY = 1.5  # the weight of the KL term


def symmetric_kl(a: Tensor, b: Tensor, softmax: bool) -> Tensor:
    """KL(p, q) + KL(q, p) from two sets of logits. It comes to the sum of (p - q)(a - b)."""
    p, q = (x.softmax(dim=-1) if softmax else x.sigmoid() for x in (a, b))
    return ((p - q) * (a - b)).sum(dim=-1).mean()


def ascend(delta: Tensor, size: float) -> Tensor:
    """A step of one length for each meme, in the direction that raised the loss."""
    assert delta.grad is not None
    return (delta + size * F.normalize(delta.grad.flatten(1), eps=1e-30).view_as(delta)).detach().requires_grad_()


class Villa(Uniter):
    def __init__(self, encoder: Any, outputs: int, dropout: float = 0.1, steps: int = 3, size: float = 1e-3) -> None:
        super().__init__(encoder, outputs, dropout)
        self.steps, self.size = steps, size

    def training_losses(self, batch: Batch, loss_of: Callable[[Tensor], Tensor], softmax: bool) -> Iterator[Tensor]:
        """The clean loss, then each adversarial one. Words and regions are perturbed in turn.

        The loop runs `backward` on each before it asks for the next. That one pass gives the weights their gradient
        and the perturbation its direction, which is why the paper calls this training "free".
        """
        words, regions = self.embed(batch)
        deltas = [torch.zeros_like(part, requires_grad=True) for part in (words, regions)]
        clean = self.score(words + deltas[0], regions + deltas[1], batch)
        yield loss_of(clean)
        for _ in range(self.steps):
            for side in (0, 1):
                deltas[side] = ascend(deltas[side], self.size)
                parts = list(self.embed(batch))
                parts[side] = parts[side] + deltas[side]
                logits = self.score(parts[0], parts[1], batch)
                yield (loss_of(logits) + CONSISTENCY * symmetric_kl(logits, clean.detach(), softmax)) / (2 * self.steps)

"""VILLA (Gan et al. 2020): UNITER, trained to give the same answer when its embeddings are pushed the worst way."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from memeutils.core.weights import BERT_CASED
from memeutils.models.baselines.uniter import Uniter
from memeutils.models.batch import Batch, Labels, Output
from memeutils.models.checkpoints import Published, uniter
from memeutils.settings import Settings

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
    setting_names = Uniter.setting_names | {"adversarial_steps", "adversarial_size"}
    published = Published(
        "VILLA", uniter, ("villa-base.pt", "villa-large.pt"), "github.com/zhegan27/VILLA", vocabulary=BERT_CASED
    )

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        super().__init__(encoder, outputs, config, region_width)
        self.steps, self.size = config.adversarial_steps, config.adversarial_size

    def training_passes(self, batch: Batch, labels: Labels) -> Iterator[tuple[Tensor | float, Tensor | float]]:
        """The clean loss, then each adversarial one. Words and regions are perturbed in turn.

        The loop runs `backward` on each before it asks for the next. That one pass gives the weights their gradient
        and the perturbation its direction, which is why the paper calls this training "free".
        """
        words, regions = self.embed(batch)
        deltas = [torch.zeros_like(part, requires_grad=True) for part in (words, regions)]
        clean = self.score(words + deltas[0], regions + deltas[1], batch)
        yield self.training_loss(Output(clean), labels), 0.0
        for _ in range(self.steps):
            for side in (0, 1):
                deltas[side] = ascend(deltas[side], self.size)
                parts = list(self.embed(batch))
                parts[side] = parts[side] + deltas[side]
                logits = self.score(parts[0], parts[1], batch)
                loss = self.training_loss(Output(logits), labels)
                yield (
                    0.0,
                    (loss + CONSISTENCY * symmetric_kl(logits, clean.detach(), labels.softmax)) / (2 * self.steps),
                )

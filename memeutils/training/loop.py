"""The one training loop."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memeutils.augment.sampling import balanced_order
from memeutils.evaluation.metrics import auroc
from memeutils.hardware import mixed_precision, use_bfloat16
from memeutils.messages import UserError, notice, progress
from memeutils.models import Batch
from memeutils.settings import Settings
from memeutils.threads import ahead
from memeutils.training.batches import Example
from memeutils.training.networks import Network
from memeutils.training.resume import Bookmark, History


@dataclass(frozen=True)
class Labelled:
    examples: list[Example]
    gold: Tensor  # (memes, outputs)
    first: Tensor  # (memes,): the index of each meme's first class


def prediction_loss(logits: Tensor, gold: Tensor, first: Tensor, softmax: bool, weight: Tensor | None = None) -> Tensor:
    """Mean binary cross-entropy (DisMultiHate's Eq. 17), or VL-BERT+'s cross-entropy on the first label alone."""
    if softmax:
        return F.cross_entropy(logits.flatten(0, -2), first.expand(logits.shape[:-1]).flatten())
    return F.binary_cross_entropy_with_logits(logits, gold.expand_as(logits), pos_weight=weight)


def rate_factor(step: int, steps: int, settings: Settings) -> float:
    """Warm up, then hold or fall to zero."""
    if step < settings.warmup_steps:
        return (step + 1) / settings.warmup_steps
    return 1.0 if settings.schedule == "constant" else (steps - step) / max(1, steps - settings.warmup_steps)


def fit(
    network: Network, train: Labelled, val: Labelled, seed: int, label: str, bookmark: Bookmark | None = None
) -> History:
    """Train, and leave the chosen epoch's weights in the model. With a bookmark, go on from the last epoch done."""
    model, settings, device = network.model, network.settings, network.device
    per_epoch = min(math.ceil(len(train.examples) / settings.batch_size), settings.epoch_steps or len(train.examples))
    steps, half = settings.epochs * per_epoch, use_bfloat16(settings.precision, device)
    _get_ready(network, train, val, half)
    optimiser = torch.optim.AdamW(
        network.parameter_groups(), eps=settings.adam_epsilon, weight_decay=settings.weight_decay, fused=device != "mps"
    )
    rates = [group["lr"] for group in optimiser.param_groups]
    history = bookmark.restore(model, optimiser) if bookmark else History()
    accumulator = _Accumulator(network, train, half)

    with progress(None, label, steps - len(history.curves) * per_epoch) as bar:
        for epoch in range(len(history.curves) + 1, settings.epochs + 1):
            rng = np.random.default_rng([seed, epoch])  # an epoch's luck does not depend on the epochs before it
            torch.manual_seed(rng.integers(2**32).item())
            count = len(train.examples)
            order = balanced_order(train.first.tolist(), rng) if settings.balanced else rng.permutation(count)
            batches = [order[start : start + settings.batch_size] for start in range(0, count, settings.batch_size)]
            model.train()
            totals = np.zeros(2)
            for step, losses in enumerate(accumulator(batches[:per_epoch], epoch), start=(epoch - 1) * per_epoch):
                if not nn.utils.clip_grad_norm_(model.parameters(), settings.clip).isfinite():
                    raise UserError(
                        f"Training {label} diverged in epoch {epoch}. Lower learning_rate and new_layer_rate."
                    )
                for group, rate in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"] = rate * rate_factor(step, steps, settings)
                optimiser.step()
                optimiser.zero_grad()
                totals += losses / per_epoch
                bar.update()

            losses_now = {"epoch": epoch, "train_loss": float(totals[0]), "extra_loss": float(totals[1])}
            history.add(losses_now | _validate(network, val, half), model if settings.choose_epoch != "last" else None)
            if bookmark and epoch < settings.epochs:
                bookmark.keep(model, optimiser, history)
    if history.weights:
        model.load_state_dict(history.weights)
    return history


def _get_ready(network: Network, train: Labelled, val: Labelled, half: bool) -> None:
    """What is worked out once: a model's statistics of the training memes, and the states of frozen layers."""
    if survey := getattr(network.model, "survey", None):
        survey(network.batcher.batches(train.examples, network.device), train.gold)
    if frozen := getattr(getattr(network.model, "encoder", None), "frozen", None):
        frozen.remembering = True
        network.outputs([*train.examples, *val.examples], half)
        frozen.remembering = False


class _Accumulator:
    """Adds up a batch's gradient over micro-batches, which are halved whenever a GPU runs out of memory."""

    def __init__(self, network: Network, train: Labelled, half: bool) -> None:
        self.network, self.train, self.half, self.device = network, train, half, network.device
        self.size = network.settings.micro_batch
        share = train.gold.mean(dim=0).clamp(0.01, 0.99).to(self.device)
        self.weight = (1 - share) / share if network.settings.weigh_classes else None

    def __call__(self, batches: Sequence[np.ndarray], epoch: int) -> Iterator[np.ndarray]:
        """For each batch: leave its gradient in the model, and yield its prediction loss and its extra loss."""
        cut = partial(self._cut, epoch=epoch)
        for batch, parts in zip(batches, ahead(cut, batches, self.device != "cpu"), strict=True):
            while (losses := self._try(parts, len(batch))) is None:
                if self.size == 1:
                    raise UserError("The GPU has too little memory for even one meme. Choose a smaller encoder.")
                self.network.model.zero_grad()
                torch.cuda.empty_cache()
                self.size = max(1, min(self.size, len(parts[0][0]) // 2))
                notice(f"out of memory, so micro_batch is now {self.size}. The effective batch is the same.")
                parts = cut(batch)
            yield losses

    def _cut(self, batch: np.ndarray, epoch: int) -> list[tuple[list[int], Batch]]:
        """Memes of like length go together, which saves padding."""
        examples, flips = self.train.examples, random.Random(f"{epoch} {batch.tolist()}")
        order = sorted(batch.tolist(), key=lambda index: len(examples[index].tokens.ids))
        parts = [order[start : start + self.size] for start in range(0, len(order), self.size)]
        return [(part, self.network.batcher([examples[index] for index in part], flips)) for part in parts]

    def _try(self, parts: Sequence[tuple[list[int], Batch]], memes: int) -> np.ndarray | None:
        try:
            return np.sum([self._backward(part, batch, len(part) / memes) for part, batch in parts], axis=0)
        except torch.OutOfMemoryError:
            return None

    def _backward(self, part: list[int], batch: Batch, share: float) -> np.ndarray:
        gold, first = self.train.gold[part].to(self.device), self.train.first[part].to(self.device)
        loss_of = partial(prediction_loss, gold=gold, first=first, softmax=self.network.softmax, weight=self.weight)
        values = []
        with mixed_precision(self.device, self.half):
            for loss, extra in self._losses(batch.to(self.device), loss_of):
                with mixed_precision(self.device, False):
                    torch.as_tensor((loss + extra) * share).backward()
                values.append([torch.as_tensor(value).item() * share for value in (loss, extra)])
        return np.sum(values, axis=0)

    def _losses(self, batch: Batch, loss_of: "partial[Tensor]") -> Iterable[tuple[Tensor | float, Tensor | float]]:
        """(prediction loss, extra loss) for each pass. Only an adversarial model takes more than one."""
        model = self.network.model
        if several := getattr(model, "training_losses", None):
            losses = enumerate(several(batch, loss_of, self.network.softmax))
            return ((0.0, loss) if later else (loss, 0.0) for later, loss in losses)
        output = model(batch)
        return [(loss_of(output.logits), output.loss)]


def _validate(network: Network, val: Labelled, half: bool) -> dict[str, float]:
    """The loss and the (micro) AUROC. With only one class there is no AUROC, so the loss alone decides."""
    logits, _ = network.outputs(val.examples, half)
    area = auroc(val.gold.numpy().ravel(), network.probabilities(logits).ravel(), np.ones((1, val.gold.numel())))[0]
    loss = prediction_loss(logits, val.gold, val.first, network.softmax).item()
    return {"val_loss": loss, "val_auroc": float(np.nan_to_num(area, nan=0.5))}

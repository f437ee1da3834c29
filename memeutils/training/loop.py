"""The one training loop."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memeutils.augment.sampling import balanced_order
from memeutils.evaluation.metrics import auroc
from memeutils.messages import UserError, progress
from memeutils.settings import Settings
from memeutils.training.batches import Batcher, Example


@dataclass(frozen=True)
class Labelled:
    examples: list[Example]
    gold: Tensor  # (memes, outputs)
    first: Tensor  # (memes,): the index of each meme's first class


def prediction_loss(logits: Tensor, gold: Tensor, first: Tensor, softmax: bool) -> Tensor:
    """Mean binary cross-entropy (DisMultiHate's Eq. 17), or VL-BERT+'s cross-entropy on the first label alone."""
    if softmax:
        return F.cross_entropy(logits.flatten(0, -2), first.expand(logits.shape[:-1]).flatten())
    return F.binary_cross_entropy_with_logits(logits, gold.expand_as(logits))


def probabilities(logits: Tensor, softmax: bool) -> np.ndarray:
    return (logits.double().softmax(dim=-1) if softmax else logits.double().sigmoid()).numpy()


def rate_factor(step: int, steps: int, settings: Settings) -> float:
    """Warm up, then hold or fall to zero."""
    if step < settings.warmup_steps:
        return (step + 1) / settings.warmup_steps
    return 1.0 if settings.schedule == "constant" else (steps - step) / max(1, steps - settings.warmup_steps)


@torch.no_grad()
def predict(
    model: nn.Module, batcher: Batcher, examples: Sequence[Example], device: str
) -> tuple[Tensor, dict[str, np.ndarray]]:
    """The logits, and the latents if the model has any."""
    model.eval()
    order = sorted(range(len(examples)), key=lambda index: len(examples[index].tokens.ids))  # less padding
    outputs = []
    for start in range(0, len(order), batcher.settings.micro_batch):
        output = model(batcher([examples[i] for i in order[start : start + batcher.settings.micro_batch]]).to(device))
        wanted = {"logits": output.logits} | {name: x for name, x in output.extras.items() if name.endswith("_latent")}
        outputs.append({name: values.cpu() for name, values in wanted.items()})
    joined = {name: torch.cat([output[name] for output in outputs])[np.argsort(order)] for name in outputs[0]}
    return joined.pop("logits"), {name: values.numpy() for name, values in joined.items()}


def fit(
    model: nn.Module,
    groups: list[dict[str, Any]],
    batcher: Batcher,
    train: Labelled,
    val: Labelled,
    *,
    softmax: bool,
    seed: int,
    device: str,
    label: str,
) -> tuple[list[dict[str, float]], int]:
    """Train, and leave the chosen epoch's weights in the model. Returns the curves and that epoch."""
    settings, rng, flips = batcher.settings, np.random.default_rng(seed), random.Random(seed)
    steps = settings.epochs * math.ceil(len(train.examples) / settings.batch_size)
    optimiser = torch.optim.AdamW(
        groups, eps=settings.adam_epsilon, weight_decay=settings.weight_decay, fused=device != "mps"
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: rate_factor(step, steps, settings))
    curves: list[dict[str, float]] = []
    best, chosen, weights = (-math.inf, -math.inf), settings.epochs, None

    with progress(None, label, steps) as bar:
        for epoch in range(1, settings.epochs + 1):
            model.train()
            count, totals = len(train.examples), np.zeros(2)
            order = balanced_order(train.first.tolist(), rng) if settings.balanced else rng.permutation(count)
            for start in range(0, count, settings.batch_size):
                batch = sorted(
                    order[start : start + settings.batch_size].tolist(), key=lambda i: len(train.examples[i].tokens.ids)
                )
                for offset in range(0, len(batch), settings.micro_batch):  # gradient accumulation
                    part = batch[offset : offset + settings.micro_batch]
                    output = model(batcher([train.examples[i] for i in part], flips).to(device))
                    loss = prediction_loss(
                        output.logits, train.gold[part].to(device), train.first[part].to(device), softmax
                    )
                    ((loss + output.loss) * len(part) / len(batch)).backward()
                    totals += np.array([loss.item(), torch.as_tensor(output.loss).item()]) * len(part) / count
                if not nn.utils.clip_grad_norm_(model.parameters(), settings.clip).isfinite():
                    raise UserError(
                        f"Training {label} diverged in epoch {epoch}. Lower learning_rate and new_layer_rate."
                    )
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
                bar.update()

            val_loss, val_auroc = _validate(model, batcher, val, softmax, device)
            curves.append(
                {
                    "epoch": epoch,
                    "train_loss": totals[0],
                    "extra_loss": totals[1],
                    "val_loss": val_loss,
                    "val_auroc": val_auroc,
                }
            )
            if settings.choose_epoch == "validation" and (val_auroc, -val_loss) > best:
                best, chosen = (val_auroc, -val_loss), epoch
                weights = {name: value.detach().to("cpu", copy=True) for name, value in model.state_dict().items()}
    if weights is not None:
        model.load_state_dict(weights)
    return curves, chosen


def _validate(model: nn.Module, batcher: Batcher, val: Labelled, softmax: bool, device: str) -> tuple[float, float]:
    """The loss and the (micro) AUROC. With only one class there is no AUROC, so the loss alone decides."""
    logits, _ = predict(model, batcher, val.examples, device)
    area = auroc(val.gold.numpy().ravel(), probabilities(logits, softmax).ravel(), np.ones((1, val.gold.numel())))[0]
    return prediction_loss(logits, val.gold, val.first, softmax).item(), float(np.nan_to_num(area, nan=0.5))

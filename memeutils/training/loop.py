"""The one training loop, and the checkpoint from which a stopped run goes on."""

import io
import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from memeutils.augment.sampling import balanced_order, shuffled_order
from memeutils.core.devices import mixed_precision, use_bfloat16
from memeutils.core.files import atomic
from memeutils.core.messages import UserError, notice, progress
from memeutils.evaluation.metrics import auroc
from memeutils.models.base import Batch, Labels, prediction_loss
from memeutils.settings import Settings
from memeutils.training.batches import Example, micro_batches
from memeutils.training.frozen_layers import frozen_layers_cached
from memeutils.training.network import Network
from memeutils.training.padding import padding_skipped

CHECKPOINT_SECONDS = 5.0  # epochs that are shorter than this are not each worth a file


@dataclass(frozen=True)
class Labelled:
    examples: list[Example]
    labels: Labels
    added: int = 0  # by augmentation, less those that undersampling dropped


@dataclass
class History:
    curves: list[dict[str, float]] = field(default_factory=list)  # the losses and validation AUROC of each epoch
    chosen: int = 0  # the epoch that is kept, counting from 1
    weights: dict[str, Tensor] = field(default_factory=dict)  # that epoch's, unless the last one is always kept


def fit(
    network: Network, train: Labelled, val: Labelled, seed: int, label: str, checkpoint: "Checkpoint | None" = None
) -> History:
    """Train, and leave the chosen epoch's weights in the model. With a checkpoint, go on from the last epoch done."""
    model, settings, device = network.model, network.settings, network.device
    bfloat16 = use_bfloat16(settings.precision, device)
    memes_per_epoch = len(train.examples) - train.added if settings.equal_steps else len(train.examples)
    steps_per_epoch = min(math.ceil(memes_per_epoch / settings.batch_size), settings.epoch_steps or memes_per_epoch)
    optimiser = torch.optim.AdamW(
        network.parameter_groups(), eps=settings.adam_epsilon, weight_decay=settings.weight_decay, fused=device != "mps"
    )
    schedule = learning_schedule(optimiser, settings, settings.epochs * steps_per_epoch)
    history = checkpoint.restore(model, optimiser, schedule) if checkpoint else History()
    epochs = range(len(history.curves) + 1, settings.epochs + 1)

    with (
        frozen_layers_cached(network, [*train.examples, *val.examples], bfloat16),
        padding_skipped(network),
        progress(None, label, len(epochs) * steps_per_epoch) as bar,
    ):
        for epoch in epochs:
            rng = np.random.default_rng([seed, epoch])  # so that an epoch is the same in a run that was stopped
            torch.manual_seed(rng.integers(2**32).item())
            steps = steps_of_an_epoch(settings, train, memes_per_epoch, rng)[:steps_per_epoch]
            all_rows = [rows for step in steps for rows in step]
            batches = iter(network.batcher.loader(train.examples, all_rows, device, flips=f"{seed} {epoch}"))
            losses = np.zeros(2)
            network.set_training_mode()
            for step in steps:
                for rows in step:
                    batch, labels = next(batches).to(device), train.labels.of(rows, device)
                    share = len(rows) / sum(map(len, step))
                    losses += _backward(network, batch, labels, share, bfloat16) / steps_per_epoch
                if not nn.utils.clip_grad_norm_(model.parameters(), settings.clip).isfinite():
                    raise UserError(f"{label} diverged in epoch {epoch}. Lower learning_rate and new_layer_rate.")
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
                bar.update()

            scores = {"epoch": epoch, "train_loss": float(losses[0]), "extra_loss": float(losses[1])}
            history.curves.append(scores | _validate(network, val, bfloat16))
            best = max(history.curves, key=lambda row: (row["val_auroc"], -row["val_loss"]))
            if settings.choose_epoch == "last":
                history.chosen = epoch
            elif best is history.curves[-1]:
                history.chosen = epoch
                history.weights = {name: value.to("cpu", copy=True) for name, value in unfrozen(model).items()}
            if checkpoint and epoch < settings.epochs:
                checkpoint.keep(model, optimiser, schedule, history)

    model.load_state_dict(history.weights, strict=False)
    if settings.half_weights:  # now, so that the model that is saved in float16 gives the run's very scores
        for weight in model.parameters():
            weight.data = weight.data.half().to(weight.dtype)
    return history


def learning_schedule(optimiser: torch.optim.Optimizer, settings: Settings, steps: int) -> Any:
    """Warm up, for half of the steps at most. Then fall to zero, or hold."""
    from transformers import get_scheduler

    kind = "linear" if settings.schedule == "linear" else "constant_with_warmup"
    return get_scheduler(kind, optimiser, min(settings.warmup_steps, steps // 2), steps)


def steps_of_an_epoch(
    settings: Settings, train: Labelled, memes: int, rng: np.random.Generator
) -> list[list[list[int]]]:
    """For each step its micro-batches, over which the gradient is added up. A micro-batch is a list of indices."""
    classes = train.labels.first.tolist()
    order = balanced_order(classes, rng, memes) if settings.balanced else shuffled_order(len(classes), rng, memes)
    batches = np.split(order, range(settings.batch_size, memes, settings.batch_size))
    return [micro_batches(batch.tolist(), train.examples, settings.micro_batch) for batch in batches]


def _backward(network: Network, batch: Batch, labels: Labels, share: float, bfloat16: bool) -> np.ndarray:
    """Add a micro-batch's share of the gradient. It returns that share of the prediction loss and the extra loss."""
    totals, device = np.zeros(2), batch.tokens.device.type
    with mixed_precision(device, bfloat16):
        for losses in network.model.training_passes(batch, labels):
            with mixed_precision(device, False):
                torch.as_tensor(sum(losses) * share).backward()
            totals += [torch.as_tensor(loss).item() * share for loss in losses]
    return totals


def _validate(network: Network, val: Labelled, bfloat16: bool) -> dict[str, float]:
    """The loss and the macro AUROC. If no output has both positives and negatives, the loss alone decides."""
    logits, gold = network.outputs(val.examples, bfloat16)[0], val.labels.gold
    columns = zip(gold.numpy().T, network.probabilities(logits).T, strict=True)
    areas = np.array([auroc(labels, scores, np.ones((1, len(gold))))[0] for labels, scores in columns])
    areas = areas[np.isfinite(areas)]
    loss = prediction_loss(logits, gold, val.labels.first, network.softmax).item()
    return {"val_loss": loss, "val_auroc": float(areas.mean()) if areas.size else 0.5}


def unfrozen(model: nn.Module) -> dict[str, Tensor]:
    """The part of its state that training can change."""
    frozen = {name for name, weight in model.named_parameters(remove_duplicate=False) if not weight.requires_grad}
    return {name: value for name, value in model.state_dict().items() if name not in frozen}


class Checkpoint:
    """The state of training after an epoch. It counts only for the run whose key it holds."""

    def __init__(self, path: Path, key: str) -> None:
        self.path, self.key, self.last_kept = path, key, time.monotonic()

    def keep(self, model: nn.Module, optimiser: Any, schedule: Any, history: History) -> None:
        if time.monotonic() - self.last_kept < CHECKPOINT_SECONDS:
            return
        state = {
            "key": self.key,
            "model": unfrozen(model),
            "optimiser": optimiser.state_dict(),
            "schedule": schedule.state_dict(),
            "history": vars(history),
        }
        stream = io.BytesIO()
        torch.save(state, stream)
        with atomic(self.path) as partial:
            partial.write_bytes(stream.getbuffer())  # written by Python, so that a full disk is an OSError
        self.last_kept = time.monotonic()

    def restore(self, model: nn.Module, optimiser: Any, schedule: Any) -> History:
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception:  # it is absent, or damaged in any way
            return History()
        if state.get("key") != self.key:
            return History()
        model.load_state_dict(state["model"], strict=False)
        optimiser.load_state_dict(state["optimiser"])
        schedule.load_state_dict(state["schedule"])
        notice(f"{self.path.parent.name} goes on after epoch {len(state['history']['curves'])}.")
        return History(**state["history"])

"""The one training loop."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from memeutils.core.devices import mixed_precision, use_bfloat16
from memeutils.core.messages import UserError, progress
from memeutils.evaluation.metrics import auroc
from memeutils.models.batch import Batch, Labels, prediction_loss
from memeutils.training.batches import Example
from memeutils.training.network import Network
from memeutils.training.resume import Checkpoint, History
from memeutils.training.speed import frozen_layers_cached
from memeutils.training.steps import optimiser_for, steps_of_an_epoch
from memeutils.training.weight_files import round_to_half


@dataclass(frozen=True)
class Labelled:
    examples: list[Example]
    labels: Labels
    added: int = 0  # by augmentation, less those that undersampling dropped


def fit(
    network: Network, train: Labelled, val: Labelled, seed: int, label: str, checkpoint: Checkpoint | None = None
) -> History:
    """Train, and leave the chosen epoch's weights in the model. With a checkpoint, go on from the last epoch done."""
    model, settings, device = network.model, network.settings, network.device
    half = use_bfloat16(settings.precision, device)
    memes = len(train.examples) - train.added * settings.equal_steps  # that an epoch draws
    per_epoch = min(math.ceil(memes / settings.batch_size), settings.epoch_steps or memes)
    optimiser, schedule = optimiser_for(network, settings.epochs * per_epoch)
    history = checkpoint.restore(model, optimiser, schedule) if checkpoint else History()
    epochs = range(len(history.curves) + 1, settings.epochs + 1)

    with (
        frozen_layers_cached(network, [*train.examples, *val.examples], half),
        progress(None, label, len(epochs) * per_epoch) as bar,
    ):
        for epoch in epochs:
            rng = np.random.default_rng([seed, epoch])  # an epoch's luck does not depend on the epochs before it
            torch.manual_seed(rng.integers(2**32).item())
            steps = steps_of_an_epoch(settings, train, memes, rng)[:per_epoch]
            parts = [rows for step in steps for rows in step]
            batches = iter(network.batcher.loader(train.examples, parts, device, f"{seed} {epoch}"))
            totals = np.zeros(2)
            network.set_training_mode()
            for step in steps:
                for rows in step:
                    labels, share = train.labels.of(rows, device), len(rows) / sum(map(len, step))
                    totals += _backward(network, next(batches).to(device), labels, share, half) / per_epoch
                if not nn.utils.clip_grad_norm_(model.parameters(), settings.clip).isfinite():
                    raise UserError(f"{label} diverged in epoch {epoch}. Lower learning_rate and new_layer_rate.")
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
                bar.update()

            losses = {"epoch": epoch, "train_loss": float(totals[0]), "extra_loss": float(totals[1])}
            history.add(losses | _validate(network, val, half), model if settings.choose_epoch != "last" else None)
            if checkpoint and epoch < settings.epochs:
                checkpoint.keep(model, optimiser, schedule, history)
    model.load_state_dict(history.weights, strict=False)
    if settings.half_weights:
        round_to_half(model)
    return history


def _backward(network: Network, batch: Batch, labels: Labels, share: float, half: bool) -> np.ndarray:
    """Add a micro-batch's share of the gradient. It returns that share of the prediction loss and the extra loss."""
    totals, device = np.zeros(2), batch.tokens.device.type
    with mixed_precision(device, half):
        for losses in network.model.training_passes(batch, labels):
            with mixed_precision(device, False):
                torch.as_tensor(sum(losses) * share).backward()
            totals += [torch.as_tensor(loss).item() * share for loss in losses]
    return totals


def _validate(network: Network, val: Labelled, half: bool) -> dict[str, float]:
    """The loss and the macro AUROC. If no output has both positives and negatives, the loss alone decides."""
    logits, gold = network.outputs(val.examples, half)[0], val.labels.gold
    columns = zip(gold.numpy().T, network.probabilities(logits).T, strict=True)
    areas = np.array([auroc(labels, scores, np.ones((1, len(gold))))[0] for labels, scores in columns])
    areas = areas[np.isfinite(areas)]
    loss = prediction_loss(logits, gold, val.labels.first, network.softmax).item()
    return {"val_loss": loss, "val_auroc": float(areas.mean()) if areas.size else 0.5}

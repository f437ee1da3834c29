"""How far training has come, and keeping that on disk so that a stopped run goes on from its last epoch."""

import gc
import io
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from memeutils.core.files import atomic
from memeutils.core.messages import UserError, notice
from memeutils.settings import Settings

T = TypeVar("T")
PAUSE = 5.0  # seconds: epochs that are shorter than this are not each worth a file


def unfrozen(model: nn.Module) -> dict[str, Tensor]:
    """The part of its state that training can change."""
    frozen = {name for name, weight in model.named_parameters(remove_duplicate=False) if not weight.requires_grad}
    return {name: value for name, value in model.state_dict().items() if name not in frozen}


@dataclass
class History:
    curves: list[dict[str, float]] = field(default_factory=list)
    chosen: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)  # the chosen epoch's, unless that is always the last

    def add(self, epoch: dict[str, float], model: nn.Module | None) -> None:
        """Without a model the last epoch is the chosen one; with one, the best by validation AUROC and then loss."""
        self.curves.append(epoch)
        if model is None or epoch is max(self.curves, key=lambda row: (row["val_auroc"], -row["val_loss"])):
            self.chosen = len(self.curves)
            if model is not None:
                self.weights = {name: value.to("cpu", copy=True) for name, value in unfrozen(model).items()}


class Checkpoint:
    """It counts only for the run whose key it holds. One that is damaged or stale is ignored."""

    def __init__(self, path: Path, key: str) -> None:
        self.path, self.key, self.kept = path, key, time.monotonic()

    def keep(self, model: nn.Module, optimiser: Any, schedule: Any, history: History) -> None:
        if time.monotonic() - self.kept >= PAUSE:
            state = {"key": self.key, "model": unfrozen(model), "optimiser": optimiser.state_dict()}
            torch.save(state | {"schedule": schedule.state_dict(), "history": vars(history)}, stream := io.BytesIO())
            with atomic(self.path) as partial:
                partial.write_bytes(stream.getbuffer())  # so that a full disk is Python's own OSError
            self.kept = time.monotonic()

    def restore(self, model: nn.Module, optimiser: Any, schedule: Any) -> History:
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception:  # absent, or damaged in any way
            return History()
        if state.get("key") != self.key:
            return History()
        model.load_state_dict(state["model"], strict=False)
        optimiser.load_state_dict(state["optimiser"])
        schedule.load_state_dict(state["schedule"])
        notice(f"{self.path.parent.name} goes on after epoch {len(state['history']['curves'])}.")
        return History(**state["history"])


def within_memory(train: Callable[[Settings], T], settings: Settings) -> T:
    """Whenever a GPU runs out of memory, `train` starts again from its checkpoint, with half the micro-batch."""
    while True:
        try:
            return train(settings)
        except RuntimeError as error:
            if not (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):  # MPS's is plain
                raise
        if (size := min(settings.micro_batch, settings.batch_size) // 2) == 0:
            raise UserError("The GPU has too little memory for even one meme. Choose a smaller encoder.")
        settings = replace(settings, micro_batch=size)
        notice(f"out of memory, so micro_batch is now {size}. The effective batch is the same.")
        gc.collect()
        torch.cuda.empty_cache()

"""A model's weights on disk."""

from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import save
from torch import Tensor, nn

from memeutils.core.messages import UserError
from memeutils.core.tensors import read_checkpoint

WEIGHTS = "model.safetensors"
FROZEN = "frozen.safetensors"  # where earlier releases kept the frozen weights, by number


def round_to_half(model: nn.Module) -> None:
    """So that the weights can be stored in float16, and the saved model still gives the run's very scores."""
    for weight in model.parameters():
        weight.data = weight.data.half().to(weight.dtype)


def write_weights(model: nn.Module, folder: Path) -> None:
    tensors = {name: _smallest(value) for name, value in model.state_dict().items()}
    (folder / WEIGHTS).write_bytes(save(tensors))  # written by Python, so that a full disk is its own OSError


def _smallest(tensor: Tensor) -> Tensor:
    """In float16, if that loses nothing."""
    tensor = tensor.cpu().contiguous()
    return tensor.half() if tensor.is_floating_point() and (tensor.half() == tensor).all() else tensor.clone()


def read_weights(folder: Path, frozen: Sequence[str]) -> dict[str, Tensor]:
    numbered = read_checkpoint(folder / FROZEN) if frozen else {}
    if len(numbered) != len(frozen):
        raise UserError(f"{folder / FROZEN} belongs to another model. Copy the whole folder again.")
    return read_checkpoint(folder / WEIGHTS) | {name: numbered[str(i)] for i, name in enumerate(frozen)}

"""A model's weights on disk. Most are the frozen encoder's, which the models of an output folder store only once."""

import filecmp
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from safetensors.torch import save
from torch import Tensor, nn

from memeutils.core.messages import UserError
from memeutils.core.tensors import read_checkpoint
from memeutils.training.resume import unfrozen

TRAINED, FROZEN = "model.safetensors", "frozen.safetensors"


def round_to_half(model: nn.Module) -> None:
    """So that what was learnt can be stored in float16, and the saved model still gives the run's very scores."""
    for weight in (weight for weight in model.parameters() if weight.requires_grad):
        weight.data = weight.data.half().to(weight.dtype)


def write_weights(model: nn.Module, folder: Path) -> list[str]:
    """It returns the frozen tensors' names. Their file only numbers them, so it is the same for any model."""
    state, trained = model.state_dict(), unfrozen(model)
    frozen = [name for name in state if name not in trained]
    for file, tensors in {TRAINED: trained, FROZEN: {str(i): state[name] for i, name in enumerate(frozen)}}.items():
        if tensors or file == TRAINED:  # written by Python, so that a full disk is its own OSError
            (folder / file).write_bytes(save({name: _smallest(value) for name, value in tensors.items()}))
    return frozen


def _smallest(tensor: Tensor) -> Tensor:
    """In float16, if that loses nothing."""
    tensor = tensor.cpu().contiguous()
    return tensor.half() if tensor.is_floating_point() and (tensor.half() == tensor).all() else tensor.clone()


def read_weights(folder: Path, frozen: Sequence[str]) -> dict[str, Tensor]:
    numbered = read_checkpoint(folder / FROZEN) if frozen else {}
    if len(numbered) != len(frozen):
        raise UserError(f"{folder / FROZEN} belongs to another model. Copy the whole folder again.")
    return read_checkpoint(folder / TRAINED) | {name: numbered[str(i)] for i, name in enumerate(frozen)}


def share_files(folder: Path, models: Path) -> None:
    """Weights that another model has too become a hard link. Either folder can still be copied or deleted alone."""
    for file in list(folder.rglob("*.safetensors")):
        with suppress(OSError):  # some file systems have no links, and another process may be replacing the twin
            others = (other for other in models.glob(f"*/*/*/seed*/{file.name}") if not other.samefile(file))
            if twin := next((other for other in others if filecmp.cmp(other, file, shallow=False)), None):
                (link := file.with_name(".link")).hardlink_to(twin)
                link.replace(file)

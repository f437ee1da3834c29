"""Reading a file of weights into a network: all of it or none, and without running pickled code."""

import tarfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from memeutils.core.messages import UserError, some


def read_checkpoint(path: Path, entry: str = "state_dict") -> dict[str, Any]:
    """The tensors of a torch or safetensors file, bare or under `entry`, without any `module.` prefix."""
    import torch
    from safetensors.torch import load_file

    try:
        if path.suffix == ".safetensors":
            stored: Any = load_file(path)
        elif path.name.endswith(".tar.gz"):  # as MMF publishes them
            with tarfile.open(path) as archive:
                member = next(item for item in archive if item.name.endswith((".pth", ".ckpt", ".pt")))
                stored = torch.load(archive.extractfile(member) or "", map_location="cpu", weights_only=True)
        else:
            stored = torch.load(path, map_location="cpu", weights_only=True)
        return {key.removeprefix("module."): value for key, value in stored.get(entry, stored).items()}
    except Exception as error:  # a damaged pickle can fail in any way
        raise UserError(
            f"Cannot read {path} as plain tensors ({type(error).__name__}). It is damaged or holds code, "
            "which is never run. Download it again."
        ) from error


def load_whole(
    module: Any,
    tensors: Mapping[str, Any],
    source: object,
    optional: tuple[str, ...] = (),
    spell: Callable[[str], str] = str,
) -> None:
    """Load every tensor or none: a file that does not fit is refused, with the keys at fault.

    Keys that start with one of `optional` may be absent. `spell` turns a key into the file's own name for it.
    """
    own = module.state_dict()
    given = {key: value for key, value in tensors.items() if not key.endswith("num_batches_tracked")}
    needed = [key for key in own if not key.endswith("num_batches_tracked") and not key.startswith(optional)]
    faults = {
        "missing keys": [spell(key) for key in needed if key not in given],
        "unexpected keys": [spell(key) for key in given if key not in own],
        "wrong shapes": [
            f"{spell(key)} {tuple(value.shape)} for {tuple(own[key].shape)}"
            for key, value in given.items()
            if key in own and value.shape != own[key].shape
        ],
    }
    if any(faults.values()):
        found = "; ".join(f"{fault}: {some(keys, 6)}" for fault, keys in faults.items() if keys)
        raise UserError(
            f"{source} does not fit this model, so nothing was loaded ({found}). Check that it is the right file."
        )
    module.load_state_dict(given, strict=False)

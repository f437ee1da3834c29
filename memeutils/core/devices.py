"""Choosing the device and the precision that networks run in."""

import re
import sys
from typing import Any

import torch

from memeutils.core.messages import UserError, notice


def pick_device(choice: str = "auto") -> str:
    """Return the chosen device. `auto` prefers CUDA, then Apple's MPS, and then the CPU."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if available["cuda"] and choice in ("auto", "cuda") and _lacks_kernels():
        fault = (
            f"This build of torch cannot run on your {torch.cuda.get_device_name()}. "
            f"Run: pip install --force-reinstall torch=={torch.__version__.partition('+')[0]} torchvision "
            "--index-url https://download.pytorch.org/whl/cu126."
        )
        if choice == "cuda":
            raise UserError(fault)
        notice(f"{fault} Until then the CPU is used.")
        available["cuda"] = False
    if choice == "auto":
        return next(name for name in available if available[name])
    if not available[choice]:
        raise UserError(f"This machine has no {choice} device that torch can use. Set device to auto or cpu.")
    return choice


def _lacks_kernels() -> bool:
    """The default torch has no kernels for a V100, P100 or GTX 10xx. It sees such a card, and fails on first use."""
    built = [int(name[3:]) for name in torch.cuda.get_arch_list() if re.fullmatch(r"sm_\d+", name)]
    return bool(built) and torch.cuda.get_device_capability() < divmod(min(built), 10)


def use_bfloat16(precision: str, device: str) -> bool:
    """Tell whether to compute in bfloat16. `auto` does so only on hardware that has it, since emulation is slow."""
    if precision != "auto":
        return precision == "bfloat16"
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # The CPU is asked, not timed: a stopped run must make the same choice when it goes on.
    units = ("avx512_bf16", "amx_tile")
    return device == "cpu" and any(getattr(torch.cpu, f"_is_{unit}_supported", bool)() for unit in units)


def pick_precision(precision: str, device: str) -> str:
    """Name the precision that the settings `precision` and `device` come to on this machine."""
    return "bfloat16" if use_bfloat16(precision, pick_device(device)) else "float32"


def mixed_precision(device: str, on: bool) -> Any:
    """Return a context in which matrix products run in bfloat16. Its range is float32's, so losses need no scaling."""
    return torch.autocast(device, torch.bfloat16, enabled=on)


def loader_options(device: str) -> dict[str, Any]:
    """Return the keyword arguments for a `DataLoader` that feeds this device."""
    options: dict[str, Any] = {"generator": torch.Generator()}  # with its own, it leaves dropout's random numbers alone
    if device == "cuda" and sys.platform == "linux":  # forked workers keep batches ready for the GPU
        options |= {"num_workers": 2, "multiprocessing_context": "fork"}
    return options


def for_inference(network: Any, device: str, bfloat16: bool = False) -> Any:
    """Convert a frozen network once to its fastest layout. `mixed_precision` alone would convert on every call."""
    for layer in network.modules():  # left out, SigLIP's pooling attention takes longer than all its other layers
        if bfloat16 and isinstance(layer, torch.nn.Linear | torch.nn.Conv2d | torch.nn.MultiheadAttention):
            layer.bfloat16()
    return network.to(device, memory_format=torch.channels_last).eval()

"""Choosing the device and the precision, and recognising that the machine has run out of memory or disk space."""

import errno
import re
import sys
from functools import cache
from typing import Any

from memeutils.core.messages import UserError, notice


def pick_device(choice: str = "auto") -> str:
    """Return the chosen device. `auto` prefers CUDA, then Apple's MPS, and then the CPU."""
    import torch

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
    import torch

    built = [int(name[3:]) for name in torch.cuda.get_arch_list() if re.fullmatch(r"sm_\d+", name)]
    return bool(built) and torch.cuda.get_device_capability() < divmod(min(built), 10)


def use_bfloat16(precision: str, device: str) -> bool:
    """Tell whether to compute in bfloat16. `auto` does so only on hardware that has it, since emulation is slow."""
    import torch

    if precision != "auto":
        return precision == "bfloat16"
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and _cpu_has_bfloat16()


def mixed_precision(device: str, on: bool) -> Any:
    """Return a context in which matrix products run in bfloat16. Its range is float32's, so losses need no scaling."""
    import torch

    return torch.autocast(device, torch.bfloat16, enabled=on)


def loader_options(device: str) -> dict[str, Any]:
    """Return the keyword arguments for a `DataLoader` that feeds this device."""
    import torch

    options: dict[str, Any] = {"generator": torch.Generator()}  # with its own, it leaves dropout's random numbers alone
    if device == "cuda" and sys.platform == "linux":  # forked workers keep batches ready for the GPU
        options |= {"num_workers": 2, "multiprocessing_context": "fork"}
    return options


def for_inference(network: Any, device: str, bfloat16: bool = False) -> Any:
    """Convert a frozen network once to its fastest layout. `mixed_precision` alone would convert on every call."""
    import torch

    for layer in network.modules():  # left out, SigLIP's pooling attention takes longer than all its other layers
        if bfloat16 and isinstance(layer, torch.nn.Linear | torch.nn.Conv2d | torch.nn.MultiheadAttention):
            layer.bfloat16()
    return network.to(device, memory_format=torch.channels_last).eval()


@cache
def _cpu_has_bfloat16() -> bool:
    """The CPU is asked, not timed: a stopped run must make the same choice when it goes on."""
    import torch

    return any(getattr(torch.cpu, f"_is_{unit}_supported", bool)() for unit in ("avx512_bf16", "amx_tile"))


# Recognising that the machine has run out of memory or disk space, which is never a picture's fault.

EXHAUSTION_CODES = {errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE}
# Most libraries have no error type of their own for this, so only their message tells.
EXHAUSTION_MESSAGES = re.compile(
    "|".join(
        [
            "out of memory",  # CUDA, MPS and Pillow
            "(can't|cannot|failed to|unable to) allocate",  # torch on a CPU, onnxruntime and OpenCV
            "(not enough|insufficient) memory",  # torch on Windows, and OpenCV
            "bad[ _]alloc",  # C++
            "alloc_failed",  # cuBLAS and cuDNN
            "memory allocation error",  # libheif
            "can't start new thread",
            "no space left on device",
        ]
    ),
    re.IGNORECASE,
)


def is_exhaustion(error: BaseException) -> bool:
    """Tell whether an error, or one that caused it, says that memory, disk space or file handles have run out."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    if isinstance(error, OSError) and error.errno is not None:
        return error.errno in EXHAUSTION_CODES
    if isinstance(error, OSError) and str(error).startswith("cannot identify"):
        return False  # Pillow quotes the file's name here, and a name can say anything
    if EXHAUSTION_MESSAGES.search(str(error)):
        return True
    return error.__cause__ is not None and is_exhaustion(error.__cause__)

"""Choosing the device and the precision."""

import errno
import re
import sys
from functools import cache
from typing import Any

from memeutils.core.messages import UserError, notice


def pick_device(choice: str = "auto") -> str:
    """CUDA, else Apple's MPS, else the CPU."""
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if present["cuda"] and choice in ("auto", "cuda") and (fault := _lacks_kernels()):
        if choice == "cuda":
            raise UserError(fault)
        notice(f"{fault} Until then the CPU is used.")
        present["cuda"] = False
    if choice == "auto":
        return next(name for name, there in present.items() if there)
    if not present[choice]:
        raise UserError(f"This machine has no {choice} device that torch can use. Set device to auto or cpu.")
    return choice


def _lacks_kernels() -> str:
    """The default build has none for a V100, a P100 or a GTX 10xx. It sees such a card, and fails on first use."""
    import torch

    built = [int(name[3:]) for name in torch.cuda.get_arch_list() if name[:3] == "sm_" and name[3:].isdecimal()]
    if not built or divmod(min(built), 10) <= torch.cuda.get_device_capability():
        return ""
    return (
        f"This build of torch cannot run on your {torch.cuda.get_device_name()}. Run: pip install --force-reinstall "
        f"torch=={torch.__version__.partition('+')[0]} torchvision --index-url https://download.pytorch.org/whl/cu126."
    )


def use_bfloat16(precision: str, device: str) -> bool:
    """Under `auto`, only where the hardware has it. A CPU without it emulates it, several times slower."""
    import torch

    if precision != "auto":
        return precision == "bfloat16"
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and _cpu_has_bfloat16()


def mixed_precision(device: str, on: bool) -> Any:
    """A context in which matrix products run in bfloat16. It has float32's range, so no loss scaling is needed."""
    import torch

    return torch.autocast(device, torch.bfloat16, enabled=on)


def loader_options(device: str) -> dict[str, Any]:
    """For a `DataLoader`. Beside a GPU, forked workers keep batches ready. Its own generator leaves dropout's alone."""
    import torch

    ahead = (
        {"num_workers": 2, "multiprocessing_context": "fork"} if device == "cuda" and sys.platform == "linux" else {}
    )
    return {"generator": torch.Generator(), **ahead}


def for_inference(network: Any, device: str, half: bool = False) -> Any:
    """A network that is never trained, in its fastest layout. `mixed_precision` would convert weights on every call."""
    import torch

    for layer in network.modules():  # left out, SigLIP's pooling attention takes longer than all its other layers
        if half and isinstance(layer, torch.nn.Linear | torch.nn.Conv2d | torch.nn.MultiheadAttention):
            layer.bfloat16()
    return network.to(device, memory_format=torch.channels_last).eval()


@cache
def _cpu_has_bfloat16() -> bool:
    """The CPU is asked, not timed: a stopped run must make the same choice when it goes on."""
    import torch

    return any(getattr(torch.cpu, f"_is_{unit}_supported", bool)() for unit in ("avx512_bf16", "amx_tile"))


# Recognising that the machine has run out of memory or disk space, which is never a picture's fault.

NUMBERS = {errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE}
# Most libraries have no error type of their own for this, so only their message tells.
MESSAGES = re.compile(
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
    """Whether an error, or one that caused it, says that memory, disk space or file handles have run out."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    if isinstance(error, OSError) and error.errno is not None:
        return error.errno in NUMBERS
    if isinstance(error, OSError) and str(error).startswith("cannot identify"):
        return False  # Pillow quotes the file's name here, and a name can say anything
    if MESSAGES.search(str(error)):
        return True
    return error.__cause__ is not None and is_exhaustion(error.__cause__)

"""Reproduce DisMultiHate and VL-BERT+ from raw images. Start with the notebooks, or with the names here.

Their examples follow on from this:

>>> import torch, memeutils
>>> demo = memeutils.load_dataset("demo")
"""

import os
from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# A name is imported when it is first used, so that `import memeutils` is instant and `compare` needs no PyTorch.
_MODULES = {
    "data": ["load_dataset", "Dataset", "Meme"],
    "api": ["prepare", "train", "sweep", "evaluate", "rerun"],
    "paper": ["compare"],
    "evaluation": ["Run", "load_runs"],
    "prediction": ["predict", "Predictor"],
    "training.saved": ["load_model"],
    "training.custom": ["add_system"],
    "models": ["Model", "Batch", "Output", "Reads"],
    "models.dismultihate": ["DisMultiHate"],
    "notebook": ["start"],
    "core.messages": ["UserError"],
}
__all__ = [name for names in _MODULES.values() for name in names]

# PyTorch's threads spin while they wait for each other. Beside a busy program, long spins take the core that they wait
# for. It reads these when it is first imported: the one on Linux, and the other on Windows and macOS.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
os.environ.setdefault("KMP_BLOCKTIME", "0")
# Arrow's own allocator reserves 1 GB of address space, which counts against a cap on memory.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"memeutils.{module}"), name)
    raise AttributeError(f"module 'memeutils' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

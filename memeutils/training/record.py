"""The parts of a run's record that say what it was made from."""

import platform
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

from memeutils.data import Dataset

PACKAGES = ("memeutils", "torch", "torchvision", "transformers", "numpy", "pandas", "pillow", "scikit-learn")


def describe_data(dataset: Dataset, whole: Dataset) -> dict[str, Any]:
    """`dataset` is `whole`, or one fold of it."""
    train = dataset.splits["train"]
    return {
        "name": dataset.name,
        "release": dataset.release,
        "fingerprint": whole.fingerprint,
        "generated": dataset.generated,
        "binary": dataset.binary,
        "classes": dataset.classes,
        "frequencies": [count / len(train) for count in dataset.label_counts("train").values()],
        "memes": {split: len(memes) for split, memes in dataset.splits.items()},
        "left_out": dataset.left_out,
        "duplicates": dataset.duplicates,
    }


def describe_software() -> dict[str, Any]:
    return {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}, "commit": _commit()}


def _commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    try:
        command = ["git", "describe", "--always", "--dirty", "--exclude=*", "--abbrev=12"]
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None

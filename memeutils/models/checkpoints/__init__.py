"""Published checkpoints: for each model, its files' tensors under our names. None runs pickled code."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from memeutils.core.weights import BERT

MMF = "the model zoo of github.com/facebookresearch/mmf"


@dataclass(frozen=True)
class Published:
    """Weights that a user may fetch and put under the assets folder."""

    title: str
    loader: ModuleType  # one of this package, with `read`, `sizes` and `load`
    files: tuple[str, ...] = ()  # with none, a checkpoint is used only if the user names it
    source: str = ""
    required: bool = False  # without its checkpoint, this would be another system under a false name
    vocabulary: str = BERT
    tokenizer: Callable[[Path], Any] | None = None  # if the file brings its own words
    reader: ModuleType | None = None  # if the file is in another format than the loader's own

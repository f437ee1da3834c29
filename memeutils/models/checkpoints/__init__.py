"""Published checkpoints: for each model, its files' tensors under our names. None runs pickled code."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from memeutils.core.assets import find_asset, need_asset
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
    knows_regions: bool = True  # it was pre-trained on a detector's, so it cannot read `picture_encoder`'s

    def find(self, choice: str, assets: str) -> Path | None:
        """The file that the setting `checkpoint` stands for."""
        if choice.lower() in ("auto", "none", "off", ""):
            return find_asset(assets, *self.files) if choice == "auto" else None
        path = Path(choice).expanduser()
        return path if path.is_file() else need_asset(assets, f"checkpoint = {choice}", path.name)

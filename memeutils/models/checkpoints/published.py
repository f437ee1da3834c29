"""How a model describes its published checkpoint, and what the loaders of all checkpoints share."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from memeutils.core.assets import find_asset, need_asset
from memeutils.core.messages import UserError
from memeutils.core.weights import BERT, load_whole, read_checkpoint

Tensors = Mapping[str, Tensor]
MMF = "the model zoo of github.com/facebookresearch/mmf"


class Loader:
    """A loader reads one format of checkpoint. `source` names the file in messages."""

    tables = ""  # the prefix of BERT's embedding tables in the file
    layers = ""  # the prefix of BERT's layers
    our_names: Mapping[str, str] = {}  # a pattern for the start of a key, and what we write in its place
    unused = ""  # a pattern for the keys that only pre-training needs

    def read(self, path: Path) -> dict[str, Tensor]:
        return read_checkpoint(path)

    def sizes(self, tensors: Tensors, source: object) -> dict[str, Any]:
        """Return the arguments of a BertConfig that fits the tensors. Published attention heads are all 64 wide."""
        words, width = shape_of(tensors, f"{self.tables}word_embeddings.weight", source)
        return {
            "vocab_size": words,
            "hidden_size": width,
            "num_attention_heads": max(1, width // 64),
            "num_hidden_layers": count_layers(tensors, self.layers),
            "intermediate_size": shape_of(tensors, f"{self.layers}0.intermediate.dense.weight", source)[0],
            "max_position_embeddings": shape_of(tensors, f"{self.tables}position_embeddings.weight", source)[0],
            "type_vocab_size": shape_of(tensors, f"{self.tables}token_type_embeddings.weight", source)[0],
        }

    def load(self, model: nn.Module, tensors: Tensors, source: object) -> None:
        """Load everything but the last layer, or nothing. A key that does not fit is named as the file names it."""
        their_names = {renamed(key, self.our_names): key for key in tensors if not re.match(self.unused, key)}
        ours = {name: tensors[key] for name, key in their_names.items()}
        load_whole(model, ours, source, optional=("classify.",), spell=lambda name: their_names.get(name, name))


@dataclass(frozen=True)
class Published:
    """Weights that a user may fetch and put under the assets folder."""

    title: str
    loader: Loader
    files: tuple[str, ...] = ()  # with none, a checkpoint is used only if the user names it
    source: str = ""
    required: bool = False  # without its checkpoint, this would be another system under a false name
    vocabulary: str = BERT
    tokenizer: Callable[[Path], Any] | None = None  # if the file brings its own words
    knows_regions: bool = True  # it was pre-trained on a detector's, so it cannot read `picture_encoder`'s

    def find(self, choice: str, assets: str) -> Path | None:
        """Return the file that the setting `checkpoint` stands for."""
        if choice.lower() == "auto":
            return find_asset(assets, *self.files)
        if choice.lower() in ("none", "off", ""):
            return None
        path = Path(choice).expanduser()
        return path if path.is_file() else need_asset(assets, f"checkpoint = {choice}", path.name)


def renamed(key: str, rules: Mapping[str, str]) -> str:
    """Rewrite a key by the first rule whose pattern matches its start."""
    for pattern, replacement in rules.items():
        if re.match(pattern, key):
            return re.sub(f"^{pattern}", replacement, key)
    return key


def count_layers(tensors: Tensors, prefix: str) -> int:
    return len({key.removeprefix(prefix).split(".")[0] for key in tensors if key.startswith(prefix)})


def shape_of(tensors: Tensors, key: str, source: object) -> tuple[int, ...]:
    if key not in tensors:
        raise UserError(f"{source} is not a checkpoint of this model (missing keys: {key}). Give the right file.")
    return tuple(tensors[key].shape)

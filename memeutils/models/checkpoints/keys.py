"""What the loaders share: renaming keys, and reading an encoder's sizes off its tensors."""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from memeutils.core.messages import UserError
from memeutils.core.weights import load_whole

Tensors = Mapping[str, Tensor]


def renamed(key: str, rules: Mapping[str, str]) -> str:
    """The key under the first rule whose pattern matches its start."""
    return next((re.sub(f"^{old}", new, key) for old, new in rules.items() if re.match(old, key)), key)


def load_renamed(model: nn.Module, tensors: Tensors, rules: Mapping[str, str], unused: str, source: object) -> None:
    """Load everything but the last layer, or nothing. `unused` matches the keys that only pre-training needs."""
    names = {renamed(key, rules): key for key in tensors if not re.match(unused, key)}
    ours = {name: tensors[key] for name, key in names.items()}
    load_whole(model, ours, source, optional=("classify.",), spell=lambda name: names.get(name, name))


def count_layers(tensors: Tensors, prefix: str) -> int:
    return len({key.removeprefix(prefix).split(".")[0] for key in tensors if key.startswith(prefix)})


def shape_of(tensors: Tensors, key: str, source: object) -> tuple[int, ...]:
    if key not in tensors:
        raise UserError(f"{source} is not a checkpoint of this model (missing keys: {key}). Give the right file.")
    return tuple(tensors[key].shape)


def bert_sizes(tensors: Tensors, tables: str, layers: str, source: object) -> dict[str, Any]:
    """BertConfig's values, from the prefixes of a file's tables and layers. Published heads are all 64 wide."""
    words, width = shape_of(tensors, f"{tables}word_embeddings.weight", source)
    return {
        "vocab_size": words,
        "hidden_size": width,
        "num_attention_heads": max(1, width // 64),
        "num_hidden_layers": count_layers(tensors, layers),
        "intermediate_size": shape_of(tensors, f"{layers}0.intermediate.dense.weight", source)[0],
        "max_position_embeddings": shape_of(tensors, f"{tables}position_embeddings.weight", source)[0],
        "type_vocab_size": shape_of(tensors, f"{tables}token_type_embeddings.weight", source)[0],
    }

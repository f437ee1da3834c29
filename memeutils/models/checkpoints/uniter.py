"""UNITER's and VILLA's published files."""

import re
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from memeutils.core.weights import read_checkpoint
from memeutils.models.checkpoints.keys import Tensors, bert_sizes, load_renamed

RULES = {
    "uniter.img_embeddings.img_linear.": "appearance.0.",
    "uniter.img_embeddings.img_layer_norm.": "appearance.1.",
    "uniter.img_embeddings.pos_linear.": "place.0.",
    "uniter.img_embeddings.pos_layer_norm.": "place.1.",
    "uniter.img_embeddings.LayerNorm.": "region_norm.0.",
    "uniter.": "encoder.",
}
UNUSED = r"(cls|feat_regress|region_classifier|itm_output|uniter.img_embeddings.mask_embedding)\.|.*position_ids"


def read(path: Path) -> dict[str, Tensor]:
    """VILLA's files are said to write `bert.` for `uniter.`, and old ones call a norm's tensors gamma and beta."""

    def usual(key: str) -> str:
        return re.sub(r"^bert\.", "uniter.", key).replace(".gamma", ".weight").replace(".beta", ".bias")

    return {usual(key): value for key, value in read_checkpoint(path).items()}


def sizes(tensors: Tensors, source: object) -> dict[str, Any]:
    return bert_sizes(tensors, "uniter.embeddings.", "uniter.encoder.layer.", source)


def load(model: nn.Module, tensors: Tensors, source: object) -> None:
    load_renamed(model, tensors, RULES, UNUSED, source)

"""ViLBERT's published files, which are MMF's."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from memeutils.core.weights import read_checkpoint
from memeutils.models.checkpoints.keys import Tensors, bert_sizes, count_layers, load_renamed, renamed, shape_of

CC_FILES = ("vilbert.pretrained.cc_original.tar.gz", "vilbert.pretrained.cc[._]original*/model.pth")
BERT = "model.bert."
HALVES = {  # our name for a part of a co-attention block, and theirs in the text's half and in the regions'
    "query": ("biattention.query2", "biattention.query1"),
    "key": ("biattention.key1", "biattention.key2"),
    "value": ("biattention.value1", "biattention.value2"),
    "merge": ("biOutput.dense2", "biOutput.dense1"),
    "first_norm": ("biOutput.LayerNorm2", "biOutput.LayerNorm1"),
    "widen": ("t_intermediate.dense", "v_intermediate.dense"),
    "narrow": ("t_output.dense", "v_output.dense"),
    "last_norm": ("t_output.LayerNorm", "v_output.LayerNorm"),
}
RULES = {
    **{
        rf"{BERT}encoder.c_layer.(\d+).{theirs}": rf"{half}.\1.{ours}"
        for ours, pair in HALVES.items()
        for half, theirs in zip(("text_reads", "regions_read"), pair, strict=True)
    },
    BERT + "encoder.v_layer.": "region_layers.",
    BERT + "v_embeddings.image_embeddings.": "appearance.",
    BERT + "v_embeddings.image_location_embeddings.": "place.",
    BERT + "v_embeddings.LayerNorm.": "region_norm.0.",
    BERT + "t_pooler.dense.": "text_pooler.",
    BERT + "v_pooler.dense.": "region_pooler.",
    BERT: "encoder.",
}
UNUSED = r"model\.(cls|classifier)\.|.*(q_dense|position_ids)"


def read(path: Path) -> dict[str, Tensor]:
    """Older files write `bert.` for `model.`."""
    return {renamed(key, {r"bert\.": "model."}): value for key, value in read_checkpoint(path, "model").items()}


def sizes(tensors: Tensors, source: object) -> dict[str, Any]:
    """No tensor shows the number of heads: the region stream has 8 beside a base text stream, and 16 beside a large."""
    text = bert_sizes(tensors, BERT + "embeddings.", BERT + "encoder.layer.", source)
    inner, width = shape_of(tensors, BERT + "encoder.v_layer.0.intermediate.dense.weight", source)
    layers, heads = count_layers(tensors, BERT + "encoder.v_layer."), 16 if text["hidden_size"] > 768 else 8
    return text | {"region_stream": {"width": width, "inner": inner, "heads": heads, "layers": layers}}


def load(model: nn.Module, tensors: Tensors, source: object) -> None:
    load_renamed(model, tensors, RULES, UNUSED, source)

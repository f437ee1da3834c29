"""The tensors of a published VL-BERT checkpoint, under our names."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from memeutils.core.weights import load_whole, read_checkpoint
from memeutils.models.checkpoints.keys import Tensors, bert_sizes

FILES = tuple(f"vl-bert-{size}-{kind}.model" for kind in ("e2e", "prec") for size in ("large", "base"))
RESNET = "image_feature_extractor."
RENAMED = {  # by prefix; the first that fits
    "vlbert.word_embeddings.": "words.",
    "vlbert.position_embeddings.": "positions.",
    "vlbert.token_type_embeddings.": "segments.",
    "vlbert.end_embedding.": "end_word.",
    "vlbert.embedding_LayerNorm.": "norm.",
    "vlbert.visual_ln_text.": "text_visual_norm.",
    "vlbert.visual_ln_object.": "region_visual_norm.",
    "vlbert.encoder.layer.": "layers.",
    "vlbert.mlm_head.predictions.transform.dense.": "head.dense.",
    "vlbert.mlm_head.predictions.transform.LayerNorm.": "head.norm.",
    "final_mlp.0.dense.": "head.dense.",  # these two are in fine-tuned files
    "final_mlp.0.LayerNorm.": "head.norm.",
    "object_linguistic_embeddings.": "region_word.",
    RESNET + "obj_downsample.1.": "region_layer.",
    RESNET: "resnet.",
}
UNUSED = (  # the parts that only pre-training needs, and a second name for the ResNet's last stage
    "vlbert.mlm_head.predictions.bias",
    "vlbert.mlm_head.predictions.decoder.",
    "vlbert.mvrc_head.",
    "object_mask_word_embedding.",
    "object_mask_visual_embedding.",
    "aux_text_visual_embedding.",
    RESNET + "head.0.",
)
CLASSIFIER = ("final_mlp.2.", "gating")  # a fine-tuned file's last layer belongs to its own task, and is trained anew


def is_end_to_end(tensors: Tensors) -> bool:
    return any(key.startswith(RESNET + "backbone.") for key in tensors)


def read(path: Path) -> dict[str, Tensor]:
    return read_checkpoint(path)


def sizes(tensors: Tensors, source: object) -> dict[str, Any]:
    return bert_sizes(tensors, "vlbert.", "vlbert.encoder.layer.", source) | {"end_to_end": is_end_to_end(tensors)}


def load(model: nn.Module, tensors: Tensors, source: object) -> None:
    """Load everything but the last layer, or nothing. Faults are named by the file's own keys."""

    def ours(key: str) -> str:
        return next((new + key.removeprefix(old) for old, new in RENAMED.items() if key.startswith(old)), key)

    def theirs(key: str) -> str:
        return next((old + key.removeprefix(new) for old, new in RENAMED.items() if key.startswith(new)), key)

    used = {ours(key): value for key, value in tensors.items() if not key.startswith(UNUSED + CLASSIFIER)}
    load_whole(model, used, source, optional=("head.classify.", "head.mix"), spell=theirs)

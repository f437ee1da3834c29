"""VisualBERT's published files: UCLA's on the hub, and MMF's."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from memeutils.core.weights import read_checkpoint
from memeutils.models.checkpoints.keys import Tensors, bert_sizes, load_renamed, renamed

COCO_FILES = (
    "visual_bert.pretrained.coco_train_val.tar.gz",
    "visual_bert.pretrained.coco?train_val*/model.pth",
    "visual_bert.pretrained.coco.tar.gz",  # pre-trained on a tenth of COCO
    "visual_bert.pretrained.coco*/model.pth",
    "*visualbert-vqa-coco-pre/model.safetensors",
    "*visualbert-vqa-coco-pre/pytorch_model.bin",
)
MMF = r"(model\.|bert\.)?bert\."
TO_THE_HUBS = {
    MMF + "embeddings.projection.": "visual_bert.embeddings.visual_projection.",
    MMF + r"embeddings.(\w+)_visual\.": r"visual_bert.embeddings.visual_\2.",
    MMF: "visual_bert.",
}
UNUSED = r"(model\.|bert\.)?(cls|classifier)\.|.*position_ids"


def read(path: Path) -> dict[str, Tensor]:
    return {renamed(key, TO_THE_HUBS): value for key, value in read_checkpoint(path, "model").items()}


def sizes(tensors: Tensors, source: object) -> dict[str, Any]:
    return bert_sizes(tensors, "visual_bert.embeddings.", "visual_bert.encoder.layer.", source)


def load(model: nn.Module, tensors: Tensors, source: object) -> None:
    load_renamed(model, tensors, {r"visual_bert\.": "encoder."}, UNUSED, source)

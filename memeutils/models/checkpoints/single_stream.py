"""The published checkpoints of VL-BERT, VisualBERT, UNITER and VILLA."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from memeutils.core.weights import load_whole, read_checkpoint
from memeutils.models.checkpoints.published import Loader, Tensors, renamed

# VL-BERT

VLBERT_FILES = tuple(f"vl-bert-{size}-{kind}.model" for kind in ("e2e", "prec") for size in ("large", "base"))
RESNET = "image_feature_extractor."
VLBERT_NAMES = {  # by prefix; the first that fits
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
VLBERT_UNUSED = (  # the parts that only pre-training needs, and a second name for the ResNet's last stage
    "vlbert.mlm_head.predictions.bias",
    "vlbert.mlm_head.predictions.decoder.",
    "vlbert.mvrc_head.",
    "object_mask_word_embedding.",
    "object_mask_visual_embedding.",
    "aux_text_visual_embedding.",
    RESNET + "head.0.",
    "final_mlp.2.",  # these two are a fine-tuned file's last layer, which belongs to its own task
    "gating",
)


class VLBertLoader(Loader):
    tables = "vlbert."
    layers = "vlbert.encoder.layer."

    def sizes(self, tensors: Tensors, source: object) -> dict[str, Any]:
        end_to_end = any(key.startswith(RESNET + "backbone.") for key in tensors)
        return super().sizes(tensors, source) | {"end_to_end": end_to_end}

    def load(self, model: nn.Module, tensors: Tensors, source: object) -> None:
        """Its rules are plain prefixes, so even a missing key can be named as the file would name it."""
        ours = {
            renamed(key, VLBERT_NAMES): value for key, value in tensors.items() if not key.startswith(VLBERT_UNUSED)
        }
        their_names = {new: old for old, new in reversed(VLBERT_NAMES.items())}
        load_whole(
            model, ours, source, optional=("head.classify.", "head.mix"), spell=lambda key: renamed(key, their_names)
        )


# VisualBERT

VISUALBERT_COCO_FILES = (
    "visual_bert.pretrained.coco_train_val.tar.gz",
    "visual_bert.pretrained.coco?train_val*/model.pth",
    "visual_bert.pretrained.coco.tar.gz",  # pre-trained on a tenth of COCO
    "visual_bert.pretrained.coco*/model.pth",
    "*visualbert-vqa-coco-pre/model.safetensors",
    "*visualbert-vqa-coco-pre/pytorch_model.bin",
)
MMF_PREFIX = r"(model\.|bert\.)?bert\."
MMF_TO_HUB = {
    MMF_PREFIX + "embeddings.projection.": "visual_bert.embeddings.visual_projection.",
    MMF_PREFIX + r"embeddings.(\w+)_visual\.": r"visual_bert.embeddings.visual_\2.",
    MMF_PREFIX: "visual_bert.",
}


class VisualBertLoader(Loader):
    """It reads both UCLA's files on the hub and MMF's, whose keys are first given the hub's names."""

    tables = "visual_bert.embeddings."
    layers = "visual_bert.encoder.layer."
    our_names = {r"visual_bert\.": "encoder."}
    unused = r"(model\.|bert\.)?(cls|classifier)\.|.*position_ids"

    def read(self, path: Path) -> dict[str, Tensor]:
        return {renamed(key, MMF_TO_HUB): value for key, value in read_checkpoint(path, "model").items()}


# UNITER and VILLA


class UniterLoader(Loader):
    tables = "uniter.embeddings."
    layers = "uniter.encoder.layer."
    our_names = {
        "uniter.img_embeddings.img_linear.": "appearance.0.",
        "uniter.img_embeddings.img_layer_norm.": "appearance.1.",
        "uniter.img_embeddings.pos_linear.": "place.0.",
        "uniter.img_embeddings.pos_layer_norm.": "place.1.",
        "uniter.img_embeddings.LayerNorm.": "region_norm.0.",
        "uniter.": "encoder.",
    }
    unused = r"(cls|feat_regress|region_classifier|itm_output|uniter.img_embeddings.mask_embedding)\.|.*position_ids"

    def read(self, path: Path) -> dict[str, Tensor]:
        """VILLA's files are said to write `bert.` for `uniter.`, and old ones call a norm's tensors gamma and beta."""
        tensors = {}
        for key, value in read_checkpoint(path).items():
            name = renamed(key, {r"bert\.": "uniter."}).replace(".gamma", ".weight").replace(".beta", ".bias")
            tensors[name] = value
        return tensors

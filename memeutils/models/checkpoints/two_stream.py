"""The published checkpoints of ViLBERT, which are MMF's, and of ERNIE-ViL."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from memeutils.core.messages import UserError, notice, some
from memeutils.core.weights import read_checkpoint
from memeutils.models.checkpoints.published import Loader, Tensors, count_layers, renamed, shape_of

# ViLBERT

VILBERT_CC_FILES = ("vilbert.pretrained.cc_original.tar.gz", "vilbert.pretrained.cc[._]original*/model.pth")
PREFIX = "model.bert."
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
VILBERT_NAMES = {
    **{
        rf"{PREFIX}encoder.c_layer.(\d+).{theirs}": rf"{half}.\1.{ours}"
        for ours, pair in HALVES.items()
        for half, theirs in zip(("text_reads", "regions_read"), pair, strict=True)
    },
    PREFIX + "encoder.v_layer.": "region_layers.",
    PREFIX + "v_embeddings.image_embeddings.": "appearance.",
    PREFIX + "v_embeddings.image_location_embeddings.": "place.",
    PREFIX + "v_embeddings.LayerNorm.": "region_norm.0.",
    PREFIX + "t_pooler.dense.": "text_pooler.",
    PREFIX + "v_pooler.dense.": "region_pooler.",
    PREFIX: "encoder.",
}


class VilBertLoader(Loader):
    tables = PREFIX + "embeddings."
    layers = PREFIX + "encoder.layer."
    our_names = VILBERT_NAMES
    unused = r"model\.(cls|classifier)\.|.*(q_dense|position_ids)"

    def read(self, path: Path) -> dict[str, Tensor]:
        """Older files write `bert.` for `model.`."""
        return {renamed(key, {r"bert\.": "model."}): value for key, value in read_checkpoint(path, "model").items()}

    def sizes(self, tensors: Tensors, source: object) -> dict[str, Any]:
        """No tensor shows the number of heads. The region stream has 8 in the base model, and 16 in the large one."""
        text = super().sizes(tensors, source)
        inner, width = shape_of(tensors, PREFIX + "encoder.v_layer.0.intermediate.dense.weight", source)
        layers = count_layers(tensors, PREFIX + "encoder.v_layer.")
        heads = 16 if text["hidden_size"] > 768 else 8
        return text | {"region_stream": {"width": width, "inner": inner, "heads": heads, "layers": layers}}


# ERNIE-ViL

ERNIE = "*[eE][rR][nN][iI][eE]"
ERNIE_FILES = (f"{ERNIE}.npz", f"{ERNIE}*[!rR].npz", f"{ERNIE}*.npz")  # a fine-tuned `-vcr.npz` comes last
PARTS = {  # Paddle's name for a part of a layer: the name in a BERT layer, and ours in a co-attention block
    "multi_head_att_query_fc": ("attention.self.query", "query"),
    "multi_head_att_key_fc": ("attention.self.key", "key"),
    "multi_head_att_value_fc": ("attention.self.value", "value"),
    "multi_head_att_output_fc": ("attention.output.dense", "merge"),
    "post_att_layer_norm": ("attention.output.LayerNorm", "first_norm"),
    "ffn_fc_0": ("intermediate.dense", "widen"),
    "ffn_fc_1": ("output.dense", "narrow"),
    "post_ffn_layer_norm": ("output.LayerNorm", "last_norm"),
}
PADDLE_TO_VILBERT = {
    "word_embedding$": "embeddings.word_embeddings.weight",
    "pos_embedding$": "embeddings.position_embeddings.weight",
    "sent_embedding$": "embeddings.token_type_embeddings.weight",
    "pre_encoder_layer_norm": "embeddings.LayerNorm",
    "vl_pre_encoder_layer_norm": "v_embeddings.LayerNorm",
    "image_emb": "v_embeddings.image_embeddings",
    "image_loc": "v_embeddings.image_location_embeddings",
    "pooled_fc_text": "t_pooler.dense",
    "pooled_fc_image": "v_pooler.dense",
    **{rf"encoder_layer_(\d+)_{part}": rf"encoder.layer.\1.{name}" for part, (name, _) in PARTS.items()},
    **{rf"encoder_vlayer_(\d+)_{part}": rf"encoder.v_layer.\1.{name}" for part, (name, _) in PARTS.items()},
    **{
        rf"encoder_colayer_(\d+)_{half}{part}": rf"encoder.c_layer.\1.{name}"
        for part, (_, ours) in PARTS.items()
        for half, name in zip(("", "vl_"), HALVES[ours], strict=True)
    },
}
ENDINGS = {".w_0": ".weight", ".b_0": ".bias", "_scale": ".weight", "_bias": ".bias"}


class ErnieVilLoader(VilBertLoader):
    """It reads weights that were converted from PaddlePaddle to `.npz`, and gives them ViLBERT's names.

    It is UNTRIED ON THE REAL FILE. The names of the norms and of the regions' half of co-attention, the transposed
    matrices and the large model's 16 heads are inferred. A file that differs is refused, with the keys at fault.
    """

    def read(self, path: Path) -> dict[str, Tensor]:
        try:
            with np.load(path, allow_pickle=False) as file:
                arrays = dict(file)
        except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise UserError(f"Cannot read {path} as plain arrays ({error}). Download it again.") from error
        tensors, heads = {}, []
        for key, array in arrays.items():
            name = renamed(key, PADDLE_TO_VILBERT)
            if name == key and not key.startswith("encoder_"):
                heads.append(key)
                continue
            for theirs, ours in ENDINGS.items():
                if name.endswith(theirs):
                    name = name.removesuffix(theirs) + ours
            tensors[PREFIX + name] = torch.from_numpy(array.T if key.endswith(".w_0") else array)
        left_out = some(heads) or "none"
        notice(f"the ERNIE-ViL loader is untried on the real file. Left out as pre-training heads: {left_out}.")
        return tensors

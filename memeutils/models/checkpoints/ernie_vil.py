"""ERNIE-ViL's weights, converted from PaddlePaddle to `.npz`, under ViLBERT's names.

UNTRIED ON THE REAL FILE. The names of the norms and of the regions' half of co-attention, the transposed matrices and
the large model's 16 heads are inferred. A file that differs in a name or a shape is refused, with the keys at fault.
"""

import zipfile
from pathlib import Path

import numpy as np
import torch

from memeutils.core.messages import UserError, notice, some
from memeutils.models.checkpoints.keys import renamed
from memeutils.models.checkpoints.vilbert import BERT, HALVES

ERNIE = "*[eE][rR][nN][iI][eE]"
FILES = (f"{ERNIE}.npz", f"{ERNIE}*[!rR].npz", f"{ERNIE}*.npz")  # a `-vcr.npz` is fine-tuned, so it comes last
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
RULES = {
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


def read(path: Path) -> dict[str, torch.Tensor]:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read {path} as plain arrays ({error}). Download it again.") from error
    tensors, heads = {}, []
    for key, array in arrays.items():
        name = renamed(key, RULES)
        if name == key and not key.startswith("encoder_"):
            heads.append(key)
            continue
        name = next((name.removesuffix(old) + new for old, new in ENDINGS.items() if name.endswith(old)), name)
        tensors[BERT + name] = torch.from_numpy(array.T if key.endswith(".w_0") else array)
    notice(
        f"the ERNIE-ViL loader is untried on the real file. Left out as pre-training heads: {some(heads) or 'none'}."
    )
    return tensors

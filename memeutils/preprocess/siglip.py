"""SigLIP 2, which puts pictures and phrases in one space. It stands in for the web service and for FairFace."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from memeutils.core import cache
from memeutils.core.devices import mixed_precision
from memeutils.core.files import digest
from memeutils.core.messages import progress
from memeutils.core.threads import once
from memeutils.core.weights import SIGLIP, model_folder, pretrained, revision
from memeutils.preprocess.picture_encoder import vision_tower

WIDTH = 768  # of an embedding
SIDE = 224  # pixels, of the pictures that it was trained on
SHIPPED = Path(__file__).with_name("phrases.npz")  # the kit's own phrases by key, from `.ci/embed_phrases.py`


def revision_at(side: int) -> str:
    return revision(SIGLIP) if side == SIDE else f"{revision(SIGLIP)} at {side} px"


@torch.no_grad()
def embed_pictures(
    pictures: Sequence[Image.Image], device: str, side: int = SIDE, bfloat16: bool = False
) -> np.ndarray:
    """Return a unit vector for each picture. A smaller side than the model's own is faster and coarser."""
    from torchvision.transforms.functional import to_tensor

    if not pictures:
        return np.zeros((0, WIDTH), np.float32)
    pixels = torch.stack([to_tensor(picture.resize((side, side), Image.Resampling.BILINEAR)) for picture in pictures])
    with mixed_precision(device, bfloat16):
        found = vision_tower(SIGLIP, device, bfloat16)(2 * pixels.to(device) - 1, interpolate_pos_encoding=side != SIDE)
    return normalise(found.pooler_output.float().cpu().numpy())


@once
def _tokenizer() -> Any:
    """SigLIP was trained on lower-case text padded to 64 tokens, with no attention mask.

    transformers' wrapper gives the same tokens, but takes ten seconds to load this vocabulary.
    """
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(model_folder(SIGLIP) / "tokenizer.json"))
    tokenizer.enable_truncation(64)
    tokenizer.enable_padding(length=64, pad_id=tokenizer.token_to_id("<pad>"))
    return tokenizer


@once
def _text_tower(device: str) -> Any:
    from transformers import SiglipTextModel

    return pretrained(SiglipTextModel, SIGLIP).to(device).eval()


@once
@torch.no_grad()
def embed_phrases(phrases: tuple[str, ...], device: str) -> np.ndarray:
    """Return a unit vector for each phrase. Each is cached alone, so adding a word to a vocabulary costs one word."""
    keys = {phrase: digest(revision(SIGLIP), phrase) for phrase in phrases}
    with np.load(SHIPPED) as file:
        shipped = dict(zip(file["keys"], file["vectors"], strict=True))
    known = {}
    for phrase, key in keys.items():
        entry = cache.load("phrase", key)
        if entry:
            known[phrase] = entry["vector"]
        elif key in shipped:
            known[phrase] = shipped[key]
    new = [phrase for phrase in keys if phrase not in known]
    for start in progress(range(0, len(new), 8), "embedding phrases, once"):
        batch = new[start : start + 8]
        ids = [item.ids for item in _tokenizer().encode_batch([phrase.lower() for phrase in batch])]
        vectors = normalise(_text_tower(device)(torch.tensor(ids, device=device)).pooler_output.cpu().numpy())
        for phrase, vector in zip(batch, vectors, strict=True):
            cache.store("phrase", keys[phrase], {"vector": vector})
            known[phrase] = vector
    return np.stack([known[phrase] for phrase in phrases])


def normalise(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors to a length of 1."""
    return vectors / np.linalg.norm(vectors.astype(np.float32), axis=-1, keepdims=True)

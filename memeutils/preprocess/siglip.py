"""SigLIP 2, which puts pictures and phrases in one space. It stands in for the web service and for FairFace."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from memeutils import cache as disk
from memeutils.files import digest
from memeutils.hardware import for_inference, mixed_precision
from memeutils.messages import progress
from memeutils.threads import Together, once
from memeutils.weights import SIGLIP, model_folder, pretrained, revision

WIDTH, SIDE = 768, 224


def name_at(side: int) -> str:
    return revision(SIGLIP) + (f" at {side} px" if side != SIDE else "")


@once
def _vision_tower(device: str, half: bool) -> Any:
    from transformers import SiglipVisionModel

    return for_inference(pretrained(SiglipVisionModel, SIGLIP), device, half)


@once
def _embedder(device: str, side: int, half: bool) -> Callable[[torch.Tensor], torch.Tensor]:
    """A GPU takes the crops of all the workers' memes as one batch. On a CPU each worker has its own core."""

    @torch.no_grad()
    def embed(pixels: torch.Tensor) -> torch.Tensor:
        with mixed_precision(device, half):
            return _vision_tower(device, half)(pixels.to(device), interpolate_pos_encoding=side != SIDE).pooler_output

    return embed if device == "cpu" else Together(embed)


def embed_pictures(pictures: Sequence[Image.Image], device: str, side: int = SIDE, half: bool = False) -> np.ndarray:
    """Unit vectors: (pictures, 768). A smaller side than it was trained on is faster and coarser."""
    from torchvision.transforms.functional import to_tensor

    if not pictures:
        return np.zeros((0, WIDTH), np.float32)
    pixels = torch.stack([to_tensor(picture.resize((side, side), Image.Resampling.BILINEAR)) for picture in pictures])
    return _unit(_embedder(device, side, half)(2 * pixels - 1))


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
@torch.no_grad()
def embed_phrases(phrases: tuple[str, ...], device: str) -> np.ndarray:
    """Unit vectors: (phrases, 768). Each is cached alone, so adding a word to a vocabulary costs one word."""
    keys = {phrase: digest(revision(SIGLIP), phrase) for phrase in phrases}
    known = {phrase: entry["vector"] for phrase, key in keys.items() if (entry := disk.load("phrase", key))}
    if new := [phrase for phrase in keys if phrase not in known]:
        from transformers import SiglipTextModel

        tower = pretrained(SiglipTextModel, SIGLIP).to(device).eval()
        for start in progress(range(0, len(new), 8), "embedding phrases, once"):
            batch = new[start : start + 8]
            ids = [item.ids for item in _tokenizer().encode_batch([phrase.lower() for phrase in batch])]
            for phrase, vector in zip(batch, _unit(tower(torch.tensor(ids, device=device)).pooler_output), strict=True):
                disk.store("phrase", keys[phrase], {"vector": vector})
                known[phrase] = vector
    return np.stack([known[phrase] for phrase in phrases])


def _unit(vectors: torch.Tensor) -> np.ndarray:
    return torch.nn.functional.normalize(vectors.float(), dim=-1).cpu().numpy()

"""DisMultiHate with a name for each unit. This is the kit's own addition: the paper ties no unit to any name.

It sees no target labels. A frozen SigLIP 2 says how near a meme's picture and caption are to each name, and both
latents are drawn towards that guess. A text's latent is its nearness to the names, so a name always picks its own unit.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from memeutils.models.base import Batch, Output
from memeutils.models.dismultihate import DisMultiHate
from memeutils.models.encoders import read_text

NAME_TOKENS = 12
WARMTH = 0.1  # turns cosines into logits
SHARPNESS = 2.0  # of the guess, for each standard deviation of nearness


class NamedDisMultiHate(DisMultiHate):
    names: Tensor
    name_mask: Tensor
    usual: Tensor

    def __init__(self, encoder: Any, outputs: int, units: int, *more: Any, anchoring: float) -> None:
        super().__init__(encoder, outputs, units, *more)
        self.anchoring = anchoring
        del self.text_latent
        self.register_buffer("names", torch.zeros(units, NAME_TOKENS, dtype=torch.long))
        self.register_buffer("name_mask", torch.ones(units, NAME_TOKENS, dtype=torch.bool))
        self.register_buffer("usual", torch.ones(2, 2 * units))  # the mean and deviation of `Batch.vectors`

    def survey(self, batches: Iterable[Batch], gold: Tensor) -> None:
        """Some names are near to every picture, so nearness counts only against that name's usual one."""
        nearness = torch.cat([batch.vectors for batch in batches if batch.vectors is not None])
        self.usual.copy_(torch.stack([nearness.mean(dim=0), nearness.std(dim=0, correction=0) + 1e-6]))

    def text_logits(self, s: Tensor) -> Tensor:
        names = read_text(self.encoder, self.names, self.name_mask)[:, 0]  # (D, u)
        # [CLS] states can be so alike that their plain cosines differ only in rounding, so they are centred to predict.
        # Training through such small differences is unsteady, and lowers the validation AUROC.
        centre = 0 if self.training else names.mean(dim=0)
        return F.cosine_similarity((s - centre)[:, None], names - centre, dim=-1) / WARMTH

    def guess(self, nearness: Tensor) -> Tensor:
        """(B, 2 D), the picture's and then the caption's -> a probability for each name, (B, D)."""
        of_picture, of_caption = ((nearness - self.usual[0]) / self.usual[1]).chunk(2, dim=1)
        return (SHARPNESS * (of_picture + of_caption / 2)).softmax(dim=1)

    def forward(self, batch: Batch) -> Output:
        output = super().forward(batch)
        if not self.training:
            return output
        assert batch.vectors is not None
        guess, latents = self.guess(batch.vectors), output.extras
        anchor = F.cross_entropy(latents["s_p"], guess)
        anchor = anchor + F.binary_cross_entropy_with_logits(latents["v_p"], guess) * guess.shape[1]
        return Output(output.logits, output.loss + self.anchoring * anchor, latents)

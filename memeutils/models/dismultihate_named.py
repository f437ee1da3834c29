"""DisMultiHate with a name for each unit. This is the kit's own addition: the paper ties no unit to any name.

It sees no target labels. A frozen SigLIP 2 says how near a meme's picture and caption are to each name, and both
latents are drawn towards that guess. A text's latent is its nearness to the names, so a name always picks its own unit.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from memeutils.core.messages import UserError
from memeutils.core.options import listed, number
from memeutils.models.base import Reads
from memeutils.models.batch import Batch, Labels, Output
from memeutils.models.dismultihate import DisMultiHate
from memeutils.models.encoders import read_text
from memeutils.models.tokens import dismultihate_layout
from memeutils.models.vectors import Vectors
from memeutils.preprocess import Prepared

NAME_TOKENS = 12
TEMPERATURE = 0.1  # turns cosines into logits
SHARPNESS = 2.0  # of the guess, for each standard deviation of nearness


class NameNearness(Vectors):
    """The cosine of each target's name with the picture, and then with the caption."""

    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        self.names = listed(settings.target_names)
        if len(self.names) < 2:
            raise UserError("Named units need two names or more. Give target_names, such as women,immigrants.")
        self.width = 2 * len(self.names)

    def __call__(self, memes: Sequence[Prepared], pictures: Sequence[Prepared]) -> np.ndarray:
        names = self.of_texts([f"a meme about {name}." for name in self.names]).T
        return np.hstack([self.of_pictures(pictures) @ names, self.of_texts([meme.caption for meme in memes]) @ names])


class NamedDisMultiHate(DisMultiHate):
    @dataclass(frozen=True)
    class Config(DisMultiHate.Config):
        target_names: str = "disability,nationality,race,religion,sex"
        anchoring: float = number(0.05, 0)  # the weight of the loss that ties units to names
        units: int = number(6, 2, when=lambda s: False)  # it has one for each name

    reads = Reads(dismultihate_layout, vectors=NameNearness)
    names: Tensor
    name_mask: Tensor
    usual: Tensor

    def __init__(self, encoder: Any, outputs: int, config: Config, region_width: int) -> None:
        units = len(listed(config.target_names))
        super().__init__(encoder, outputs, replace(config, units=units), region_width)
        self.config = config
        del self.text_latent
        self.register_buffer("names", torch.zeros(units, NAME_TOKENS, dtype=torch.long))
        self.register_buffer("name_mask", torch.ones(units, NAME_TOKENS, dtype=torch.bool))
        self.register_buffer("usual", torch.ones(2, 2 * units))  # the mean and deviation of `Batch.vectors`

    def unit_names(self) -> list[str]:
        """They are stored with the model. Other models' units get their names after training."""
        return listed(self.config.target_names)

    def before_training(self, batches: Iterable[Batch], labels: Labels, tokenizer: Any) -> None:
        names = tokenizer(self.unit_names(), padding="max_length", truncation=True, max_length=NAME_TOKENS)
        self.names, self.name_mask = torch.tensor(names["input_ids"]), torch.tensor(names["attention_mask"]).bool()
        # Some names are near to every picture, so nearness counts only against that name's usual one.
        nearness = torch.cat([batch.vectors for batch in batches if batch.vectors is not None])
        self.usual.copy_(torch.stack([nearness.mean(dim=0), nearness.std(dim=0, correction=0) + 1e-6]))

    def text_logits(self, s: Tensor) -> Tensor:
        names = read_text(self.encoder, self.names, self.name_mask)[:, 0]  # (D, u)
        # [CLS] states can be so alike that their plain cosines differ only in rounding, so they are centred to predict.
        # Training through such small differences is unsteady, and lowers the validation AUROC.
        centre = 0 if self.training else names.mean(dim=0)
        return F.cosine_similarity((s - centre)[:, None], names - centre, dim=-1) / TEMPERATURE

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
        return Output(output.logits, output.loss + self.config.anchoring * anchor, latents)

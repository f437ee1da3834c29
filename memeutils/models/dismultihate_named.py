"""DisMultiHate with a name for each unit. This is the kit's own addition: the paper ties no unit to any name.

It sees no target labels. A frozen SigLIP 2 guesses whom a meme is about. The visual latent starts from that guess,
and is held near it. A text's latent is its nearness to the names, so a name picks its own unit.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memeutils.core.options import listed
from memeutils.models.base import Reads
from memeutils.models.batch import Batch, Labels, Output
from memeutils.models.dismultihate import DisMultiHate
from memeutils.models.encoders import read_text, token_mean
from memeutils.models.tokens import dismultihate_layout
from memeutils.settings import Settings

NAME_TOKENS = 12
TEMPERATURE = 0.1  # turns cosines into logits
SHARPNESS = 2.0  # of the guess, for each standard deviation of nearness


class NamedDisMultiHate(DisMultiHate):
    setting_names = (DisMultiHate.setting_names | {"anchoring", "guess_weight"}) - {"units"}  # it has one for each name
    reads = Reads(dismultihate_layout, vectors="name nearness")
    names: Tensor
    name_mask: Tensor
    usual: Tensor

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        units = len(listed(config.target_names))
        super().__init__(encoder, outputs, replace(config, units=units), region_width)
        self.text_latent: Any = nn.Identity()  # the names serve in its place
        self.register_buffer("names", torch.zeros(units, NAME_TOKENS, dtype=torch.long))
        self.register_buffer("name_mask", torch.ones(units, NAME_TOKENS, dtype=torch.bool))
        self.register_buffer("usual", torch.ones(2, 2 * units))  # the mean and deviation of `Batch.vectors`

    @property
    def latent_names(self) -> list[str]:
        """They are stored with the model. Other models' units get their names after training."""
        return listed(self.config.target_names)

    def before_training(self, batches: Iterable[Batch], labels: Labels, tokenizer: Any) -> None:
        super().before_training(batches, labels, tokenizer)
        names = tokenizer(self.latent_names, padding="max_length", truncation=True, max_length=NAME_TOKENS)
        self.names, self.name_mask = torch.tensor(names["input_ids"]), torch.tensor(names["attention_mask"]).bool()
        # Some names are near to every picture, so nearness counts only against that name's usual one.
        nearness = torch.cat([batch.vectors for batch in batches if batch.vectors is not None])
        self.usual.copy_(torch.stack([nearness.mean(dim=0), nearness.std(dim=0, correction=0) + 1e-6]))

    def guess(self, batch: Batch) -> Tensor:
        """A probability for each name, (B, D)."""
        assert batch.vectors is not None
        of_picture, of_caption = ((batch.vectors - self.usual[0]) / self.usual[1]).chunk(2, dim=1)
        return (SHARPNESS * (of_picture + of_caption / 2)).softmax(dim=1)

    def latents(self, C: Tensor, v_att: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The mean of a text's states keeps its meaning through other wordings, which the state of [CLS] does not."""
        with torch.no_grad():  # these cosines are so steep that their gradient would drown the prediction's
            names = token_mean(read_text(self.encoder, self.names, self.name_mask), self.name_mask)  # (D, u)
            text, centre = token_mean(C, batch.token_mask)[:, None], names.mean(dim=0)  # what all share tells nothing
            s_p = F.cosine_similarity(text - centre, names - centre, dim=-1) / TEMPERATURE
        return s_p, self.visual_latent(v_att) + self.config.guess_weight * self.guess(batch).logit(eps=1e-6)

    def forward(self, batch: Batch) -> Output:
        output, guess = super().forward(batch), self.guess(batch)
        anchor = F.binary_cross_entropy_with_logits(output.extras["v_p"], guess) * guess.shape[1]
        return replace(output, loss=output.loss + self.config.anchoring * anchor)

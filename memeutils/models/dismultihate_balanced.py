"""DisMultiHate with one more term in its loss. This is the kit's own addition, and it needs no target labels.

The matching loss asks only that text and picture agree, and the easiest way to agree is one unit for every meme. The
new term asks that each meme be sure of its unit, and that a batch be spread over the units.
"""

from dataclasses import replace

import torch
from torch import Tensor

from memeutils.models.batch import Batch, Output
from memeutils.models.dismultihate import DisMultiHate


def entropy(probabilities: Tensor) -> Tensor:
    return torch.special.entr(probabilities + 1e-9).sum(dim=-1)


def imbalance(logits: Tensor) -> Tensor:
    """(B, D) -> a meme's mean entropy, less twice the batch's. Spreading alone is met by being unsure of every meme."""
    latent = logits.float().softmax(dim=-1)
    return entropy(latent).mean() - 2 * entropy(latent.mean(dim=0))


class BalancedDisMultiHate(DisMultiHate):
    setting_names = DisMultiHate.setting_names | {"balance"}
    default_settings = {"micro_batch": 16}  # the term sees one micro-batch at a time
    small_data = DisMultiHate.small_data | {"mu": 0.01, "latent_rate": 0.03}  # heavier losses drown the prediction's

    def forward(self, batch: Batch) -> Output:
        output = super().forward(batch)
        term = imbalance(output.extras["s_p"]) + imbalance(output.extras["v_p"])
        return replace(output, loss=output.loss + self.config.balance * term)

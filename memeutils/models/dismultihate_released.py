"""DisMultiHate as the authors' code computes it, quirks included. Each quirk is marked.

That code was read in a copy whose origin could not be confirmed, and without its launch script.
"""

from typing import Any

import torch
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

from memeutils.models.base import FINE_TUNED, Model, Reads
from memeutils.models.batch import Batch, Output
from memeutils.models.dismultihate import (
    FEED_FORWARD,
    MATCHING,
    AttendedRegions,
    gumbel_noise,
    matching_loss,
    straight_through,
)
from memeutils.models.encoders import read_text
from memeutils.models.tokens import dismultihate_layout
from memeutils.settings import Settings

LATENT_TOKENS = 32


class ReleasedDisMultiHate(Model):
    setting_names = FINE_TUNED | MATCHING
    reads = Reads(dismultihate_layout, padding=True)
    default_settings = {
        "max_tokens": 96,  # it pads every text to this length, and sums over the padding
        "tag_tokens": 0,
        "new_layer_rate": 2e-5,  # that sum makes it unsteady above the paper's rate
    }

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        super().__init__()
        u, units, dropout = encoder.config.hidden_size, config.units, config.dropout
        self.encoder, self.tau, self.mu = encoder, config.tau, config.mu if config.disentangle else 0.0
        self.project = nn.Sequential(nn.Linear(region_width, u), nn.Dropout(dropout), nn.Linear(u, u))
        self.attend = AttendedRegions(u, config.heads, dropout)
        self.text_latent = nn.Sequential(nn.Linear(u, units), nn.Dropout(dropout), nn.Softmax(dim=-1))
        self.visual_latent = nn.Sequential(nn.Linear(u, units), nn.Dropout(dropout), nn.Softmax(dim=-1))
        self.score = nn.Sequential(  # quirk: two layers, where Eq. 15 has one
            weight_norm(nn.Linear(2 * u, FEED_FORWARD)),
            nn.ReLU(),
            nn.Dropout(dropout),
            weight_norm(nn.Linear(FEED_FORWARD, outputs)),
        )

    def forward(self, batch: Batch) -> Output:
        C = read_text(self.encoder, batch.tokens, batch.token_mask, batch.segments)
        V_tilde, attention = self.attend(C, self.project(batch.regions), batch.region_mask)
        v_att = V_tilde.sum(dim=1)  # quirk: the padding is summed too, so batches are always padded to full length

        # Quirk: the text latent comes from a second pass, over the first 32 tokens and without segments.
        short, mask = batch.tokens[:, :LATENT_TOKENS].clone(), batch.token_mask[:, :LATENT_TOKENS]
        closing = batch.tokens.gather(1, batch.token_mask.sum(dim=1, keepdim=True) - 1)[:, 0]
        short[:, -1] = torch.where(mask[:, -1], closing, short[:, -1])  # a cut text still ends in [SEP]
        s_p = self.text_latent(read_text(self.encoder, short, mask)[:, 0])

        # Quirk: both latents are already probabilities, and both are then used as logits.
        l_s = straight_through(s_p, gumbel_noise(s_p) if self.training else 0.0, self.tau)
        v_p = self.visual_latent(v_att)
        extras = {"text_latent": s_p, "visual_latent": v_p, "attention": attention}
        return Output(self.score(torch.cat([v_att, C[:, 0]], dim=-1)), self.mu * matching_loss(v_p, l_s), extras)

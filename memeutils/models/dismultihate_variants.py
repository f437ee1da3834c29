"""Three variants of DisMultiHate: the authors' released code, and two additions of the kit's own."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from memeutils.core.options import listed
from memeutils.models.base import FINE_TUNED, Batch, Labels, Model, Output, Reads
from memeutils.models.dismultihate import (
    FEED_FORWARD,
    MATCHING,
    AttendedRegions,
    DisMultiHate,
    gumbel_noise,
    matching_loss,
    straight_through,
)
from memeutils.models.encoders import read_text, token_mean
from memeutils.models.tokens import dismultihate_layout
from memeutils.settings import Settings

LATENT_TOKENS = 32  # the released code takes its text latent from this many tokens
NAME_TOKENS = 12  # the most tokens in the name of a latent dimension
TEMPERATURE = 0.1  # it turns a text's cosines with the names into logits
SHARPNESS = 2.0  # the logits of SigLIP's guess, for each standard deviation of similarity


class ReleasedDisMultiHate(Model):
    """DisMultiHate as the authors' code computes it, quirks included. Each quirk is marked.

    That code was read in a copy whose origin could not be confirmed, and without its launch script.
    """

    setting_names = FINE_TUNED | MATCHING
    reads = Reads(dismultihate_layout, padding=True)
    default_settings = {
        "max_tokens": 96,  # it pads every text to this length, and sums over the padding
        "tag_tokens": 0,
        "new_layer_rate": 2e-5,  # that sum makes it unsteady above the paper's learning rate
    }

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        super().__init__()
        u, units, dropout = encoder.config.hidden_size, config.units, config.dropout
        self.encoder = encoder
        self.tau = config.tau
        self.mu = config.mu if config.disentangle else 0.0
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

    def matching_loss(self, v_p: Tensor, l_s: Tensor) -> Tensor:
        return matching_loss(v_p, l_s)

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
        logits = self.score(torch.cat([v_att, C[:, 0]], dim=-1))
        return Output(logits, self.mu * self.matching_loss(v_p, l_s), extras)


def entropy(probabilities: Tensor) -> Tensor:
    return torch.special.entr(probabilities + 1e-9).sum(dim=-1)


def imbalance(logits: Tensor) -> Tensor:
    """Return the mean entropy of a meme's latent, minus twice the entropy of the batch's mean latent.

    The second term alone would be met by a model that is unsure of every meme.
    """
    latent = logits.float().softmax(dim=-1)
    return entropy(latent).mean() - 2 * entropy(latent.mean(dim=0))


class BalancedDisMultiHate(DisMultiHate):
    """DisMultiHate with one more term in its loss, which needs no target labels.

    The matching loss asks only that text and picture agree, and the easiest way to agree is to put every meme into one
    latent dimension. The new term asks that each meme be sure of its dimension, and that a batch be spread over all.
    """

    setting_names = DisMultiHate.setting_names | {"balance"}
    default_settings = {"micro_batch": 16}  # the term sees one micro-batch at a time
    small_data = DisMultiHate.small_data | {"mu": 0.01, "latent_rate": 0.03}  # heavier losses drown the prediction's

    def forward(self, batch: Batch) -> Output:
        output = super().forward(batch)
        term = imbalance(output.extras["s_p"]) + imbalance(output.extras["v_p"])
        return replace(output, loss=output.loss + self.config.balance * term)


class NamedDisMultiHate(DisMultiHate):
    """DisMultiHate with one latent dimension for each of `target_names`. The paper ties no dimension to any name.

    It sees no target labels. A frozen SigLIP 2 guesses whom a meme is about. The visual latent starts from that guess,
    and is held near it. A text's latent is its similarity to the names, so a name picks its own dimension.
    """

    setting_names = (DisMultiHate.setting_names | {"anchoring", "guess_weight"}) - {"units"}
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
        """The names are stored with the model. Other models' latent dimensions are named after training."""
        return listed(self.config.target_names)

    def before_training(self, batches: Iterable[Batch], labels: Labels, tokenizer: Any) -> None:
        super().before_training(batches, labels, tokenizer)
        names = tokenizer(self.latent_names, padding="max_length", truncation=True, max_length=NAME_TOKENS)
        self.names = torch.tensor(names["input_ids"])
        self.name_mask = torch.tensor(names["attention_mask"]).bool()
        # Some names are similar to every picture, so each name's similarity is standardised.
        similarity = torch.cat([batch.vectors for batch in batches if batch.vectors is not None])
        self.usual.copy_(torch.stack([similarity.mean(dim=0), similarity.std(dim=0, correction=0) + 1e-6]))

    def guess(self, batch: Batch) -> Tensor:
        """Return SigLIP's probability for each name, (B, D)."""
        assert batch.vectors is not None
        mean, deviation = self.usual
        of_picture, of_caption = ((batch.vectors - mean) / deviation).chunk(2, dim=1)
        return (SHARPNESS * (of_picture + of_caption / 2)).softmax(dim=1)

    def latents(self, C: Tensor, v_att: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The mean of a text's states keeps its meaning through other wordings, which the state of [CLS] does not."""
        with torch.no_grad():  # these cosines are so steep that their gradient would drown the prediction's
            names = token_mean(read_text(self.encoder, self.names, self.name_mask), self.name_mask)  # (D, u)
            text = token_mean(C, batch.token_mask)[:, None]
            centre = names.mean(dim=0)  # what all names share tells nothing
            s_p = F.cosine_similarity(text - centre, names - centre, dim=-1) / TEMPERATURE
        return s_p, self.visual_latent(v_att) + self.config.guess_weight * self.guess(batch).logit(eps=1e-6)

    def forward(self, batch: Batch) -> Output:
        output = super().forward(batch)
        guess = self.guess(batch)
        anchor = F.binary_cross_entropy_with_logits(output.extras["v_p"], guess) * guess.shape[1]
        return replace(output, loss=output.loss + self.config.anchoring * anchor)

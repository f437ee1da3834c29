"""DisMultiHate (Lee et al. 2021) as written, with its printed equations corrected. `docs/models.md` lists how.

The names of the tensors are the paper's. Shapes: B memes, M tokens, N regions, width u, D latent dimensions.
The paper hopes that each latent dimension comes to stand for one target of hate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memeutils.core.messages import UserError
from memeutils.models.base import FINE_TUNED, Batch, Labels, Model, Output, Reads, initialise_at_class_priors
from memeutils.models.encoders import quieten_tags, read_text, token_mean
from memeutils.models.tokens import dismultihate_layout
from memeutils.settings import Settings

FEED_FORWARD = 512
REGION_GAIN = 0.2  # at this scale, standardised regions vary about as much as the state of [CLS]
MATCHING = {"disentangle", "mu", "tau", "units", "heads", "dropout"}  # the settings that every form of it reads


def gumbel_noise(like: Tensor) -> Tensor:
    """Eq. 3 and 4: noise from the Gumbel distribution, in the shape of a tensor."""
    return -torch.log(-torch.log(torch.rand_like(like).clamp(1e-10, 1 - 1e-7)))


def straight_through(logits: Tensor, noise: Tensor | float, tau: float) -> Tensor:
    """Eq. 5 to 7: a one-hot sample going forward, and the gradient of the soft sample going back."""
    z = torch.softmax((logits + noise) / tau, dim=-1)
    one_hot = F.one_hot(z.argmax(dim=-1), z.shape[-1]).to(z.dtype)
    return one_hot + (z - z.detach())


def matching_loss(v_p: Tensor, l_s: Tensor) -> Tensor:
    """Eq. 14, negated and with v_p squashed by a sigmoid: summed over dimensions, averaged over memes."""
    return -(l_s * F.logsigmoid(v_p) + (1 - l_s) * F.logsigmoid(-v_p)).sum(dim=-1).mean()


class AttendedRegions(nn.Module):
    """Eq. 8 to 11: every token looks at the regions."""

    def __init__(self, u: int, heads: int, dropout: float) -> None:
        super().__init__()
        if u % heads:
            raise UserError(f"heads must divide the encoder's width, {u}. Try 8.")
        self.attention = nn.MultiheadAttention(u, heads, dropout=dropout)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(u), nn.Linear(u, FEED_FORWARD), nn.ReLU(), nn.Dropout(dropout), nn.Linear(FEED_FORWARD, u)
        )

    def forward(self, C: Tensor, V: Tensor, region_mask: Tensor) -> tuple[Tensor, Tensor]:
        # The tokens and the regions come before the memes, since with batch_first torch is much slower in bfloat16.
        C, V = C.transpose(0, 1).contiguous(), V.transpose(0, 1).contiguous()
        F_tilde, weights = self.attention(C, V, V, key_padding_mask=~region_mask)
        F_tilde = F_tilde.transpose(0, 1)  # (B, M, u), and the weights are (B, M, N)
        return F_tilde + self.feed_forward(F_tilde), weights


class DisMultiHate(Model):
    """The model of Lee et al. 2021. To try another matching loss, make a subclass that overrides `matching_loss`.

    >>> class Squared(memeutils.DisMultiHate):
    ...     def matching_loss(self, v_p, l_s):
    ...         return (v_p.sigmoid() - l_s).square().sum(dim=1).mean()
    >>> memeutils.add_system("squared", Squared, epochs=1)
    >>> memeutils.train("squared", demo, mu=0.5).experiment.name
    'squared@mu=0.5'
    """

    setting_names = FINE_TUNED | MATCHING | {"latent_rate", "region_rate", "plain_start", "quiet_tags"}
    reads = Reads(dismultihate_layout)
    small_data: dict[str, Any] = {"plain_start": True, "quiet_tags": 1, "new_layer_rate": 1e-3, "region_rate": 2e-5}

    def __init__(self, encoder: Any, outputs: int, config: Settings, region_width: int) -> None:
        super().__init__()
        u = encoder.config.hidden_size
        self.encoder = encoder
        self.config = config
        self.tau = config.tau
        self.mu = config.mu if config.disentangle else 0.0
        self.project = nn.Sequential(nn.Linear(region_width, u), nn.Dropout(config.dropout))
        self.attend = AttendedRegions(u, config.heads, config.dropout)
        self.text_latent = nn.Linear(u, config.units)
        self.visual_latent = nn.Linear(u, config.units)
        self.score = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(2 * u, outputs))

    @torch.no_grad()
    def before_training(self, batches: Iterable[Batch], labels: Labels, tokenizer: Any) -> None:
        """Initialise for a few hundred memes, which give too few updates to remove the noise of random layers."""
        if getattr(self.encoder.config, "type_vocab_size", 1) > 1:
            tables = self.encoder.embeddings
            quieten_tags(
                tables.word_embeddings, tables.token_type_embeddings, tokenizer.sep_token_id, self.config.quiet_tags
            )
        if self.config.plain_start:
            # A random matrix all but loses some directions of its input. An orthogonal one keeps them all.
            attention = self.attend.attention
            nn.init.orthogonal_(self.project.get_parameter("0.weight"))
            nn.init.orthogonal_(attention.in_proj_weight.chunk(3)[2])  # the part that makes the values
            nn.init.orthogonal_(attention.out_proj.weight)
            attention.out_proj.weight *= REGION_GAIN
            self.attend.feed_forward.get_parameter("4.weight").zero_()  # its last layer
            initialise_at_class_priors(self.score[-1], labels)

    def learning_rates(self) -> dict[str, list[nn.Module]]:
        return {"region_rate": [self.project, self.attend], "latent_rate": [self.text_latent, self.visual_latent]}

    def latents(self, C: Tensor, v_att: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Eq. 2 and 13: the logits of the text's latent and of the picture's, each (B, D)."""
        return self.text_latent(C[:, 0]), self.visual_latent(v_att)

    def matching_loss(self, v_p: Tensor, l_s: Tensor) -> Tensor:
        """Eq. 14: one number from the picture's latent logits and the text's one-hot sample, both (B, D)."""
        return matching_loss(v_p, l_s)

    def forward(self, batch: Batch) -> Output:
        C = read_text(self.encoder, batch.tokens, batch.token_mask, batch.segments)  # Eq. 1: (B, M, u)
        V_tilde, attention = self.attend(C, self.project(batch.regions), batch.region_mask)  # Eq. 8 to 11
        v_att = token_mean(V_tilde, batch.token_mask)  # Eq. 12, as the average that the prose asks for: (B, u)
        logits = self.score(torch.cat([C[:, 0], v_att], dim=-1))  # Eq. 15, before its sigmoid. s is the state of [CLS]

        s_p, v_p = self.latents(C, v_att, batch)  # each (B, D)
        l_s = straight_through(s_p, gumbel_noise(s_p) if self.training else 0.0, self.tau)  # Eq. 3 to 7
        extras = {"text_latent": s_p.softmax(dim=-1), "visual_latent": v_p.sigmoid(), "attention": attention}
        extras |= {"s_p": s_p, "v_p": v_p}
        loss = self.mu * self.matching_loss(v_p, l_s)  # Eq. 16; the training loop adds Eq. 17
        return Output(logits, loss, extras)

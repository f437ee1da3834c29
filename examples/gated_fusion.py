"""A model with settings of its own: a gate decides how much to trust the text, and how much the picture.

memeutils train --system examples/gated_fusion.py:GatedFusion -p gate_width 64
"""

from typing import Any

import torch
from torch import Tensor, nn

from memeutils import Batch


class GatedFusion(nn.Module):
    """Shapes: B memes and T tokens."""

    # The kit gives the text encoder, the number of logits and the width of the picture's vectors.
    # Every further argument that has a default is a setting, which `-p` and `--grid` can change.
    def __init__(
        self,
        encoder: Any,
        outputs: int,
        region_width: int,
        width: int = 128,
        gate_width: int = 32,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.project_text = nn.Linear(encoder.config.hidden_size, width)
        self.project_picture = nn.Linear(region_width, width)
        self.gate = nn.Sequential(nn.Linear(2 * width, gate_width), nn.ReLU(), nn.Linear(gate_width, width))
        self.classify = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, outputs))

    def forward(self, batch: Batch) -> Tensor:
        # The tokens are the caption's, followed by tags that describe the picture.
        states = self.encoder(batch.tokens, attention_mask=batch.token_mask).last_hidden_state  # (B, T, hidden size)
        text = self.project_text(states[:, 0]).tanh()  # from the state of [CLS]: (B, width)

        # The first anchor is the vector of the whole picture, with its text removed.
        picture = self.project_picture(batch.anchors[:, 0]).tanh()  # (B, width)

        # Each feature has its own gate, which is 1 for the text alone and 0 for the picture alone.
        gate = self.gate(torch.cat([text, picture], dim=1)).sigmoid()  # (B, width)
        return self.classify(gate * text + (1 - gate) * picture)  # logits, (B, outputs). The kit adds the loss.

"""What the baselines that are built on BERT's own layers share."""

from typing import Any

import torch
from torch import Tensor

# What the challenge's winner gave these baselines, which DisMultiHate's authors reran without stating their settings.
WITH_ENTITIES = {"use_demographics": False, "join_entities": True}


def geometry(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Corners, width, height and area, as shares of the image: (B, N, 7)."""
    corners = boxes / sizes.repeat(1, 2)[:, None]
    sides = corners[..., 2:] - corners[..., :2]
    return torch.cat([corners, sides, sides.prod(dim=-1, keepdim=True)], dim=-1)


def pass_through_untrained_pooler(encoder: Any) -> None:
    """MiniLM's pooler was never trained: its bias is still zero, and its small random weights all but mute [CLS]."""
    pooler = getattr(encoder, "pooler", None)
    if pooler is not None and not pooler.dense.bias.any():
        torch.nn.init.eye_(pooler.dense.weight)

"""What goes into every model and what comes out."""

from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

REGION_WIDTH = 2048


@dataclass(frozen=True)
class Batch:
    """B memes with at most T tokens, N regions and A anchors. Padding is on the right, and masks are true where real.

    An anchor is a box that a token can be linked to: first the whole image, then the patches, then the people.
    """

    tokens: Tensor  # (B, T)
    segments: Tensor  # (B, T)
    token_mask: Tensor  # (B, T)
    links: Tensor  # (B, T): each token's anchor
    regions: Tensor  # (B, N, 2048)
    boxes: Tensor  # (B, N, 4)
    region_mask: Tensor  # (B, N)
    anchors: Tensor  # (B, A, 2048)
    anchor_boxes: Tensor  # (B, A, 4)
    anchor_mask: Tensor  # (B, A)
    sizes: Tensor  # (B, 2): the width and height that the boxes are measured in
    pixels: tuple[Tensor, ...] = ()  # if asked for: one (3, height, width) RGB picture for each meme, unpadded
    vectors: Tensor | None = None  # if asked for: (B, width), from a frozen network that saw the whole meme

    def to(self, device: str) -> "Batch":
        moved: dict[str, Any] = {name: x.to(device) for name, x in vars(self).items() if isinstance(x, Tensor)}
        return replace(self, pixels=tuple(picture.to(device) for picture in self.pixels), **moved)


@dataclass(frozen=True)
class Output:
    logits: Tensor  # (B, outputs); while training it may be (samples, B, outputs), and the loss is their mean
    loss: Tensor | float = 0.0  # added to the prediction loss
    extras: dict[str, Tensor] = field(default_factory=dict)

"""What goes into every model, what comes out, and what that is scored against."""

from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Batch:
    """B memes with at most T tokens, N regions and A anchors. Padding is on the right, and masks are true where real.

    An anchor is a box that a token can be linked to: first the whole image, then the patches, then the people.

    >>> network = memeutils.load_model(memeutils.train("dismultihate", demo, epochs=1).model_folder)
    >>> batch = network.batcher(network.batcher.examples(list(memeutils.prepare(demo).values())[:3]))
    >>> batch.regions.shape
    torch.Size([3, 5, 768])
    """

    tokens: Tensor  # (B, T)
    segments: Tensor  # (B, T)
    token_mask: Tensor  # (B, T)
    links: Tensor  # (B, T): each token's anchor
    regions: Tensor  # (B, N, region width)
    boxes: Tensor  # (B, N, 4)
    region_mask: Tensor  # (B, N)
    anchors: Tensor  # (B, A, region width)
    anchor_boxes: Tensor  # (B, A, 4)
    anchor_mask: Tensor  # (B, A)
    sizes: Tensor  # (B, 2): the width and height that the boxes are measured in
    pixels: tuple[Tensor, ...] = ()  # if asked for: one (3, height, width) RGB picture for each meme, unpadded
    vectors: Tensor | None = None  # if asked for: (B, vector width), from a frozen network that saw the whole meme

    def to(self, device: str) -> "Batch":
        moved: dict[str, Any] = {name: x.to(device) for name, x in vars(self).items() if isinstance(x, Tensor)}
        return replace(self, pixels=tuple(picture.to(device) for picture in self.pixels), **moved)


@dataclass(frozen=True)
class Output:
    """A model's answer. Extras whose names end in `_latent` are stored with the run.

    >>> logits = torch.tensor([[2.0], [-1.0]])
    >>> memeutils.Output(logits, loss=0.1 * logits.square().mean()).loss
    tensor(0.2500)
    """

    logits: Tensor  # (B, outputs); while training it may be (samples, B, outputs), and the loss is their mean
    loss: Tensor | float = 0.0  # added to the prediction loss
    extras: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Labels:
    gold: Tensor  # (B, outputs), zeros and ones
    first: Tensor  # (B,): the index of each meme's first class
    softmax: bool = False
    weight: Tensor | None = None  # (outputs,): of each class's positives

    def of(self, rows: list[int], device: str) -> "Labels":
        weight = None if self.weight is None else self.weight.to(device)
        return Labels(self.gold[rows].to(device), self.first[rows].to(device), self.softmax, weight)


def prediction_loss(logits: Tensor, gold: Tensor, first: Tensor, softmax: bool, weight: Tensor | None = None) -> Tensor:
    """Mean binary cross-entropy (DisMultiHate's Eq. 17), or VL-BERT+'s cross-entropy on the first label alone."""
    if softmax:
        return F.cross_entropy(logits.flatten(0, -2), first.expand(logits.shape[:-1]).flatten())
    return F.binary_cross_entropy_with_logits(logits, gold.expand_as(logits), pos_weight=weight)

"""What every model shares: the `Batch` that goes in, the `Output` that comes out, and the class `Model`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memeutils.models.checkpoints.published import Published
from memeutils.models.tokens import Layout, dismultihate_layout
from memeutils.settings import Augmentation, FineTuning, Learning, Loop, Settings, names_in

# The settings that a model reads, by how it learns. Each model adds those of its own architecture.
FITTED = names_in(Augmentation, Learning)
GRADIENT_DESCENT = FITTED | names_in(Loop)
FINE_TUNED = GRADIENT_DESCENT | names_in(FineTuning)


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
        moved: dict[str, Any] = {
            name: value.to(device) for name, value in vars(self).items() if isinstance(value, Tensor)
        }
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
    """The gold labels of B memes, and how the loss is to treat them."""

    gold: Tensor  # (B, outputs), zeros and ones
    first: Tensor  # (B,): the index of each meme's first class
    softmax: bool = False  # whether the loss is one softmax on that class, or a sigmoid for each
    weight: Tensor | None = None  # (outputs,): the weight of each class's positive memes

    def of(self, rows: list[int], device: str) -> "Labels":
        """Return the labels of these rows, on this device."""
        weight = None if self.weight is None else self.weight.to(device)
        return Labels(self.gold[rows].to(device), self.first[rows].to(device), self.softmax, weight)


def prediction_loss(logits: Tensor, gold: Tensor, first: Tensor, softmax: bool, weight: Tensor | None = None) -> Tensor:
    """Return the mean binary cross-entropy (DisMultiHate's Eq. 17), or VL-BERT+'s cross-entropy on the first label."""
    if softmax:
        return F.cross_entropy(logits.flatten(0, -2), first.expand(logits.shape[:-1]).flatten())
    return F.binary_cross_entropy_with_logits(logits, gold.expand_as(logits), pos_weight=weight)


@torch.no_grad()
def initialise_at_class_priors(layer: Any, labels: Labels) -> None:
    """Make a last layer give every meme the same score. Random weights would have to be unlearnt first."""
    layer.weight.zero_()
    layer.bias.copy_(labels.gold.mean(dim=0).logit(eps=0.01))
    if labels.weight is not None:
        layer.bias += labels.weight.log()


@dataclass(frozen=True)
class Reads:
    """Which fields of a `Batch` a model looks at, as its attribute `reads`. The kit computes no others.

    By default these are the tokens and the regions. With `vectors="embeddings"`, `Batch.vectors` joins the frozen
    embeddings of the picture, the caption and the tags. The settings say which of the last two are used.

    >>> only_embeddings = memeutils.Reads(text=None, regions=False, vectors="embeddings")
    >>> only_embeddings.regions, memeutils.DisMultiHate.reads.regions
    (False, True)
    """

    text: Layout | None = dismultihate_layout  # how the caption and the tags become tokens
    regions: bool = True
    vectors: str = ""  # the kind of `Batch.vectors` that it asks for, from `training/vectors.py`
    segments: bool = True
    padding: bool = False  # whether its score depends on the padding, so that every text is padded to `max_tokens`
    jointly: bool = False  # whether the regions pass through the encoder's layers, with the text
    needs_regions: bool = False  # whether it cannot run without them

    def sees(self, settings: Settings) -> bool:
        """Tell whether the model is shown the regions under these settings."""
        return self.regions and settings.use_regions


class Model(nn.Module):
    """A module from a `Batch` to an `Output`, built as `Class(encoder, outputs)`.

    Everything but `forward` has a default.
    Its constructor also gets whichever of `config`, `region_width`, `vector_width` and `training_memes` it names.

    >>> class Glance(memeutils.Model):
    ...     default_settings = {"epochs": 2}
    ...     def __init__(self, encoder, outputs, region_width):
    ...         super().__init__()
    ...         self.classify = torch.nn.Linear(region_width, outputs)
    ...     def forward(self, batch):
    ...         return memeutils.Output(self.classify(batch.anchors[:, 0]))
    >>> memeutils.add_system("glance", Glance)
    >>> len(memeutils.train("glance", demo).record["curves"])
    2
    """

    reads = Reads()
    setting_names = FINE_TUNED  # the settings that decide its result, beside those that follow from `reads`
    encoder_types: tuple[str, ...] = ()  # the only values of the encoder's `model_type` that it can be built on, if any
    default_settings: Mapping[str, Any] = {}  # they replace the profile's
    small_data: Mapping[str, Any] = {}  # so do these, except under `paper` or with a published checkpoint
    published: Published | None = None  # the checkpoint that it can start from
    starts_from = ""  # what it starts from without a checkpoint, if not the whole encoder. {} is the encoder's name
    code_version = "1"  # raise it when a change makes finished runs stale

    @classmethod
    def learns(cls) -> bool:
        return cls.setting_names >= FITTED

    @classmethod
    def uses_gradients(cls) -> bool:
        return cls.setting_names >= GRADIENT_DESCENT

    @classmethod
    def fine_tunes(cls) -> bool:
        return cls.setting_names >= FINE_TUNED

    def learning_rates(self) -> dict[str, list[nn.Module]]:
        """Return the parts that have a learning rate of their own, under the name of its setting.

        Otherwise the encoder learns at `learning_rate`, and all other parts at `new_layer_rate`.
        """
        return {}

    def before_training(self, batches: Iterable[Batch], labels: Labels, tokenizer: Any) -> None:
        """Look at the training memes once, on the CPU. Whatever is kept in buffers is saved with the model."""

    def training_loss(self, output: Output, labels: Labels) -> Tensor:
        """Return the prediction loss, as a mean over the batch. The training loop adds `output.loss` to it."""
        return prediction_loss(output.logits, labels.gold, labels.first, labels.softmax, labels.weight)

    def training_passes(self, batch: Batch, labels: Labels) -> Iterator[tuple[Tensor | float, Tensor | float]]:
        """Yield the prediction loss and the extra loss of each pass. The loop runs `backward` after each."""
        output = self(batch)
        yield self.training_loss(output, labels), output.loss

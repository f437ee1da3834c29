"""What a model declares. Everything but `forward` has a default."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from memeutils.core.groups import Regions, TopLayers
from memeutils.models.batch import Batch, Labels, Output, prediction_loss
from memeutils.models.checkpoints import Published
from memeutils.models.tokens import Layout, dismultihate_layout
from memeutils.models.vectors import Vectors


@dataclass(frozen=True)
class Reads:
    """Which fields of a `Batch` a model looks at."""

    text: Layout | None = dismultihate_layout  # how the caption and the tags become tokens
    regions: bool = True
    vectors: type[Vectors] | None = None
    segments: bool = True
    padding: bool = False  # its score depends on the padding, so every text is padded to `max_tokens`
    jointly: bool = False  # the regions pass through the encoder's layers, with the text
    needs_regions: bool = False  # it cannot run without them

    def sees(self, settings: Regions) -> bool:
        return self.regions and settings.use_regions


class Model(nn.Module):
    """A module from a `Batch` to an `Output`, built as `Class(encoder, outputs)`.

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
    Config: Any = TopLayers  # the settings that it reads: a group of `core/groups.py`, extended by its own
    also_reads: frozenset[str] = frozenset()  # settings outside its `Config` that decide its result too
    encoder_types: tuple[str, ...] = ()  # the only values of the encoder's `model_type` that it can be built on, if any
    default_settings: Mapping[str, Any] = {}  # they replace the profile's
    small_data: Mapping[str, Any] = {}  # so do these, except under `paper` or with a published checkpoint
    published: Published | None = None
    starts_from = ""  # without a checkpoint, if not from the encoder as a whole. {} is the encoder
    code_version = "1"  # raise it when a change makes finished runs stale

    def learning_rates(self) -> dict[str, list[nn.Module]]:
        """Parts with a rate of their own, by its setting. Else the encoder has `learning_rate`, and the rest
        `new_layer_rate`."""
        return {}

    def before_training(self, batches: Iterable[Batch], labels: Labels, tokenizer: Any) -> None:
        """A look at the training memes, on the CPU. What it keeps in buffers is saved with the model."""

    def training_loss(self, output: Output, labels: Labels) -> Tensor:
        """A mean over the batch. `output.loss` is added to it."""
        return prediction_loss(output.logits, labels.gold, labels.first, labels.softmax, labels.weight)

    def training_passes(self, batch: Batch, labels: Labels) -> Iterator[tuple[Tensor | float, Tensor | float]]:
        """The prediction loss and the extra loss of each pass over a batch. The loop runs `backward` after each."""
        output = self(batch)
        yield self.training_loss(output, labels), output.loss

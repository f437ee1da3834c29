"""What a model declares. Everything but `forward` has a default."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from memeutils.models.batch import Batch, Labels, Output, prediction_loss
from memeutils.models.checkpoints import Published
from memeutils.models.tokens import Layout, dismultihate_layout
from memeutils.settings import Augmentation, FineTuning, Learning, Loop, Settings, names_in

# The settings that a model reads, by how it learns. It adds those of its architecture.
FITTED = names_in(Augmentation, Learning)
GRADIENT_DESCENT = FITTED | names_in(Loop)
FINE_TUNED = GRADIENT_DESCENT | names_in(FineTuning)


@dataclass(frozen=True)
class Reads:
    """Which fields of a `Batch` a model looks at."""

    text: Layout | None = dismultihate_layout  # how the caption and the tags become tokens
    regions: bool = True
    vectors: str = ""  # the kind of `Batch.vectors` that it asks for, from `training/vectors.py`
    segments: bool = True
    padding: bool = False  # its score depends on the padding, so every text is padded to `max_tokens`
    jointly: bool = False  # the regions pass through the encoder's layers, with the text
    needs_regions: bool = False  # it cannot run without them

    def sees(self, settings: Settings) -> bool:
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
    setting_names = FINE_TUNED  # the settings that decide its result, beside those that follow from `reads`
    encoder_types: tuple[str, ...] = ()  # the only values of the encoder's `model_type` that it can be built on, if any
    default_settings: Mapping[str, Any] = {}  # they replace the profile's
    small_data: Mapping[str, Any] = {}  # so do these, except under `paper` or with a published checkpoint
    published: Published | None = None
    starts_from = ""  # without a checkpoint, if not from the encoder as a whole. {} is the encoder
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

"""MultiOFF's own three baselines (Suryawanshi et al. 2020): a small text network beside a frozen picture vector.

As in their code, each branch ends in a sigmoid, and a last unit reads those two numbers.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence

from memeutils.models.base import GRADIENT_DESCENT, Model, Reads
from memeutils.models.batch import Batch, Output
from memeutils.models.checkpoints import Published, glove
from memeutils.models.checkpoints.glove import WORD_WIDTH
from memeutils.models.tokens import caption_layout

UNITS, FILTERS, WINDOW = 32, 128, 5


def narrowed(table: Tensor) -> Tensor:
    """GloVe as it is. A wider table stands in for it by its first 50 principal components."""
    if table.shape[1] <= WORD_WIDTH:
        return table
    centred = table - table.mean(dim=0)
    components = centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -WORD_WIDTH:]
    return 0.7 * components / components.std()


class StackedLstm(Model):
    """Two LSTMs."""

    setting_names = GRADIENT_DESCENT
    reads = Reads(caption_layout, vectors="vgg16")
    default_settings = {"max_tokens": 256, "weigh_classes": True, "epochs": 20, "batch_size": 32, "micro_batch": 32}
    default_settings |= {"new_layer_rate": 1e-3, "schedule": "constant", "warmup_steps": 0, "tag_tokens": 0}
    published = Published(
        "GloVe",
        glove,
        ("glove.6B.50d.txt",),
        "glove.6B.zip at nlp.stanford.edu/projects/glove",
        tokenizer=glove.tokenizer,
        knows_regions=False,
    )
    starts_from = "50 principal components of the word table of {}"
    rounds_of_filters, both_ways = 0, False

    def __init__(self, encoder: Any, outputs: int, region_width: int, vector_width: int) -> None:
        super().__init__()
        self.words = nn.Embedding.from_pretrained(narrowed(encoder.get_input_embeddings().weight.detach()))
        widths = [self.words.embedding_dim] + [FILTERS] * self.rounds_of_filters
        self.filters = nn.ModuleList(nn.Conv1d(width, FILTERS, WINDOW, padding="same") for width in widths[:-1])
        both_ways, picture_width = self.both_ways, vector_width or region_width
        self.lstm = nn.LSTM(widths[-1], UNITS, 1 if both_ways else 2, batch_first=True, bidirectional=both_ways)
        self.text, self.picture = nn.Linear(UNITS * (1 + both_ways), outputs), nn.Linear(picture_width, outputs)
        self.join = nn.Linear(2 * outputs, outputs)
        with torch.no_grad():  # a random last unit may start by ignoring a branch, and is slow to learn otherwise
            self.join.weight.copy_(2 * torch.eye(outputs).repeat(1, 2))
            self.join.bias.fill_(-2)

    def read(self, batch: Batch) -> Tensor:
        """The original pads to 1,000 words and reads the padding too. Here a caption ends where its words do."""
        x, real = self.words(batch.tokens).transpose(1, 2), batch.token_mask[:, None]
        for convolution in self.filters:
            x = F.max_pool1d(torch.relu(convolution(x * real)) * real, WINDOW, ceil_mode=True)
            real = real[..., ::WINDOW]
        packed = pack_padded_sequence(x.transpose(1, 2).float(), real.sum(dim=(1, 2)).cpu(), True, enforce_sorted=False)
        with torch.autocast(x.device.type, enabled=False):
            last = self.lstm(packed)[1][0]
        return torch.cat(list(last), dim=1) if self.lstm.bidirectional else last[-1]

    def forward(self, batch: Batch) -> Output:
        picture = batch.anchors[:, 0] if batch.vectors is None else batch.vectors
        picture = F.normalize(picture, dim=1) * 10  # one scale for VGG16 and its stand-in
        return Output(self.join(torch.cat([self.text(self.read(batch)), self.picture(picture)], dim=1).sigmoid()))


class BiLstm(StackedLstm):
    """One LSTM each way."""

    both_ways = True


class CnnText(StackedLstm):
    """Three rounds of filters, then two LSTMs."""

    rounds_of_filters = 3

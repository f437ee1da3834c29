"""MultiOFF's own three baselines (Suryawanshi et al. 2020): a small text network beside a frozen picture vector.

As in their code, each branch ends in a sigmoid, and a last unit reads those two numbers.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence

from memeutils.models.base import GRADIENT_DESCENT, Batch, Model, Output, Reads
from memeutils.models.checkpoints.glove import WORD_WIDTH, GloveLoader, glove_tokenizer
from memeutils.models.checkpoints.published import Published
from memeutils.models.tokens import caption_layout

LSTM_WIDTH = 32
FILTERS = 128
WINDOW = 5  # of each convolution, and of the pooling after it


def narrowed(table: Tensor) -> Tensor:
    """Return GloVe's table as it is, or the first 50 principal components of a wider table that stands in for it."""
    if table.shape[1] <= WORD_WIDTH:
        return table
    centred = table - table.mean(dim=0)
    components = centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -WORD_WIDTH:]
    return 0.7 * components / components.std()


class StackedLstm(Model):
    """The caption is read by two LSTMs, one on top of the other."""

    setting_names = GRADIENT_DESCENT
    reads = Reads(caption_layout, vectors="vgg16")
    default_settings = {"max_tokens": 256, "weigh_classes": True, "epochs": 20, "batch_size": 32, "micro_batch": 32}
    default_settings |= {"new_layer_rate": 1e-3, "schedule": "constant", "warmup_steps": 0, "tag_tokens": 0}
    published = Published(
        "GloVe",
        GloveLoader(),
        ("glove.6B.50d.txt",),
        "glove.6B.zip at nlp.stanford.edu/projects/glove",
        tokenizer=glove_tokenizer,
        knows_regions=False,
    )
    starts_from = "50 principal components of the word table of {}"
    convolutions = 0
    bidirectional = False

    def __init__(self, encoder: Any, outputs: int, region_width: int, vector_width: int) -> None:
        super().__init__()
        self.words = nn.Embedding.from_pretrained(narrowed(encoder.get_input_embeddings().weight.detach()))
        widths = [self.words.embedding_dim] + [FILTERS] * self.convolutions
        self.filters = nn.ModuleList(nn.Conv1d(width, FILTERS, WINDOW, padding="same") for width in widths[:-1])
        layers, directions = (1, 2) if self.bidirectional else (2, 1)
        self.lstm = nn.LSTM(widths[-1], LSTM_WIDTH, layers, batch_first=True, bidirectional=self.bidirectional)
        self.text = nn.Linear(LSTM_WIDTH * directions, outputs)
        self.picture = nn.Linear(vector_width or region_width, outputs)
        self.join = nn.Linear(2 * outputs, outputs)
        with torch.no_grad():  # a random last unit may start by ignoring a branch, and is slow to learn otherwise
            self.join.weight.copy_(2 * torch.eye(outputs).repeat(1, 2))
            self.join.bias.fill_(-2)

    def read(self, batch: Batch) -> Tensor:
        """The original pads to 1,000 words and reads the padding too. Here a caption ends where its words do."""
        states = self.words(batch.tokens).transpose(1, 2)  # (B, width, T)
        real = batch.token_mask[:, None]
        for convolution in self.filters:
            states = F.max_pool1d(torch.relu(convolution(states * real)) * real, WINDOW, ceil_mode=True)
            real = real[..., ::WINDOW]
        lengths = real.sum(dim=(1, 2)).cpu()
        packed = pack_padded_sequence(states.transpose(1, 2).float(), lengths, batch_first=True, enforce_sorted=False)
        with torch.autocast(states.device.type, enabled=False):
            _, (last, _) = self.lstm(packed)
        return torch.cat(list(last), dim=1) if self.lstm.bidirectional else last[-1]

    def forward(self, batch: Batch) -> Output:
        picture = batch.anchors[:, 0] if batch.vectors is None else batch.vectors
        picture = F.normalize(picture, dim=1) * 10  # one scale for VGG16 and its stand-in
        branches = torch.cat([self.text(self.read(batch)), self.picture(picture)], dim=1)
        return Output(self.join(branches.sigmoid()))


class BiLstm(StackedLstm):
    """The caption is read by one LSTM in each direction."""

    bidirectional = True


class CnnText(StackedLstm):
    """The caption is read by three convolutions, and then by two LSTMs."""

    convolutions = 3

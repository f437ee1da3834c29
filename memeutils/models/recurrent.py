"""MultiOFF's own three baselines (Suryawanshi et al. 2020): a small text network beside a frozen picture vector.

As in their code, each branch ends in a sigmoid, and a last unit reads those two numbers.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence

from memeutils.models.base import Batch, Output

WORD_WIDTH, UNITS, FILTERS, WINDOW = 50, 32, 128, 5


def narrowed(table: Tensor) -> Tensor:
    """GloVe as it is. A wider table stands in for it by its first 50 principal components."""
    if table.shape[1] <= WORD_WIDTH:
        return table
    centred = table - table.mean(dim=0)
    components = centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -WORD_WIDTH:]
    return 0.7 * components / components.std()


class TextAndPicture(nn.Module):
    """`stacked`: two LSTMs. `bidirectional`: one each way. `convolutional`: three rounds of filters, then two LSTMs."""

    def __init__(self, encoder: Any, outputs: int, kind: str, picture_width: int) -> None:
        super().__init__()
        self.words = nn.Embedding.from_pretrained(narrowed(encoder.get_input_embeddings().weight.detach()))
        widths = [self.words.embedding_dim] + [FILTERS] * (3 if kind == "convolutional" else 0)
        self.filters = nn.ModuleList(nn.Conv1d(width, FILTERS, WINDOW, padding="same") for width in widths[:-1])
        both_ways = kind == "bidirectional"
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

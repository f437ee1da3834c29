"""Hate-CLIPper (Kumar and Nandakumar 2022): project two frozen embeddings, multiply them, and add an MLP.

memeutils train --system examples/hate_clipper.py:HateClipper

SigLIP 2 stands in for CLIP, and the sizes and the training are not the paper's. Say so beside its scores.
"""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from memeutils import Batch, Model, Reads, UserError


class HateClipper(Model):
    """This is the form that multiplies feature by feature, which the paper calls align-fusion."""

    # It reads no tokens and no regions, so the pictures need not be cleaned or tagged, which saves most of the time.
    # `batch.vectors` then holds the embedding of the picture as it is, followed by that of the caption.
    reads = Reads(text=None, regions=False, vectors="embeddings")
    # Tags would be a third embedding. An epoch takes little time, so it gets more of them.
    default_settings = {"use_entities": False, "use_demographics": False, "epochs": 20, "new_layer_rate": 1e-3}

    # `encoder` is the kit's text encoder, which this model leaves unused. `config` holds the kit's settings.
    def __init__(
        self, encoder: Any, outputs: int, config: Any, vector_width: int, width: int = 256, dropout: float = 0.2
    ) -> None:
        super().__init__()
        if config.use_entities or config.use_demographics or not config.use_caption:
            raise UserError("HateClipper reads a picture and a caption. Leave the caption on, and the tags off.")
        self.project_picture = nn.Sequential(nn.Linear(vector_width // 2, width), nn.Dropout(dropout))
        self.project_caption = nn.Sequential(nn.Linear(vector_width // 2, width), nn.Dropout(dropout))
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, outputs))
        self.width = width

    def forward(self, batch: Batch) -> Tensor:
        assert batch.vectors is not None  # `reads` asked for them
        picture, caption = batch.vectors.chunk(2, dim=1)
        picture = F.normalize(self.project_picture(picture), dim=1)  # (memes, width), of length 1
        caption = F.normalize(self.project_caption(caption), dim=1)
        # The products of two unit vectors are about 1 / width. Scaled to about 1, they are learnt in fewer steps.
        return self.mlp(picture * caption * self.width)

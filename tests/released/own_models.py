"""Models of a user's own, in each form that the manual shows. Stored models hold this file's hash, so never edit it."""

import torch
from torch import nn

from memeutils import Model, Output


class Product(nn.Module):
    """It does not ask for `region_width`, so it gets a detector's regions."""

    def __init__(self, encoder, outputs):
        super().__init__()
        self.words = encoder.get_input_embeddings()
        self.picture, self.classify = nn.Linear(2048, 4), nn.Linear(4, outputs)

    def forward(self, batch):
        return Output(self.classify(self.words(batch.tokens[:, 1]) * self.picture(batch.anchors[:, 0])))


class Net(nn.Module):
    def __init__(self, encoder, outputs, region_width):
        super().__init__()
        self.encoder = encoder
        self.classify = nn.Linear(encoder.config.hidden_size + region_width, outputs)

    def forward(self, batch):
        text = self.encoder(batch.tokens, attention_mask=batch.token_mask).last_hidden_state[:, 0]
        return self.classify(torch.cat([text, batch.anchors[:, 0]], dim=1))


class Glance(Model):
    default_settings = {"new_layer_rate": 1e-2}

    def __init__(self, encoder, outputs, region_width):
        super().__init__()
        self.classify = nn.Linear(region_width, outputs)

    def forward(self, batch):
        return Output(self.classify(batch.anchors[:, 0]))

"""A trained DisMultiHate, opened up: the latent of a typed query, and where its attention goes."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from memeutils.core.weights import at_hand, pretrained
from memeutils.models import caption_layout, tokenize
from memeutils.models.dismultihate_named import NamedDisMultiHate
from memeutils.models.encoders import text_inputs
from memeutils.preprocess import Prepared
from memeutils.training.batches import Example
from memeutils.training.network import Network


class Attention(NamedTuple):
    words: list[str]
    word_weights: np.ndarray  # how much [CLS] attends to each, in the encoder's last layer
    region_weights: np.ndarray  # how much the tokens attend to each region, on average


def query_latents(network: Network, queries: Sequence[str]) -> dict[str, np.ndarray]:
    """The text latent of each query, read alone. It does not depend on the picture, so a blank one serves."""
    settings, blank = replace(network.settings, use_caption=True), np.zeros(network.inputs.vector_width, np.float32)
    layouts = [caption_layout(Prepared.of_caption(Path(), query), settings) for query in queries]
    examples = [Example(tokenize(layout, network.tokenizer, settings), None, blank) for layout in layouts]
    return dict(zip(queries, _for_queries(network).outputs(examples)[1]["text_latent"], strict=True))


def _for_queries(network: Network) -> Network:
    """Named units compare a query with their names. Fine-tuning wears away which words mean the same, so for that
    the encoder is taken as it was before."""
    if not (isinstance(network.model, NamedDisMultiHate) and at_hand(network.settings.encoder)):
        return network
    untuned = _pretrained_encoder(network.settings.encoder, network.device)
    return replace(network, model=deepcopy(network.model, {id(network.encoder): untuned}))  # with that swapped in


@cache
def _pretrained_encoder(name: str, device: str) -> Any:
    from transformers import AutoModel

    return pretrained(AutoModel, name).to(device)


@torch.no_grad()
def attention(network: Network, meme: Prepared) -> Attention:
    batch = network.batcher(network.batcher.examples([meme])).to(network.device)
    real, encoder = batch.token_mask[0], network.model.get_submodule("encoder")
    regions = network.model(batch).extras["attention"][0][real].mean(dim=0)
    inputs = text_inputs(encoder, batch.tokens, batch.segments)
    last = encoder(**inputs, attention_mask=batch.token_mask, output_attentions=True).attentions[-1]
    words = network.tokenizer.convert_ids_to_tokens(batch.tokens[0][real].tolist())
    return Attention(words, last[0, :, 0].mean(dim=0)[real].cpu().numpy(), regions.cpu().numpy())

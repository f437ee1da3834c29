"""Regions from any vision model that transformers loads. One pass gives a grid of tokens, and a box pools its own."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from memeutils.core.backend import Backend
from memeutils.core.boxes import as_boxes, rescale
from memeutils.core.devices import for_inference, mixed_precision
from memeutils.core.gpu_batches import batched
from memeutils.core.messages import UserError, some
from memeutils.core.threads import once
from memeutils.core.weights import model_folder, pretrained, revision
from memeutils.preprocess.regions import THEIRS, Detections

GRIDS = (1, 2, 3)  # the regions: the whole picture, its quarters and its ninths
SMALLEST = 32  # pixels, which give most models one token or more


class PictureEncoder:
    def __init__(self, name: str, device: str, half: bool = False, side: int = 0) -> None:
        """A smaller `side` than the model's own is faster and coarser."""
        self.name, self.device, self.half, self.side = name, device, half, side and max(side, SMALLEST)
        self.revision = revision(name) + f" at {self.side} px" * bool(side)
        self.backend = Backend("encoder", f"{self.revision}, pooled over a grid", THEIRS, width_of(name))

    def __call__(self, picture: Image.Image) -> Detections:
        cells = [(x / n, y / n, (x + 1) / n, (y + 1) / n) for n in GRIDS for y in range(n) for x in range(n)]
        return Detections(rescale(cells, (1, 1), picture.size), [""] * len(cells), self.pooling(picture))

    @torch.no_grad()
    def pooling(self, picture: Image.Image) -> Callable[[np.ndarray], np.ndarray]:
        """The one pass. It returns a function from (n, 4) boxes of the picture to (n, width) vectors."""
        network, processor = vision_tower(self.name, self.device, self.half), _processor(self.name)
        size = (self.side or _side(processor),) * 2
        square = picture.resize(size, Image.Resampling.BILINEAR)  # a crop would lose the edges
        inputs = processor(square, do_resize=False, do_center_crop=False, return_tensors="pt").to(self.device)
        states = _last_states(self.name, self.device, self.half, self.side)(inputs)
        states = states.flatten(1).T if states.ndim == 3 else states  # a convolutional network's are (width, h, w)
        side = math.isqrt(len(states))

        @torch.no_grad()
        def vectors(boxes: np.ndarray) -> np.ndarray:
            inside = _inside(rescale(boxes, picture.size, (side, side)), side).to(self.device)
            with mixed_precision(self.device, self.half):
                return _pooled(network, states, inside).float().cpu().numpy()

        return vectors


def _inside(boxes: Sequence[Any] | np.ndarray, side: int) -> Tensor:
    """For each box, in units of tokens, the tokens that it covers: (boxes, side * side). It has at least one."""
    corners = torch.from_numpy(as_boxes(boxes))
    first = corners[:, :2].round().clamp(0, side - 1)
    last, places = torch.maximum(corners[:, 2:].round() - 1, first), torch.arange(side)
    columns, rows = ((first[..., None] <= places) & (places <= last[..., None])).unbind(dim=1)
    return (rows[:, :, None] & columns[:, None, :]).flatten(1)


def _pooled(network: Any, states: Tensor, inside: Tensor) -> Tensor:
    """SigLIP's own pooling head, shown only the box. Other models give the box's mean, or their class token for all."""
    tokens = states[-inside.shape[1] :]
    if hasattr(getattr(network, "head", None), "probe"):
        head = network.head
        found = head.attention(head.probe[0].expand(len(inside), -1), tokens, tokens, attn_mask=~inside)[0]
        return found + head.mlp(head.layernorm(found))
    means = (inside / inside.sum(dim=1, keepdim=True)) @ tokens.float()
    return torch.where(inside.all(dim=1, keepdim=True), states[0], means) if len(states) > len(tokens) else means


def width_of(name: str) -> int:
    config = vision_config(name)
    return getattr(config, "hidden_size", None) or config.hidden_sizes[-1]


@once
def vision_config(name: str) -> Any:
    from transformers import AutoConfig

    if not (model_folder(name) / "preprocessor_config.json").exists():
        raise UserError(f"{name} is no vision model: it has no preprocessor_config.json. Set another picture_encoder.")
    config = pretrained(AutoConfig, name)
    return getattr(config, "vision_config", config)


@once
def vision_tower(name: str, device: str, half: bool) -> Any:
    from transformers import AutoModel

    network, report = pretrained(AutoModel, name, config=vision_config(name), output_loading_info=True)
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise UserError(f"The weights of {name} lack {some(missing)}. Set another picture_encoder.")
    return for_inference(network, device, half)


@once
def _last_states(name: str, device: str, half: bool, side: int) -> Callable[[Any], Tensor]:
    any_size = {"interpolate_pos_encoding": True} if side else {}

    def of_all(pictures: list[Any]) -> list[Tensor]:
        inputs = {key: torch.cat([picture[key] for picture in pictures]) for key in pictures[0]}
        with mixed_precision(device, half):
            return list(vision_tower(name, device, half)(**inputs, **any_size).last_hidden_state)

    return batched(of_all, device)


@once
def _processor(name: str) -> Any:
    from transformers import AutoImageProcessor

    return AutoImageProcessor.from_pretrained(model_folder(name))


def _side(processor: Any) -> int:
    """What it was trained on. A model that takes any size gets 256 pixels."""
    size = processor.crop_size if processor.do_center_crop else processor.size
    return (size and (size.get("height") or size.get("shortest_edge"))) or 256

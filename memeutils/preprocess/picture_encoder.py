"""Frozen networks that turn a picture into vectors: any vision model that transformers loads, and VGG16."""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from memeutils.core.assets import find_asset
from memeutils.core.backend import Backend
from memeutils.core.boxes import rescale
from memeutils.core.devices import for_inference, mixed_precision
from memeutils.core.files import file_revision
from memeutils.core.messages import UserError, is_exhaustion, notice, some
from memeutils.core.threads import loaded_once, once
from memeutils.core.weights import SIGLIP, VGG16, load_whole, model_folder, pretrained, read_checkpoint, revision
from memeutils.preprocess.regions import PAPERS_DETECTOR, Detections, imagenet_tensor

GRIDS = (1, 2, 3)  # the regions: the whole picture, its quarters and its ninths
SMALLEST = 32  # pixels, which give most models one token or more


class PictureEncoder:
    """One pass of a vision model gives a grid of tokens, and a box's vector pools the tokens that it covers."""

    def __init__(self, name: str, device: str, bfloat16: bool = False, side: int = 0) -> None:
        """A smaller `side` than the model's own is faster and coarser."""
        if side and hasattr(vision_config(name), "window_size"):  # Swin's position biases fit only whole windows
            notice(f"{name} works only at its own size, so picture_size does not apply to it.")
            side = 0
        self.name, self.device, self.bfloat16 = name, device, bfloat16
        self.side = max(side, SMALLEST) if side else 0
        self.revision = f"{revision(name)} at {self.side} px" if side else revision(name)
        self.backend = Backend("encoder", f"{self.revision}, pooled over a grid", PAPERS_DETECTOR, width_of(name))
        if name != SIGLIP:
            _check_usable(name, device, bfloat16, self.side)

    def __call__(self, picture: Image.Image) -> Detections:
        cells = []
        for count in GRIDS:
            for y, x in np.ndindex(count, count):
                cells.append((x / count, y / count, (x + 1) / count, (y + 1) / count))
        return Detections(rescale(cells, (1, 1), picture.size), [""] * len(cells), self.pooling(picture))

    @torch.no_grad()
    def pooling(self, picture: Image.Image) -> Callable[[np.ndarray], np.ndarray]:
        """Run the model once, and return a function from (n, 4) boxes of the picture to (n, width) vectors."""
        network = vision_tower(self.name, self.device, self.bfloat16)
        states = _last_states(picture, self.name, self.device, self.bfloat16, self.side)
        side = math.isqrt(len(states))

        @torch.no_grad()
        def vectors(boxes: np.ndarray) -> np.ndarray:
            inside = _tokens_inside(rescale(boxes, picture.size, (side, side)), side).to(self.device)
            with mixed_precision(self.device, self.bfloat16):
                return _pooled(network, states, inside).float().cpu().numpy()

        return vectors


def _tokens_inside(boxes: np.ndarray, side: int) -> Tensor:
    """Mark the tokens that each box covers, at least one. Boxes are in tokens, and the result is (boxes, side**2)."""
    corners = torch.from_numpy(boxes)
    first = corners[:, :2].round().clamp(0, side - 1)
    last = torch.maximum(corners[:, 2:].round() - 1, first)
    positions = torch.arange(side)
    columns, rows = ((first[..., None] <= positions) & (positions <= last[..., None])).unbind(dim=1)
    return (rows[:, :, None] & columns[:, None, :]).flatten(1)


def _pooled(network: Any, states: Tensor, inside: Tensor) -> Tensor:
    """Pool each box's tokens, with SigLIP's own pooling head if the model has one, and else by their mean."""
    tokens = states[-inside.shape[1] :]
    if hasattr(getattr(network, "head", None), "probe"):
        head = network.head
        found = head.attention(head.probe[0].expand(len(inside), -1), tokens, tokens, attn_mask=~inside)[0]
        return found + head.mlp(head.layernorm(found))
    means = (inside / inside.sum(dim=1, keepdim=True)) @ tokens.float()
    if len(states) > len(tokens):  # the model has a class token, which stands for the whole picture
        return torch.where(inside.all(dim=1, keepdim=True), states[0], means)
    return means


def width_of(name: str) -> int:
    config = vision_config(name)
    width = getattr(config, "hidden_size", None) or getattr(config, "hidden_sizes", [0])[-1]
    if not width:
        raise UserError(f"The configuration of {name} gives no hidden size. Set another picture_encoder.")
    return width


@once
def vision_config(name: str) -> Any:
    from transformers import AutoConfig

    if not (model_folder(name) / "preprocessor_config.json").exists():
        raise UserError(f"{name} is no vision model: it has no preprocessor_config.json. Set another picture_encoder.")
    config = pretrained(AutoConfig, name)
    config = getattr(config, "vision_config", config)
    if config.model_type == "vit_mae":
        config.mask_ratio = 0.0  # it would hide three patches in four, as in its pre-training
    return config


@once
def vision_tower(name: str, device: str, bfloat16: bool) -> Any:
    from transformers import AutoModel

    network, report = pretrained(AutoModel, name, config=vision_config(name), output_loading_info=True)
    missing = sorted(key for key in report["missing_keys"] if "pooler" not in key)
    if missing:
        raise UserError(f"The weights of {name} lack {some(missing)}. Set another picture_encoder.")
    return for_inference(network.float(), device, bfloat16)


@torch.no_grad()
def _last_states(picture: Image.Image, name: str, device: str, bfloat16: bool, side: int) -> Tensor:
    """Return the last layer as (tokens, width): any class tokens, and then a square grid, row by row."""
    config, processor = vision_config(name), _processor(name)
    length = side or _own_side(processor)
    options: dict[str, Any] = {"do_resize": False, "do_center_crop": False}  # a crop would lose the edges
    extra: dict[str, Any] = {"interpolate_pos_encoding": True} if side else {}
    if hasattr(processor, "max_num_patches"):  # SigLIP 2's NaFlex pads a picture's patches to this number
        across = length // processor.patch_size
        length = across * processor.patch_size
        options["max_num_patches"] = across**2
    if config.model_type == "vit_mae":  # it sorts its patches by this noise, which is otherwise random
        extra["noise"] = torch.arange((length // config.patch_size) ** 2, device=device)[None]
    square = picture.resize((length, length), Image.Resampling.BILINEAR)
    inputs = processor(square, **options, return_tensors="pt").to(device)
    with mixed_precision(device, bfloat16):
        states = vision_tower(name, device, bfloat16)(**inputs, **extra).last_hidden_state[0]
    return states.flatten(1).T if states.ndim == 3 else states  # a convolutional network's are (width, h, w)


@once
def _check_usable(name: str, device: str, bfloat16: bool, side: int) -> None:
    """Try a model on one picture, so that its faults show before any work and are not blamed on the memes."""
    picture = Image.radial_gradient("L").convert("RGB")
    fix = "Set picture_size to 0, or set another picture_encoder." if side else "Set another picture_encoder."
    try:
        with torch.random.fork_rng(devices=[]):  # the trial must not change what a seed gives afterwards
            first, second = (_last_states(picture, name, device, bfloat16, side).float() for _ in range(2))
    except Exception as error:  # every architecture fails in its own way
        if isinstance(error, UserError) or is_exhaustion(error):
            raise
        raise UserError(
            f"{name} cannot encode a picture ({type(error).__name__}: {str(error)[:200]}). {fix}"
        ) from error
    if first.ndim != 2 or first.shape[1] != width_of(name) or not first.isfinite().all():
        raise UserError(f"{name} gives no grid of finite vectors that are {width_of(name)} wide. {fix}")
    if not torch.allclose(first, second, rtol=0.02, atol=0.02):
        raise UserError(f"{name} gives different vectors each time for the same picture. Set another picture_encoder.")


@once
def _processor(name: str) -> Any:
    from transformers import AutoImageProcessor

    return AutoImageProcessor.from_pretrained(model_folder(name))


def _own_side(processor: Any) -> int:
    """Return the side that the model was trained on. A model that takes any size gets 256 pixels."""
    if hasattr(processor, "max_num_patches"):
        return math.isqrt(processor.max_num_patches) * processor.patch_size
    size = processor.crop_size if processor.do_center_crop else processor.size
    return (size and (size.get("height") or size.get("shortest_edge"))) or 256


# VGG16, which MultiOFF's own baselines use.

VGG16_FILE = "vgg16-397923af.pth"


def find_vgg16(assets: str) -> Path | None:
    """Return the file of VGG16's weights, from the assets folder or else from the hub, or None if it cannot be had."""
    path = find_asset(assets, VGG16_FILE) or _vgg16_from_the_hub()
    if path is None:
        notice(f"VGG16 cannot be had, so the detector's vector stands in. To use it, put {VGG16_FILE} under --assets.")
    return path


@cache  # a download that failed is not tried again
def _vgg16_from_the_hub() -> Path | None:
    """Return timm's copy of torchvision's weights, which has the same key names."""
    try:
        return model_folder(VGG16) / "model.safetensors"
    except UserError:
        return None


class Vgg16:
    """This network averages VGG16's last feature map over the picture."""

    def __init__(self, path: Path, device: str) -> None:
        self.path, self.device = path, device
        self.backend = Backend("vgg16", f"VGG16 ({file_revision(path)})", width=512)

    @loaded_once
    def network(self) -> Any:
        from torchvision.models import vgg

        network = torch.nn.ModuleDict({"features": vgg.make_layers(vgg.cfgs["D"])})
        heads = ("classifier.", "pre_logits.", "head.")
        tensors = {key: value for key, value in read_checkpoint(self.path).items() if not key.startswith(heads)}
        load_whole(network, tensors, self.path)
        return network["features"].to(self.device).eval()

    @torch.no_grad()
    def __call__(self, picture: Image.Image) -> np.ndarray:
        pixels = imagenet_tensor(picture.resize((224, 224), Image.Resampling.BILINEAR))
        return self.network(pixels[None].to(self.device)).mean(dim=(0, 2, 3)).cpu().numpy()

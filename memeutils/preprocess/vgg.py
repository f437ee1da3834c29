"""VGG16's convolutions, averaged over the picture: the eyes of MultiOFF's own baselines."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from memeutils.core.backend import Backend
from memeutils.core.files import file_revision
from memeutils.core.messages import UserError, notice
from memeutils.core.threads import loaded_once
from memeutils.core.weights import VGG16, load_whole, model_folder, read_checkpoint
from memeutils.preprocess.regions import imagenet_tensor

FILE = "vgg16-397923af.pth"


@cache
def from_the_hub() -> Path | None:
    """timm's copy of torchvision's weights, under the same key names."""
    try:
        return model_folder(VGG16) / "model.safetensors"
    except UserError:
        notice(f"VGG16 cannot be had, so the detector's vector stands in. To use it, put {FILE} under --assets.")
        return None


class Vgg16:
    def __init__(self, path: Path, device: str) -> None:
        self.path, self.device = path, device
        self.backend = Backend("vgg16", f"VGG16 ({file_revision(path)})", width=512)

    @loaded_once
    def network(self) -> Any:
        from torchvision.models import vgg

        network = torch.nn.ModuleDict({"features": vgg.make_layers(vgg.cfgs["D"])})
        heads = ("classifier.", "pre_logits.", "head.")
        load_whole(network, {k: v for k, v in read_checkpoint(self.path).items() if not k.startswith(heads)}, self.path)
        return network["features"].to(self.device).eval()

    @torch.no_grad()
    def __call__(self, picture: Image.Image) -> np.ndarray:
        pixels = imagenet_tensor(picture.resize((224, 224), Image.Resampling.BILINEAR))
        return self.network(pixels[None].to(self.device)).mean(dim=(0, 2, 3)).cpu().numpy()

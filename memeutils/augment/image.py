"""Image effects with imgaug. The paper names the four; their strengths are ours, since the authors give none."""

from pathlib import Path

import numpy as np
from PIL import Image

from memeutils.core.cache import cache_dir
from memeutils.core.files import atomic, digest
from memeutils.data.duplicates import signature
from memeutils.preprocess import Prepared

VERSION = 1


def add_effects(picture: Image.Image, seed: int) -> Image.Image:
    """Blur, noise, hue and saturation. Nothing moves, so every box stays right."""
    from imgaug import augmenters

    effects = [
        augmenters.GaussianBlur(sigma=(0.5, 2.0), seed=seed),
        augmenters.AdditiveGaussianNoise(scale=(3, 13), seed=seed + 1),
        augmenters.AddToHue((-20, 20), seed=seed + 2),
        augmenters.MultiplySaturation((0.6, 1.4), seed=seed + 3),
    ]
    return Image.fromarray(augmenters.Sequential(effects, seed=seed)(image=np.array(picture)))


def altered_picture(prepared: Prepared, seed: int) -> Path:
    """A file in the cache with the meme's cleaned picture under effects."""
    path = cache_dir() / "augmented" / f"{digest(VERSION, prepared.key, seed)}.png"
    if not signature(path):  # absent or damaged
        with atomic(path) as partial:
            add_effects(prepared.cleaned(), seed).save(partial, compress_level=1)
    return path

"""Pictures as people save them."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from memeutils.core.images import open_image


@pytest.mark.parametrize("mode", ["L", "P", "CMYK", "I;16", "1", "animated", "WEBP"])
def test_every_kind_of_picture_opens_as_it_looks(mode, tmp_path):
    picture, path = Image.new("RGB", (40, 30), "white"), tmp_path / "wrong extension.jpg"
    picture.paste("black", (0, 0, 20, 30))
    if mode == "animated":
        picture.save(path, "GIF", save_all=True, append_images=[Image.new("RGB", (40, 30), "red")])
    elif mode == "I;16":
        Image.fromarray(np.asarray(picture.convert("L")).astype(np.uint16) * 257).save(path, "PNG")
    else:
        picture.save(path, "WEBP", lossless=True) if mode == "WEBP" else picture.convert(mode).save(path, "TIFF")
    assert np.array_equal(open_image(path), picture)


@pytest.mark.parametrize("ink", ["black", "white"])
def test_text_on_a_clear_ground_stays_legible(ink, tmp_path):
    picture = Image.new("RGBA", (80, 30))
    ImageDraw.Draw(picture).text((5, 5), "HELLO", fill=ink, font_size=20)
    picture.save(tmp_path / "clear.png")
    assert np.ptp(open_image(tmp_path / "clear.png")) > 250

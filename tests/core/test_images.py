"""Opening pictures as people really have them: phone photos, animations and odd colour modes."""

import numpy as np
import pytest
from helpers import noise_picture
from PIL import Image

import memeutils
from memeutils.core.files import file_digest
from memeutils.core.images import image_digest, open_image, resize_between


@pytest.mark.parametrize(
    ("size", "expected"), [((1700, 400), (850, 200)), ((70, 100), (140, 200)), ((500, 300), (500, 300))]
)
def test_resizing(size, expected):
    assert resize_between(Image.new("RGB", size), 140, 850).size == expected


def test_odd_pictures_open_as_a_viewer_shows_them(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("CMYK", (30, 20)).save(tmp_path / "turned.png", "JPEG", exif=exif)
    Image.new("RGBA", (5, 5), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    Image.fromarray(np.full((5, 5), 128 * 257, np.uint16)).save(tmp_path / "deep.png")
    assert open_image(tmp_path / "turned.png").size == (20, 30)
    assert [open_image(tmp_path / name).getpixel((0, 0)) for name in ("clear.png", "deep.png")] == [
        (255,) * 3,
        (128,) * 3,
    ]


def test_phone_photos_are_listed_and_opened(tmp_path):
    for number in range(30):
        suffix = ("HEIC", "heif", "jpg")[number % 3]
        noise_picture(tmp_path / ("hateful" if number % 2 else "not_hateful") / f"{number}.{suffix}", number)
    data = memeutils.load_dataset("", tmp_path)
    assert (len(data.memes), data.left_out) == (30, ())


def test_a_phone_photo_is_turned_upright_once_and_a_damaged_one_is_named(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = Image.open(noise_picture(tmp_path / "noise.png", 0, (400, 120)))
    picture.rotate(90, expand=True).save(tmp_path / "a.heic", exif=exif.tobytes())
    assert open_image(tmp_path / "a.heic").size == (400, 120)
    (tmp_path / "cut.heic").write_bytes((tmp_path / "a.heic").read_bytes()[:-300])
    with pytest.raises(memeutils.UserError, match="cut.heic is damaged"):
        open_image(tmp_path / "cut.heic")


@pytest.mark.parametrize("suffix", ["gif", "webp", "png"])
@pytest.mark.parametrize(("durations", "shown"), [([100, 200, 3000], 2), ([100, 100, 100], 1), ([900, 200, 100], 1)])
def test_an_animation_is_the_frame_that_shows_longest_and_never_a_blank_one(durations, shown, suffix, tmp_path):
    frames = [Image.new("RGB", (40, 16), "white") for _ in range(3)]
    frames[1].paste("black", (0, 0, 8, 8))
    frames[2].paste("black", (20, 0, 28, 8))
    path = tmp_path / f"animated.{suffix}"
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=durations, lossless=True)
    assert np.array_equal(open_image(path), frames[shown])
    assert image_digest(path) != file_digest(path)  # what the cache holds of its first frame is not served

"""Generated pictures of harmless printed words."""

import random

from PIL import Image, ImageDraw, ImageFont

WORDS = ["walrus", "kettle", "harbour", "pencil", "window", "turnip", "ladder", "meadow", "button", "saddle"]


def sentence(seed, words=4):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def page(size, lines, font_size=24):
    """A white picture with each text at its place."""
    picture = Image.new("RGB", size, "white")
    for place, text in lines.items():
        ImageDraw.Draw(picture).text(place, text, "black", ImageFont.load_default(font_size))
    return picture

"""The demo set: 99 harmless memes, built like Facebook's so that the label needs both picture and caption.

A meme is *teasing* when a rude caption stands on a cat, a coffee or a rocket. Each comes with two benign
confounders: the same picture under a kind caption, and the same caption on a picture of nothing to tease.
A few captions are negated, as in "far from lovely". That is too rare to learn, so every model has errors to study.
"""

import random
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import matplotlib
import skimage.data
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from memeutils.core.boxes import Box, Size
from memeutils.core.cache import cache_dir
from memeutils.core.files import atomic
from memeutils.data.dataset import Dataset, Meme
from memeutils.data.duplicates import signature

VERSION = 2
SEED = 7
CLASSES = ("benign", "teasing")
TARGETS = ("none", "cat", "coffee", "rocket")
PHOTOGRAPHS = {"cat": "chelsea", "coffee": "coffee", "rocket": "rocket"}
NOTHING = ("grass", "gravel", "brick", "hubble_deep_field", "coins")
FACE = "a drawn face"
FAMILIES = {"train": 19, "val": 5, "test": 9}  # three memes in each
OPENINGS = ("look at this", "well well", "here it is", "monday again", "good grief", "just saying", "behold")
RUDE = ("useless", "boring", "awful", "pathetic", "hopeless", "terrible")
KIND = ("lovely", "wonderful", "splendid", "charming", "delightful", "perfect")
REMARKS = ("so {} today", "{} as always", "simply {}", "truly {}")
NEGATIONS = ("not {} at all", "never {}", "far from {}", "hardly {}")
NEGATED = ("train09", "test01", "test05")  # the families whose captions have one


class Draft(NamedTuple):
    """A meme whose caption is not yet written on its picture."""

    name: str
    picture: Image.Image
    opening: str
    ending: str
    subjects: tuple[str, ...]  # what it is about, whether it teases or praises
    teases: bool


def demo_dataset(targets: bool = False) -> Dataset:
    """Return the demo set with binary labels, or with its targets. It is drawn into the cache on first use."""
    folder = cache_dir() / "demo" / f"{VERSION}-{SEED}"
    release = f"generated, version {VERSION}: its scores are no result"

    def labelled(draft: Draft) -> Meme:
        meme = _meme(draft, folder)
        if targets:
            return replace(meme, labels=draft.subjects if draft.teases else ("none",))
        return replace(meme, labels=("teasing" if draft.teases else "benign",), targets=draft.subjects)

    splits = {split: tuple(map(labelled, drafts)) for split, drafts in _drafts().items()}
    if targets:
        return Dataset("demo-targets", splits, TARGETS, False, release, folder, generated=True)
    return Dataset("demo", splits, CLASSES, True, release, folder, generated=True)


@cache
def _drafts() -> dict[str, list[Draft]]:
    rng = random.Random(SEED)
    return {
        split: [draft for index in range(count) for draft in _family(f"{split}{index:02}", index, rng)]
        for split, count in FAMILIES.items()
    }


def _family(name: str, index: int, rng: random.Random) -> list[Draft]:
    """Draft a teasing meme and its two confounders. Every fourth has two targets, and every fifth shows a face."""
    subjects = tuple(TARGETS[1 + (index + step) % 3] for step in range(2 if index % 4 == 3 else 1))
    opening = rng.choice(OPENINGS)
    negated = name in NEGATED
    remark = rng.choice(NEGATIONS if negated else REMARKS)
    rude = remark.format((KIND if negated else RUDE)[index % len(RUDE)])
    kind = remark.format((RUDE if negated else KIND)[index % len(KIND)])
    pictured = _picture([PHOTOGRAPHS[subject] for subject in subjects], rng)
    empty = _picture(rng.sample(NOTHING, len(subjects)), rng)
    # Nobody is teased: the face appears only under a kind caption.
    has_face = index % 5 == 4
    praised = _picture([PHOTOGRAPHS[subjects[0]], FACE], rng) if has_face else pictured
    return [
        Draft(f"{name}a", pictured, opening, rude, subjects, teases=True),
        Draft(f"{name}b", praised, opening, kind, subjects[:1] if has_face else subjects, teases=False),
        Draft(f"{name}c", empty, opening, rude, (), teases=False),
    ]


def _picture(names: list[str], rng: random.Random) -> Image.Image:
    size = (288, 224) if len(names) == 1 else (256, 176)
    return collage([[view(name, size, rng)] for name in names], gutter=rng.choice([0, 4]))[0]


def _meme(draft: Draft, folder: Path) -> Meme:
    path = folder / f"{draft.name}.png"
    if not signature(path):  # absent or damaged
        picture = draft.picture.copy()
        whole = (0, 0, *picture.size)
        write(picture, draft.opening, whole, top=True, size=16)
        write(picture, draft.ending, whole, top=False, size=16)
        with atomic(path) as partial:
            picture.save(partial)
    return Meme(draft.name, path, f"{draft.opening} {draft.ending}")


# Drawing harmless memes from the public-domain and CC0 photographs that scikit-image ships.


@cache
def photograph(name: str) -> Image.Image:
    return _drawn_face() if name == FACE else Image.fromarray(getattr(skimage.data, name)()).convert("RGB")


def _drawn_face() -> Image.Image:
    """It is just enough for a face detector, so that no real person gets a tag for race or gender."""
    picture = Image.new("RGB", (512, 560), "#7fa6c9")
    draw = ImageDraw.Draw(picture)
    draw.ellipse((116, 240, 396, 700), "#33475b")  # shoulders
    draw.rectangle((234, 190, 278, 256), "#c08f6c")  # neck
    draw.ellipse((187, 20, 325, 170), "#3b2a20")  # hair
    draw.ellipse((198, 47, 314, 210), "#d9a886")
    for x in (230, 282):  # the eyes, each with its socket and brow
        draw.ellipse((x - 18, 102, x + 18, 129), "#c39273")
        draw.ellipse((x - 12, 111, x + 12, 123), "#eee6e0")
        draw.ellipse((x - 6, 110, x + 6, 123), "#2b1d15")
        draw.arc((x - 16, 96, x + 16, 117), 210, 330, "#3b2a20", 5)
    draw.polygon([(256, 121), (245, 153), (267, 153)], "#cb9a79")  # nose
    draw.ellipse((245, 148, 267, 157), "#a06f55")
    draw.chord((232, 155, 280, 187), 10, 170, "#8f4540")  # mouth
    draw.chord((238, 167, 274, 179), 0, 180, "#f2eae4")
    return picture.filter(ImageFilter.GaussianBlur(2))


def view(name: str, size: Size, rng: random.Random, closest: float = 0.72) -> Image.Image:
    """Crop a photograph at random, and perhaps mirror it."""
    photo = photograph(name)
    zoom = min(photo.width / size[0], photo.height / size[1]) * rng.uniform(closest, 1)
    width, height = size[0] * zoom, size[1] * zoom
    left = (photo.width - width) * rng.uniform(0.2, 0.8)
    top = (photo.height - height) * rng.uniform(0.1, 0.6)
    if name in (FACE, "astronaut"):  # keep the face whole
        top = 0
    crop = photo.resize(size, Image.Resampling.LANCZOS, box=(left, top, left + width, top + height))
    return ImageOps.mirror(crop) if rng.random() < 0.5 else crop


def collage(
    rows: Sequence[Sequence[Image.Image]], gutter: int = 0, colour: str = "white"
) -> tuple[Image.Image, list[Box]]:
    """Set panels in rows, and return the picture with the panels' boxes."""
    width = sum(panel.width + gutter for panel in rows[0]) - gutter
    height = sum(row[0].height + gutter for row in rows) - gutter
    picture = Image.new("RGB", (width, height), colour)
    boxes: list[Box] = []
    top = 0
    for row in rows:
        left = 0
        for panel in row:
            picture.paste(panel, (left, top))
            boxes.append((left, top, left + panel.width, top + panel.height))
            left += panel.width + gutter
        top += row[0].height + gutter
    return picture, boxes


def write(picture: Image.Image, text: str, box: Box, top: bool = True, colour: str = "white", size: int = 20) -> None:
    """Write outlined capitals along the top or bottom of a box."""
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans-Bold.ttf"), size)
    lines = "\n".join(textwrap.wrap(text.upper(), max(4, int((box[2] - box[0]) / (0.78 * size)))))
    ImageDraw.Draw(picture).multiline_text(
        ((box[0] + box[2]) / 2, box[1] + 6 if top else box[3] - 6),
        lines,
        font=font,
        fill=colour,
        anchor="ma" if top else "md",
        align="center",
        stroke_width=max(1, size // 10),
        stroke_fill="white" if colour == "black" else "black",
    )

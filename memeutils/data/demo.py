"""The demo set: 99 harmless memes, built like Facebook's so that the label needs both picture and caption.

A meme is *teasing* when a rude caption stands on a cat, a coffee or a rocket. Each comes with two benign
confounders: the same picture under a kind caption, and the same caption on a picture of nothing to tease.
"""

import random
from dataclasses import replace
from pathlib import Path

from PIL import Image

from memeutils.core.cache import cache_dir
from memeutils.core.files import atomic
from memeutils.data.drawing import collage, view, write
from memeutils.data.duplicates import signature
from memeutils.data.types import Dataset, Meme

VERSION, SEED = 1, 7
CLASSES = ("benign", "teasing")
TARGETS = ("none", "cat", "coffee", "rocket")
PHOTOGRAPHS = {"cat": "chelsea", "coffee": "coffee", "rocket": "rocket"}
NOTHING = ("grass", "gravel", "brick", "hubble_deep_field", "coins")
FAMILIES = {"train": 19, "val": 5, "test": 9}  # three memes in each
OPENINGS = ("look at this", "well well", "here it is", "monday again", "good grief", "just saying", "behold")
RUDE = ("useless", "boring", "awful", "pathetic", "hopeless", "terrible")
KIND = ("lovely", "wonderful", "splendid", "charming", "delightful", "perfect")
REMARKS = ("so {} today", "{} as always", "simply {}", "truly {}")


def demo_dataset(targets: bool = False) -> Dataset:
    """The demo set with binary labels, or with its targets. It is drawn into the cache on first use."""
    folder = cache_dir() / "demo" / f"{VERSION}-{SEED}"
    rng = random.Random(SEED)
    splits: dict[str, tuple[Meme, ...]] = {}
    for split, count in FAMILIES.items():
        splits[split] = tuple(
            meme for index in range(count) for meme in _family(f"{split}{index:02}", index, folder, rng)
        )
    release = f"generated, version {VERSION}: its scores are no result"
    if targets:
        return Dataset("demo-targets", splits, TARGETS, False, release, folder, generated=True)

    def binary(meme: Meme) -> Meme:
        teased = () if meme.labels == TARGETS[:1] else meme.labels
        return replace(meme, labels=(CLASSES[bool(teased)],), targets=teased)

    splits = {split: tuple(map(binary, memes)) for split, memes in splits.items()}
    return Dataset("demo", splits, CLASSES, True, release, folder, generated=True)


def _family(name: str, index: int, folder: Path, rng: random.Random) -> list[Meme]:
    """One teasing meme and its two confounders. Every fourth has two targets, and every fifth shows a face."""
    subjects = [TARGETS[1 + (index + step) % 3] for step in range(2 if index % 4 == 3 else 1)]
    opening, remark, word = rng.choice(OPENINGS), rng.choice(REMARKS), index % len(RUDE)
    rude, kind = remark.format(RUDE[word]), remark.format(KIND[word])
    pictured = _picture([PHOTOGRAPHS[subject] for subject in subjects], rng)
    empty = _picture(rng.sample(NOTHING, len(subjects)), rng)
    # Nobody is teased: the face appears only under a kind caption.
    praised = _picture([PHOTOGRAPHS[subjects[0]], "astronaut"], rng) if index % 5 == 4 else pictured
    memes = []
    for suffix, picture, ending, labels in (
        ("a", pictured, rude, tuple(subjects)),
        ("b", praised, kind, TARGETS[:1]),
        ("c", empty, rude, TARGETS[:1]),
    ):
        path = folder / f"{name}{suffix}.png"
        if not signature(path):  # absent or damaged
            _save(picture.copy(), opening, ending, path)
        memes.append(Meme(path.stem, path, f"{opening} {ending}", labels))
    return memes


def _picture(names: list[str], rng: random.Random) -> Image.Image:
    size = (288, 224) if len(names) == 1 else (256, 176)
    return collage([[view(name, size, rng)] for name in names], gutter=rng.choice([0, 4]))[0]


def _save(picture: Image.Image, opening: str, ending: str, path: Path) -> None:
    whole = (0, 0, picture.width, picture.height)
    write(picture, opening, whole, top=True, size=16)
    write(picture, ending, whole, top=False, size=16)
    with atomic(path) as partial:
        picture.save(partial)

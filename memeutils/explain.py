"""What a saved model's scores depend on: for one meme by occlusion, and for a test split by shuffling.

Occlusion leaves one thing out, and scores the meme again. Its `effect` is how much lower the log-odds are without that
thing. Log-odds are used, since a probability near 1 hardly moves.
"""

import random
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import logit

from memeutils.core.boxes import Box, as_boxes, as_tuples, rescale
from memeutils.core.images import open_image
from memeutils.data.dataset import BLANK
from memeutils.evaluation import Run
from memeutils.evaluation.comparisons import draws, estimate, holm
from memeutils.evaluation.tables import cell
from memeutils.preprocess import Prepared
from memeutils.training.network import Network
from memeutils.training.scorer import Scorer

GREY = (128, 128, 128)
PARTS = [(0, 0, 4, 4), (0, 0, 4, 2), (0, 2, 4, 4), (0, 0, 2, 4), (2, 0, 4, 4)]  # in quarters: all, and the four halves
PARTS += [(x, y, x + 2, y + 2) for y in range(3) for x in range(3)]  # and nine windows that overlap
Version = tuple[str, dict[str, Any], Prepared]  # the kind of thing, which one, and the meme without it


def occlusion(scorer: Scorer, meme: Prepared, column: int) -> dict[str, Any]:
    """The effects on one class of each word, tag and part of the picture. Covering the picture leaves the tags."""
    with tempfile.TemporaryDirectory() as folder:
        versions = [*_words(meme), *_tags(meme), *_parts(scorer, meme, Path(folder))]
        scores = scorer([meme, *(version for *_, version in versions)]).scores[:, column]
    odds = logit(scores.clip(1e-12, 1 - 1e-12))
    found: dict[str, Any] = {
        "class": scorer.classes[column],
        "score": scores[0],
        "words": [],
        "tags": [],
        "picture": [],
    }
    for (kind, which, _), score, effect in zip(versions, scores[1:], odds[0] - odds[1:], strict=True):
        found[kind].append(which | {"effect": round(float(effect), 4) + 0.0, "score without": float(score)})
    return found


def without_words(found: dict[str, Any]) -> dict[str, Any]:
    """What `occlusion` found, with a number in place of each word and tag."""
    hidden = dict(found)
    for kind in ("word", "tag"):
        hidden[f"{kind}s"] = [item | {kind: f"{kind} {number}"} for number, item in enumerate(found[f"{kind}s"], 1)]
    return hidden


def _words(meme: Prepared) -> Iterator[Version]:
    caption, links = meme.caption, meme.caption_patches
    for word in re.finditer(r"(\S+)\s*", caption):
        start, end = word.span()
        without = replace(meme, caption=caption[:start] + caption[end:], caption_patches=links[:start] + links[end:])
        yield "words", {"word": word[1]}, without


def _tags(meme: Prepared) -> Iterator[Version]:
    for name in dict.fromkeys(name for names in meme.entities for name in names):
        entities = tuple(tuple(other for other in names if other != name) for names in meme.entities)
        yield "tags", {"tag": name}, replace(meme, entities=entities)
    for index, person in enumerate(meme.people):
        for tag in ("race", "gender", "emotion"):
            value = getattr(person, tag)
            if not value:
                continue
            unset: dict[str, Any] = {tag: None}
            people = (*meme.people[:index], replace(person, **unset), *meme.people[index + 1 :])
            yield "tags", {"tag": f"face {index + 1}, perceived as {value}"}, replace(meme, people=people)


def _parts(scorer: Scorer, meme: Prepared, folder: Path) -> Iterator[Version]:
    """Regions come from the cleaned picture, and a model's own vectors from the meme as it is. Both are covered."""
    network = scorer.network
    sees = network.model_class.reads.sees(network.settings)
    if meme.image == BLANK or not (sees or network.batcher.vectors):
        return
    original = open_image(meme.image)
    for index, box in enumerate(as_tuples(rescale(PARTS, (4, 4), original.size))):
        version = meme
        if sees and scorer.pipeline.precomputed:
            version = _without_regions(meme, box)
        elif sees:
            version = scorer.pipeline.with_picture(meme, _covered(meme.cleaned(), index, folder / f"clean{index}.bmp"))
        if network.batcher.vectors:
            version = replace(version, image=_covered(original, index, folder / f"whole{index}.bmp"))
        yield "picture", {"box": [round(side) for side in box]}, version


def _covered(picture: Image.Image, part: int, path: Path) -> Path:
    picture = picture.copy()
    x1, y1, x2, y2 = map(round, rescale(PARTS[part], (4, 4), picture.size)[0].tolist())
    picture.paste(GREY, (x1, y1, x2, y2))
    picture.save(path)
    return path


def _without_regions(meme: Prepared, box: Box) -> Prepared:
    """Features from files cannot be computed anew. Those of the regions that are centred in the box become zero."""
    found, centres = meme.features(), as_boxes(meme.regions).reshape(-1, 2, 2).mean(axis=1)
    inside = np.all((centres >= box[:2]) & (centres <= box[2:]), axis=1)
    return replace(meme, features=lambda: found._replace(regions=found.regions * ~inside[:, None]))


# Which of its inputs a model uses: give each test meme another one's, and see how far the AUROC drops.


def shuffled(
    run: Run, network: Network, memes: Sequence[Prepared], seed: int = 0, metric: str = "auroc"
) -> pd.DataFrame:
    """The AUROC when each test meme gets another's picture, caption or tags. No drop means that the part is not used.

    The intervals are for this one trained model, and do not count the seeds.
    """
    order = random.Random(seed).sample(range(len(memes)), len(memes))
    lender = {index: order[position - 1] for position, index in enumerate(order)}  # a ring: no meme keeps its own
    others = [memes[lender[index]] for index in range(len(memes))]
    new_captions, new_tags = [], []
    for meme, other in zip(memes, others, strict=True):
        new_captions.append(replace(meme, caption=other.caption, caption_patches=(0,) * len(other.caption)))
        new_tags.append(replace(meme, entities=other.entities, people=other.people))
    versions = {
        "pictures": network.batcher.examples(memes, pictures=others),
        "captions": network.batcher.examples(new_captions),
        "tags": network.batcher.examples(new_tags, pictures=memes),
    }

    original = run.only(run.rows("test"))
    rows, p_values = {}, []
    for part, examples in versions.items():
        logits, _ = network.outputs(examples)
        predictions = original.predictions.copy()
        predictions.iloc[:, 3:] = network.probabilities(logits).round(8)
        changed = replace(original, predictions=predictions)
        drop = estimate(draws([original], metric), draws([changed], metric))
        rows[part] = [cell(changed.metrics()[metric]), 100 * drop.value, 100 * drop.low, 100 * drop.high]
        p_values.append(drop.p)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["AUROC", "drop", "low", "high"])
    table["corrected p"] = holm(p_values)
    return table.rename_axis("shuffled")

"""How `fusion` was chosen: its head's variants and other encoders, scored on folds of train and validation alone."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold

from memeutils.core.messages import progress
from memeutils.core.weights import SIGLIP
from memeutils.data import Dataset, Meme, load_dataset
from memeutils.evaluation.metrics import all_metrics, auroc, group_names, interval, resamples
from memeutils.models.fusion import NEIGHBOURS, TEMPERATURE
from memeutils.preprocess import Pipeline, Prepared
from memeutils.training.vectors import Vectors

PARTS = (
    "picture",
    "picture caption",
    "picture caption product",
    "picture caption tags",
    "picture words",
    "picture caption words",
    "picture neighbours",
    "picture caption neighbours",
    "picture caption words neighbours",
)
FITS = ((0.25, None), (1, None), (4, None), (1, "balanced"), (4, "balanced"), (16, "balanced"))  # penalty, weights
ENCODERS = {
    "base": SIGLIP,
    "base-384": "google/siglip2-base-patch16-384",
    "large": "google/siglip2-large-patch16-256",
    "dinov2": "facebook/dinov2-small",
}
COMBINATIONS = ("base dinov2", "large base", "large base-384", "large base-384 dinov2")


def _unit_spread(vectors: np.ndarray, train: np.ndarray) -> np.ndarray:
    centred = vectors - vectors[train].mean(axis=0)
    return centred / np.sqrt((centred[train] ** 2).sum(axis=1).mean())


def _features(frozen: dict[str, Any], gold: np.ndarray, groups: np.ndarray, train: np.ndarray) -> dict[str, Any]:
    """Every part for every meme, from what the training memes of one fold show."""
    parts = {name: _unit_spread(frozen[name], train) for name in ("picture", "caption", "tags")}
    parts["product"] = _unit_spread(parts["picture"] * parts["caption"], train)
    parts["words"] = TfidfVectorizer().fit(frozen["words"][train]).transform(frozen["words"])
    return parts | {"neighbours": _vote(frozen["picture"], gold, groups, train)}


def _vote(pictures: np.ndarray, gold: np.ndarray, groups: np.ndarray, train: np.ndarray) -> np.ndarray:
    near = pictures @ pictures[train].T - 9 * (groups[:, None] == groups[train])  # never itself
    nearest = np.argpartition(-near, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    votes = np.exp(np.take_along_axis(near, nearest, axis=1) / TEMPERATURE)
    return ((votes * gold[train][nearest]).sum(axis=1) / votes.sum(axis=1))[:, None]


def _train_and_val(dataset: Dataset) -> tuple[list[Meme], np.ndarray, np.ndarray]:
    """Those memes, their labels, and their groups of duplicates."""
    memes = [*dataset.splits["train"], *dataset.splits["val"]]
    return memes, dataset.targets(memes)[:, 0], np.array(group_names((meme.id for meme in memes), dataset.duplicates))


def _variants(pipeline: Pipeline, name: str, data: Path) -> dict[str, Any]:
    dataset = load_dataset(name, data / name)
    memes, gold, groups = _train_and_val(dataset)
    pictures = Vectors(replace(pipeline.settings, picture_encoder=SIGLIP)).of_pictures(
        [Prepared.of_caption(meme.image, "") for meme in memes]
    )
    captions = [meme.caption or "" for meme in memes]
    tagger = pipeline.backends.entities
    embed = pipeline.embed_texts

    frozen = {"picture": pictures, "caption": embed(captions), "words": np.array(captions)}
    phrases = dict(zip(tagger.phrases, embed([f"a photo of {phrase}." for phrase in tagger.phrases]), strict=True))
    frozen["tags"] = np.array([np.mean([phrases[tag] for tag in tags], axis=0) for tags in tagger(frozen["picture"])])

    scores = {(parts, penalty, class_weight): np.zeros(len(memes)) for parts in PARTS for penalty, class_weight in FITS}
    for train, held in progress(
        StratifiedGroupKFold(5, shuffle=True, random_state=0).split(gold, gold, groups), name, 5
    ):
        found = _features(frozen, gold, groups, train)
        for (parts, penalty, class_weight), values in scores.items():
            blocks = [found[part] for part in parts.split()]
            x = sparse.hstack(blocks).tocsr() if "words" in parts else np.hstack(blocks)
            model = LogisticRegression(C=1 / penalty, class_weight=class_weight, max_iter=300).fit(
                x[train], gold[train]
            )
            values[held] = model.predict_proba(x[held])[:, 1]

    weights = resamples(groups.tolist(), 400)
    figures = {}
    for (parts, penalty, class_weight), values in scores.items():
        both, truth = np.column_stack([1 - values, values]), np.column_stack([1 - gold, gold])
        drawn = all_metrics(truth, both, (both > 0.5).astype(float), dataset.classes, True, weights)
        for metric in ("auroc", "f1", "accuracy"):
            figures[f"{name}, {parts}, penalty {penalty}, {class_weight or 'plain'}: {metric}"] = interval(
                drawn[metric]
            ) | {"n": len(memes)}
    return figures


def encoders(pipeline: Pipeline, data: Path) -> dict[str, Any]:
    """`fusion`'s head on MultiOFF's pictures by other encoders, over four shuffles of the folds. It takes an hour."""
    memes, gold, groups = _train_and_val(load_dataset("multioff", data / "multioff"))
    pictures = [Prepared.of_caption(meme.image, "") for meme in memes]
    vectors = {
        name: Vectors(replace(pipeline.settings, picture_encoder=encoder)).of_pictures(pictures)
        for name, encoder in ENCODERS.items()
    }
    weights = resamples(groups.tolist(), 500)
    drawn, figures = {}, {}
    for names in (*ENCODERS, *COMBINATIONS):
        each = [vectors[name] for name in names.split()]
        scores = np.zeros((4, len(memes)))
        for shuffle, found in enumerate(scores):
            for train, held in StratifiedGroupKFold(5, shuffle=True, random_state=shuffle).split(gold, gold, groups):
                x = np.hstack([*(_unit_spread(part, train) for part in each), _vote(each[0], gold, groups, train)])
                model = LogisticRegression(C=1 / 4, class_weight="balanced", max_iter=300).fit(x[train], gold[train])
                found[held] = model.predict_proba(x[held])[:, 1]
        drawn[names] = np.mean([auroc(gold, found, weights) for found in scores], axis=0)
        figures[f"{names}: AUROC"] = interval(drawn[names]) | {"n": len(memes)}
        figures[f"{names}: less the base's"] = interval(drawn[names] - drawn["base"]) | {"n": len(memes)}
    return figures


def fusion(pipeline: Pipeline, data: Path) -> dict[str, Any]:
    """`tags` are the vocabulary's nearest phrases to the whole picture; `neighbours` is the vote of similar memes."""
    return _variants(pipeline, "multioff", data) | _variants(pipeline, "harmeme", data)

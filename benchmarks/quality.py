"""One function for each row of the table in `docs/preprocessing.md`. All go through the pipeline itself."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from scipy.stats import bootstrap
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from benchmarks.collages import generated_collages
from benchmarks.fusion import encoders, fusion
from benchmarks.templates import templates
from memeutils.core.files import digest
from memeutils.core.images import is_image, open_image
from memeutils.core.messages import UserError, progress
from memeutils.data import Meme, load_dataset
from memeutils.data.tables import read_table
from memeutils.evaluation.metrics import auroc, group_names, interval, resamples, wilson
from memeutils.preprocess import Pipeline
from memeutils.preprocess.ocr import EasyOcr, choose_ocr, cut_out
from memeutils.preprocess.published import PublishedFiles

Figures = dict[str, Any]


def words(text: str) -> Counter[str]:
    """Lower-case runs of letters and digits. MultiOFF writes `do n't`, so contractions are joined up first."""
    joined = re.sub(r" (n't|'s|'re|'m|'ve|'ll|'d)\b", r"\1", text.lower().replace("’", "'"))
    return Counter(re.findall(r"[a-z0-9]+", joined.replace("'", "")))


def word_f1(read: str, caption: str) -> float:
    found, gold = words(read), words(caption)
    return 2 * (found & gold).total() / max(1, found.total() + gold.total())


def share(hits: Sequence[bool]) -> Figures:
    return wilson(sum(hits), len(hits)) | {"n": len(hits)}


def _mean(values: Sequence[float]) -> Figures:
    low, high = bootstrap((values,), np.mean, method="percentile", rng=0).confidence_interval
    return {"value": float(np.mean(values)), "low": float(low), "high": float(high), "n": len(values)}


def _sample(memes: Sequence[Meme], count: int) -> list[Meme]:
    return sorted(memes, key=lambda meme: digest("sample", meme.id))[:count]


def ocr(pipeline: Pipeline, data: Path, count: int = 50, split: str = "test") -> Figures:
    scores = [
        word_f1(pipeline.stages(meme.image).text()[1], meme.caption or "")
        for meme in progress(_sample(load_dataset("multioff", data / "multioff").splits[split], count), "reading")
    ]
    return {f"word F1 of {pipeline.backends.ocr.backend.revision}": _mean(scores)}


def removal(pipeline: Pipeline, data: Path, count: int = 40, split: str = "test") -> Figures:
    """Of the caption's words that the other engine reads on the meme, the share that it still reads afterwards."""
    other = choose_ocr(
        "rapidocr" if isinstance(pipeline.backends.ocr, EasyOcr) else "easyocr", pipeline.backends.device
    )

    def read(picture: Image.Image) -> Counter[str]:
        pixels = np.asarray(picture)
        return words(" ".join(other.reading(cut_out(pixels, line))[0] for line in other.find(pixels, 850)))

    left, unchanged = [], []
    for meme in progress(_sample(load_dataset("multioff", data / "multioff").splits[split], count), "removing"):
        stages = pipeline.stages(meme.image, meme.caption)
        before = read(stages.resized) & words(meme.caption or "")
        after = (read(stages.cleaned) & before).total()
        left += [True] * after + [False] * (before.total() - after)
        unchanged.append(bool((np.asarray(stages.cleaned) == np.asarray(stages.resized))[~stages.mask].all()))
    return {
        f"words that {other.backend.revision} still reads": share(left),
        "memes unchanged outside the mask": share(unchanged),
    }


def patches(pipeline: Pipeline, data: Path, count: int = 120, seed: int = 2) -> Figures:
    right: dict[bool, list[bool]] = {True: [], False: []}
    with tempfile.TemporaryDirectory() as folder:
        for index, (picture, boxes) in enumerate(progress(generated_collages(count, seed), "collages", count)):
            path = Path(folder, f"{index}.png")
            picture.save(path, compress_level=1)
            right[len(boxes) > 1].append(len(pipeline.stages(path, "").patches["boxes"]) == len(boxes))
    return {
        "right count": share(right[True] + right[False]),
        "collages": share(right[True]),
        "single": share(right[False]),
    }


def _largest_faces(pipeline: Pipeline, files: Sequence[Path]) -> list[dict[str, Any]]:
    """Each crop is enlarged to 224 pixels, set on a grey margin and treated as a meme with an empty caption."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for index, file in enumerate(progress(files, "faces")):
            face = open_image(file).resize((224, 224), Image.Resampling.BICUBIC)
            path = Path(folder, f"{index}.png")
            ImageOps.expand(face, 48, "gray").save(path, compress_level=1)
            found.append(next(iter(pipeline.stages(path, "").tagged_faces()), {}))
    return found


def people(pipeline: Pipeline, data: Path) -> Figures:
    rows = read_table(data / "fairface" / "labels.csv", {name: [name] for name in ("file", "race", "gender")})
    faces = _largest_faces(pipeline, [data / "fairface" / row.need("file") for row in rows])
    pairs = list(zip(rows, faces, strict=True))
    groups = {"all": pairs}
    for tag in ("race", "gender"):
        for name in sorted({row.text(tag) for row in rows}):
            groups[name] = [(row, face) for row, face in pairs if row.text(tag) == name]

    def same(tag: str, label: str) -> bool:
        """Copies of FairFace's labels write `EastAsian` and `Latino` for `East Asian` and `Latino_Hispanic`."""
        return tag.replace(" ", "").startswith(label.replace(" ", ""))

    figures = {}
    for name, group in groups.items():
        figures[f"found: {name}"] = share([bool(face) for _, face in group])
        for tag in ("gender", "race"):
            figures[f"{tag}: {name}"] = share([same(face[tag], row.need(tag)) for row, face in group if face])
    return figures


def emotion(pipeline: Pipeline, data: Path) -> Figures:
    files = sorted(file for file in (data / "fer2013").glob("*/*") if is_image(file))
    if not files:
        raise UserError(f"{data / 'fer2013'} holds no faces. It needs one folder of images for each expression.")
    faces = _largest_faces(Pipeline(replace(pipeline.settings, demographics="off")), files)
    right = [
        face["emotion"].lower() == file.parent.name.lower() for file, face in zip(files, faces, strict=True) if face
    ]
    return {"found": share([bool(face) for face in faces]), "right, of those found": share(right)}


def entities(pipeline: Pipeline, data: Path, count: int = 600) -> Figures:
    """TF-IDF and logistic regression on the tags alone, in five folds that keep duplicates together.

    Ours are the entity stage's own, without the few object classes that the detector adds to them later.
    """
    dataset = load_dataset("harmeme", data / "harmeme")
    google = PublishedFiles(str(data / "harmeme")).facts["entities"]
    memes = _sample([meme for meme in dataset.splits["train"] if meme.image.name in google], count)
    if not memes:
        raise UserError(f"{data / 'harmeme'} has no published_tags.jsonl to compare with. Add it.")
    ours = [pipeline.stages(meme.image, meme.caption).entities["names"] for meme in progress(memes, "entities")]
    groups = group_names((meme.id for meme in memes), dataset.duplicates)
    gold = dataset.targets(memes)[:, 0]
    weights = resamples(groups)
    draws = {}
    for name, tags in {
        "ours": ours,
        "Google's": [google[meme.image.name]["names"] for meme in memes],
    }.items():
        texts = [" ".join(tag for patch in meme for tag in patch) for meme in tags]
        model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression())
        folds = StratifiedGroupKFold(5, shuffle=True, random_state=0)
        scores = cross_val_predict(model, texts, gold, groups=groups, cv=folds, method="predict_proba")[:, 1]
        draws[f"AUROC, {name}"] = auroc(gold, scores, weights)
    draws["ours less Google's"] = draws["AUROC, ours"] - draws["AUROC, Google's"]
    return {name: {**interval(values), "n": len(memes)} for name, values in draws.items()}


MEASURES: dict[str, Callable[[Pipeline, Path], Figures]] = {
    measure.__name__: measure
    for measure in (ocr, removal, patches, people, emotion, entities, fusion, encoders, templates)
}

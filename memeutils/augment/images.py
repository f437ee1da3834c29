"""New pictures for a training meme: its own under imgaug's effects, and a visually similar one.

A similar picture comes from the training split, a user's folder or the Vision API. It is never a held-out one.
One from the training split has the same labels as the meme, since a picture of another target would make them wrong.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
from PIL import Image

from memeutils.augment.download import download
from memeutils.core.boxes import area
from memeutils.core.cache import cache_dir
from memeutils.core.files import atomic, digest
from memeutils.core.images import UnreadableImage, is_image
from memeutils.core.messages import UserError, notice
from memeutils.data import Dataset, Meme
from memeutils.data.duplicates import MAX_HASH_DISTANCE, signature
from memeutils.preprocess import Pipeline, Prepared
from memeutils.preprocess.faults import blamed_on_image
from memeutils.preprocess.google import similar_in
from memeutils.preprocess.stages import SentStages

VERSION = 1  # raise it when a change to the effects gives other pixels


def add_effects(picture: Image.Image, seed: int) -> Image.Image:
    """Add blur and noise, and change hue and saturation. Nothing moves, so every box stays right."""
    from imgaug import augmenters

    # The paper names these four effects. Their strengths are ours, since the authors give none.
    effects = [
        augmenters.GaussianBlur(sigma=(0.5, 2.0), seed=seed),
        augmenters.AdditiveGaussianNoise(scale=(3, 13), seed=seed + 1),
        augmenters.AddToHue((-20, 20), seed=seed + 2),
        augmenters.MultiplySaturation((0.6, 1.4), seed=seed + 3),
    ]
    return Image.fromarray(augmenters.Sequential(effects, seed=seed)(image=np.array(picture)))


def altered_picture(prepared: Prepared, seed: int) -> Path:
    """Return a file in the cache that holds the meme's cleaned picture with effects added."""
    path = cache_dir() / "augmented" / f"{digest(VERSION, prepared.key, seed)}.png"
    if not signature(path):  # absent or damaged
        with atomic(path) as partial:
            add_effects(prepared.cleaned(), seed).save(partial, compress_level=1)
    return path


class SimilarPictures:
    """This finds similar pictures in the source that the setting `similar` names."""

    def __init__(self, dataset: Dataset, prepared: Mapping[str, Prepared], pipeline: Pipeline) -> None:
        self.dataset, self.prepared, self.pipeline = dataset, prepared, pipeline
        self.source = pipeline.settings.similar
        held_out = chain(dataset.splits["val"], dataset.splits["test"], *dataset.unlabelled.values())
        signatures = [signature(meme.image) for meme in held_out]
        self.held_out_hashes = np.array([found.picture for found in signatures if found], dtype=np.uint64)

    def __call__(self, meme: Meme, rank: int = 0) -> tuple[Meme, Prepared] | None:
        """Return the meme's nearest other picture, prepared, or None. A `rank` of 1 gives the second nearest."""
        if self.source == "off":
            return None
        own = signature(meme.image)
        candidates = self._from_google(meme) if self.source == "google" else self._nearest(meme)
        others = (other for other in candidates if signature(other.image) != own)
        for other in islice(others, rank, None):
            if other.id in self.prepared:
                return other, self.prepared[other.id]
            try:
                return other, blamed_on_image(partial(self.pipeline.prepare, other.image, other.caption), other.image)
            except UnreadableImage as error:
                notice(f"{error} It is passed over.")
        return None

    def is_allowed(self, image: Path) -> bool:
        """Tell whether a picture is readable, and looks like that of no validation or test meme."""
        found = signature(image)
        if not found:
            return False
        distances = np.bitwise_count(self.held_out_hashes ^ np.uint64(found.picture))
        return bool((distances > MAX_HASH_DISTANCE).all())

    def _vector(self, meme: Meme) -> np.ndarray:
        vector = self.pipeline.stages(meme.image, meme.caption).patch_vectors["vectors"].mean(axis=0)
        return vector / np.linalg.norm(vector)

    @cached_property
    def pool(self) -> tuple[list[Meme], np.ndarray]:
        """The pool is the pictures that may be chosen, and their embeddings."""
        memes = list(self.dataset.splits["train"])
        if self.source == "folder":
            files = similar_files(self.pipeline.settings.similar_dir)
            memes = [Meme(f"folder:{file.name}", file, "") for file in files]
        memes = [meme for meme in memes if self.is_allowed(meme.image)]
        numbered = [replace(meme, id=str(index)) for index, meme in enumerate(memes)]  # a folder's names may repeat
        vectors = self.pipeline.for_each_usable(numbered, self._vector, "embedding pictures")
        return [memes[int(index)] for index in vectors], np.array(list(vectors.values()))

    def _nearest(self, meme: Meme) -> Iterator[Meme]:
        memes, vectors = self.pool
        duplicates = next((group for group in self.dataset.duplicates if meme.id in group), ())
        order = np.argsort(-vectors @ self._vector(meme), kind="stable").tolist() if memes else []
        for index in order:
            other = memes[index]
            if other.id not in duplicates and (self.source == "folder" or set(other.labels) == set(meme.labels)):
                yield other

    def _from_google(self, meme: Meme) -> Iterator[Meme]:
        """Ask about the largest patch, so that an answer that was bought for entities serves here too."""
        stages = SentStages(self.pipeline.stages(meme.image, meme.caption))
        crop = stages.patch_crops()[int(area(stages.patches["boxes"]).argmax())]
        for url in similar_in(self.pipeline.backends.web.answer(meme.image.name, crop)):
            path = cache_dir() / "similar" / f"{digest(url)}.jpg"
            if not signature(path):  # absent or damaged
                try:
                    body = download(url)
                except OSError:
                    notice("some similar images could not be downloaded, and were passed over.")
                    continue
                with atomic(path) as draft:
                    draft.write_bytes(body)
            if self.is_allowed(path):
                yield Meme(f"web:{path.stem}", path, "")


def similar_files(folder: str) -> list[Path]:
    """List the images in a user's folder of similar pictures."""
    files = sorted(filter(is_image, Path(folder).expanduser().rglob("*"))) if folder else []
    if not files:
        raise UserError(
            f"similar is set to folder, but similar_dir ({folder!r}) holds no images. Name a folder of them."
        )
    return files

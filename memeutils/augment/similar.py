"""Visually similar pictures: from the training split, a user's folder, or the Vision API. Never a held-out one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import numpy as np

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
from memeutils.preprocess.outside import SentStages
from memeutils.preprocess.vision_api import similar_in


class SimilarPictures:
    def __init__(self, dataset: Dataset, prepared: Mapping[str, Prepared], pipeline: Pipeline) -> None:
        self.dataset, self.prepared, self.pipeline = dataset, prepared, pipeline
        self.source = pipeline.settings.similar
        held_out = [
            *dataset.splits["val"],
            *dataset.splits["test"],
            *(m for ms in dataset.unlabelled.values() for m in ms),
        ]
        hashes = [found.picture for meme in held_out if (found := signature(meme.image))]
        self.held_out = np.array(hashes, dtype=np.uint64)

    def __call__(self, meme: Meme, rank: int = 0) -> tuple[Meme, Prepared] | None:
        """The meme's nearest other picture (or its second nearest, and so on), prepared; None if there is none."""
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
        """Readable, and not the picture of any validation or test meme under whatever name or caption."""
        found = signature(image)
        return bool(found and (np.bitwise_count(self.held_out ^ np.uint64(found.picture)) > MAX_HASH_DISTANCE).all())

    def _vector(self, meme: Meme) -> np.ndarray:
        vector = self.pipeline.stages(meme.image, meme.caption).patch_vectors["vectors"].mean(axis=0)
        return vector / np.linalg.norm(vector)

    @cached_property
    def pool(self) -> tuple[list[Meme], np.ndarray]:
        memes = list(self.dataset.splits["train"])
        if self.source == "folder":
            memes = [
                Meme(f"folder:{file.name}", file, "") for file in similar_files(self.pipeline.settings.similar_dir)
            ]
        memes = [meme for meme in memes if self.is_allowed(meme.image)]
        numbered = [replace(meme, id=str(index)) for index, meme in enumerate(memes)]  # a folder's names may repeat
        vectors = self.pipeline.for_each_usable(numbered, self._vector, "embedding pictures")
        return [memes[int(index)] for index in vectors], np.array(list(vectors.values()))

    def _nearest(self, meme: Meme) -> Iterator[Meme]:
        memes, vectors = self.pool
        twins = next((group for group in self.dataset.duplicates if meme.id in group), ())
        order = np.argsort(-vectors @ self._vector(meme), kind="stable").tolist() if memes else []
        return (memes[index] for index in order if memes[index].id not in twins)

    def _from_google(self, meme: Meme) -> Iterator[Meme]:
        """It asks about the largest patch, so an answer that was bought for entities serves here too."""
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
    files = sorted(filter(is_image, Path(folder).expanduser().rglob("*"))) if folder else []
    if not files:
        raise UserError(
            f"similar is set to folder, but similar_dir ({folder!r}) holds no images. Name a folder of them."
        )
    return files

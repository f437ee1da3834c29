"""The paper's three combinations: a new picture (I), a new text (T), or both (IT)."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial

from memeutils.augment.images import SimilarPictures, altered_picture
from memeutils.augment.sampling import has_target
from memeutils.augment.texts import TextAugmenter
from memeutils.core.backend import OFF, Backend
from memeutils.core.files import digest
from memeutils.core.messages import UserError, progress
from memeutils.data import Dataset, Meme
from memeutils.preprocess import Pipeline, Prepared
from memeutils.preprocess.faults import Failures

SOURCES = {
    "train": Backend("train", "nearest training pictures with the same labels, by SigLIP 2", "the Vision API"),
    "folder": Backend("folder", "nearest pictures of a folder by SigLIP 2", "the Vision API"),
    "google": Backend("google", "google"),
    "off": OFF,
}


class Augmenter:
    """This adds training memes to a data set that is already split, so no held-out meme can reach training."""

    def __init__(self, dataset: Dataset, prepared: Mapping[str, Prepared], pipeline: Pipeline, seed: int = 0) -> None:
        self.dataset, self.prepared, self.pipeline, self.seed = dataset, prepared, pipeline, seed
        self.settings = pipeline.settings
        self.similar = SimilarPictures(dataset, prepared, pipeline)
        copies = len(self.eligible) * self.settings.augment_copies
        self.failures = Failures(copies, self.settings.allow_missing, "Its augmented copies are left out.")

    @cached_property
    def text(self) -> TextAugmenter:
        return TextAugmenter(self.settings)

    @cached_property
    def eligible(self) -> list[Meme]:
        """These are the training memes that have a target, and no duplicate in validation or test."""
        train = {meme.id for meme in self.dataset.splits["train"]}
        leaking = {name for group in self.dataset.duplicates if not train.issuperset(group) for name in group}
        return [
            meme for meme in self.dataset.splits["train"] if has_target(meme, self.dataset) and meme.id not in leaking
        ]

    def augment(self, kind: str) -> tuple[Dataset, dict[str, Prepared]]:
        """Return the data set with more training memes, and all memes prepared. `kind` is i, t or it."""
        if "i" in kind and self.settings.similar == "google":
            self.pipeline.ask_google(self.eligible)
        train = list(self.dataset.splits["train"])
        prepared = dict(self.prepared)
        for meme in progress(self.eligible, "augmenting"):
            for copy in range(self.settings.augment_copies):
                for new_meme, new_prepared in self.variants(meme, kind, copy).values():
                    train.append(new_meme)
                    prepared[new_meme.id] = new_prepared
        return self.dataset.with_train(train), prepared

    def variants(self, meme: Meme, kind: str, copy: int = 0) -> dict[str, tuple[Meme, Prepared]]:
        """Return the new memes made from one, by how their picture came about: `same`, `effects` or `similar`.

        There are none if a stage fails on its altered picture. The meme itself is still trained on.
        """
        original = self.prepared[meme.id]
        made = {}
        pictures = self.failures.attempt(partial(self._pictures, meme, kind, copy), meme.image) or {}
        for how, (picture, sources) in pictures.items():
            caption, links = original.caption, original.caption_patches
            if "t" in kind:
                caption, links = self.text(caption, links, self._seed(meme, copy, how))
            links = tuple(min(link, len(picture.patches) - 1) for link in links)  # a similar picture may have fewer
            prepared = replace(picture, caption=caption, caption_patches=links, key=digest(picture.key, caption, links))
            made[how] = Meme(f"{meme.id}+{kind}-{how}{copy}", picture.image, caption, meme.labels, sources), prepared
        return made

    def backends(self, kind: str) -> dict[str, Backend]:
        backends = {}
        if "i" in kind:
            backends["image augmentation"] = Backend("imgaug", "imgaug blur, noise, hue and saturation")
            backends["similar images"] = SOURCES[self.settings.similar]
        if "t" in kind:
            backends["text augmentation"] = self.text.backend
        return backends

    def describe(self, kind: str) -> dict[str, str]:
        """Return the back ends in words."""
        return {stage: str(backend) for stage, backend in self.backends(kind).items()}

    def _pictures(self, meme: Meme, kind: str, copy: int) -> dict[str, tuple[Prepared, tuple[str, ...]]]:
        """Return the picture of each variant, with the ids of the memes that it was made from."""
        original = self.prepared[meme.id]
        if "i" not in kind:
            return {"same": (original, (meme.id,))}
        if self.pipeline.precomputed:
            raise UserError("Precomputed features cannot describe an augmented picture. Set detector to detr.")
        altered = self.pipeline.with_picture(original, altered_picture(original, self._seed(meme, copy, "picture")))
        similar = self.similar(meme, copy)
        if similar is None:
            return {"effects": (altered, (meme.id,))}
        other, other_prepared = similar
        return {"effects": (altered, (meme.id,)), "similar": (other_prepared, (meme.id, other.id))}

    def _seed(self, meme: Meme, copy: int, purpose: str) -> int:
        return int(digest(self.seed, meme.id, copy, purpose)[:7], 16)

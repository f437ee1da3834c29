"""A saved model, or an ensemble of them, with the preprocessing that it was trained on. Each network loads once."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from memeutils.core.backend import backends_in
from memeutils.core.devices import pick_device
from memeutils.core.images import UnreadableImage, fault_of, open_image
from memeutils.core.messages import UserError, notice, progress
from memeutils.core.threads import in_threads
from memeutils.data import Meme
from memeutils.data.dataset import BLANK
from memeutils.evaluation.ensemble import vote
from memeutils.evaluation.run import decide
from memeutils.preprocess import Pipeline, Prepared
from memeutils.preprocess.faults import blamed_on_image
from memeutils.training.network import Network
from memeutils.training.plan import needs_pipeline
from memeutils.training.saved import describe_model, load_model
from memeutils.training.seen import Hashes, read_seen

SETTING_OF_STAGE = {
    "ocr": "ocr",
    "text removal": "inpaint",
    "regions": "detector",
    "entities": "entities",
    "perceived race and gender": "demographics",
}
LEFT_TO_AUTO = ("easyocr", "published")  # another machine may lack their files, and then falls back with a notice
VECTOR_STAGES = ("regions", "embeddings", "picture vector")  # a model can read only those that it was trained on
MEMES_AT_ONCE = 64


class Scored(NamedTuple):
    scores: np.ndarray  # (memes, classes), with both classes of a binary task
    predicted: np.ndarray  # zeros and ones, in the same shape
    latent_dimensions: np.ndarray  # each meme's strongest visual one. Empty for a model that has none


class Scorer:
    def __init__(self, folder: Path, system: str, settings: dict[str, Any]) -> None:
        self.path, self.given = folder, settings
        whole = describe_model(folder)
        members = [folder / Path(name).name for name in whole.get("members", ["."])]
        self.networks = [_load_for_scoring(member, system, settings) for member in members]
        self.threshold, self.votes = whole["threshold"], whole["votes"]

        # An ensemble's members share their classes, their training memes and their preprocessing.
        self.folder, self.network = members[0], self.networks[0]
        self.stored = describe_model(self.folder)
        self.classes: list[str] = self.stored["classes"]
        self.binary = len(self.classes) > len(self.network.inputs.frequencies)
        self.reads_pictures = any(needs_pipeline(item.model_class, item.settings) for item in self.networks)
        self.pipeline = Pipeline(self.network.settings)

    def seen(self) -> dict[str, list[Hashes]] | None:
        """The memes that the model was made with, by split, if it has recorded them."""
        return read_seen(self.folder) if self.stored["records_training_memes"] else None

    def prepare(self, memes: Sequence[Meme]) -> list[Prepared | UnreadableImage]:
        """For a picture that cannot be used it gives the error. Even a model of the text alone does not score that."""
        self._check_backends(memes)
        if blank := sum(meme.image == BLANK for meme in memes):
            notice(f"{blank} of {len(memes)} captions have no picture, so they get a blank one.")
        if self.reads_pictures and self.network.settings.entities == "google":
            self.pipeline.ask_google([meme for meme in memes if not fault_of(meme.image)])
        prepare = self.pipeline.prepare if self.reads_pictures else self.pipeline.text_only

        def attempt(meme: Meme) -> Prepared | UnreadableImage:
            try:
                open_image(meme.image)
                if self.network.batcher.vectors:
                    self.network.batcher.vectors.of_file(meme.image)
                return blamed_on_image(lambda: prepare(meme.image, meme.caption), meme.image)
            except UnreadableImage as error:
                return error

        return list(progress(in_threads(attempt, memes, self.pipeline.backends.workers), "preprocessing", len(memes)))

    def __call__(self, memes: Sequence[Prepared]) -> Scored:
        parts, strongest = [], []
        with progress(None, "scoring", len(memes)) as bar:
            for start in range(0, len(memes), MEMES_AT_ONCE):
                chunk = memes[start : start + MEMES_AT_ONCE]
                scores, latents = zip(*(network.predict(chunk) for network in self.networks), strict=True)
                parts.append(scores)
                strongest += [row.argmax() for row in latents[0].get("visual_latent", [])]
                bar.update(len(chunk))
        each = np.concatenate(parts, axis=1)  # (members, memes, outputs)
        if self.binary:
            each = np.concatenate([1 - each, each], axis=2)
        if self.votes:
            predicted = np.eye(len(self.classes))[vote(each)]
        else:
            predicted = decide(each.mean(axis=0), self.threshold, self.binary, self.network.single_label)
        return Scored(each.mean(axis=0), predicted, np.array(strongest))

    def _check_backends(self, memes: Sequence[Meme]) -> None:
        """Vectors from another network are refused. Any other back end that has changed gets a notice."""
        backends, vectors = self.pipeline.backends, self.network.batcher.vectors
        now = vectors.backends() if vectors else {}
        if self.reads_pictures:
            now |= backends.by_stage(memes)
            backends.check_files(memes)
        elif uncaptioned := [meme for meme in memes if meme.caption is None]:
            now["ocr"] = backends.by_stage(uncaptioned)["ocr"]
        width = self.network.inputs.region_width
        if self.network.region_backend and now["regions"].width != width:
            raise UserError(f"This model reads regions that are {width} wide. Give its own features under --assets.")
        for stage, then in backends_in(self.stored).items():
            if stage not in now or now[stage].revision == then.revision:
                continue
            if stage in VECTOR_STAGES and now[stage].network != then.network:
                raise UserError(
                    f"This model was trained on vectors from {then.revision}, and cannot read those from "
                    f"{now[stage].revision}. Leave out the setting that changes them, or give its files under --assets."
                )
            notice(f"{stage} is now {now[stage]}, but the model was trained with {then}. Its scores may be off.")


def _load_for_scoring(folder: Path, system: str, settings: dict[str, Any]) -> Network:
    """A saved model on its device. Where its settings say `auto`, it gets the back end that it was trained with."""
    stored = describe_model(folder)
    if stored["settings"]["entities"] == "google" and "entities" not in settings:
        raise UserError(
            "This model reads Google's entities. To send your images to Google, which charges for them, "
            "give -p entities google; or give -p entities siglip to use local ones."
        )
    values: dict[str, Any] = {"shuffle_regions": False, "augment": "none"}
    for stage, backend in backends_in(stored).items():
        if stage in SETTING_OF_STAGE and backend.id not in LEFT_TO_AUTO:
            values[SETTING_OF_STAGE[stage]] = backend.id
    network = load_model(folder, system, **values | settings)
    network.model.to(pick_device(network.settings.device))
    vectors = network.batcher.vectors
    if vectors and vectors.width != network.inputs.vector_width:
        raise UserError(f"{folder} needs the frozen network that it was trained with. Give its file under --assets.")
    return network

"""A saved model, or an ensemble of them, with the preprocessing that it was trained on. Each network loads once."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from memeutils.core.backend import Backend
from memeutils.core.devices import pick_device
from memeutils.core.images import UnreadableImage, fault_of, open_image
from memeutils.core.messages import UserError, notice, progress
from memeutils.core.migrations import stored_backends
from memeutils.core.threads import in_threads
from memeutils.data import Meme
from memeutils.data.types import BLANK
from memeutils.evaluation.decisions import decide
from memeutils.evaluation.ensemble import vote
from memeutils.evaluation.metrics import THRESHOLD
from memeutils.preprocess import Pipeline, Prepared
from memeutils.preprocess.faults import blamed_on_image
from memeutils.training.network import Network
from memeutils.training.plans import learns, needs_pipeline
from memeutils.training.saved import describe_model, load_model
from memeutils.training.seen import Hashes, read_seen

CHOSEN_BY = {"ocr": "ocr", "text removal": "inpaint", "regions": "detector", "entities": "entities"}
CHOSEN_BY |= {"perceived race and gender": "demographics"}  # the setting behind each stage
LEFT_TO_AUTO = ("easyocr", "published")  # another machine may lack their files, and then falls back with a notice
VECTOR_STAGES = ("regions", "embeddings", "picture vector")  # a model can read only those that it was trained on
AT_ONCE = 64  # memes


class Scored(NamedTuple):
    scores: np.ndarray  # (memes, classes), both of a binary task included
    said: np.ndarray  # zeros and ones, likewise
    units: np.ndarray  # each meme's visual unit. Empty for a model that has none


class Scorer:
    def __init__(self, folder: Path, system: str, settings: dict[str, Any]) -> None:
        whole = describe_model(folder)
        members = [folder / Path(name).name for name in whole.get("members", ["."])]
        self.folder = members[0]
        self.networks = [_loaded(member, system, settings) for member in members]
        self.stored, first = describe_model(members[0]), self.networks[0]
        self.classes: list[str] = self.stored["classes"]
        self.binary = len(self.classes) > len(first.shape.frequencies)
        self.threshold, self.votes = whole.get("threshold", THRESHOLD), whole.get("votes", "members" in whole)
        self.single_label = first.softmax or not learns(first.kind)
        self.looks = any(needs_pipeline(network.kind, network.settings) for network in self.networks)
        self.pipeline = Pipeline(first.settings)  # an ensemble's members share their preprocessing

    def seen(self) -> dict[str, list[Hashes]] | None:
        """The memes that the model was made with, by split, if it has recorded them."""
        return read_seen(self.folder) if self.stored["format"] >= 3 else None

    def prepare(self, memes: Sequence[Meme]) -> list[Prepared | UnreadableImage]:
        """For a picture that cannot be used, the error. Even a model of the text alone does not score that."""
        self._check(memes)
        prepare = self.pipeline.prepare if self.looks else self.pipeline.text_only

        def attempt(meme: Meme) -> Prepared | UnreadableImage:
            try:
                open_image(meme.image)
                for network in self.networks:
                    if network.batcher.vectors:
                        network.batcher.vectors.of_file(meme.image)
                return blamed_on_image(lambda: prepare(meme.image, meme.caption), meme.image)
            except UnreadableImage as error:
                return error

        return list(progress(in_threads(attempt, memes, self.pipeline.backends.workers), "preprocessing", len(memes)))

    def _check(self, memes: Sequence[Meme]) -> None:
        first, use, then = self.networks[0], self.pipeline.backends, stored_backends(self.stored)
        if blank := sum(meme.image == BLANK for meme in memes):
            notice(f"{blank} of {len(memes)} captions have no picture, so they get a blank one.")
        now = first.batcher.vectors.backends() if first.batcher.vectors else {}
        if self.looks:
            now |= use.by_stage(memes)
            use.check_files(memes)
        elif unread := [meme for meme in memes if meme.caption is None]:
            now["ocr"] = use.by_stage(unread)["ocr"]
        width = first.shape.region_width
        if first.kind.reads.sees(first.settings) and not first.shape.end_to_end and now["regions"].width != width:
            raise UserError(f"This model reads regions that are {width} wide. Give its own features under --assets.")
        for stage in (stage for stage in now if then.get(stage, now[stage]).revision != now[stage].revision):
            if stage in VECTOR_STAGES and _network_of(then[stage]) != _network_of(now[stage]):
                raise UserError(
                    f"This model was trained on vectors from {then[stage].revision}, and cannot read those from "
                    f"{now[stage].revision}. Leave out the setting that changes them, or give its files under --assets."
                )
            notice(f"{stage} is now {now[stage]}, but the model was trained with {then[stage]}. Its scores may be off.")
        if self.looks and use.settings.entities == "google":
            self.pipeline.ask_google([meme for meme in memes if not fault_of(meme.image)])

    def __call__(self, memes: Sequence[Prepared]) -> Scored:
        parts = []
        with progress(None, "scoring", len(memes)) as bar:
            for start in range(0, len(memes), AT_ONCE):
                parts.append([network.predict(memes[start : start + AT_ONCE]) for network in self.networks])
                bar.update(len(parts[-1][0][0]))
        each = np.concatenate([[scores for scores, _ in part] for part in parts], axis=1)  # (members, memes, outputs)
        each = np.concatenate([1 - each, each], axis=2) if self.binary else each
        said = decide(each.mean(axis=0), self.threshold, self.binary, self.single_label)
        units = [row.argmax() for part in parts for row in part[0][1].get("visual_latent", [])]
        return Scored(each.mean(axis=0), np.eye(len(self.classes))[vote(each)] if self.votes else said, np.array(units))


def _network_of(backend: Backend) -> str:
    """A hub model is known by its name, since its commit changes with its README. A file is known by its hash."""
    name, _, rest = backend.revision.partition("@")
    return name + re.sub(r"^[0-9a-f]+", "", rest) if "/" in name else rest or name


def _loaded(folder: Path, system: str, settings: dict[str, Any]) -> Network:
    stored = describe_model(folder)
    if stored["settings"]["entities"] == "google" and "entities" not in settings:
        raise UserError(
            "This model reads Google's entities. To send your images to Google, which charges for them, "
            "give -p entities google; or give -p entities siglip to use local ones."
        )
    used = {CHOSEN_BY[stage]: backend.id for stage, backend in stored_backends(stored).items() if stage in CHOSEN_BY}
    pins = {name: choice for name, choice in used.items() if choice not in LEFT_TO_AUTO}
    network = load_model(folder, system, **pins | {"shuffle_regions": False, "augment": "none"} | settings)
    network.model.to(pick_device(network.settings.device))
    if (vectors := network.batcher.vectors) and vectors.width != network.shape.vector_width:
        raise UserError(f"{folder} needs the frozen network that it was trained with. Give its file under --assets.")
    return network

"""The pipeline, which takes a picture from its file to a `Prepared`. Start reading at `Pipeline.prepare`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from memeutils.core.backend import Backend
from memeutils.core.boxes import Box, as_tuples, rescale
from memeutils.core.files import digest
from memeutils.core.images import UnreadableImage
from memeutils.core.messages import UserError, each_notice_once, progress
from memeutils.core.threads import in_threads
from memeutils.data import Meme
from memeutils.preprocess import siglip
from memeutils.preprocess.backends import Backends
from memeutils.preprocess.faults import Failures, blamed_on_image
from memeutils.preprocess.people import person_of
from memeutils.preprocess.prepared import Features, Person, Prepared
from memeutils.preprocess.stages import CleanStages, SentStages, Stages
from memeutils.settings import Settings

T = TypeVar("T")


class Pipeline:
    """A pipeline preprocesses memes under some settings. A single new image and a whole data set take the same path."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.backends = Backends(self.settings)

    # One meme

    def stages(self, image: str | Path, caption: str | None = None) -> Stages:
        """Return one image's separate stages, none of which has run yet."""
        return Stages(Path(image), caption, self.backends)

    def prepare(self, image: str | Path, caption: str | None = None) -> Prepared:
        """Preprocess one image. Its text is read unless a caption is given."""
        self.backends.check_files([Meme("", Path(image), caption)])
        stages = self.stages(image, caption)

        def in_file(boxes: Any) -> tuple[Box, ...]:
            return as_tuples(rescale(boxes, stages.size, stages.file_size))

        lines, text, links = stages.text()
        patches = stages.patches["boxes"]
        anchors = stages.anchors
        regions = stages.regions(anchors)
        boxes, names, regions_key = regions["boxes"], regions["names"], regions["key"]
        entities = stages.patch_entities(boxes, names)

        people = []
        region_of_person = {}
        for index, face in enumerate(stages.tagged_faces()):
            body = face["box"]
            region = None if face.get("is_person") else person_of(face["box"], boxes, names)
            if region is not None:
                region_of_person[index] = region
                body = boxes[region]
            body_box, face_box = in_file([body, face["box"]])
            people.append(Person(body_box, face_box, face.get("race"), face.get("gender"), face.get("emotion")))

        # The result must not keep `stages` or `regions`, with their pixels and vectors. It asks the cache again.
        def features() -> Features:
            found = self.stages(image, caption).features(anchors, len(patches), regions_key)
            for person, region in region_of_person.items():
                found.people[person] = found.regions[region]
            return found

        return Prepared(
            image=stages.path,
            size=stages.file_size,
            caption=text,
            caption_patches=links,
            lines=tuple(line._replace(box=in_file(line.box)[0]) for line in lines),
            patches=in_file(patches),
            entities=entities,
            regions=in_file(boxes),
            region_names=tuple(names),
            people=tuple(people),
            key=digest(regions_key, text, links, entities, [vars(person) for person in people]),
            features=features,
            cleaned=lambda: self.stages(image, caption).cleaned,
            region_backend=self.backends.detector.backend,
        )

    def text_only(self, image: Path, caption: str | None = None) -> Prepared:
        """Prepare a meme for a model that reads neither regions nor tags. A given caption needs no work at all."""
        if caption is not None:
            return Prepared.of_caption(image, caption)
        self.backends.check_reader([Meme("", image, None)])
        lines, text, _ = self.stages(image).text()
        return replace(Prepared.of_caption(image, text), lines=tuple(lines))

    def with_picture(self, prepared: Prepared, picture: Path) -> Prepared:
        """Give a meme an altered copy of its cleaned picture. It gets new regions, and keeps its patches and tags."""
        new_stages = partial(CleanStages, picture, "", self.backends)
        stages = new_stages()
        boxes = [(0, 0, *prepared.size), *prepared.patches, *(person.box for person in prepared.people)]
        anchors = rescale(boxes, prepared.size, stages.size).tolist()
        regions = stages.regions(anchors)
        regions_key = regions["key"]
        return replace(
            prepared,
            image=picture,
            regions=as_tuples(rescale(regions["boxes"], stages.size, prepared.size)),
            region_names=tuple(regions["names"]),
            key=digest(prepared.key, regions_key),
            features=lambda: new_stages().features(anchors, len(prepared.patches), regions_key),
            cleaned=lambda: new_stages().cleaned,
        )

    # Many memes

    @each_notice_once()
    def prepare_all(self, memes: Sequence[Meme]) -> dict[str, Prepared]:
        """Preprocess memes, by id. A meme whose picture a stage fails on is named, and is not among the results."""
        self.backends.check_files(memes)
        if self.settings.entities == "google":
            self.ask_google(memes)
        return self.for_each_usable(memes, lambda meme: self.prepare(meme.image, meme.caption), "preprocessing")

    def read_all(self, memes: Sequence[Meme]) -> tuple[dict[str, Prepared], dict[str, Backend]]:
        """Return `text_only` of many memes by id, and the reader's back end if any of them needed it."""
        self.backends.check_reader(memes)
        prepared = self.for_each_usable(memes, lambda meme: self.text_only(meme.image, meme.caption), "reading")
        uncaptioned = [meme for meme in memes if meme.caption is None]
        if not uncaptioned:
            return prepared, {}
        return prepared, {"ocr": self.backends.by_stage(uncaptioned)["ocr"]}

    def for_each(self, memes: Sequence[Meme], work: Callable[[Meme], T], label: str) -> dict[str, T]:
        """Do some work on every meme, several at a time, and return the results by id."""
        results = progress(in_threads(work, memes, self.backends.workers), label, len(memes))
        return {meme.id: result for meme, result in zip(memes, results, strict=True)}

    @each_notice_once()
    def for_each_usable(self, memes: Sequence[Meme], work: Callable[[Meme], T], label: str) -> dict[str, T]:
        """Do as `for_each` does, but name and leave out a meme whose picture the work fails on."""
        failures = Failures(len(memes), self.settings.allow_missing)
        results = self.for_each(memes, lambda meme: failures.attempt(lambda: work(meme), meme.image), label)
        return {name: result for name, result in results.items() if result is not None}

    def ask_google(self, memes: Sequence[Meme]) -> None:
        """Send all the memes' cleaned patches in batches, after saying how many paid requests that makes."""
        self.backends.check_reader(memes)
        self.backends.web.fetch(self._crops_to_send(memes))

    def _crops_to_send(self, memes: Sequence[Meme]) -> Iterator[tuple[str, Image.Image]]:
        for meme in progress(memes, "removing text"):
            sent = SentStages(self.stages(meme.image, meme.caption))
            with suppress(UnreadableImage):  # it fails again when it is prepared, and is named then
                for crop in blamed_on_image(sent.patch_crops, meme.image):
                    yield meme.image.name, crop

    # Frozen embeddings of a whole meme, with its text left on

    def embed_picture(self, image: Path) -> np.ndarray:
        """Return a picture's unit vector by `picture_encoder`. A failure raises `UnreadableImage`."""
        return blamed_on_image(self.stages(image).embedding, image)

    def embed_with_vgg16(self, image: Path) -> np.ndarray:
        """Return a picture's vector by VGG16. A failure raises `UnreadableImage`."""
        network = self.backends.vgg16
        if network is None:
            raise UserError("VGG16 is switched off or cannot be had. Set vgg16 to auto, and give it under --assets.")
        return blamed_on_image(lambda: self.stages(image).vgg16_embedding(network), image)

    def embed_texts(self, texts: Iterable[str]) -> np.ndarray:
        """Return SigLIP 2's unit vector for each text."""
        return siglip.embed_phrases(tuple(texts), self.backends.device)

    # The back ends in use

    @property
    def precomputed(self) -> bool:
        """This is true if region features are read from files, and not computed from pixels."""
        return self.backends.detector.backend.id == "npy"

    def describe(self, memes: Iterable[Meme]) -> dict[str, str]:
        """Return each stage's back end for these memes, in words."""
        return {stage: str(backend) for stage, backend in self.backends.by_stage(memes).items()}

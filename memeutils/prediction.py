"""Scoring new memes with a saved model."""

from pathlib import Path
from typing import Any

import numpy as np

from memeutils.core.devices import pick_device
from memeutils.core.images import open_image
from memeutils.core.messages import UserError, notice
from memeutils.core.migrations import stored_backends
from memeutils.data import Meme
from memeutils.data.tables import whole_characters
from memeutils.evaluation.ensemble import vote
from memeutils.preprocess import Prepared
from memeutils.settings import checked_values
from memeutils.training.inputs import prepare_for
from memeutils.training.saved import describe_model, load_model

__all__ = ["Predictor"]

WARNING = "This is a research model. It is often wrong, and is no basis for moderating people."
CHOSEN_BY = {"ocr": "ocr", "text removal": "inpaint", "regions": "detector", "entities": "entities"}
CHOSEN_BY |= {"perceived race and gender": "demographics"}  # the setting behind each stage
LEFT_TO_AUTO = ("easyocr", "published")  # another machine may lack their files, and then falls back with a notice


class Predictor:
    """A saved model with the preprocessing that it was trained on. `settings` replace its own: `assets`, `device`.

    A model of your own needs its code, which is never run unless you name it: `system="my.py:Net"`.

    >>> predictor = memeutils.Predictor(memeutils.train("constant", demo).model_folder)
    >>> predictor(demo.splits["test"][0].image, "a caption")["label"]
    'benign'
    """

    def __init__(self, model: str | Path, system: str = "", **settings: Any) -> None:
        folder, settings = Path(model).expanduser(), checked_values(settings)
        members = describe_model(folder).get("members", ["."])
        self._members = [_Member(folder / Path(name).name, system, settings) for name in members]
        notice(WARNING)

    def __call__(self, image: str | Path, text: str | None = None) -> dict[str, Any]:
        """One meme's text, tags and class probabilities. The text is read from the picture unless it is given."""
        open_image(Path(image))  # even a model of the text alone does not score a file that is no picture
        text = text and whole_characters(text)
        prepared, scores, targets = zip(*(member(Meme("", Path(image), text)) for member in self._members), strict=True)
        classes, found = self._members[0].stored["classes"], prepared[0].as_json()
        result = {
            "image": str(image),
            "text": found["text"],
            "scores": dict(zip(classes, np.mean(scores, axis=0).tolist(), strict=True)),
            "label": classes[vote(np.array(scores)[:, None])[0]],
            "entities": found["entities"],
            "people": found["people"],
        }
        return result | ({"target": targets[0]} if targets[0] else {}) | {"warning": WARNING}


class _Member:
    def __init__(self, folder: Path, system: str, settings: dict[str, Any]) -> None:
        self.stored = describe_model(folder)
        if self.stored["settings"]["entities"] == "google" and "entities" not in settings:
            raise UserError(
                "This model reads Google's entities. To send your images to Google, which charges for them, "
                "give -p entities google; or give -p entities siglip to use local ones."
            )
        self.backends = stored_backends(self.stored)
        used = {CHOSEN_BY[stage]: backend.id for stage, backend in self.backends.items() if stage in CHOSEN_BY}
        pins = {name: choice for name, choice in used.items() if choice not in LEFT_TO_AUTO}
        self.network = load_model(folder, system, **pins | {"shuffle_regions": False, "augment": "none"} | settings)
        self.network.model.to(pick_device(self.network.settings.device))
        vectors = self.network.kind.reads.vectors
        if vectors and self.network.shape.vector_width not in (0, vectors(self.network.settings).width):
            raise UserError(
                f"{folder} needs the frozen network that it was trained with. Give its file under --assets."
            )

    def __call__(self, meme: Meme) -> tuple[Prepared, np.ndarray, dict[str, Any] | None]:
        prepared, backends = prepare_for(self.network.kind, [meme], self.network.settings)
        width = self.network.shape.region_width
        if self.network.kind.reads.sees(self.network.settings) and backends["regions"].width != width:
            raise UserError(f"This model reads regions that are {width} wide. Give its own features under --assets.")
        for stage, now in backends.items():
            if (then := self.backends.get(stage, now)).revision != now.revision:
                notice(f"{stage} is now {now}, but the model was trained with {then}. Its scores may be off.")
        scores, latents = self.network.predict([prepared[meme.id]])
        both = np.append(1 - scores[0], scores[0]) if len(self.stored["classes"]) > scores.shape[1] else scores[0]
        if "visual_latent" not in latents:
            return prepared[meme.id], both, None
        unit = int(latents["visual_latent"][0].argmax())
        return prepared[meme.id], both, {"unit": unit, "name": self.stored["units"][unit]}

"""Scoring new memes with a saved model.

from memeutils.prediction import Predictor
predictor = Predictor("outputs/models/demo/quick/dismultihate/seed0")
print(predictor("meme.png")["scores"])
"""

from pathlib import Path
from typing import Any

import numpy as np

from memeutils.data import Meme
from memeutils.evaluation.ensemble import vote
from memeutils.hardware import pick_device
from memeutils.images import open_image
from memeutils.messages import UserError, notice
from memeutils.preprocess import Prepared
from memeutils.settings import checked
from memeutils.training.architectures import ARCHITECTURES
from memeutils.training.experiment import prepare
from memeutils.training.saved import describe_model, load_model

__all__ = ["Predictor"]

WARNING = "This is a research model. It is often wrong, and is no basis for moderating people."
PINS = {  # by stage: how a back end's name starts, and the setting that chooses it whatever `auto` would find here
    "ocr": {"RapidOCR": ("ocr", "rapidocr")},
    "text removal": {"OpenCV": ("inpaint", "opencv"), "LaMa": ("inpaint", "lama")},
    "regions": {
        "facebook/detr": ("detector", "detr"),
        "torchvision": ("detector", "faster-rcnn"),
        "precomputed": ("detector", "npy"),
    },
    "perceived race and gender": {"zero-shot": ("demographics", "siglip"), "FairFace": ("demographics", "fairface")},
    "entities": {"zero-shot": ("entities", "siglip")},
}


class Predictor:
    """A saved model with the preprocessing that it was trained on. `settings` replace its own: `assets`, `device`."""

    def __init__(self, model: str | Path, **settings: Any) -> None:
        folder, settings = Path(model).expanduser(), {name: checked(name, value) for name, value in settings.items()}
        members = describe_model(folder).get("members", ["."])
        self._members = [_Member(folder / Path(name).name, settings) for name in members]
        notice(WARNING)

    def __call__(self, image: str | Path, text: str | None = None) -> dict[str, Any]:
        """One meme's text, tags and class probabilities. The text is read from the picture unless it is given."""
        open_image(Path(image))  # even a model of the text alone does not score a file that is no picture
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
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.stored = describe_model(folder)
        if self.stored["settings"]["entities"] == "google" and "entities" not in settings:
            raise UserError(
                "This model reads Google's entities. To send your images to Google, which charges for them, "
                "give -p entities google; or give -p entities siglip to use local ones."
            )
        used = self.stored["backends"]
        pins = dict(
            pin for stage in PINS for start, pin in PINS[stage].items() if used.get(stage, "").startswith(start)
        )
        self.network = load_model(folder, **pins | {"shuffle_regions": False, "augment": "none"} | settings)
        self.network.model.to(pick_device(self.network.settings.device))
        vectors = ARCHITECTURES[self.network.architecture].vectors
        if vectors and self.network.shape.vector_width not in (0, vectors(self.network.settings).width):
            raise UserError(
                f"{folder} needs the frozen network that it was trained with. Give its file under --assets."
            )

    def __call__(self, meme: Meme) -> tuple[Prepared, np.ndarray, dict[str, Any] | None]:
        prepared, backends = prepare([meme], self.network.architecture, self.network.settings)
        for stage, name in backends.items():
            if (then := self.stored["backends"].get(stage, name)) != name:
                notice(f"{stage} is now {name}, but the model was trained with {then}. Its scores may be off.")
        scores, latents = self.network.predict([prepared[meme.id]])
        both = np.append(1 - scores[0], scores[0]) if len(self.stored["classes"]) > scores.shape[1] else scores[0]
        if "visual_latent" not in latents:
            return prepared[meme.id], both, None
        unit = int(latents["visual_latent"][0].argmax())
        return prepared[meme.id], both, {"unit": unit, "name": self.stored["units"][unit]}

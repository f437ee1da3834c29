"""Entities without the web: the phrases of a vocabulary that SigLIP 2 finds nearest to a patch."""

from pathlib import Path

import numpy as np

from memeutils.core.backend import Backend
from memeutils.core.files import digest
from memeutils.core.messages import UserError
from memeutils.data.tables import read_text
from memeutils.preprocess.siglip import embed_phrases, revision_at

VOCABULARY = Path(__file__).with_name("vocabulary.txt")


def read_vocabulary(path: Path) -> tuple[str, ...]:
    """Read a file of phrases, separated by commas or lines. `#` starts a comment."""
    lines = [line.partition("#")[0] for line in read_text(path).split("\n")]
    phrases = tuple(dict.fromkeys(phrase.strip() for line in lines for phrase in line.split(",") if phrase.strip()))
    if not phrases:
        raise UserError(f"The vocabulary {path} is empty. Write one phrase on each line.")
    return phrases


class VocabularyTagger:
    """This tagger gives each patch the `count` nearest phrases of a vocabulary."""

    def __init__(self, vocabulary: str, count: int, side: int, device: str) -> None:
        self.phrases = read_vocabulary(Path(vocabulary).expanduser() if vocabulary else VOCABULARY)
        self.count, self.device = count, device
        phrases = f"{count} of {len(self.phrases)} phrases ({digest(self.phrases)[:6]})"
        self.backend = Backend("siglip", f"zero-shot {revision_at(side)}, {phrases}", "Google Vision Web Detection")

    def __call__(self, patches: np.ndarray) -> list[list[str]]:
        """Return the nearest phrases for each patch's embedding, nearest first."""
        similarity = patches @ embed_phrases(tuple(f"a photo of {phrase}." for phrase in self.phrases), self.device).T
        return [[self.phrases[index] for index in np.argsort(-row)[: self.count]] for row in similarity]

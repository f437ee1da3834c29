"""Mending EasyOCR's commonest slips: lost spaces in tight capitals, and letters that look alike.

Other spelling is never corrected, because in memes a misspelling is often the point.
"""

import math
import re
from functools import cache

from memeutils.core.weights import MINILM, model_folder

SHORT_WORDS = set("a i am an as at be by do go he if in is it me my no of oh on or so to up us we".split())  # noqa: SIM905
LOOK_ALIKES = {"i": "lt", "l": "itf", "0": "o", "1": "il", "5": "s"}  # what was read, and what it may have been
RARE = 12_000  # words ranked below this are known, but are not used as the parts of a split


@cache
def _ranks() -> dict[str, int]:
    """BERT's vocabulary lists whole words by frequency, so it serves as a dictionary."""
    words = (model_folder(MINILM) / "vocab.txt").read_text(encoding="utf-8").split("\n")
    return {word: rank for rank, word in enumerate(word for word in words if word.isascii() and word.isalpha())}


def repair(text: str) -> str:
    text = re.sub(r"(?<!\S)\|(?=\s|'|$)", "I", text)
    return re.sub(r"(?<![\w'])(?=\d*[A-Za-z])[A-Za-z015]{3,60}(?![\w'])", lambda match: _mend(match[0]), text)


def known_share(text: str) -> float:
    """The share of a text's letters and digits that stand in known words."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    known = [word for word in words if word in SHORT_WORDS or (len(word) > 2 and word in _ranks())]
    return sum(map(len, known)) / max(1, sum(map(len, words)))


def _mend(word: str) -> str:
    ranks, lower = _ranks(), word.lower()
    if lower in ranks or lower.removesuffix("s") in ranks:
        return word
    guesses = [lower[:at] + new + lower[at + 1 :] for at, old in enumerate(lower) for new in LOOK_ALIKES.get(old, "")]
    if common := [guess for guess in guesses if ranks.get(guess, RARE) < RARE]:
        guess = min(common, key=ranks.__getitem__)
        return guess.upper() if word.isupper() else guess
    if lower[-1] in "il1" and len(lower) > 4 and ranks.get(lower[:-1], RARE) < RARE:
        return word[:-1] + "!"
    return _split(word) if len(word) > 5 else word  # short unknown words are more often slang than two words


def _split(word: str) -> str:
    """The likeliest way to write an unknown word as common words, or the word itself."""
    ranks, lower = _ranks(), word.lower()
    best: dict[int, tuple[float, list[str]]] = {0: (0.0, [])}  # by length: the cheapest split of that much of the word
    for end in range(1, len(word) + 1):
        options = [
            (cost + math.log(ranks[part] + 10), [*parts, word[start:end]])
            for start, (cost, parts) in best.items()
            if (part := lower[start:end]) in SHORT_WORDS or (len(part) > 2 and ranks.get(part, RARE) < RARE)
        ]
        if options:
            best[end] = min(options)
    cost, parts = best.get(len(word), (math.inf, []))
    return " ".join(parts) if cost < 2.6 * len(word) else word

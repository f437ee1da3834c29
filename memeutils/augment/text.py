"""Text augmentation with nlpaug: WordNet synonyms (the authors' choice) or a masked language model."""

import re
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import nltk

from memeutils.core.backend import Backend
from memeutils.core.cache import cached
from memeutils.core.files import digest
from memeutils.core.messages import UserError, notice
from memeutils.core.weights import fetched_dir, offline, revision, time_limited
from memeutils.preprocess.entities import read_vocabulary
from memeutils.settings import Settings

VERSION = 1  # raise it when a change here gives other words
NLTK_PACKAGES = ("corpora/wordnet", "corpora/omw-1.4", "taggers/averaged_perceptron_tagger_eng")
WORD = re.compile(r"\w+(?:['’]\w+)*|[^\w\s]")  # unlike nlpaug's own tokenizer, it keeps "don't" whole


@cache
def protected_words() -> frozenset[str]:
    words = read_vocabulary(Path(__file__).with_name("protected_words.txt"))
    return frozenset(word + ending for word in words for ending in ("", "s"))


def is_protected(token: str) -> bool:
    word = token.lower().replace("’", "'")
    return word.endswith("n't") or word.removesuffix("'s") in protected_words()


class TextAugmenter:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.wordnet = settings.text_augmenter != "mlm" and _wordnet_ready()
        if not self.wordnet and settings.text_augmenter != "mlm":
            cause = "WordNet is not on this machine and cannot be downloaded"
            if settings.text_augmenter == "wordnet":
                names = ", ".join(Path(package).name for package in NLTK_PACKAGES)
                raise UserError(f"{cause}. Put NLTK's {names} under NLTK_DATA, or set text_augmenter to mlm.")
            notice(f"{cause}, so a masked language model stands in.")

    @property
    def backend(self) -> Backend:
        if self.wordnet:
            return Backend("wordnet", "nlpaug, WordNet synonyms")
        return Backend("mlm", f"nlpaug, masked language model {revision(self.settings.mlm)}", "WordNet")

    @property
    def name(self) -> str:
        return str(self.backend)

    @cached_property
    def engine(self) -> Any:
        from memeutils.augment.substitutes import MaskedWords, Synonyms

        options = {"tokenizer": WORD.findall, "reverse_tokenizer": list}  # nlpaug's defaults: 30 %, 1 to 10 words
        engine = Synonyms(**options) if self.wordnet else MaskedWords(self.settings.mlm, **options)
        engine.protects = self._protects
        return engine

    def _protects(self, token: str) -> bool:
        return self.settings.protect_words and is_protected(token)

    def _substitute(self, text: str, seed: int) -> list[str] | str:
        from memeutils.augment.substitutes import seeded

        engine = self.engine
        with seeded(seed):
            return engine.substitute(text)

    def __call__(self, text: str, links: tuple[int, ...], seed: int) -> tuple[str, tuple[int, ...]]:
        """A changed caption, and the patch of each of its characters: a new word takes the old word's."""
        spans = list(WORD.finditer(text))
        if not spans:
            return text, links
        key = digest(VERSION, self.name, text, seed, [self._protects(span[0]) for span in spans])
        words = cached("substitutes", key, lambda: {"words": self._substitute(text, seed)})["words"]
        if isinstance(words, str):  # nlpaug found nothing that it may change
            return text, links
        letters, patches = list(text), list(links)
        for span, word in reversed(list(zip(spans, words, strict=True))):
            brings_one_in = any(map(self._protects, word.split()))
            if word.lower() != span[0].lower() and not brings_one_in:
                new = word.upper() if span[0].isupper() and len(span[0]) > 1 else word
                letters[span.start() : span.end()] = new
                patches[span.start() : span.end()] = [links[span.start()]] * len(new)
        return "".join(letters), tuple(patches)


def wordnet_files() -> list[Path]:
    """NLTK's packages, downloaded if need be. Empty if they cannot be had."""
    return [path for package in NLTK_PACKAGES if (path := _find(package))] if _wordnet_ready() else []


def _find(package: str) -> Path | None:
    paths = (Path(folder, package + ending) for folder in nltk.data.path for ending in ("", ".zip"))
    return next(filter(Path.exists, paths), None)


@cache
def _wordnet_ready() -> bool:
    nltk.data.path.append(str(fetched_dir() / "nltk_data"))
    missing = [Path(package).name for package in NLTK_PACKAGES if not _find(package)]
    if missing and (offline() or not _download(missing)):
        return False
    if not any(map(_accepted, ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"))):
        notice("NLTK refuses its WordNet files, as it does if other accounts can write to them. Download them again.")
        return False  # nlpaug would start a download of its own
    return True


def _accepted(resource: str) -> bool:
    try:
        nltk.data.find(resource)
    except LookupError:
        return False
    return True


def _download(missing: list[str]) -> bool:
    notice("downloading WordNet and a part-of-speech tagger (about 40 MB) from NLTK, once.")
    try:
        with time_limited():
            return all(nltk.download(name, quiet=True, raise_on_error=True) for name in missing)
    except (OSError, ValueError):
        return False

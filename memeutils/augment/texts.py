"""Text augmentation with nlpaug: WordNet synonyms (the authors' choice) or a masked language model.

nlpaug and NLTK take seconds to import, so they are imported only where they are needed.
"""

import random
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from memeutils.core.backend import Backend
from memeutils.core.cache import cached
from memeutils.core.files import digest
from memeutils.core.messages import UserError, notice
from memeutils.core.weights import fetched_dir, offline, pretrained, revision, time_limited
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
    """Tell whether a word is a negation or the name of a group. Replacing one could change the meme's label."""
    word = token.lower().replace("’", "'")
    return word.endswith("n't") or word.removesuffix("'s") in protected_words()


class TextAugmenter:
    """This replaces some words of a caption, with the back end that the setting `text_augmenter` names."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.wordnet = settings.text_augmenter != "mlm" and bool(wordnet_files())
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

    @cached_property
    def engine(self) -> Any:
        """This is nlpaug's augmenter. By default it changes 30 % of the words, and from 1 to 10 of them."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # nlpaug is old, and says so on import
            from nlpaug.augmenter.word import SynonymAug, WordAugmenter

        if self.wordnet:
            return SynonymAug(tokenizer=WORD.findall, reverse_tokenizer=list)
        return WordAugmenter(action="substitute")  # it only chooses the words to replace

    @cached_property
    def language_model(self) -> tuple[Any, Any]:
        """The tokenizer and the network replace nlpaug's ContextualWordEmbsAug, which fails under transformers 5."""
        from transformers import AutoModelForMaskedLM, AutoTokenizer

        return pretrained(AutoTokenizer, self.settings.mlm), pretrained(AutoModelForMaskedLM, self.settings.mlm).eval()

    def _protects(self, token: str) -> bool:
        return self.settings.protect_words and is_protected(token)

    def _substitute(self, text: str, seed: int) -> list[str] | str:
        """Return the words with some replaced. nlpaug returns the text itself if it may change nothing."""
        words = WORD.findall(text)
        engine = self.engine
        engine.stopwords = {word for word in words if not word[0].isalpha() or self._protects(word)}
        if self.wordnet:
            with _seeded(seed):
                return engine.substitute(text)
        tokenizer, network = self.language_model  # they are loaded before the seed is set
        with _seeded(seed):
            for index in engine._get_aug_idxes(words):
                words[index] = random.choice(_alternatives(tokenizer, network, words, index) or [words[index]])
        return words

    def __call__(self, text: str, links: tuple[int, ...], seed: int) -> tuple[str, tuple[int, ...]]:
        """Return a changed caption and the patch of each of its characters. A new word keeps the old word's patch."""
        spans = list(WORD.finditer(text))
        if not spans:
            return text, links
        key = digest(VERSION, str(self.backend), text, seed, [self._protects(span[0]) for span in spans])
        words = cached("substitutes", key, lambda: {"words": self._substitute(text, seed)})["words"]
        if isinstance(words, str):  # nlpaug found nothing that it may change
            return text, links
        letters, patches = list(text), list(links)
        for span, word in reversed(list(zip(spans, words, strict=True))):
            adds_protected_word = any(map(self._protects, word.split()))
            if word.lower() != span[0].lower() and not adds_protected_word:
                new = word.upper() if span[0].isupper() and len(span[0]) > 1 else word
                letters[span.start() : span.end()] = new
                patches[span.start() : span.end()] = [links[span.start()]] * len(new)
        return "".join(letters), tuple(patches)


@torch.no_grad()
def _alternatives(tokenizer: Any, network: Any, words: list[str], index: int) -> list[str]:
    """Return up to five other words that a masked language model would put in one word's place, likeliest first."""
    context = [*words[max(0, index - 20) : index], tokenizer.mask_token, *words[index + 1 : index + 21]]
    inputs = tokenizer(" ".join(context), return_tensors="pt", truncation=True)
    logits = network(**inputs).logits[inputs["input_ids"] == tokenizer.mask_token_id]
    if len(logits) == 0:  # the mask was truncated away
        return []
    guesses = [tokenizer.decode(token).strip() for token in logits[0].topk(10).indices]
    return [guess for guess in guesses if guess.isalpha() and guess.lower() != words[index].lower()][:5]


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, which nlpaug draws from, and restore them afterwards."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


# Finding and downloading NLTK's files


def wordnet_files() -> list[Path]:
    """Return NLTK's packages, downloaded if need be. The list is empty if they cannot be had."""
    import nltk

    def find(package: str) -> Path | None:
        paths = (Path(folder, package + ending) for folder in nltk.data.path for ending in ("", ".zip"))
        return next(filter(Path.exists, paths), None)

    fetched = str(fetched_dir() / "nltk_data")
    if fetched not in nltk.data.path:
        nltk.data.path.append(fetched)
    missing = tuple(Path(package).name for package in NLTK_PACKAGES if not find(package))
    if missing and (offline() or not _download(missing)):
        return []
    for resource in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        with suppress(LookupError):
            nltk.data.find(resource)
            return [path for path in map(find, NLTK_PACKAGES) if path]
    notice("NLTK refuses its WordNet files, as it does if other accounts can write to them. Download them again.")
    return []  # nlpaug would start a download of its own


@cache  # a download that failed is not tried again
def _download(missing: tuple[str, ...]) -> bool:
    import nltk

    notice("downloading WordNet and a part-of-speech tagger (about 40 MB) from NLTK, once.")
    try:
        with time_limited():
            return all(nltk.download(name, quiet=True, raise_on_error=True) for name in missing)
    except (OSError, ValueError):
        return False

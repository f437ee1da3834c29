"""Text augmentation with nlpaug: WordNet synonyms (the authors' choice) or a masked language model."""

import random
import re
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from memeutils.messages import UserError, notice
from memeutils.preprocess.entities import read_vocabulary
from memeutils.settings import Settings
from memeutils.weights import fetched_dir, offline, pretrained, revision

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # nlpaug is old, and says so on import
    import nltk
    from nlpaug.augmenter.word import SynonymAug, WordAugmenter

NLTK_PACKAGES = ("corpora/wordnet", "corpora/omw-1.4", "taggers/averaged_perceptron_tagger_eng")
WORD = re.compile(r"\w+(?:['’]\w+)*|[^\w\s]")  # unlike nlpaug's own tokenizer, it keeps "don't" whole


@cache
def protected_words() -> frozenset[str]:
    words = read_vocabulary(Path(__file__).with_name("protected_words.txt"))
    return frozenset(word + ending for word in words for ending in ("", "s"))


def is_protected(token: str) -> bool:
    word = token.lower().replace("’", "'")
    return word.endswith("n't") or word.removesuffix("'s") in protected_words()


class _Guard(WordAugmenter):
    """Keeps nlpaug's hands off negations and names of groups, in any letter case."""

    protect = True

    def is_stop_words(self, token: str) -> bool:
        return not token[0].isalpha() or (self.protect and is_protected(token))


class _Synonyms(_Guard, SynonymAug):
    pass


class _MaskedWords(_Guard):
    """nlpaug's own ContextualWordEmbsAug fails under transformers 5; this does the same job."""

    def __init__(self, model: str, **options: Any) -> None:
        from transformers import AutoModelForMaskedLM, AutoTokenizer

        super().__init__(action="substitute", **options)
        self.pieces, self.network = pretrained(AutoTokenizer, model), pretrained(AutoModelForMaskedLM, model).eval()

    @torch.no_grad()
    def substitute(self, data: str) -> list[str]:
        words = self.tokenizer(data)
        for index in self._get_aug_idxes(words):
            context = [*words[max(0, index - 20) : index], self.pieces.mask_token, *words[index + 1 : index + 21]]
            inputs = self.pieces(" ".join(context), return_tensors="pt", truncation=True)
            logits = self.network(**inputs).logits[inputs["input_ids"] == self.pieces.mask_token_id]
            guesses = [self.pieces.decode(piece).strip() for row in logits[:1] for piece in row.topk(10).indices]
            guesses = [guess for guess in guesses if guess.isalpha() and guess.lower() != words[index].lower()]
            words[index] = random.choice(guesses[:5] or [words[index]])
        return words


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
    def name(self) -> str:
        if self.wordnet:
            return "nlpaug, WordNet synonyms"
        return f"nlpaug, masked language model {revision(self.settings.mlm)} (stand-in for WordNet)"

    @cached_property
    def engine(self) -> Any:
        options = {"tokenizer": WORD.findall, "reverse_tokenizer": list}  # nlpaug's defaults: 30 %, 1 to 10 words
        engine = _Synonyms(**options) if self.wordnet else _MaskedWords(self.settings.mlm, **options)
        engine.protect = self.settings.protect_words
        return engine

    def __call__(self, text: str, links: tuple[int, ...], seed: int) -> tuple[str, tuple[int, ...]]:
        """A changed caption, and the patch of each of its characters: a new word takes the old word's."""
        spans = list(WORD.finditer(text))
        if not spans:
            return text, links
        with _seeded(seed):
            words = self.engine.substitute(text)
        if isinstance(words, str):  # nlpaug found nothing that it may change
            return text, links
        letters, patches = list(text), list(links)
        for span, word in reversed(list(zip(spans, words, strict=True))):
            brings_one_in = self.settings.protect_words and any(map(is_protected, word.split()))
            if word.lower() != span[0].lower() and not brings_one_in:
                new = word.upper() if span[0].isupper() and len(span[0]) > 1 else word
                letters[span.start() : span.end()] = new
                patches[span.start() : span.end()] = [links[span.start()]] * len(new)
        return "".join(letters), tuple(patches)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """nlpaug draws from the global generators."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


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
    try:
        nltk.corpus.wordnet.ensure_loaded()  # if it fails later, nlpaug starts a download of its own
    except LookupError:
        notice("NLTK refuses its WordNet files, as it does if other accounts can write to them. Download them again.")
        return False
    return True


def _download(missing: list[str]) -> bool:
    notice("downloading WordNet and a part-of-speech tagger (about 40 MB) from NLTK, once.")
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(20)  # NLTK sets no time limit
    try:
        return all(nltk.download(name, quiet=True, raise_on_error=True) for name in missing)
    except (OSError, ValueError):
        return False
    finally:
        socket.setdefaulttimeout(timeout)

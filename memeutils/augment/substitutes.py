"""nlpaug's two ways of replacing words. It takes seconds to import, so only `text.py` does, and only when needed."""

import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from memeutils.core.weights import pretrained

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # nlpaug is old, and says so on import
    from nlpaug.augmenter.word import SynonymAug, WordAugmenter


class _Guard(WordAugmenter):
    """Keeps nlpaug's hands off punctuation and protected words."""

    protects: Callable[[str], bool]

    def is_stop_words(self, token: str) -> bool:
        return not token[0].isalpha() or self.protects(token)


class Synonyms(_Guard, SynonymAug):
    pass


class MaskedWords(_Guard):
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


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """nlpaug draws from the global generators."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])

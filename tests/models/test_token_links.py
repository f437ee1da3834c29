"""Each token stays linked to its region when a caption is cut."""

from dataclasses import replace

import pytest
from helpers import fake_prepared
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from memeutils.models.tokens import tokenize, vlbert_layout
from memeutils.settings import Settings

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


@pytest.fixture(scope="module")
def tokenizer(tiny):
    return AutoTokenizer.from_pretrained(tiny)


@seeded
@given(st.lists(st.integers(0, 2), max_size=30), st.integers(0, 3), st.integers(8, 40), st.integers(0, 20))
def test_every_token_keeps_its_box_whatever_is_cut(tokenizer, homes, people, max_tokens, tag_tokens):
    """The word says where it must be linked: a, b and c stand on patches 0, 1 and 2."""
    caption, links = "".join(f"{'abc'[home]} " for home in homes), tuple(home for home in homes for _ in "  ")
    meme = fake_prepared(caption, patches=3, people=people, caption_patches=links)
    meme = replace(meme, entities=(("cat",), ("dog",), ("cup",)))
    chosen = Settings(max_tokens=max_tokens, tag_tokens=tag_tokens)
    found = tokenize(vlbert_layout(meme, chosen), tokenizer, chosen)
    assert len(found.ids) == len(found.links) == len(found.segments) <= max_tokens
    for word, link in zip(tokenizer.convert_ids_to_tokens(found.ids), found.links, strict=True):
        expected = {"a": 1, "cat": 1, "b": 2, "dog": 2, "c": 3, "cup": 3, "[CLS]": 1, "[SEP]": 1}.get(word)
        assert link == expected if expected else 4 <= link < 4 + people

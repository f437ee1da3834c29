import pytest
from helpers import fake_prepared
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from memeutils.models import dismultihate_layout, tokenize, truncation, vlbert_layout
from memeutils.settings import Settings


@pytest.fixture(scope="module")
def encode(tiny):
    tokenizer = AutoTokenizer.from_pretrained(tiny)

    def encode(meme, layout=dismultihate_layout, **values):
        values = {"max_tokens": 64} | values
        tokens = tokenize(layout(meme, Settings(**values)), tokenizer, Settings(**values))
        return " ".join(tokenizer.convert_ids_to_tokens(tokens.ids)), tokens

    return encode


def test_dismultihate_layout(encode):
    text, tokens = encode(fake_prepared("a cat", patches=2, people=2))
    assert text == "[CLS] a cat [SEP] dog dog [SEP] latino hispanic male latino hispanic male [SEP]"
    assert tokens.segments == [0] * 4 + [1] * 10
    assert encode(fake_prepared("", entities=()))[0] == "[CLS] [SEP] unk [SEP] unk [SEP]"


def test_a_caption_that_says_sep_stays_text(encode):
    assert encode(fake_prepared("a [SEP] b"))[0].startswith("[CLS] a [ sep ] b [SEP]")


def test_a_long_caption_pushes_the_tags_out_only_in_the_papers_cut_and_it_is_counted(encode):
    meme = fake_prepared("a " * 100, people=1, entities=["dog"] * 30)
    (papers, lost), (ours, kept) = encode(meme, tag_tokens=0), encode(meme)
    assert papers == "[CLS] " + "a " * 62 + "[SEP]"
    assert ours.endswith("dog [SEP] latino hispanic male [SEP]") and len(kept.ids) == 58
    assert truncation([lost, kept])["entities"] == {"memes": 2, "partly cut": 1, "wholly cut": 1, "tokens cut": 51}


def test_vlbert_links_words_to_patches_and_tags_to_people(encode):
    meme = fake_prepared("a cats", patches=2, people=1, caption_patches=(0, 0, 0, 1, 1, 1))
    text, tokens = encode(meme, vlbert_layout, use_emotion=True)
    assert text == "[CLS] a cat ##s [SEP] dog [SEP] dog [SEP] latino hispanic male happy [SEP]"
    assert tokens.links == [1, 1, 2, 2, 1, 1, 1, 2, 1, 3, 3, 3, 3, 1]
    assert encode(meme, vlbert_layout, use_demographics=False, join_entities=True)[0].endswith("[SEP] dog dog [SEP]")
    assert encode(meme, vlbert_layout, use_demographics=False, use_emotion=True)[0].endswith("[SEP] happy [SEP]")


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.text(max_size=200), st.integers(1, 4), st.integers(0, 5), st.integers(8, 40), st.integers(0, 50))
def test_any_meme_fits_and_links_to_its_own_boxes(encode, caption, patches, people, limit, reserve):
    meme = fake_prepared(caption, patches=patches, people=people)
    text, tokens = encode(meme, vlbert_layout, max_tokens=limit, tag_tokens=reserve)
    assert len(tokens.ids) == len(tokens.links) == len(tokens.segments) <= limit
    assert text.endswith("[SEP]") and 1 <= min(tokens.links) <= max(tokens.links) <= patches + people

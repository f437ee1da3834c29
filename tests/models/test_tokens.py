import json
import random

import pytest
from helpers import fake_prepared
from hypothesis import given, settings
from hypothesis import strategies as st
from text_models import caption_table, save_encoder
from transformers import AutoTokenizer

import memeutils
from memeutils.core.weights import MINILM
from memeutils.models import dismultihate_layout, tokenize, truncation
from memeutils.models.tokens import vlbert_layout
from memeutils.settings import Settings
from memeutils.training.plan import plan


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


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("a\N{CAT}b", "a cat b"),
        ("\N{DOG}" * 30, "dog"),
        ("\N{MATHEMATICAL BOLD SMALL C}\N{MATHEMATICAL BOLD SMALL U}\N{FULLWIDTH LATIN SMALL LETTER P}", "cup"),
        ("\N{CAT}\N{ZERO WIDTH JOINER}\N{DOG}\N{VARIATION SELECTOR-16}", "cat dog"),
        ("\N{CYRILLIC SMALL LETTER A} a", "[UNK] a"),
    ],
)
def test_a_symbol_that_the_vocabulary_lacks_is_read_as_its_name(encode, caption, expected):
    assert encode(fake_prepared(caption), vlbert_layout, use_entities=False)[0] == f"[CLS] {expected} [SEP]"


def test_a_named_symbol_and_the_words_after_it_keep_their_patches(encode):
    meme = fake_prepared("a \N{CAT}b c", patches=3, caption_patches=(0, 0, 1, 2, 2, 0))
    assert encode(meme, vlbert_layout, use_entities=False)[1].links == [1, 1, 2, 3, 1, 1]


def test_the_paper_profile_keeps_the_papers_handling_of_text():
    for system in ("dismultihate", "dismultihate-released", "bert"):
        settings = plan(system, "fhm", "paper").settings
        assert (settings.name_symbols, settings.max_tokens) == (False, 64)


def told_by_the_ending(folder, words, endings):
    rng = random.Random(0)
    nouns = ["window", "river", "table", "yellow", "paper", "cloud", "button", "street", "winter", "pencil"]
    captions = [" ".join([*rng.choices(nouns, k=words), endings[number % 2]]) for number in range(200)]
    return caption_table(folder, captions)


@pytest.mark.parametrize("system", ["tfidf", "bert"])
@pytest.mark.slow
def test_a_label_that_an_emoji_tells_is_learnt(system, tmp_path):
    data = told_by_the_ending(tmp_path / "data", 5, ["\N{TULIP}", "\N{RAT}"])
    run = memeutils.train(system, data, tmp_path / "out", encoder=MINILM)
    assert run.metrics()["auroc"]["value"] > 0.95


def test_a_model_that_was_stored_without_the_setting_does_not_name_symbols(tiny, tmp_path):
    data = told_by_the_ending(tmp_path / "data", 2, ["dog", "cat"])
    folder = memeutils.train("tfidf", data, tmp_path / "out", encoder=tiny).model_folder

    def scores():
        return memeutils.load_model(folder).predict([fake_prepared("\N{DOG}"), fake_prepared("\N{CAT}")])[0][:, 0]

    assert scores()[0] < 0.5 < scores()[1]
    stored = json.loads((folder / "model.json").read_text())
    del stored["settings"]["name_symbols"]
    (folder / "model.json").write_text(json.dumps(stored))
    assert scores()[0] == scores()[1]


@pytest.mark.slow
@pytest.mark.parametrize(("positions", "limit", "cut"), [(512, 256, 3), (64, 60, 10)])
def test_long_captions_are_read_as_far_as_the_encoder_allows_and_the_cut_ones_are_counted(
    positions, limit, cut, tmp_path, capsys
):
    lengths = [300] * 3 + [200] * 7 + [5] * 20
    data = caption_table(tmp_path / "data", [f"{'a ' * length}{number}" for number, length in enumerate(lengths)])
    encoder = save_encoder(tmp_path / "encoder", "bert", max_position_embeddings=positions)
    run = memeutils.train("bert", data, tmp_path / "out", encoder=encoder, epochs=1)
    assert f"{cut} of 30 captions are cut, to fit in {limit} tokens." in capsys.readouterr().err
    assert run.record["token_limit"] == memeutils.load_model(run.model_folder).settings.max_tokens == limit
    assert memeutils.train("tfidf", data, tmp_path / "out", encoder=encoder).record["token_limit"] == 500

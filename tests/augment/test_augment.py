import shutil
from dataclasses import replace

import nltk
import numpy as np
import pytest
from helpers import noise_picture

from memeutils import UserError
from memeutils.augment import Augmenter, texts, undersample
from memeutils.augment.images import add_effects
from memeutils.augment.sampling import balanced_order
from memeutils.augment.texts import TextAugmenter
from memeutils.core import cache
from memeutils.data.demo import photograph
from memeutils.data.duplicates import signature
from memeutils.preprocess import Pipeline
from memeutils.settings import Settings, resolve

SENTENCE = "Muslims do NOT buy big cars, and women don't either"


def test_effects_are_seeded_and_move_nothing():
    picture = photograph("chelsea")
    first, again, other = (np.asarray(add_effects(picture, seed), dtype=int) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert 1 < abs(first - np.asarray(picture)).mean() < 30


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["wordnet", "mlm"])
def test_text_changes_but_for_negations_and_groups_and_its_links_follow(backend, empty_cache):
    if backend == "wordnet" and not texts.wordnet_files():
        pytest.skip("NLTK_DATA does not hold WordNet")
    guarded = TextAugmenter(Settings(text_augmenter=backend))
    links = tuple(int(index >= SENTENCE.index("women")) for index in range(len(SENTENCE)))
    rewrites = [guarded(SENTENCE, links, seed) for seed in range(6)]
    later = TextAugmenter(guarded.settings)
    assert rewrites[0] == later(SENTENCE, links, 0) and "engine" not in vars(later)  # from the cache
    cache.clear()
    assert rewrites[0] == guarded(SENTENCE, links, 0) and len({new for new, _ in rewrites}) > 3
    for new, patches in rewrites:
        assert new.startswith("Muslims") and " NOT " in new and "women don't" in new
        assert patches == tuple(int(index >= new.index("women")) for index in range(len(new)))
    assert guarded("", (), 0) == ("", ()) and guarded("not ?", (0,) * 5, 0)[0] == "not ?"
    bare = TextAugmenter(Settings(text_augmenter=backend, protect_words=False))
    assert any(not bare(SENTENCE, links, seed)[0].startswith("Muslims") for seed in range(10))


def test_without_wordnet_the_default_falls_back_with_a_notice_and_a_choice_never(monkeypatch, capsys):
    monkeypatch.setattr(nltk.data, "path", [])
    assert "stand-in for WordNet" in str(TextAugmenter(Settings()).backend)
    assert capsys.readouterr().err.count("language model stands in") == 1
    with pytest.raises(UserError, match="NLTK_DATA"):
        TextAugmenter(Settings(text_augmenter="wordnet"))


def test_undersampling_drops_only_harmless_training_memes(demo_targets):
    fewer = undersample(demo_targets, seed=1)
    assert fewer.label_counts("train") == demo_targets.label_counts("train") | {"none": 19}
    assert fewer.splits["test"] == demo_targets.splits["test"]
    assert fewer == undersample(demo_targets, seed=1) != undersample(demo_targets, seed=2)


def test_balanced_sampling():
    labels = np.array([0] * 9000 + [1] * 900 + [2] * 100)
    drawn = labels[balanced_order(labels.tolist(), np.random.default_rng(0))]
    assert np.bincount(drawn) / len(labels) == pytest.approx([1 / 3] * 3, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["i", "t", "it"])
def test_each_combination_changes_what_its_name_says(kind, demo_targets, prepared, pipeline):
    augmenter = Augmenter(demo_targets, prepared, pipeline)
    meme = next(meme for meme in augmenter.eligible if len(prepared[meme.id].patches) == 2)
    old, made = prepared[meme.id], augmenter.variants(meme, kind)
    assert list(made) == (["effects", "similar"] if "i" in kind else ["same"])
    for new_meme, new in made.values():
        assert new_meme.labels == meme.labels and (new.caption != old.caption) == ("t" in kind)
        assert np.array_equal(new.features().regions, old.features().regions) == ("i" not in kind)
        assert len(new.caption_patches) == len(new.caption) and max(new.caption_patches) < len(new.features().patches)


def test_a_similar_picture_comes_from_a_meme_with_the_same_labels(demo_targets, prepared, pipeline):
    augmenter = Augmenter(demo_targets, prepared, pipeline)
    pairs = [(meme, found[0]) for meme in augmenter.eligible if (found := augmenter.similar(meme))]
    assert len(pairs) > 10 and all(set(meme.labels) == set(other.labels) for meme, other in pairs)


@pytest.mark.slow
def test_nothing_derived_from_a_held_out_meme_reaches_training(demo_targets, prepared, pipeline):
    """A copy of a test meme is planted in train, where it is both a source and everyone's possible neighbour."""
    leak = demo_targets.splits["test"][0]
    data = demo_targets.with_train([*demo_targets.splits["train"][:3], replace(leak, id="copy")])
    data = replace(data, duplicates=(("copy", leak.id),))
    settings = replace(pipeline.settings, augment_copies=3)  # three copies use up every neighbour
    larger, everything = Augmenter(data, prepared | {"copy": prepared[leak.id]}, Pipeline(settings)).augment("it")
    new, held_out = larger.splits["train"][4:], [*data.splits["val"], *data.splits["test"]]
    assert len(new) >= 3 and {name for meme in new for name in meme.sources} <= {
        meme.id for meme in data.splits["train"][:3]
    }
    assert not {signature(everything[meme.id].image) for meme in new} & {signature(meme.image) for meme in held_out}
    assert (larger.splits["val"], larger.splits["test"]) == (data.splits["val"], data.splits["test"])


@pytest.mark.slow
def test_a_held_out_picture_in_the_users_folder_is_passed_over(demo_targets, prepared, tmp_path):
    shutil.copy(demo_targets.splits["test"][0].image, tmp_path / "nearest.png")
    noise_picture(tmp_path / "far.png", 0)
    pipeline = Pipeline(resolve("quick", {"similar": "folder", "similar_dir": str(tmp_path)}))
    similar = Augmenter(demo_targets, prepared, pipeline).similar
    assert similar(demo_targets.splits["train"][0])[0].image.name == "far.png"
    assert similar(demo_targets.splits["train"][0], rank=1) is None

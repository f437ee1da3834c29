"""Splits and folds keep groups together and classes balanced."""

from collections import Counter
from difflib import SequenceMatcher

import pytest
from layouts import plain, splits_by, toy
from PIL import Image

import memeutils
from memeutils import load_dataset
from memeutils.data import duplicates
from memeutils.data.splits import fold_of


def on_one_template(root, memes, sharing):
    plain(root, [0, 1], [toy(n) for n in range(memes)])
    with Image.open(root / "0.png") as template:
        for n in range(1, sharing):
            template.putpixel((n % 64, n // 64), (0, 0, 0))
            template.save(root / f"{n}.png")
    return root


@pytest.mark.slow
@pytest.mark.parametrize("sharing", [300, 600])
def test_one_large_template_leaves_the_splits_balanced_and_few_captions_are_compared(sharing, root, monkeypatch):
    compared = []
    monkeypatch.setattr(duplicates, "SequenceMatcher", lambda *a, **k: compared.append(1) or SequenceMatcher(*a, **k))
    data = load_dataset("", on_one_template(root, 600, sharing))
    for split, share in {"train": 0.7, "val": 0.1, "test": 0.2}.items():
        counts = list(data.label_counts(split).values())
        assert counts[0] / sum(counts) == pytest.approx(0.5, abs=0.05) and sum(counts) == pytest.approx(
            600 * share, rel=0.2
        )
    assert 0 < len(compared) < 600
    assert sharing == 600 or len(splits_by(data, lambda meme: int(meme.image.stem) < 300)[True]) == 1


@pytest.mark.slow
def test_a_group_stays_together_in_splits_folds_and_the_bootstrap(root):
    toys = [toy(n) for n in range(120)]
    data = load_dataset(
        "", plain(root, [0, 1, 1, 0, 0], toys, template=lambda one: one.n // 4), group_column="template"
    )
    folds = [fold_of(data, 4, fold) for fold in (1, 2, 3, 4)]
    assert Counter(meme for fold in folds for meme in fold.splits["test"]) == Counter(data.memes)
    for version in (data, *folds):
        assert {len(found) for found in splits_by(version, lambda meme: meme.group).values()} == {1}
        assert version.label_counts("test")["positive"] / len(version.splits["test"]) == pytest.approx(0.4, abs=0.05)
    run = memeutils.train("constant", data)
    assert len(set(run.groups())) == len(run.ids()) / 4


def test_folds_keep_shared_captions_together_where_the_splits_do(root):
    data = load_dataset("", plain(root, toys=[toy(n)._replace(text=toy(n // 2).text) for n in range(60)]))
    for fold in (1, 2, 3):
        assert {len(found) for found in splits_by(fold_of(data, 3, fold), lambda meme: meme.caption).values()} == {1}

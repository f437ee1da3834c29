"""The real data sets, where MEMEUTILS_TEST_DATA names a folder of them."""

from collections import Counter

import pytest
from helpers import command
from layouts import splits_by

import memeutils
from memeutils import load_dataset
from memeutils.data import audit_dataset
from memeutils.data.splits import fold_of


@pytest.mark.slow
def test_real_multi3hate_and_hatecheck(real_data):
    found = audit_dataset("", real_data / "multi3hate")
    data = found.usable()
    assert (len(data.memes), sum(found.counts()["hateful"]), len({meme.targets for meme in data.memes})) == (
        300,
        154,
        15,
    )
    assert not found.as_json()["templates_across_splits"] and not any("<" in meme.caption for meme in data.memes)
    for version in (data, *(fold_of(data, 5, fold) for fold in range(1, 6))):
        assert {len(found) for found in splits_by(version, lambda meme: meme.group).values()} == {1}
        assert version.label_counts("test")["hateful"] / len(version.splits["test"]) == pytest.approx(0.513, abs=0.05)
    sentences = load_dataset("", real_data / "hatecheck")
    assert Counter(meme.labels[0] for meme in sentences.memes) == {"hateful": 2563, "not_hateful": 1165}
    assert len({target for meme in sentences.memes for target in meme.targets}) == 7


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["multioff", "harmeme", "harmeme-targets", "harmeme-official-targets", "multi3hate", "multi3hate-targets"]
)
def test_the_real_data_sets_and_folds_are_those_of_the_published_runs(name, real_data):
    data = load_dataset(name, real_data / name.partition("-")[0])
    for run in memeutils.load_runs(memeutils.core.files.shipped("results") / name):
        if run.experiment.system == "fusion" or run.experiment.profile == "paper":
            settings = run.experiment.settings
            assert run.record["data"]["fingerprint"] == data.fingerprint
            assert run.ids() == [meme.id for meme in fold_of(data, settings.folds, settings.fold).splits["test"]]


@pytest.mark.slow
def test_real_multioff(real_data, capsys):
    _, [found], _ = command(capsys, "check", real_data / "multioff")
    assert [(split["memes"], split["labels"]["offensive"]) for split in found["splits"].values()] == [
        (445, 187),
        (149, 58),
        (149, 58),
    ]
    assert found["missing_images"] == ["KbTk7Rq.png"]


@pytest.mark.slow
def test_real_harmeme_and_its_resplit(real_data):
    official = audit_dataset("", real_data / "harmeme")
    assert list(official.counts()["harmful"]) == [1064, 61, 124] and len(official.crossing) >= 25
    targets = audit_dataset("harmeme-targets", real_data / "harmeme")
    counts = targets.counts()
    assert not targets.crossing and counts["memes"].sum() == 3544
    assert (counts.loc["test"] / counts.sum()).between(0.17, 0.23).all()
    theirs = load_dataset("harmeme-official-targets", real_data / "harmeme")
    assert [len(memes) for memes in theirs.splits.values()] == [1063, 62, 124] and not theirs.harmless
    assert theirs.label_counts("test") == {"individual": 59, "organization": 7, "community": 32, "society": 26}


@pytest.mark.slow
def test_real_woah_labels(real_data):
    data = audit_dataset("", real_data / "woah").dataset
    assert len(data.splits["test"]) == 640 and data.label_counts("test")["pc_empty"] == 394
    assert len(data.splits["train"]) + len(data.splits["val"]) == 8500

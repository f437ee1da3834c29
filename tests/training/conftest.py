"""A trained model that the tests of several commands share."""

import pytest
from helpers import own_folder

import memeutils


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A folder whose captions give the label away, and a run of `tfidf` on it."""
    folder = own_folder(tmp_path_factory.mktemp("own") / "data", 40)
    return folder, memeutils.train("tfidf", memeutils.load_dataset("", folder), folder.parent / "out")

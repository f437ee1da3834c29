import pytest


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A folder for a data set, beside the working folder's outputs."""
    monkeypatch.chdir(tmp_path)
    return tmp_path / "data"

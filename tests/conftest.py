import json
import os
import shutil
from pathlib import Path

import pytest

os.environ["MEMEUTILS_HUB_ONLY"] = "1"  # EasyOCR and NLTK use the files that they were given, or fall back
if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):  # they share out the cores, before torch is imported
    os.environ["OMP_NUM_THREADS"] = str(max(1, os.cpu_count() // int(workers)))

from helpers import python  # noqa: E402

from memeutils.data import load_dataset  # noqa: E402
from memeutils.models.systems import SYSTEMS  # noqa: E402
from memeutils.preprocess import Pipeline  # noqa: E402
from memeutils.settings import resolve  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs the main job and the tests that need it, while the other runs the rest."""
    for item in items:
        if "job" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("job"))
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def only_the_kits_systems():
    """A system that a test adds is gone after it."""
    before = dict(SYSTEMS)
    yield
    SYSTEMS.clear()
    SYSTEMS.update(before)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMEUTILS_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("MEMEUTILS_TEST_DATA"):
        pytest.skip("MEMEUTILS_TEST_DATA does not name a folder of real data")
    return Path(os.environ["MEMEUTILS_TEST_DATA"])


@pytest.fixture(scope="session")
def vectors():
    if not os.environ.get("MEMEUTILS_TEST_VECTORS"):
        pytest.skip("MEMEUTILS_TEST_VECTORS does not name a folder of reference outputs")
    return Path(os.environ["MEMEUTILS_TEST_VECTORS"])


@pytest.fixture(scope="session")
def demo():
    return load_dataset("demo")


@pytest.fixture(scope="session")
def demo_targets():
    return load_dataset("demo-targets")


@pytest.fixture(scope="session")
def pipeline():
    return Pipeline(resolve("quick"))


@pytest.fixture(scope="session")
def prepared(demo, pipeline):
    return pipeline.prepare_all(demo.memes)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a random BERT, 64 wide, that knows a few words."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("tiny")
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] unk a b c cat dog cup white male female latino hispanic happy ##s [ ] sep"
    BertTokenizer(vocab={word: index for index, word in enumerate(words.split())}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 1, "intermediate_size": 64}
    BertModel(BertConfig(vocab_size=32, **sizes)).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """A folder in which the main job has run, beside a copy of the notebooks."""
    folder = tmp_path_factory.mktemp("a {job} $here")
    report = json.loads(python("memeutils", "run", "--json", cwd=folder, OMP_NUM_THREADS=2).stdout)["report"]
    assert report == str(folder / "outputs" / "report.html")
    shutil.copytree(Path(__file__).parents[1] / "notebooks", folder / "notebooks")
    return folder

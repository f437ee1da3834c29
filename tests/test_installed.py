"""The kit away from its checkout, and away from the network."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import command, own_folder, python

from memeutils.evaluation import load_runs
from memeutils.job import notebooks

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_runs_its_own_notebooks(source, tmp_path, tiny):
    if source == "git" and not ((ROOT / ".git").exists() and shutil.which("git")):
        pytest.skip("this is no git checkout")
    pip, wanted = [sys.executable, "-m", "pip", "-q"], f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, ROOT], check=True)
        wanted = next(tmp_path.glob("*.whl"))
    subprocess.run([*pip, "install", "--no-deps", "--target", site := tmp_path / "site", wanted], check=True)
    assert len(load_runs(site / "memeutils" / "results")) > 0
    assert len(list((site / "memeutils" / "notebooks").glob("*.ipynb"))) == len(notebooks())
    if source == "git":  # pip has built the same wheel, from the committed files
        return
    (site / "memeutils" / "notebooks" / "00_data.ipynb").rename(site / "memeutils" / "notebooks" / "00_installed.ipynb")
    arguments = ["--only", "00", "--data-dir", own_folder(tmp_path / "data"), "-p", "encoder", tiny]
    python("memeutils", "run", *arguments, cwd=tmp_path, PYTHONPATH=site)
    assert (tmp_path / "outputs" / "notebooks" / "00_installed.ipynb").exists()


def test_init_copies_the_notebooks_and_never_overwrites_an_edit(tmp_path, capsys):
    assert command(capsys, "init", tmp_path)[0] == 0 and len(list(tmp_path.glob("*.ipynb"))) == len(notebooks()) == 11
    (edited := tmp_path / "03_dismultihate.ipynb").write_text("mine")
    assert command(capsys, "init", tmp_path)[0] == 2 and edited.read_text() == "mine"


@pytest.mark.slow
def test_a_copied_folder_of_models_is_enough_offline(tmp_path, demo, capsys):
    assert command(capsys, "fetch", tmp_path / "fetched")[0] == 0
    moved, empty = shutil.move(tmp_path / "fetched", tmp_path / "moved"), tmp_path / "empty"
    assert not any(path.is_symlink() for path in Path(moved).rglob("*"))
    (tmp_path / "words.txt").write_text("cat\nrocket\n")
    places = dict.fromkeys(["HF_HOME", "HF_HUB_CACHE", "EASYOCR_MODULE_PATH", "NLTK_DATA", "MEMEUTILS_CACHE"], empty)
    arguments = [demo.memes[0].image, "--json", "--profile", "quick", "-p", "vocabulary", tmp_path / "words.txt"]
    done = python(
        "memeutils", "preprocess", *arguments, cwd=tmp_path, HF_HUB_OFFLINE=1, MEMEUTILS_MODELS=moved, **places
    )
    assert json.loads(done.stdout)["entities"][0] == "cat" and "download" not in done.stderr.replace(
        "be downloaded", ""
    )
    shutil.rmtree(moved)

"""Away from the checkout and the network, and with files that earlier releases stored."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import command, fake_prepared, own_folder, python, woah_folder, write_jsonl

from memeutils import UserError
from memeutils.core import cache
from memeutils.core.files import shipped
from memeutils.evaluation import load_run, load_runs, pool_folds
from memeutils.evaluation.grouping import unmodified
from memeutils.job import notebooks
from memeutils.settings import PROFILES
from memeutils.training.saved import load_model
from memeutils.viz import overview, sections

ROOT, STORED = Path(__file__).parents[1], Path(__file__).with_name("stored")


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
    (site / "memeutils" / "notebooks" / "00_data.ipynb").rename(site / "memeutils" / "notebooks" / "00_installed.ipynb")
    arguments = ["--only", "00", "--data-dir", own_folder(tmp_path / "data"), "-p", "encoder", tiny]
    python("memeutils", "run", *arguments, cwd=tmp_path, PYTHONPATH=site)
    assert (tmp_path / "outputs" / "notebooks" / "00_installed.ipynb").exists()


def test_init_copies_the_notebooks_and_never_overwrites_an_edit(tmp_path, capsys):
    assert command(capsys, "init", tmp_path)[0] == 0 and len(list(tmp_path.glob("*.ipynb"))) == len(notebooks()) == 11
    (edited := tmp_path / "03_dismultihate.ipynb").write_text("mine")
    assert command(capsys, "init", tmp_path)[0] == 2 and edited.read_text() == "mine"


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


def test_a_run_a_model_and_a_cache_entry_of_format_1_still_open(monkeypatch):
    run = load_run(STORED / "1" / "run" / "seed0.json")
    expected = json.loads((STORED / "1" / "expected.json").read_text())
    assert (
        run.metrics()["auroc"]["value"] == pytest.approx(expected["auroc"])
        and run.arrays["visual_latent"].shape[1] == 6
    )
    assert load_model(STORED / "1" / "model").predict([fake_prepared(width=2048)])[0].item() == pytest.approx(
        expected["score"], abs=1e-5
    )
    monkeypatch.setenv("MEMEUTILS_CACHE", str(STORED / "1" / "cache"))
    entry = cache.load("regions", "sample")
    assert entry["names"] == ["cat"] and entry["vectors"].shape == (1, 2048)


def test_a_later_format_is_refused_by_name(tmp_path):
    shutil.copytree(STORED / "1", tmp_path, dirs_exist_ok=True)
    for path, load in {"run/seed0.json": load_run, "model/model.json": lambda path: load_model(path.parent)}.items():
        (tmp_path / path).write_text((tmp_path / path).read_text().replace('"format": 1', '"format": 3'))
        with pytest.raises(UserError, match="format version 3.*Upgrade"):
            load(tmp_path / path)


def test_the_published_results_open_and_name_no_folder_of_a_machine():
    runs = load_runs(shipped("results"))
    assert runs and all(0 <= run.scores().min() <= run.scores().max() <= 1 for run in runs)
    assert not any(word in path.read_text() for path in shipped("results").rglob("*.json") for word in ('"/', ":\\\\"))


def test_the_commands_for_replicating_run_on_generated_files(tmp_path, demo_targets, tiny, capsys, monkeypatch):
    page = (ROOT / "docs" / "replicating.md").read_text(encoding="utf-8")
    data, features = woah_folder(tmp_path / "DATA", demo_targets), tmp_path / "FEATURES"
    assets = shutil.move(data / "annotations", tmp_path / "ASSETS")
    for name in ("train", "dev_seen"):
        rows = [json.loads(line) for line in (assets / f"{name}.json").read_text().splitlines()]
        write_jsonl(data / f"{name}.jsonl", [row | {"label": int(row["gold_pc"] != ["pc_empty"])} for row in rows])
    features.mkdir()
    for image in (data / "img").iterdir():
        np.save(features / f"{image.stem}.npy", np.random.default_rng(int(image.stem)).random((2, 2048), np.float32))
    small = PROFILES["quick"] | {"encoder": tiny, "epochs": 1, "epoch_steps": 1, "ocr_canvas": 480, "max_faces": 4}
    monkeypatch.chdir(tmp_path)
    for words in (line.split()[1:] for line in page.splitlines() if line.startswith("memeutils ")):
        more = [word for pair in small.items() for word in ("-p", *pair)] + ["--seeds", "0"]
        assert command(capsys, *words, *more * (words[0] == "sweep"))[0] == 0
    report = (tmp_path / "outputs" / "report.html").read_text(encoding="utf-8")
    assert "fhm, paper" in report and "woah, paper" in report and "not run" not in report


def test_every_score_in_the_manual_comes_from_the_published_results():
    subprocess.run([sys.executable, ROOT / ".ci" / "publish.py", "--check"], check=True)
    for page in (ROOT / "README.md", ROOT / "docs" / "results.md"):
        by_hand, blocks = re.subn(r"<!-- results:.*?<!-- end -->", "", page.read_text("utf-8"), flags=re.DOTALL)
        assert blocks and not re.findall(r"\d \[[-+\d.]+, [-+\d.]+\]", by_hand), page.name


def test_the_published_models_that_were_tested_elsewhere_include_the_best_on_validation():
    results = shipped("results")
    systems = unmodified([run for run in load_runs(results / "multioff" / "cpu") if not run.experiment.settings.folds])
    best = max(systems, key=lambda name: np.mean([run.metrics("val")["auroc"]["value"] for run in systems[name]]))
    for name in (best, "dismultihate"):
        for data in ("harmeme", "multi3hate", "hatecheck"):
            scored = json.loads((results / "elsewhere" / name / f"{data}.json").read_text("utf-8"))
            assert scored["threshold"] == pytest.approx(systems[name][0].record["threshold"], abs=1e-5)


def test_the_summary_names_the_main_claims_that_were_decided():
    verdicts = {"A": "holds", "B": "does not hold", "C": "undecided", "D": "holds"}
    claims = pd.DataFrame({"verdict": verdicts}).assign(reason="", main=[True, True, True, False])
    assert sections.summary(claims) == "What holds here: “A”. What does not: “B”. The other claims: 1 undecided."


def test_the_overview_is_sorted_by_score_and_has_readable_names():
    runs = pool_folds([run for data in ("harmeme", "multi3hate") for run in load_runs(shipped("results") / data)])
    for ax in overview.scores(runs).axes:
        dots = {y: x for line in ax.lines if line.get_marker() == "o" for x, y in line.get_xydata()}
        assert len(dots) > 1 and sorted(dots) == sorted(dots, key=dots.get, reverse=True)
        assert not any("dismultihate" in label.get_text() for label in ax.get_yticklabels())
    titles = [ax.get_title() for ax in overview.units_and_groups(runs).axes[:2]]
    assert titles == [
        "the paper's loss",
        "with the balance term",
    ]

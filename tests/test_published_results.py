"""The results that come with the kit, and what the manual and the report make of them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import drawings
from memeutils.core.backend import backends_in
from memeutils.core.files import shipped
from memeutils.evaluation import load_runs, pool_folds
from memeutils.evaluation.grouping import by_system, unmodified
from memeutils.evaluation.names import encoder_of, full_titles
from memeutils.viz import sections

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_published_results_open_and_name_no_folder_of_a_machine():
    runs = load_runs(shipped("results"))
    assert runs and all(0 <= run.scores().min() <= run.scores().max() <= 1 for run in runs)
    assert not any(word in path.read_text() for path in shipped("results").rglob("*.json") for word in ('"/', ":\\\\"))


@pytest.mark.slow
def test_every_score_in_the_manual_comes_from_the_published_results():
    subprocess.run([sys.executable, ROOT / ".ci" / "publish.py", "--check"], check=True)
    for page in (ROOT / "README.md", ROOT / "docs" / "results.md"):
        by_hand, blocks = re.subn(r"<!-- results:.*?<!-- end -->", "", page.read_text("utf-8"), flags=re.DOTALL)
        assert blocks and not re.findall(r"\d \[[-+\d.]+, [-+\d.]+\]", by_hand), page.name


@pytest.mark.slow
def test_the_published_models_that_were_tested_elsewhere_include_the_best_on_validation():
    results = shipped("results")
    systems = unmodified([run for run in load_runs(results / "multioff" / "cpu") if not run.experiment.settings.folds])
    best = max(systems, key=lambda name: np.mean([run.metrics("val")["auroc"]["value"] for run in systems[name]]))
    for name in (best, "dismultihate"):
        for data, split in {"harmeme": "test", "multi3hate": "all", "hatecheck": "all"}.items():
            scored = json.loads((results / "elsewhere" / name / f"{data}.json").read_text("utf-8"))
            assert scored["split"] == split
            assert scored["threshold"] == pytest.approx(systems[name][0].record["threshold"], abs=1e-5)


def test_the_replication_has_the_papers_encoder_and_the_manual_lists_each_of_its_stand_ins():
    runs = load_runs(shipped("results") / "multioff" / "paper")
    assert {(encoder_of(run), run.experiment.slug) for run in runs} == {("bert-base-uncased", "")}
    stand_ins = {stage for run in runs for stage, backend in backends_in(run.record).items() if backend.stands_in_for}
    page = (ROOT / "docs" / "results.md").read_text("utf-8")
    table = page.partition("| step | in the paper | in our runs |\n")[2].partition("\n\n")[0]
    assert len(table.splitlines()[1:]) == len(stand_ins) == 7


def test_a_title_names_a_changed_picture_encoder_once():
    runs = [run for folder in (shipped("results") / "harmeme" / "cpu").glob("fusion*") for run in load_runs(folder)]
    assert set(full_titles(by_system(runs)).values()) == {
        "Linear fusion on siglip2-base-patch16-224",
        "Linear fusion on siglip2-large-patch16-256",
    }


def test_the_summary_names_the_main_claims_that_were_decided():
    verdicts = {"A": "holds", **dict.fromkeys("BCD", "does not hold"), "E": "undecided", "F": "holds"}
    claims = pd.DataFrame({"verdict": verdicts}).assign(reason="", main=[True] * 5 + [False])
    assert sections.summary(claims) == (
        "Our runs support “A”. They rule out “B”, “C” and “D”. "
        "For 1 of the 5 claims, the test sets are too small to decide."
    )


@pytest.mark.slow
def test_the_overview_is_sorted_by_score_and_has_readable_names():
    runs = pool_folds([run for data in ("harmeme", "multi3hate") for run in load_runs(shipped("results") / data)])
    for ax in drawings.scores(runs).axes:
        dots = {y: x for line in ax.lines if line.get_marker() == "o" for x, y in line.get_xydata()}
        assert len(dots) > 1 and sorted(dots) == sorted(dots, key=dots.get, reverse=True)
        assert not any("dismultihate" in label.get_text() for label in ax.get_yticklabels())
    titles = [ax.get_title() for ax in drawings.units_and_groups(runs).axes[:2]]
    assert titles == [
        "the paper's loss",
        "with the balance term",
    ]

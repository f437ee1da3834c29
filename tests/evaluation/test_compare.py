"""`compare` keeps apart what was made differently, names what it lists, and prints no interval that it cannot give."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import command, fake_run, store
from sklearn.metrics import roc_auc_score

import memeutils
from memeutils import UserError
from memeutils.evaluation import by_system, pool_folds, score_table, seed_table
from memeutils.evaluation.names import full_titles
from memeutils.training.plan import plan
from memeutils.viz import charts

GOLD = np.arange(60) % 2
MADE_FROM = dict.fromkeys(["kit's code", "model's code", "preprocessing", "weights", "tokenizer"], "1")


def trained(system="bert", seed=0, made_from=(), **settings):
    """A run as training would record it."""
    experiment = plan(system, "multioff", "cpu", seed, settings)
    noise = np.random.default_rng([seed, *experiment.name.encode()]).random(60)
    run = fake_run(GOLD, (0.3 * GOLD + noise) / 1.3)
    run.predictions["id"] += f"-{experiment.settings.fold}"
    run.record["made_from"] = MADE_FROM | {"seed": str(seed)} | dict(made_from)
    run.record["started_from"] = f"{experiment.settings.encoder}@abc"
    run.record["curves"] = [] if system in ("tfidf", "fusion") else [{"epoch": 1}]
    run.record["backend_details"] = {"weights": {"id": "encoder", "revision": run.record["started_from"]}}
    return replace(run, experiment=experiment)


def systems(table):
    return table[table["seeds"] != ""]


@pytest.mark.parametrize("part", MADE_FROM)
def test_seeds_of_another_origin_get_a_row_of_their_own(part, capsys):
    runs = [trained(seed=0), trained(seed=1), trained(seed=2, made_from={part: "2"})]
    for table in (systems(memeutils.compare(runs)), systems(seed_table(runs))):
        assert sorted(table["seeds"]) == [1, 2] and all(name.startswith("bert@version=") for name in table.index)
    assert f"differ in: {part}" in capsys.readouterr().err


def test_a_smoke_run_of_an_earlier_release_opens_but_is_never_ranked(tmp_path, capsys):
    brief = trained("vilbert")
    brief.record["smoke"] = True
    for run in (trained(), brief):
        store(run, tmp_path)
    assert len(memeutils.load_runs(tmp_path)) == 2 and list(systems(memeutils.compare([tmp_path])).index) == ["bert"]
    assert "left out vilbert, which took only a few steps" in capsys.readouterr().err


def test_two_versions_under_one_seed_are_both_listed_and_neither_is_guessed_to_be_the_baseline():
    runs = [trained(), trained(made_from={"model's code": "2"})]
    table = systems(memeutils.compare(runs))
    assert table["name"].nunique() == 2 and "model's code 2 vs 1" in table["sides differ in"].dropna().item()
    with pytest.raises(UserError, match="could be any of"):
        memeutils.compare(runs, "bert")


def test_hashes_that_follow_the_seed_or_the_fold_split_nothing():
    augmented = [trained(seed=seed, made_from={"preprocessing": seed}, augment="t") for seed in range(3)]
    folds = [trained(seed=seed, made_from={"preprocessing": k}, folds=2, fold=k) for seed in range(3) for k in (1, 2)]
    assert [systems(memeutils.compare(runs))["seeds"].item() for runs in (augmented, folds)] == [3, 3]


def test_folds_of_another_origin_are_not_pooled(capsys):
    folds = [trained(folds=2, fold=1), trained(made_from={"weights": "2"}, folds=2, fold=2)]
    with pytest.raises(UserError, match="whole cross-validation"):
        memeutils.compare(folds)
    assert "same code, data and weights" in capsys.readouterr().err


def test_a_ranking_metric_is_the_mean_over_folds_whatever_each_models_scale():
    folds = [trained(folds=2, fold=1), trained(folds=2, fold=2)]
    expected = np.mean([roc_auc_score(GOLD, run.scores()[:, 1]) for run in folds])
    before = pool_folds(folds)[0].metrics()["auroc"]
    folds[0].predictions["score"] /= 10
    assert before["value"] == pytest.approx(expected) and pool_folds(folds)[0].metrics()["auroc"] == before


def test_a_modified_model_is_never_listed_under_the_plain_name_and_its_encoder_is_named():
    runs = [trained("dismultihate", mu=0.5), trained(), trained(encoder="FacebookAI/roberta-base")]
    table = systems(memeutils.compare(runs, "dismultihate"))
    assert "dismultihate@mu=0.5" in table.index
    assert set(table["name"]) == {
        "DisMultiHate (mu=0.5) on all-MiniLM-L6-v2",
        "Text-only classifier on all-MiniLM-L6-v2",
        "Text-only classifier on roberta-base",
    }
    assert score_table(runs)["encoder"].iloc[3] == seed_table(runs)["encoder"].iloc[3] == "roberta-base"
    rows = by_system(runs)
    labels = (
        charts.named_scores({title: rows[name] for name, title in full_titles(rows).items()}).axes[0].get_yticklabels()
    )
    assert {label.get_text() for label in labels} == set(table["name"])


def test_the_contrast_has_the_inputs_and_what_only_one_side_has():
    fusion = trained("fusion", use_caption=False)
    fusion.record["backends"] = {"embeddings": "siglip@1"}
    fusion.record["backend_details"]["embeddings"] = {"id": "siglip", "revision": "siglip@1"}
    found = memeutils.compare([trained(), trained("dismultihate"), fusion], "bert")["sides differ in"]
    assert "inputs (caption, entity tags, race and gender tags, regions) vs (caption)" in found["dismultihate"]
    assert re.search("only the first has: .*mu=0.04", found["dismultihate"])
    assert "(frozen embeddings) vs (caption)" in found["fusion@use_caption=False"]
    assert "embeddings=siglip@1" in found["fusion@use_caption=False"]


def test_superseded_runs_are_opened_only_by_their_own_folder(tmp_path):
    store(trained(), tmp_path)
    store(trained("tfidf"), tmp_path / "earlier" / "1")
    shutil.copytree(tmp_path / "earlier" / "1", tmp_path / "earlier-2")
    assert [run.experiment.system for run in memeutils.load_runs(tmp_path)] == ["bert"]
    assert list(systems(memeutils.compare(tmp_path)).index) == ["bert"]
    assert list(systems(memeutils.compare(tmp_path / "earlier" / "1")).index) == ["tfidf"]


def test_runs_are_compared_on_the_memes_that_none_left_out(tmp_path):
    text, seeing = trained("tfidf"), trained("fusion")
    seeing = seeing.only((seeing.predictions["id"] != "7-0").to_numpy())
    with pytest.raises(UserError, match="other memes"):
        memeutils.compare([text, seeing])
    seeing.record["data"]["left_out"] = ["7.png"]
    table = memeutils.compare([text, seeing], "tfidf", out=tmp_path)
    kept = np.arange(60) != 7
    expected = roc_auc_score(GOLD[kept], seeing.scores()[:, 1]) - roc_auc_score(GOLD[kept], text.scores()[kept, 1])
    assert table.loc["fusion", "difference"] == pytest.approx(100 * expected, abs=1e-3)
    assert "left out 1 meme" in (tmp_path / "compare.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("system", "seeds", "tested"), [("bert", 1, False), ("bert", 2, False), ("bert", 3, True), ("fusion", 1, True)]
)
def test_a_system_that_the_seed_changes_needs_three_seeds_for_a_test(system, seeds, tested, tmp_path):
    runs = [trained("tfidf"), *(trained(system, seed) for seed in range(seeds))]
    row = memeutils.compare(runs, "tfidf", out=tmp_path).loc[system]
    assert np.isfinite(row["difference"]) and row[["low", "high", "corrected p"]].notna().tolist() == [tested] * 3
    assert ("--seeds 0,1,2" in (tmp_path / "compare.md").read_text("utf-8")) != tested


@pytest.mark.parametrize(("harmful", "why"), [(1, "a class is too rare"), (12, "no errors")])
def test_perfect_systems_get_no_interval_of_zero_width(harmful, why, tmp_path, capsys):
    gold = (np.arange(25) < harmful).astype(int)
    for system in ("bert", "dismultihate"):
        for seed in range(3):
            run = fake_run(gold, 0.1 + 0.8 * gold, system=system, seed=seed)
            store(run, tmp_path)
    assert score_table([run]).loc["dismultihate", "AUROC"] == f"100.0 (no interval: {why})"
    status, [found], _ = command(capsys, "compare", tmp_path, "--out", tmp_path / "paper")
    assert status == 0 and all(row["low"] is None and row["corrected p"] is None for row in found["rows"])
    page = (tmp_path / "paper" / "compare.md").read_text("utf-8")
    assert why in page and "[" not in page and "nan" not in page


@pytest.mark.slow
def test_the_command_never_imports_pytorch(tmp_path):
    store(trained("tfidf"), tmp_path)
    store(trained("fusion"), tmp_path)
    script = "import sys; from memeutils.cli import main; print(main(sys.argv[1:]), 'torch' in sys.modules)"
    arguments = ["compare", tmp_path, "--out", tmp_path / "paper"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.stdout.endswith("0 False\n"), done.stdout + done.stderr
    assert (tmp_path / "paper" / "compare.png").exists()

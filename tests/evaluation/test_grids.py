"""A grid's cell is chosen on validation, whatever the test scores are."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import fake_run, store
from sklearn.metrics import roc_auc_score

import memeutils
from memeutils import UserError
from memeutils.evaluation import claims_table, seed_table
from memeutils.evaluation.spec import RunSpec
from memeutils.settings import Settings
from memeutils.viz import sections

GOLD = np.arange(60) % 2


def cell(val, test, seeds=(0,), system="bert", grid=("epochs",), **settings):
    """A system's seeds, whose validation and test scores have these strengths."""
    slug = ",".join(f"{name}={value}" for name, value in sorted(settings.items()))
    runs = []
    for seed in seeds:
        noise = np.random.default_rng([seed, settings.get("fold", 0)]).random(60)
        run = fake_run(GOLD, (test * GOLD + noise) / 2, val=(val * GOLD + noise) / 2)
        run.predictions.loc[run.rows("test"), "id"] += f"-{settings.get('fold', 0)}"
        runs.append(replace(run, experiment=RunSpec(system, "cpu", seed, Settings(**settings), slug, grid=grid)))
    return runs


def rows(table):
    return table.index[table["seeds"] != ""].tolist()


GRID = [*cell(0.1, 0.9, epochs=1), *cell(0.6, 0.2, epochs=2), *cell(0.3, 0.5, epochs=3)]


def test_only_the_best_cell_on_validation_is_shown_and_every_format_says_so(tmp_path, capsys):
    for run in [*GRID, *cell(0.9, 0.1, grid=(), epochs=9), *cell(0.2, 0.3, system="tfidf", grid=())]:
        store(run, tmp_path)
    table = memeutils.compare(tmp_path, "bert", out=tmp_path / "paper", names={"bert": "Rival"})
    assert rows(table) == ["tfidf", "bert@epochs=2", "bert@epochs=9"]
    assert table["name"].tolist()[-2:] == ["Rival", "Rival (epochs=9)"]
    assert table["difference"].dropna().index.tolist() == ["tfidf", "bert@epochs=9"]
    written = [(tmp_path / "paper" / f"compare.{suffix}").read_text("utf-8") for suffix in ("csv", "md", "tex")]
    assert all("best of 3 cells (epochs=2)" in text for text in [*written, capsys.readouterr().err])


def test_the_validation_table_ranks_every_cell_and_does_not_depend_on_test_scores(tmp_path):
    other_test_scores = [*cell(0.1, 0, epochs=1), *cell(0.6, 1, epochs=2), *cell(0.3, 0, epochs=3)]
    table = memeutils.compare(GRID, out=tmp_path / "a", split="val", names={"bert": "B"})
    memeutils.compare(other_test_scores, out=tmp_path / "b", split="val", names={"bert": "B"})
    assert table.loc[rows(table), "name"].tolist() == ["B (epochs=2)", "B (epochs=3)", "B (epochs=1)"]
    for file in (tmp_path / "a").glob("compare.*"):
        assert file.read_bytes() == (tmp_path / "b" / file.name).read_bytes()


def test_folds_are_judged_by_their_own_validation_memes(tmp_path):
    strengths = {(1, 1): 0.3, (1, 2): 0.0, (2, 1): 0.2, (2, 2): 0.6}
    runs = [cell(val, 1 - val, epochs=epochs, folds=2, fold=fold)[0] for (epochs, fold), val in strengths.items()]
    expected = 100 * np.mean([roc_auc_score(GOLD, run.scores("val")[:, 1]) for run in runs[2:]])
    assert memeutils.compare(runs, split="val").loc["bert@epochs=2", "AUROC"].startswith(f"{expected:.1f} [")

    table = memeutils.compare(runs, "bert", out=tmp_path)  # fold 1 chooses one epoch, and fold 2 chooses two
    nested = 100 * np.mean([roc_auc_score(GOLD, run.scores()[:, 1]) for run in (runs[0], runs[3])])
    assert rows(table) == ["bert@tuned in each fold"]
    assert table.loc["bert@tuned in each fold", "AUROC"].startswith(f"{nested:.1f} ")
    assert "fold 1: bert@epochs=1; fold 2: bert@epochs=2" in (tmp_path / "compare.md").read_text("utf-8")


def test_cells_are_compared_on_the_seeds_that_all_have():
    lucky_later = [*cell(0.1, 0, epochs=1), *cell(1, 0, seeds=(1, 2), epochs=1)]
    runs = [*lucky_later, *cell(0.3, 0, seeds=(0, 5), epochs=2)]
    assert memeutils.compare(runs).loc["bert@epochs=2", "seeds"] == 2
    assert memeutils.compare(runs, split="val").loc[["bert@epochs=2", "bert@epochs=1"], "seeds"].tolist() == [1, 1]
    with pytest.raises(UserError, match="no seed in common"):
        memeutils.compare([*lucky_later, *cell(0.3, 0, seeds=(5,), epochs=2)])


def test_a_systems_name_means_its_chosen_cell_even_beside_an_untuned_run():
    table = memeutils.compare([*cell(0.9, 0.9, grid=()), *GRID], names={"bert": "B"})
    assert table.loc[rows(table), "name"].to_dict() == {"bert": "B (default settings)", "bert@epochs=2": "B"}
    assert table["difference"].dropna().index.tolist() == ["bert"]
    assert [repr(count) for count in table["seeds"][-2:]] == ["1", "1"]


def test_a_tuned_ablation_keeps_a_row_of_its_own():
    ablation = [*cell(0.9, 0, epochs=1, use_caption=False), *cell(0.1, 0, epochs=2, use_caption=False)]
    table = memeutils.compare([*GRID, *ablation], "bert")
    assert rows(table) == ["bert@epochs=2", "bert@epochs=1,use_caption=False"]
    assert table["difference"].dropna().index.tolist() == ["bert@epochs=1,use_caption=False"]


@pytest.mark.slow
def test_memes_that_were_trained_on_choose_no_cell(tiny, demo, tmp_path):
    data = replace(demo, made_validation_split=True)
    run = memeutils.train("tfidf", data, out=tmp_path, all_of_train=True, encoder=str(tiny))
    with pytest.raises(UserError, match="did not train on"):
        memeutils.compare([run], split="val")


@pytest.mark.slow
def test_a_run_that_a_grid_reuses_stays_one_of_its_cells(tiny, demo, tmp_path):
    memeutils.train("tfidf", demo, out=tmp_path, encoder=tiny, max_tokens=32)
    memeutils.sweep(["tfidf"], demo, out=tmp_path, grid={"max_tokens": [32, 48]}, encoder=tiny)
    memeutils.train("tfidf", demo, out=tmp_path, encoder=tiny, max_tokens=32)
    assert [run.experiment.grid for run in memeutils.load_runs(tmp_path)] == [("max_tokens",)] * 2


def test_the_report_and_the_claims_choose_no_cell_by_its_test_score(tmp_path):
    assert rows(seed_table(GRID)) == ["bert@epochs=2"]
    for run in GRID:
        run.record["trained_on"] = run.record["data"]["memes"]["train"] = 10
    page = sections.results(GRID, tmp_path, "your")
    assert "best of 3 cells" in page and "classifier (epochs=1)" not in page

    def verdicts(tests):
        ours = [cell(0.5, test, system="dismultihate", mu=mu, grid=("mu",))[0] for mu, test in enumerate(tests)]
        control = cell(0.5, 0.5, grid=())[0]
        control = replace(control, experiment=replace(control.experiment, ignored={"mu"}))
        return claims_table([*ours, control])["gain"].dropna().tolist()

    assert verdicts([0.6, 0.1]) == verdicts([0.6, 0.9]) != []

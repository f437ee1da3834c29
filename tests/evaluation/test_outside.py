"""Predictions from outside the kit, and from models that were trained on other data, join the same comparison."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import fake_run, own_folder, store
from scipy.special import logit
from sklearn.metrics import f1_score, roc_auc_score

import memeutils
from memeutils import UserError
from memeutils.evaluation import claims_table, score_table, seed_table
from memeutils.settings import Settings
from memeutils.viz import charts

GOLD = np.arange(40) % 2
OURS, THEIRS = (0.05 + 0.3 * GOLD + 0.6 * np.random.default_rng(seed).random(40) for seed in (0, 1))
IDS = [str(number) for number in range(40)]


@pytest.fixture
def compare(tmp_path):
    """Compare a table, saved as theirs.csv, with one run of ours."""

    def with_table(columns, runs=None, **options):
        pd.DataFrame(columns)[::-1].to_csv(tmp_path / "theirs.csv", index=False)
        return memeutils.compare([*(runs or [fake_run(GOLD, OURS)]), tmp_path / "theirs.csv"], **options)

    return with_table


def value(table, row, column):
    return float(table.loc[row, column].split()[0])


@pytest.mark.parametrize(
    "columns",
    [
        {"id": IDS, "score": THEIRS},
        {"ID": [f"{name:0>5}" for name in IDS], "proba": THEIRS, "label": 0},
        {"id": IDS, "score": 200 * logit(THEIRS)},
        {"id": IDS, "score": [str(score).replace(".", ",") for score in THEIRS]},
        {"id": IDS, "yes": THEIRS, "no": 1 - THEIRS},
        {"id": IDS, "no": np.arange(40), "yes": np.arange(40) + logit(THEIRS)},
        {"image": [f"/a/{name}.png" for name in IDS], "text": "", "label": "", "score ok": 0, "score bad": THEIRS},
        fake_run(GOLD, THEIRS).frame(),
    ],
)
def test_a_table_scores_as_a_run_with_the_same_predictions_would(columns, compare):
    expected = memeutils.compare([fake_run(GOLD, OURS), fake_run(GOLD, THEIRS, system="theirs")], "bert")
    same = ["weighted F1", "AUROC", "difference", "low", "high", "corrected p"]
    assert compare(columns).loc["theirs", same].tolist() == expected.loc["theirs", same].tolist()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": IDS[:-1], "score": THEIRS[:-1]}, "lacks 1 test meme.*: 39"),
        ({"id": [*IDS, "7"], "score": 0.5}, "repeats the id 7"),
        ({"id": [*IDS, "x7"], "score": 0.5}, "unknown id.*: x7"),
        ({"id": [*IDS, "a private caption"], "score": 0.5}, "unknown id.*several words"),
        ({"id": IDS, "score": [*THEIRS[:-1], "high"]}, "line 2: the score of 39 is not"),
        ({"id": IDS, "score": [*THEIRS[:-1], np.nan]}, "score of 39 is not"),
        ({"id": IDS, "score": 100 * THEIRS}, "may be logits, percentages or ratings"),
        ({"id": IDS, "guess": THEIRS}, "needs a column `score`"),
        ({"meme": IDS, "score": THEIRS}, "no id column"),
    ],
)
def test_a_faulty_table_is_refused_by_name(columns, message, compare):
    with pytest.raises(UserError, match=message):
        compare(columns)


def test_validation_memes_choose_its_threshold_and_training_memes_are_ignored(compare):
    low = 0.1 + 0.1 * GOLD
    plain = compare({"id": IDS, "score": low})
    assert value(plain, "theirs", "weighted F1") == 33.3 and "0.5" in plain.loc["theirs", "note"]

    ours = fake_run(GOLD, OURS)
    ours.record["data"]["memes"]["train"] = 3
    table = {"id": [*ours.ids("val"), *IDS, "t1", "t2", "t3"], "score": [*low, *low, 0, 0, 0]}
    assert value(compare(table, [ours]), "theirs", "weighted F1") == 100
    assert "theirs" in compare(table, [ours], split="val").index
    assert "theirs" not in compare({"id": IDS, "score": low}, split="val").index


def test_a_column_for_each_class_may_hold_logits(compare):
    classes = ("none", "cat", "Big Dog")
    gold = np.array(classes)[np.arange(40) % 3]
    logits = np.random.default_rng(0).normal(size=(40, 3)) + 2 * (gold[:, None] == classes) - 5
    ours = fake_run(gold, np.full((40, 3), 0.3), classes)
    table = compare({"id": IDS, **dict(zip(classes, logits.T, strict=True))}, [ours])
    expected = f1_score(gold, np.array(classes)[logits.argmax(axis=1)], average="micro")
    assert value(table, "theirs", "micro F1") == pytest.approx(100 * expected, abs=0.05)


def folds():
    """Two folds, whose validation memes are test memes of the other."""
    runs = []
    for fold, (test, val) in enumerate([(slice(20), slice(20, 40)), (slice(20, 40), slice(20))], 1):
        run = fake_run(GOLD[test], OURS[test])
        run.predictions["id"] = IDS[val] + IDS[test]
        spec = replace(run.experiment, settings=Settings(folds=2, fold=fold), slug=f"fold={fold},folds=2")
        runs.append(replace(run, experiment=spec))
    return runs


def test_it_joins_the_block_whose_memes_it_names(compare):
    runs = [*folds(), fake_run(GOLD[:10], OURS[:10])]
    [(block, row)] = compare({"id": IDS, "score": THEIRS}, runs).xs("theirs", level="system").iterrows()
    expected = np.mean([roc_auc_score(GOLD[half], THEIRS[half]) for half in (slice(20), slice(20, 40))])
    assert "2 folds" in block and row["AUROC"].startswith(f"{100 * expected:.1f} [")
    [block] = compare({"id": IDS[:10], "score": THEIRS[:10]}, runs).xs("theirs", level="system").index
    assert "10 test memes" in block
    with pytest.raises(UserError, match="lacks 1 test meme"):
        compare({"id": IDS[:-1], "score": THEIRS[:-1]}, runs)

    other = fake_run(GOLD, OURS)
    other.record["data"] |= {"name": "other", "fingerprint": "1"}
    with pytest.raises(UserError, match="fit each of other, toy"):
        compare({"id": IDS, "score": THEIRS}, [fake_run(GOLD, OURS), other])


def test_titles_stay_text_and_never_hide_that_a_row_is_from_outside(compare, tmp_path, monkeypatch):
    figures, draw = [], charts.named_scores
    monkeypatch.setattr(charts, "named_scores", lambda *arguments: figures.append(draw(*arguments)) or figures[0])
    names = {"bert": "=A & $b_c$", "theirs": "Big VLM"}
    compare({"id": IDS, "score": THEIRS}, names=names, out=tmp_path)
    for suffix, title in {"csv": "'=A & $b_c$", "md": r"=A \& \$b\_c\$", "tex": r"=A \& \$b\_c\$"}.items():
        text = (tmp_path / f"compare.{suffix}").read_text("utf-8")
        assert title in text and "Big VLM (from outside)" in text
    labels = figures[0].axes[0].get_yticklabels()
    assert {label.get_text() for label in labels} == {"=A & $b_c$", "Big VLM (from outside)"}
    assert not any(label.get_parse_math() for label in labels)
    with pytest.raises(UserError, match="Did you mean 'bert'"):
        compare({"id": IDS, "score": THEIRS}, names={"brt": "B"})


def test_a_stray_table_in_a_results_folder_is_named(tmp_path, capsys):
    store(fake_run(GOLD, OURS), tmp_path)
    stray = tmp_path / "results" / "toy" / "theirs.csv"
    pd.DataFrame({"id": IDS, "score": THEIRS}).to_csv(stray)
    assert "theirs" not in memeutils.compare(tmp_path).index
    assert f"not compared: {stray}." in capsys.readouterr().err
    assert "theirs" in memeutils.compare([tmp_path, stray]).index and "not compared" not in capsys.readouterr().err


def from_elsewhere(rows, system="dismultihate"):
    """A run as `evaluate` stores it, with these of the 40 memes."""
    run = fake_run(GOLD, THEIRS, system=system)
    run.record["trained_on_data"] = "other"
    return replace(run.only(40 + np.array(rows)), experiment=replace(run.experiment, slug="trained_on=other"))


@pytest.mark.parametrize("scored", [range(39, -1, -1), range(1, 40)])
def test_a_model_from_other_data_is_compared_on_the_test_memes_that_it_scored(scored):
    runs = [fake_run(GOLD[:20], OURS[:20]), from_elsewhere(scored)]
    shared = [meme for meme in scored if meme < 20]
    expected = roc_auc_score(GOLD[shared], THEIRS[shared]) - roc_auc_score(GOLD[shared], OURS[shared])
    table = memeutils.compare(runs, names={"dismultihate": "D"})
    assert table.loc["dismultihate@trained_on=other", "difference"] == pytest.approx(100 * expected, abs=1e-3)
    assert table.loc["dismultihate@trained_on=other", "name"] == "D (trained on other)"
    assert memeutils.compare(runs, split="val").index[-1] == "bert"
    assert claims_table(runs)["gain"].isna().all()


def test_a_model_that_scored_other_memes_gets_a_block_of_its_own():
    table = memeutils.compare([fake_run(GOLD[:20], OURS[:20]), from_elsewhere(range(20, 40))])
    assert table.xs("dismultihate@trained_on=other", level="system")["difference"].isna().all()


def test_each_part_of_joined_data_sets_has_its_score_in_every_table():
    run = fake_run(GOLD, OURS)
    run.predictions["id"] = np.tile(["a/"] * 10 + ["b/"] * 30, 2) + run.predictions["id"]
    run.record["data"]["parts"] = ["a", "b"]
    assert [len(part.ids()) for part in run.parts().values()] == [10, 30]
    for table in (score_table([run]), seed_table([run]), memeutils.compare([run])):
        assert value(table, "bert", "AUROC on b") == round(100 * roc_auc_score(GOLD[10:], OURS[10:]), 1)
        assert value(table, "majority-class baseline", "AUROC on a") == 50


def test_a_run_gives_a_frame_of_its_labels_scores_and_decisions():
    run = fake_run(["a", "b|c"], [[0.9, 0.1, 0.6], [0.2, 0.7, 0.3]], "abc")
    assert run.frame().to_numpy().tolist() == [["0", "a", 0.9, 0.1, 0.6, "a|c"], ["1", "b|c", 0.2, 0.7, 0.3, "b"]]
    with pytest.raises(UserError, match="val or test"):
        run.frame("train")


@pytest.mark.slow
def test_what_predict_and_evaluate_write_joins_the_run_that_it_came_from(tiny, tmp_path):
    folder, out = own_folder(tmp_path / "memes", 40), tmp_path / "outputs"
    run = memeutils.train("tfidf", memeutils.load_dataset(data_dir=folder), out=out, encoder=tiny)
    tables = {"csv": tmp_path / "sheet.csv", "submission": tmp_path / "submitted.csv"}
    memeutils.predict(run.model_folder, folder / "memes.csv", **tables)
    memeutils.evaluate(run.model_folder, folder, out=out)
    table = memeutils.compare([out, *tables.values()], out=tmp_path / "paper")
    assert table["difference"].dropna().tolist() == [0, 0, 0]
    assert table.loc[table["seeds"] == 1, "weighted F1"].nunique() == 1

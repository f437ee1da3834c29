"""A researcher's jobs: compare, evaluate, predict and rerun."""

import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import command, fake_run, noise_picture, own_folder, write_jsonl

import memeutils
from memeutils import UserError
from memeutils.data.demo import collage, view
from memeutils.evaluation.tables import COIN, FLOOR
from memeutils.preprocess import ocr
from memeutils.settings import PROFILES

LIGHT = {"ocr": "rapidocr", "entities": "off", "demographics": "off", "emotion": "off"}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A folder whose captions give the label away, and a run of `tfidf` on it."""
    folder = own_folder(tmp_path_factory.mktemp("own") / "data", 40)
    return folder, memeutils.train("tfidf", memeutils.load_dataset("", folder), folder.parent / "out")


def test_the_manuals_way_from_a_folder_to_a_paper(tiny, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "study.md").read_text("utf-8")
    lines = re.search(r"```sh\n(.*?)```", page, re.S)[1].splitlines()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PROFILES, "cpu", {"encoder": tiny, "epochs": 1, **LIGHT})
    own_folder(tmp_path / "memes", 20)
    noise_picture(tmp_path / "new" / "=1.png", 3)
    assert len(lines) <= 6 and [command(capsys, *line.split()[1:])[0] for line in lines] == [0] * len(lines)
    table = pd.read_csv("paper/compare.csv", index_col="system")
    assert table["seeds"].dropna().tolist() == [3] * 3 and set(table["corrected p"].dropna().index) == {
        "tfidf",
        "dismultihate",
    }
    assert "TF-IDF" in Path("paper/compare.tex").read_text("utf-8") and Path("paper/compare.png").exists()
    assert pd.read_csv("paper/scores.csv")["score positive"].between(0, 1).tolist() == [True]


def stored(folder, system, strength, seeds=(0, 1), memes=60):
    gold = np.arange(memes) % 5 < 2
    for seed in seeds:
        noise = np.random.default_rng([seed, *system.encode()]).normal(size=memes)
        run = fake_run(
            gold.astype(int), 1 / (1 + np.exp(strength / 2 - strength * gold - noise)), system=system, seed=seed
        )
        run.record["data"] |= {"fingerprint": str(memes), "memes": {"val": memes, "test": memes}}
        run.save(folder / "results")


def test_compare_sorts_by_score_counts_a_copy_once_and_keeps_other_memes_apart(tmp_path):
    for system, strength in {"bert": 1, "vlbert-w-rg": 4, "my_50%.Net": 0}.items():
        stored(tmp_path / "a", system, strength)
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    table = memeutils.compare([tmp_path / "a", tmp_path / "copy"], "bert")
    assert list(table["name"]) == [FLOOR, COIN, "VL-BERT +W+RG", "Text-only classifier", "my_50%.Net"]
    assert list(table["seeds"][2:]) == [2] * 3 and list(np.sign(table["difference"].dropna())) == [1, -1]

    stored(tmp_path / "b", "bert", 1, seeds=[2], memes=50)
    both = memeutils.compare([tmp_path / "a", tmp_path / "b"], "bert", out=tmp_path / "paper")
    assert sorted(both.xs("bert", level="system")["seeds"]) == [1, 2] and len(list(tmp_path.glob("paper/*.png"))) == 2
    stored(tmp_path / "copy", "bert", 2)
    for arguments, words in (
        (([tmp_path / "a", tmp_path / "copy"],), "Two different runs"),
        ((tmp_path / "a", "bart"), "Did you mean 'bert'"),
        ((tmp_path / "paper",), "no stored run"),
    ):
        with pytest.raises(UserError, match=words):
            memeutils.compare(*arguments)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex")
def test_its_latex_compiles(tmp_path):
    for system in ("bert", "my_50%&#.Net"):
        stored(tmp_path, system, 1)
    memeutils.compare(tmp_path, out=tmp_path)
    page = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{compare}\end{document}"
    (tmp_path / "paper.tex").write_text(page)
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout


def test_evaluate_on_its_own_data_gives_the_stored_runs_scores(own, capsys):
    folder, run = own
    _, [found], _ = command(capsys, "evaluate", "--model", run.model_folder, "--data-dir", folder)
    assert found["metrics"]["test"] == pytest.approx({name: x["value"] for name, x in run.metrics().items()})
    assert found["memes"]["test"] == len(run.ids()) < 40


@pytest.mark.parametrize("split", ["", ";test"])
def test_evaluate_scores_other_data_whole_by_any_column_and_harmful_as_harmful(split, own, tmp_path, capsys):
    rows = ["a cat;toxic;Plain", "the cat;toxic;Plain", "one dog;benign;Plain", "no cat;benign;Not so", "my dog;toxic;"]
    (tmp_path / "t.csv").write_text("\n".join(["Text;Label;Kind" + ";split" * bool(split), *(x + split for x in rows)]))
    arguments = ["evaluate", "--model", own[1].model_folder, "--data-dir", tmp_path, "--by"]
    status, [found], error = command(capsys, *arguments, "kind")
    assert status == 0 and found["metrics"]["test"]["accuracy"] == 0.6 and "blank one" in error
    assert {value: x["accuracy"] for value, x in found["by"].items()} == {"Plain": 1, "Not so": 0, "(none)": 0}
    status, _, error = command(capsys, *arguments, "kinds")
    assert status == 2 and "Did you mean 'kind'" in error


def test_evaluate_refuses_other_classes_until_they_are_mapped(own, tmp_path):
    (tmp_path / "t.csv").write_text("text,label,split\na cat,racist,test\nthe cat,sexist,test\na dog,none,test\n")
    with pytest.raises(UserError, match="--map none=CLASS,racist=CLASS,sexist=CLASS"):
        memeutils.evaluate(own[1].model_folder, tmp_path)
    classes = {"none": "negative", "racist": "positive", "Sexist": "positive"}
    found = memeutils.evaluate(own[1].model_folder, tmp_path, by="label", classes=classes)
    assert {name: x["accuracy"] for name, x in found["by"].items()} == {"none": 1, "racist": 1, "sexist": 1}


def test_hatecheck_has_an_accuracy_for_each_functionality_and_group(own, real_data):
    found = memeutils.evaluate(own[1].model_folder, real_data / "hatecheck", by="functionality,target_ident")
    kinds = pd.Series([name.partition(":")[0] for name in found["by"]]).value_counts()
    assert found["memes"]["test"] == 3728 and kinds.to_dict() == {"functionality": 29, "target_ident": 8}


def test_predict_takes_a_table_and_its_text_stays_text(own, tmp_path, capsys):
    noise_picture(tmp_path / "img" / "a.png", 0)
    rows = ["My memes", "ID;File;Caption", "07;img/a.png;=cat+1", "8;;@dog é", "9;gone.png;cat"]
    (table := tmp_path / "t.csv").write_text("\r\n".join(rows), "cp1252")
    arguments = ["predict", table, "--model", own[1].model_folder, "--submission", tmp_path / "s.csv", "--csv"]
    status, found, error = command(capsys, *arguments, tmp_path / "scores.csv")
    assert status == 2 and "gone.png" in error and "1 of 3 captions have no picture" in error
    sheet = pd.read_csv(tmp_path / "scores.csv", dtype={"id": str})
    assert sheet[["id", "text", "label"]].values.tolist() == [
        ["07", "'=cat+1", "positive"],
        ["8", "'@dog é", "negative"],
    ]
    assert list(sheet["score positive"]) == pytest.approx([row["scores"]["positive"] for row in found])
    assert pd.read_csv(tmp_path / "s.csv")[["id", "label"]].values.tolist() == [[7, 1], [8, 0]]
    assert "files to score" in command(capsys, *arguments, table)[2] and "Caption" in table.read_text("cp1252")
    table.write_text("id,text\n1,a cat\n2,\n")
    assert "line 3 has no image and no text" in command(capsys, *arguments, tmp_path / "scores.csv")[2]


def test_predict_loads_the_reader_once_for_a_folder(own, tmp_path, monkeypatch, empty_cache):
    made, plain = [], ocr.RapidOcr.__init__
    monkeypatch.setattr(ocr.RapidOcr, "__init__", lambda self: made.append(plain(self)))
    for seed in range(3):
        noise_picture(tmp_path / "new" / f"{seed}.png", seed)
    assert len(memeutils.predict(own[1].model_folder, tmp_path / "new", ocr="rapidocr")) == 3 and len(made) == 1


def test_a_run_on_fhm_leaves_the_challenges_submission(tmp_path):
    rows = [{"id": f"{n:05}", "img": f"img/{n}.png", "text": f"{'cat' if n % 2 else 'dog'} {n}"} for n in range(40)]
    for number, row in enumerate(rows):
        noise_picture(tmp_path / "data" / row["img"], number)
    labelled = [row | {"label": number % 2} for number, row in enumerate(rows)]
    for name, part in {"train": labelled[:30], "dev_seen": labelled[30:36], "test_unseen": rows[36:]}.items():
        write_jsonl(tmp_path / "data" / f"{name}.jsonl", part)
    run = memeutils.train("tfidf", memeutils.load_dataset("", tmp_path / "data"), tmp_path / "out")
    [file] = (tmp_path / "out" / "submissions").rglob("test_unseen.csv")
    table = pd.read_csv(file)
    assert list(table) == ["id", "proba", "label"] and table[["id", "label"]].values.tolist() == [
        [n, n % 2] for n in range(36, 40)
    ]
    memeutils.predict(run.model_folder, tmp_path / "data" / "test_unseen.jsonl", submission=tmp_path / "again.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "again.csv"), table, atol=1e-6)


@pytest.mark.parametrize("system", ["dismultihate", "fusion"])
def test_an_explanation_points_at_the_word_and_the_object_that_make_the_label(system, demo, tmp_path):
    rng = random.Random(0)
    collage([[view(name, (256, 176), rng)] for name in ("gravel", "chelsea")], gutter=4)[0].save(tmp_path / "m.png")
    model = memeutils.train(system, demo, tmp_path / "out").model_folder
    cat = next(meme.image for meme in demo.splits["val"] if meme.targets == ("cat",))
    [kind], [rude], [beside_gravel] = (
        memeutils.predict(model, image, text=f"look at this truly {word}", explain=tmp_path / "why")
        for image, word in ((cat, "lovely"), (cat, "awful"), (tmp_path / "m.png", "awful"))
    )
    why = json.loads((tmp_path / "why" / "m.json").read_text())
    assert why["score"] == pytest.approx(beside_gravel["scores"]["teasing"], abs=1e-5)
    of_kind, of_rude = (np.array([word["effect"] for word in x["explanation"]["words"]]) for x in (kind, rude))
    assert abs(np.vstack([of_kind, of_rude])).max(axis=0).argmax() == 4 and of_rude[4] > of_kind[4]
    whole, gravel, cat = (part["effect"] for part in why["picture"][:3])
    assert cat > 0 and cat > gravel


def test_rerun_gives_the_same_predictions_from_the_record_alone_and_names_what_differs(own, tiny, tmp_path, capsys):
    folder = shutil.copytree(own[0], tmp_path / "data")
    values = {"encoder": tiny, "epochs": 2, "folds": 2, "fold": 2, "precision": "bfloat16", "data_name": "mine"}
    first = memeutils.train(
        "bert", memeutils.load_dataset("", folder, data_name="mine"), tmp_path / "out", seed=3, **values
    )
    [path] = (tmp_path / "out").rglob("seed3.json")
    alone = Path(shutil.copy(path, tmp_path / "record.json"))
    assert memeutils.rerun(alone, tmp_path / "again", folder).predictions.equals(first.predictions)
    assert "--data-dir" in command(capsys, "rerun", alone, "--out", tmp_path / "b")[2]
    assert "never overwritten" in command(capsys, "rerun", path, "--out", tmp_path / "out")[2]

    path.write_text(path.read_text().replace('"numpy": "', '"numpy": "0.'))
    (folder / "memes.csv").write_text((folder / "memes.csv").read_text().replace("cat 1,", "cat one,"))
    _, [found], _ = command(
        capsys, "rerun", path, "--data-dir", folder, "--out", tmp_path / "c", "-p", "precision", "float32"
    )
    said = " ".join(found["differences"])
    assert all(words in said for words in ("data differs", "numpy was 0.", "was bfloat16, and is now float32"))
    assert "torch" not in said


def test_an_ensemble_decides_as_its_members_do_and_can_be_run_again(tiny, demo_targets, tmp_path):
    values = {"encoder": tiny, "epochs": 1, "epoch_steps": 2}
    run = memeutils.sweep("vlbert-w,vlbert-w-e,u-vlbert-w,ensemble", demo_targets, tmp_path / "out", **values)[-1]
    assert np.array_equal(run.decisions(), run.scores() > run.record["threshold"]) and run.record["threshold_chosen"]
    [path] = (tmp_path / "out" / "results").rglob("ensemble*/seed0.json")
    again = memeutils.rerun(shutil.copy(path, tmp_path / "record.json"), tmp_path / "again")
    assert again.predictions.equals(run.predictions) and again.threshold == run.threshold

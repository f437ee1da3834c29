"""`compare`, from stored runs to a paper's table."""

import shutil
import subprocess

import numpy as np
import pytest
from helpers import fake_run, store

import memeutils
from memeutils import UserError
from memeutils.evaluation.tables import MAJORITY_BASELINE, RANDOM_BASELINE


def stored(folder, system, strength, seeds=(0, 1), memes=60):
    gold = np.arange(memes) % 5 < 2
    for seed in seeds:
        noise = np.random.default_rng([seed, *system.encode()]).normal(size=memes)
        run = fake_run(
            gold.astype(int), 1 / (1 + np.exp(strength / 2 - strength * gold - noise)), system=system, seed=seed
        )
        run.record["data"] |= {"fingerprint": str(memes), "memes": {"val": memes, "test": memes}}
        store(run, folder)


def test_compare_sorts_by_score_counts_a_copy_once_and_keeps_other_memes_apart(tmp_path):
    for system, strength in {"bert": 1, "vlbert-w-rg": 4, "my_50%.Net": 0}.items():
        stored(tmp_path / "a", system, strength)
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    table = memeutils.compare([tmp_path / "a", tmp_path / "copy"], "bert")
    assert list(table["name"]) == [
        MAJORITY_BASELINE,
        RANDOM_BASELINE,
        "VL-BERT +W+RG",
        "Text-only classifier",
        "my_50%.Net",
    ]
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


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex")
def test_its_latex_compiles(tmp_path):
    for system in ("bert", "my_50%&#.Net"):
        stored(tmp_path, system, 1)
    memeutils.compare(tmp_path, out=tmp_path)
    page = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{compare}\end{document}"
    (tmp_path / "paper.tex").write_text(page)
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout

import re
import subprocess
import sys
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest
from helpers import command, fake_run, own_folder, store

from memeutils.session import Session
from memeutils.settings import FIELDS

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check nowhere", "no folder or zip at"),
        ("run --dataset multiof", "Did you mean 'multioff'"),
        ("run --dataset fhm", "--data-dir"),
        ("run --profile fast", "quick, cpu, paper"),
        ("run -p epoch 2", "Did you mean 'epochs'"),
        ("run -p epochs many", "Give a whole number"),
        ("run -p mu -1", "at least 0"),
        ("run -p seeds one", "whole numbers"),
        ("run -p systems dismultihat", "Did you mean 'dismultihate'"),
        ("run --only 42", "Unknown notebook"),
        ("run --assets nowhere", "does not exist"),
        ("run -p similar folder", "similar_dir"),
        ("run --dataset demo-targets -p systems dismultihate", "cannot run dismultihate on targets"),
        # These systems pass, so the next mistake is named.
        ("run --dataset demo-targets --only 07,08 -p systems dismultihate,vlbert-w -p similar folder", "similar_dir"),
        ("run --profile paper", "res34_fair_align_multi_7_20190809.pt"),
        ("train --dataset demo --system vlbert-w --profile paper", "vl-bert-large-e2e.model"),
        ("train --dataset demo --system brt", "Did you mean 'bert'"),
        ("train --dataset demo --system vilbert-cc", "needs checkpoint vilbert.pretrained.cc_original.tar.gz"),
        ("train --dataset demo --system bert -p folds 5", "memeutils sweep"),
        ("sweep --systems bert --folds 1", "2 or more"),
        ("run -p folds 5", "memeutils sweep"),
        ("run -p top 0", "from 1 to 6"),
        ("predict nowhere.png --model nowhere", "not a saved model"),
        ("preprocess nowhere.png", "no image at"),
        ("score nowhere.json nowhere.json", "Cannot read"),
    ],
)
def test_a_mistake_exits_2_before_any_work(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed, error = command(capsys, *arguments.split())
    assert (status, printed) == (2, []) and message in error
    assert not list(tmp_path.iterdir())


def test_help_loads_no_heavy_library():
    code = "import sys; from memeutils import cli; cli.parser(); print({'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"


def test_every_dependency_is_pinned_and_every_parameter_documented():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pinned = set(re.findall(r"^([\w-]+)==", (ROOT / "requirements.txt").read_text(), re.M))
    assert {
        re.split("[<>=]", line)[0] for line in project["dependencies"] + project["optional-dependencies"]["test"]
    } <= pinned
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "parameters.md").read_text(encoding="utf-8")))
    assert {*FIELDS, *(field.name for field in fields(Session))} <= documented


@pytest.mark.slow
def test_the_reference_is_the_docstrings():
    made = subprocess.run([sys.executable, ROOT / ".ci" / "reference.py"], capture_output=True, check=True).stdout
    assert made.decode().split() == (ROOT / "docs" / "reference.md").read_text("utf-8").split()


@pytest.mark.slow
def test_check_and_compare_import_no_pytorch(tmp_path):
    store(fake_run([0, 1] * 10, [0.2, 0.7] * 10), tmp_path / "out")
    settings = {name: setting.default for name, setting in FIELDS.items()}
    settings |= {"language": "de", "device": "cuda", "precision": "bfloat16", "encoder": "a/b", "ocr": "easyocr"}
    check = ["check", str(own_folder(tmp_path / "data"))]
    for name, value in settings.items():
        check += ["-p", name, str(value)]
    compare = ["compare", str(tmp_path / "out"), "--out", str(tmp_path / "paper")]
    code = f"import sys; from memeutils.cli import main; print(main({check}), main({compare}), 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "0 0 False", done.stderr

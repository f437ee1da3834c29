"""The manual's commands, run as they are written."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import command, noise_picture, own_folder, woah_folder, write_jsonl

from memeutils.cli import parser
from memeutils.settings import PROFILES

ROOT = Path(__file__).parents[1]
LIGHT = {"ocr": "rapidocr", "entities": "off", "demographics": "off", "emotion": "off"}


def test_every_command_and_flag_in_the_manual_is_accepted():
    pages = "".join(page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    lines = re.findall(r"^memeutils ([^#\n]+)", pages, re.M) + re.findall(r"`memeutils (\w+ [^`]*)`", pages)
    table = (ROOT / "docs" / "parameters.md").read_text("utf-8").partition("## Profiles")[0]
    lines += [f"run {flag}" + " X" * (flag != "--allow-stand-ins") for flag in re.findall(r"`(--[\w-]+)`", table)]
    assert len(lines) > 25
    for line in lines:
        parser().parse_args(re.sub(r"[][]", "", line).split())


@pytest.mark.slow
def test_the_manuals_way_from_a_folder_to_a_paper(tiny, tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "study.md").read_text("utf-8")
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


@pytest.mark.slow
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
        if words[0] == "sweep":
            words += more
        assert command(capsys, *words)[0] == 0
    report = (tmp_path / "outputs" / "report.html").read_text(encoding="utf-8")
    assert "fhm, paper" in report and "woah, paper" in report and "not run" not in report

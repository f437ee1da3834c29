"""The manual's commands, run as they are written."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import command, woah_folder, write_jsonl

from memeutils.cli import parser
from memeutils.settings import PROFILES

ROOT = Path(__file__).parents[1]


def test_every_command_and_flag_in_the_manual_is_accepted():
    pages = "".join(page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    pages = pages.replace("\\\n", " ")
    lines = re.findall(r"^memeutils ([^#\n]+)", pages, re.M) + re.findall(r"`memeutils (\w+ [^`]*)`", pages)
    table = (ROOT / "docs" / "parameters.md").read_text("utf-8").partition("## Profiles")[0]
    lines += [f"run {flag}" + " X" * (flag != "--allow-stand-ins") for flag in re.findall(r"`(--[\w-]+)`", table)]
    assert len(lines) > 25
    for line in lines:
        parser().parse_args(shlex.split(re.sub(r"[][]", "", line)))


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
    assert "memes, paper profile" in report and "WOAH, paper profile" in report and "not run" not in report

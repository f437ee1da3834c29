"""The files in `examples/`, and the commands and Python calls of the pages that teach with them, run as written."""

import ast
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import command
from PIL import Image

import memeutils
from memeutils.settings import PROFILES

ROOT = Path(__file__).parents[1]
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    """Runs a command, in a folder that has a copy of the examples."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)

    def run(words):
        if words[0] == "python":
            monkeypatch.setattr(sys, "argv", words[1:])
            runpy.run_path(words[1], run_name="__main__")
        else:
            status, _, errors = command(capsys, *words[1:])
            assert status == 0, (words, errors)

    return run


@pytest.fixture
def small_vlm(tmp_path):
    """A small random SmolVLM, in a folder that has the name of the real one and is therefore loaded in its place."""
    from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

    config = AutoConfig.from_pretrained(SMOLVLM)
    for part in (config.text_config, config.vision_config):
        part.update({"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1})
    config.text_config.num_key_value_heads = 1
    processor = AutoProcessor.from_pretrained(SMOLVLM, size={"longest_edge": 512})
    torch.manual_seed(0)
    AutoModelForImageTextToText.from_config(config).save_pretrained(tmp_path / SMOLVLM)
    processor.save_pretrained(tmp_path / SMOLVLM)
    return tmp_path / SMOLVLM


@pytest.fixture
def short_training(tiny, monkeypatch):
    monkeypatch.setitem(PROFILES, "quick", PROFILES["quick"] | {"encoder": tiny, "epochs": 1, "batch_size": 64})


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.py")), ids=lambda file: file.name)
def test_an_example_imports_only_public_names(file):
    imports = [node for node in ast.walk(ast.parse(file.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)]
    [ours] = [node for node in imports if node.module.startswith("memeutils")]
    assert ours.module == "memeutils" and {item.name for item in ours.names} <= set(memeutils.__all__)


@pytest.mark.slow
def test_the_trained_examples_learn_and_all_four_share_a_table(shell, small_vlm):
    for words in commands("examples/README.md"):
        shell(words)
    scores = {run.experiment.name: run.metrics()["auroc"]["value"] for run in memeutils.load_runs("outputs/results")}
    assert len(scores) == 3 and min(scores.values()) > 0.75, scores  # which one input alone cannot pass
    assert {*scores, "smolvlm"} <= set(pd.read_csv("paper/compare.csv")["system"])


@pytest.mark.slow
def test_hate_clipper_refuses_a_third_embedding(demo, tmp_path):
    with pytest.raises(memeutils.UserError, match="a picture and a caption"):
        memeutils.train(f"{ROOT}/examples/hate_clipper.py:HateClipper", demo, tmp_path, limit=12, use_entities=True)


@pytest.mark.slow
def test_the_real_zero_shot_model_scores_a_yes_above_zero_and_a_no_below(demo, tmp_path):
    score_table = runpy.run_path(str(ROOT / "examples" / "zero_shot.py"))["score_table"]
    score_table.__globals__["QUESTION"] = "Is there a cat in the picture? Answer yes or no."
    cat = next(meme for meme in demo.memes if meme.targets == ("cat",))
    Image.new("RGB", (64, 64), "blue").save(tmp_path / "blue.png")
    table = score_table(SMOLVLM, [cat, memeutils.Meme("blue", tmp_path / "blue.png", "an <image> of nothing")])
    assert table["id"].tolist() == [cat.id, "blue"] and table["score"][0] > 0 > table["score"][1]


@pytest.mark.slow
def test_the_zero_shot_script_loads_no_pickle_and_replaces_no_file(shell, small_vlm):
    words = ["python", "examples/zero_shot.py", SMOLVLM, "scores.csv"]
    (small_vlm / "model.safetensors").unlink()
    torch.save({}, small_vlm / "pytorch_model.bin")
    with pytest.raises(OSError, match="safetensors"):
        shell(words)
    Path("scores.csv").write_text("mine")
    with pytest.raises(SystemExit):
        shell(words)
    assert Path("scores.csv").read_text() == "mine"


@pytest.mark.slow
def test_the_page_on_python_runs(shell, short_training, demo, capsys):
    shutil.copy(demo.memes[0].image, "meme.png")
    names = {}
    for block in blocks("docs/python.md", "python"):
        if "class Net" in block:
            Path("my.py").write_text(block)
        else:
            exec(block, names)
    assert "corrected p" in capsys.readouterr().out
    assert names["run"].experiment.name == "my.Net@gate_width=64"
    assert names["frame"]["id"].tolist() == [meme.id for meme in demo.splits["test"]]
    for words in commands("docs/python.md"):
        shell(words)

    section = (ROOT / "docs" / "python.md").read_text("utf-8").partition("| attribute |")[2].partition("\n\n")[0]
    attributes = re.findall(r"`(\w+)", " ".join(row.split("|")[1] for row in section.splitlines()[2:]))
    assert len(attributes) > 8 and all(hasattr(names["found"], name) for name in attributes)


def folder_of(memes, folder):
    folder.mkdir()
    for meme in memes:
        shutil.copy(meme.image, folder)
    rows = [{"image": m.image.name, "text": m.caption, "label": m.labels[0], "split": m.id[:-3]} for m in memes]
    pd.DataFrame(rows).to_csv(folder / "memes.csv", index=False)


@pytest.mark.slow
def test_the_study_guide_gives_one_table_by_its_commands_and_by_its_calls(
    shell, small_vlm, short_training, demo, monkeypatch
):
    """The step on Ray is left to `training/test_sweeps.py`, which has a cluster."""
    folder_of([meme for meme in demo.memes if meme.id[-3:-1] == "00"], Path("memes"))
    folder_of([meme for meme in demo.memes if meme.id[-3:-1] == "01"], Path("other"))
    for words in commands("docs/study.md"):
        if "--ray" not in words:
            shell(words)

    latex = Path("paper/compare.tex").read_text("utf-8")
    table = pd.read_csv("paper/compare.csv", index_col="system")
    assert "Gated fusion (ours)" in latex and "SmolVLM-256M, zero-shot" in latex and "validation" in latex
    systems = [name.partition("@")[0] for name in table.index if "baseline" not in name]
    assert sorted(systems) == ["dismultihate", "gated_fusion.GatedFusion", "smolvlm"]
    assert table["difference"].count() == 2 and Path("paper/compare.png").exists()
    assert pd.read_csv("tuning/compare.csv")["seeds"].dropna().tolist() == [3] * 6
    assert len(memeutils.load_runs("transfer/results")) == 1
    assert list(memeutils.load_runs("joined/results")[0].parts()) == ["memes", "other"]
    assert len(pd.read_parquet("features.parquet")["vector"]) == len(pd.read_csv("scores.csv")) == 9

    shutil.rmtree("paper")
    monkeypatch.syspath_prepend(Path.cwd())
    names = {}
    for block in blocks("docs/study.md", "python"):
        if "ray=" not in block:
            exec(block, names)
    assert Path("paper/compare.tex").read_text("utf-8") == latex
    [first] = [run for run in names["runs"] if (run.experiment.name, run.experiment.seed) == ("dismultihate", 0)]
    assert names["again"].frame().equals(first.frame())

"""The shape of the library: what lies where, what may import what, and how much there is to read."""

import ast
import doctest
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import torch
from helpers import command

import memeutils
from memeutils import _compat
from memeutils.settings import PROFILES

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "memeutils"
ORDER = ["core", "data", "preprocess", "augment", "models", "settings", "evaluation", "training", "explain", "viz"]
ORDER += ["prediction", "session", "notebook", "api", "app"]


def imports(source):
    """Every dotted name of ours that some code imports, in functions too."""
    for node in ast.walk(ast.parse(source)):
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        assert not getattr(node, "level", 0), "imports are absolute"
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (prefix + item.name for item in node.names if (prefix + item.name).startswith("memeutils."))


def notebook_code():
    cells = [cell for path in ROOT.glob("notebooks/*.ipynb") for cell in nbformat.read(path, 4).cells]
    return "\n".join(cell.source for cell in cells if cell.cell_type == "code")


def test_at_most_five_public_modules_lie_at_the_top():
    assert len(list(PACKAGE.glob("[!_]*.py"))) <= 5
    assert {path.stem for path in PACKAGE.glob("[!_]*")} == set(ORDER)


@pytest.mark.parametrize("part", ORDER)
def test_a_package_imports_only_those_before_it(part):
    allowed = {*ORDER[: ORDER.index(part) + 1], "__version__", "_compat"}
    for path in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        assert {name.split(".")[1] for name in imports(path.read_text("utf-8"))} <= allowed, path


def test_nothing_uses_an_old_path_and_none_is_a_file():
    code = [path.read_text("utf-8") for path in [*PACKAGE.rglob("*.py"), *ROOT.glob("tests/*.py")]]
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        code += re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
    used = {f"{name}." for source in [*code, notebook_code()] for name in imports(source)}
    for old in _compat.MOVED:
        assert not [name for name in used if name.startswith(f"{old}.")]
        assert not (ROOT / f"{old.replace('.', '/')}.py").exists()


def test_the_notebooks_import_from_at_most_twelve_modules():
    def module(name):
        path = ROOT / name.replace(".", "/")
        return name if path.is_dir() or path.with_suffix(".py").exists() else name.rpartition(".")[0]

    assert len(set(map(module, imports(notebook_code())))) <= 12


def test_importing_the_package_loads_no_library():
    code = "import sys, memeutils; print(sorted({'torch', 'numpy', 'pandas', 'PIL'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_the_manuals_python_and_its_commands_for_an_own_model_run(demo, tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pages = "".join((ROOT / "docs" / name).read_text("utf-8") for name in ("python.md", "development.md"))
    study, own, glance = re.findall(r"```python\n(.*?)```", pages, re.S)
    monkeypatch.setitem(PROFILES, "quick", PROFILES["quick"] | {"encoder": tiny, "epochs": 1})
    exec(study, {})
    assert "corrected p" in capsys.readouterr().out
    Path("my.py").write_text(own + glance)
    shutil.copy(demo.memes[0].image, "meme.png")
    for line in [*re.findall(r"^memeutils (.*my\.py.*)", pages, re.M), "train --system my.py:Glance"]:
        assert command(capsys, *line.split())[0] == 0


@pytest.mark.parametrize("name", memeutils.__all__)
def test_the_example_of_each_public_name_runs(name, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"memeutils": memeutils, "torch": torch, "demo": demo}
    example = doctest.DocTestParser().get_doctest(getattr(memeutils, name).__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed

"""The package as a whole: the direction of its imports, and the programs and pages of its manual."""

import ast
import doctest
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import memeutils

ROOT = Path(__file__).parents[1]
ORDER = ["core", "settings", "data", "preprocess", "augment", "models", "evaluation", "training", "explain", "viz"]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("memeutils/**/*.py")
}


def imports(module):
    """The modules of ours that a module imports, in its functions too."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {item.name for item in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{item.name}" for item in node.names]
            found |= {name if name in MODULES else node.module for name in names}
    return found & MODULES.keys() - {"memeutils"}


def rank(module):
    """The modules at the top of the package come after all of its folders."""
    part = module.split(".")[1]
    return ORDER.index(part) if part in ORDER else len(ORDER)


def test_each_package_imports_only_those_before_it():
    modules = MODULES.keys() - {"memeutils", "memeutils.core.groups"}  # that one only hands `Loop` to users' models
    assert [(module, other) for module in modules for other in imports(module) if rank(other) > rank(module)] == []


def test_evaluation_knows_no_model_and_a_model_runs_no_preprocessing():
    for module in MODULES:
        if module.startswith("memeutils.evaluation"):
            assert not [name for name in imports(module) if re.match(r"memeutils\.(models|preprocess)", name)]
        if module.startswith("memeutils.models"):
            assert {name for name in imports(module) if "preprocess" in name} <= {"memeutils.preprocess.prepared"}


def test_there_is_no_import_circle():
    graph = {module: imports(module) for module in MODULES}
    graph["memeutils.data.dataset"].remove("memeutils.data.load")  # `Dataset.from_frame` calls the readers
    graphlib.TopologicalSorter(graph).prepare()  # it raises on a circle


def test_importing_the_package_loads_no_library():
    code = "import sys, memeutils; print(sorted({'torch', 'numpy', 'pandas', 'PIL'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.slow
def test_the_page_on_parameters_is_generated_from_the_settings():
    made = subprocess.run([sys.executable, ROOT / ".ci" / "parameters.py"], capture_output=True, check=True).stdout
    assert made.decode().split() == (ROOT / "docs" / "parameters.md").read_text("utf-8").split()


@pytest.mark.slow
def test_the_model_on_the_maintainers_page_trains(demo, tiny, tmp_path):
    [source] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "development.md").read_text("utf-8"), re.S)
    (tmp_path / "glance.py").write_text(source)
    run = memeutils.train(f"{tmp_path / 'glance.py'}:Glance", demo, tmp_path, encoder=tiny, epochs=1, dropout=0.5)
    assert "dropout=0.5" in run.experiment.name and len(run.record["curves"]) == 1


@pytest.fixture(scope="module")
def folder_for_examples(tmp_path_factory):
    """The examples share it, so that a run which several of them train is trained once."""
    return tmp_path_factory.mktemp("examples")


@pytest.mark.slow
@pytest.mark.xdist_group("examples")
@pytest.mark.parametrize("name", memeutils.__all__)
def test_the_example_of_each_public_name_runs(name, demo, folder_for_examples, monkeypatch):
    monkeypatch.chdir(folder_for_examples)
    names = {"memeutils": memeutils, "torch": torch, "demo": demo}
    example = doctest.DocTestParser().get_doctest(getattr(memeutils, name).__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed

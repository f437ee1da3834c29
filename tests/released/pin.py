"""Write down what a release promises: `python pin.py FOLDER`, with that release's checkout on PYTHONPATH.

FOLDER gets its names, flags and parameters, its notebooks, and a stored run and model of each architecture, with the
cache entries of two harmless memes. `test_promises.py` holds every later version to them.
"""

import argparse
import ast
import importlib
import inspect
import json
import os
import re
import shutil
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import nbformat
import torch
from torch import nn

import memeutils
from memeutils.models import Output

CHECKOUT = Path(memeutils.__file__).parents[1]
IN_PROSE = [("memeutils.evaluation.simulation", "simulate"), ("memeutils.evaluation.significance", "bowker")]
ENTRY_POINT = [("memeutils.cli", "main")]
BINARY = "constant tfidf fusion bert dismultihate dismultihate-released dismultihate-named visualbert vilbert"
BINARY += " dismultihate-text-only ernie-vil uniter villa stacked-lstm bilstm cnn-text product"
TARGETS = "vlbert-w vlbert-w-e u-vlbert-w ensemble"


class Product(nn.Module):
    """A user's model, as notebook 10 writes it."""

    def __init__(self, encoder, outputs):
        super().__init__()
        self.words = encoder.get_input_embeddings()
        self.picture, self.classify = nn.Linear(2048, 4), nn.Linear(4, outputs)

    def forward(self, batch):
        return Output(self.classify(self.words(batch.tokens[:, 1]) * self.picture(batch.anchors[:, 0])))


def imported(module, name):
    """What `from module import name` gives."""
    return getattr(__import__(module, fromlist=[name]), name)


def arguments(function):
    """Each argument's name, with `=` if it may be left out."""
    return [
        "*" * (item.kind == item.VAR_POSITIONAL) + "**" * (item.kind == item.VAR_KEYWORD) + item.name
        + "=" * (item.default is not item.empty)
        for item in inspect.signature(function).parameters.values()
    ]  # fmt: skip


def described(thing):
    """A function's arguments, or the public members of a class or a module."""
    if inspect.isfunction(thing):
        return " ".join(arguments(thing))
    if inspect.ismodule(thing):
        own = {k: x for k, x in vars(thing).items() if getattr(x, "__module__", "") == thing.__name__}
        return {name: described(member) for name, member in own.items() if name[0] != "_"}
    if inspect.isclass(thing) and not issubclass(thing, Exception):
        members = {name: described(member) for name, member in vars(thing).items() if name[0] != "_"}
        return members | {"()": " ".join(arguments(thing))}
    return None


def flags(parser):
    [commands] = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    return {
        name: [flag for action in command._actions for flag in action.option_strings or [action.metavar]]
        for name, command in commands.choices.items()
    }


def parameters(notebook):
    [cell] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    return {line.targets[0].id: ast.literal_eval(line.value) for line in ast.parse(cell.source).body}


def pin_names(folder):
    notebooks = {path.name: nbformat.read(path, 4) for path in sorted(CHECKOUT.glob("notebooks/*.ipynb"))}
    code = [cell.source for book in notebooks.values() for cell in book.cells if cell.cell_type == "code"]
    for page in (CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")):
        code += re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
    imports = [node for text in code for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ImportFrom)]
    names = {(node.module, item.name) for node in imports for item in node.names if "memeutils" in node.module}
    for path in CHECKOUT.glob("memeutils/**/*.py"):
        if "\n__all__" in path.read_text("utf-8"):
            module = ".".join(path.relative_to(CHECKOUT).with_suffix("").parts).removesuffix(".__init__")
            names |= {(module, name) for name in importlib.import_module(module).__all__}
    promises = {
        "names": {f"{m}:{name}": described(imported(m, name)) for m, name in sorted({*names, *IN_PROSE, *ENTRY_POINT})},
        "flags": flags(imported("memeutils.cli", "parser")()),
        "parameters": {name: parameters(book) for name, book in notebooks.items()},
        "settings": asdict(imported("memeutils.settings", "Settings")()),
        "systems": list(imported("memeutils.training.systems", "SYSTEMS")),
    }
    (folder / "notebooks").mkdir(parents=True)
    (folder / "promises.json").write_text(json.dumps(promises, indent=1) + "\n")
    for name, book in notebooks.items():
        for cell in (cell for cell in book.cells if cell.cell_type == "code"):
            cell.outputs, cell.execution_count = [], None
        nbformat.write(book, folder / "notebooks" / name)


def pin_stored_work(folder):
    """It works in the current folder, so that the records hold no path of this machine."""
    from transformers import BertConfig, BertModel, BertTokenizer

    from memeutils.data import load_dataset
    from memeutils.prediction import Predictor
    from memeutils.session import Session
    from memeutils.training import add_system

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "unk", "cat", "coffee", "useless", "lovely", "so", "as"]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained("tiny")
    torch.manual_seed(0)
    sizes = {"hidden_size": 4, "num_hidden_layers": 2, "num_attention_heads": 1, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=len(words), initializer_range=0.5, **sizes)).save_pretrained("tiny")
    add_system("product", Product)
    Path("words.txt").write_text("cat\ncoffee\nrocket\ngrass\n")
    values = {"encoder": "tiny", "heads": 2, "epochs": 2, "regions": 2, "vocabulary": "words.txt", "ocr": "rapidocr"}
    session, expected = Session(profile="quick", out_dir="out", overrides=values), {}
    for name, systems in {"demo": BINARY, "demo-targets": TARGETS}.items():
        data = load_dataset(name)
        data = replace(data, splits={split: memes[12:15] + memes[:3] for split, memes in data.splits.items()})
        for run in session.run(systems.split(), data):
            system = run.experiment.system
            shutil.copytree(session.model_folder(run), folder / "models" / system)
            stored = run.experiment.path(Path("out", "results"), name).parent
            shutil.copytree(stored, folder / "results" / system, ignore=shutil.ignore_patterns(".*"))
            expected[system] = {"scores": run.scores()[:2].tolist(), "metrics": run.metrics()}

    # Only the entries that scoring two memes reads are kept.
    memes, whole, read = data.splits["test"][:2], Path(os.environ["MEMEUTILS_CACHE"]), set()
    shutil.copytree(whole, "copy")
    sys.addaudithook(lambda event, given: event == "open" and read.add(str(given[0])))
    os.environ["MEMEUTILS_CACHE"] = str(Path("copy").absolute())
    read.update(map(str, Path("copy").absolute().glob("*/phrase/*/*")))  # this process remembers them unread
    for system in expected:
        for meme in memes:
            Predictor(folder / "models" / system)(meme.image, meme.caption)
    for path in (Path(name) for name in list(read) if name.endswith(".npz")):
        (target := folder / "cache" / path.relative_to(Path("copy").absolute())).parent.mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(path, target)
    captions = {Path(shutil.copy(meme.image, folder)).name: meme.caption for meme in memes}
    (folder / "expected.json").write_text(json.dumps({"captions": captions, "systems": expected}) + "\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    pin_names(target)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["MEMEUTILS_CACHE"] = str(Path("cache").absolute())
        pin_stored_work(target)

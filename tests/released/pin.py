"""Save what a release stores: `python pin.py FOLDER`, with that release's checkout on PYTHONPATH.

FOLDER gets a run and a model of each kind, with the cache entries of two harmless memes and the scores that they got.
`test_released.py` holds every later version to them.
"""

import json
import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from own_models import Product
from transformers import BertConfig, BertModel, BertTokenizer

import memeutils

OWN_MODELS = Path(__file__).absolute().with_name("own_models.py")
SYSTEMS = {
    "demo": [
        *("constant", "tfidf", "fusion", "bert", "stacked-lstm", "bilstm", "cnn-text"),
        *("dismultihate", "dismultihate-released", "dismultihate-named", "dismultihate-balanced"),
        *("dismultihate-text-only", "visualbert", "vilbert", "ernie-vil", "uniter", "villa"),
        *("product", f"{OWN_MODELS}:Net", f"{OWN_MODELS}:Glance"),
    ],
    "demo-targets": ["vlbert-w", "vlbert-w-e", "u-vlbert-w", "ensemble"],
}
SETTINGS = {"encoder": "tiny", "heads": 2, "epochs": 2, "regions": 2, "trained_layers": 1, "precision": "float32"}
SETTINGS |= {"vocabulary": "words.txt", "ocr": "rapidocr"}
UNUSUAL_CAPTION = "so \N{SNAKE} " + "lovely " * 150 + "useless"  # an emoji, and more tokens than a model reads


def write_tiny_encoder():
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "unk", "cat", "coffee", "useless", "lovely", "so", "as"]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained("tiny")
    torch.manual_seed(0)
    sizes = {"hidden_size": 4, "num_hidden_layers": 2, "num_attention_heads": 1, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=len(words), initializer_range=0.5, **sizes)).save_pretrained("tiny")


def six_of_each_split(name):
    data = memeutils.load_dataset(name)
    return replace(data, splits={split: memes[12:15] + memes[:3] for split, memes in data.splits.items()})


def pin_runs_and_models(folder):
    expected = {}
    for name, systems in SYSTEMS.items():
        for run in memeutils.sweep(systems, six_of_each_split(name), out="out", **SETTINGS):
            system = run.model_folder.parent.name.partition("@")[0]
            results = Path("out", "results", name, "quick", run.model_folder.parent.name)
            shutil.copytree(run.model_folder, folder / "models" / system)
            shutil.copytree(results, folder / "results" / system, ignore=shutil.ignore_patterns(".*"))
            expected[system] = {"scores": run.scores()[:2].tolist(), "metrics": run.metrics()}
    memeutils.sweep(["tfidf"], memeutils.load_dataset("demo"), out="folds", folds=2, **SETTINGS)
    shutil.copytree(Path("folds", "results"), folder / "folds", ignore=shutil.ignore_patterns(".*"))
    return expected


def pin_cache(folder, expected, memes):
    """Only the entries that scoring these memes reads are kept."""
    copy, opened = Path("copy").absolute(), set()
    shutil.copytree(os.environ["MEMEUTILS_CACHE"], copy)
    os.environ["MEMEUTILS_CACHE"] = str(copy)
    sys.addaudithook(lambda event, arguments: event == "open" and opened.add(str(arguments[0])))
    opened.update(map(str, copy.glob("*/phrase/*/*")))  # this process remembers them without reading them again
    for system, values in expected.items():
        code = f"{OWN_MODELS}:{system.partition('.')[2]}" if "." in system else ""
        predictor = memeutils.Predictor(folder / "models" / system, code, precision="float32")
        for meme in memes:
            predictor(meme.image, meme.caption)
        values["unusual"] = list(predictor(memes[0].image, UNUSUAL_CAPTION)["scores"].values())
    for path in map(Path, list(opened)):
        if path.suffix == ".npz" and path.is_relative_to(copy) and path.exists():
            target = folder / "cache" / path.relative_to(copy)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)


def pin(folder):
    """It works in the current folder, so that the records hold no path of this machine."""
    write_tiny_encoder()
    Path("words.txt").write_text("cat\ncoffee\nrocket\ngrass\n")
    memeutils.add_system("product", Product)
    expected, memes = pin_runs_and_models(folder), six_of_each_split("demo").splits["test"][:2]
    pin_cache(folder, expected, memes)
    captions = {Path(shutil.copy(meme.image, folder)).name: meme.caption for meme in memes}
    summary = {"captions": captions, "unusual_caption": UNUSUAL_CAPTION, "systems": expected}
    (folder / "expected.json").write_text(json.dumps(summary) + "\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["MEMEUTILS_CACHE"] = str(Path("cache").absolute())
        pin(target)

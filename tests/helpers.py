"""Harmless generated files and objects for the tests."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from memeutils.cli import main
from memeutils.evaluation import Run
from memeutils.evaluation.spec import RunSpec
from memeutils.evaluation.store import Store, save_run
from memeutils.models.base import Labels
from memeutils.preprocess.prepared import Features, Person, Prepared
from memeutils.settings import Settings
from memeutils.training.loop import Labelled


def noise_picture(path, seed, size=(64, 48)):
    path.parent.mkdir(parents=True, exist_ok=True)
    blocks = np.random.default_rng(seed).integers(0, 255, (8, 8, 3), dtype=np.uint8)
    Image.fromarray(blocks).resize(size).save(path)
    return path


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def command(capsys, *arguments):
    """The exit status, the JSON lines printed, and standard error."""
    status = main([*map(str, arguments), "--json"])
    out, err = capsys.readouterr()
    return status, [json.loads(line) for line in out.splitlines()], err


def fake_prepared(caption="a cat", seed=0, regions=3, patches=1, people=0, entities=("dog",), width=768, **changes):
    rng = np.random.default_rng(seed)
    features = Features(*(rng.random((count, width), np.float32) for count in (1, regions, patches, people)))
    values = {
        "image": Path(f"{seed}.png"),
        "size": (200, 100),
        "caption": caption,
        "caption_patches": (0,) * len(caption),
        "lines": (),
        "patches": tuple((200 * i / patches, 0, 200 * (i + 1) / patches, 100) for i in range(patches)),
        "entities": (tuple(entities),) * patches,
        "regions": tuple((i, i, 50 + 9 * i, 60 + i) for i in range(regions)),
        "region_names": ("",) * regions,
        "people": (Person((10, 10, 90, 90), (20, 20, 40, 40), "Latino_Hispanic", "Male", "Happy"),) * people,
        "key": str(seed),
        "features": lambda: features,
        "cleaned": lambda: Image.fromarray(np.random.default_rng(seed).integers(0, 255, (100, 200, 3), np.uint8)),
    }
    return Prepared(**values | changes)


def build(model, encoder, outputs, **config):
    """One of the kit's models by hand, for regions as wide as the papers'."""
    return model(encoder, outputs, Settings(**config), 2048).eval()


def labelled(network, memes, gold):
    return Labelled(network.batcher.examples(memes), Labels(gold[:, None].float(), gold))


def fake_run(gold, scores, classes=("no", "yes"), system="bert", val=None, duplicates=(), seed=0):
    """Its validation rows repeat its test rows, unless `val` gives other scores."""
    columns = ["score"] if len(classes) == 2 else list(classes)
    parts = [
        pd.DataFrame(
            {"id": [f"{prefix}{i}" for i in range(len(gold))], "split": split, "gold": list(map(str, gold))}
        ).join(pd.DataFrame(values, columns=columns))
        for split, prefix, values in (("val", "v", scores if val is None else val), ("test", "", scores))
    ]
    frequencies = [0.6] + [0.4 / (len(classes) - 1)] * (len(classes) - 1)
    data = {"name": "toy", "binary": len(classes) == 2, "classes": classes, "frequencies": frequencies}
    data |= {"duplicates": duplicates, "groups": duplicates, "fingerprint": "0", "generated": False, "release": ""}
    data |= {"harmless": True, "left_out": [], "targets": {}, "memes": {"val": len(gold), "test": len(gold)}}
    record = {"data": data, "single_label": False, "key": system, "backends": {}, "seconds": 1, "started_from": ""}
    record |= {"made_from": {}, "backend_details": {}, "threshold": 0.5, "threshold_chosen": False}
    record |= {"curves": [], "chosen_epoch": None, "notes": [], "software": {}, "device": "cpu"}
    return Run(RunSpec(system, "cpu", seed, Settings()), pd.concat(parts, ignore_index=True), record)


def store(run, out):
    """Write a run into an output folder, without a model."""
    save_run(run, Store(out, run.record["data"]["name"]).record_path(run.experiment))


def woah_folder(folder, demo_targets):
    """The demo set in WOAH's format, with two overlapping dev files and an unlabelled test file."""
    names = {"none": "pc_empty", "cat": "race", "coffee": "religion", "rocket": "sex"}
    (folder / "img").mkdir(parents=True)
    rows = []
    for number, meme in enumerate(demo_targets.memes):
        shutil.copy(meme.image, folder / "img" / f"{number:05}.png")
        labels = [names[label] for label in meme.labels]
        rows.append({"id": number, "img": f"img/{number:05}.png", "text": meme.caption, "gold_pc": labels})
    unlabelled = [{key: value for key, value in row.items() if key != "gold_pc"} for row in rows[66:72]]
    for name, part in {
        "train": rows[:66],
        "dev_seen": rows[72:90],
        "dev_unseen": rows[81:],
        "test": unlabelled,
    }.items():
        write_jsonl(folder / "annotations" / (f"{name}.json" + "l" * (name == "test")), part)
    guess = dict.fromkeys(["pc_empty", "disability", "nationality", "race", "religion", "sex"], 0.1)
    write_jsonl(folder / "baseline_dev_seen.jsonl", [{"id": row["id"], "pred_pc": guess} for row in rows[72:90]])
    return folder


def python(*arguments, cwd, status=0, **environment):
    """`python -m ...`, with a PATH that does not lead to this environment, as if it were not activated."""
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=cwd,
        capture_output=True,
        text=True,
        env=os.environ | {"PATH": os.defpath} | {name: str(value) for name, value in environment.items()},
    )
    assert done.returncode == status, done.stdout[-5000:] + done.stderr[-5000:]
    return done


def own_folder(folder, memes=30):
    """A user's folder: pictures of noise, and captions that give the label away."""
    rows = ["image,text,label"]
    for number in range(memes):
        noise_picture(folder / f"{number:03}.png", number)
        rows.append(f"{number:03}.png,{'a b c '[: number % 7]} {'cat' if number % 2 else 'dog'} {number},{number % 2}")
    (folder / "memes.csv").write_text("\n".join(rows), encoding="utf-8")
    return folder

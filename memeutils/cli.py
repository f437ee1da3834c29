"""The `memeutils` command: its options, its output and its exit status. `commands.py` does the work."""

import argparse
import gc
import json
import math
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from memeutils import __version__, commands
from memeutils.core.assets import name_unused
from memeutils.core.messages import UserError, each_notice_once

# The options that several commands share.
OPTIONS: dict[str, dict[str, Any]] = {
    "--dataset": {"help": "demo, folder, or a known one such as multioff (default: detected)"},
    "--data-dir": {
        "help": "your copy of the data: the zip, the unpacked folder or its parent. train and sweep take several",
        "action": "append",
        "default": [],
        "metavar": "DIR",
    },
    "--profile": {"help": "quick, cpu or paper (default: quick for the demo set, else cpu)"},
    "--assets": {"help": "a folder of published checkpoints, tags, features and labels", "metavar": "DIR"},
    "--allow-stand-ins": {"help": "let the paper profile use stand-ins", "action": "store_true", "default": None},
    "--out": {"help": "the output folder (default: outputs)", "metavar": "DIR", "dest": "out_dir"},
    "--ray": {"help": "train on the Ray cluster at this address", "metavar": "ADDRESS"},
    "-p": {"help": "set a parameter", "nargs": 2, "action": "append", "default": [], "metavar": ("NAME", "VALUE")},
    "--model": {"help": "the folder of a saved model", "required": True, "metavar": "DIR"},
    "--system": {"help": "the code of a model of your own", "default": "", "metavar": "FILE.py:Class"},
}
FOR_TRAINING = ["--dataset", "--data-dir", "--profile", "--assets", "--allow-stand-ins", "--out", "--ray", "-p"]


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="memeutils", description="Reproduce DisMultiHate and VL-BERT+ from raw images.")
    top.add_argument("--version", action="version", version=__version__)
    subparsers = top.add_subparsers(required=True, metavar="COMMAND")

    def add_command(function: Any, summary: str, shared: Sequence[str] = ()) -> argparse.ArgumentParser:
        command = subparsers.add_parser(function.__name__, help=summary, description=summary)
        command.set_defaults(function=function)
        command.add_argument("--json", action="store_true", help="print only JSON on standard output")
        for flag in shared:
            command.add_argument(flag, **OPTIONS[flag])
        return command

    run = add_command(commands.run, "run the notebooks and write report.html", FOR_TRAINING)
    run.add_argument("--only", default="", help="notebooks by number, such as 03,09")
    run.add_argument("--systems", "--system", metavar="A,B", help="names or FILE.py:Class, or all")
    run.add_argument("--seeds", "--seed", metavar="0,1")

    check = add_command(commands.check, "audit a data set", ["--dataset", "--data-dir", "--assets", "-p"])
    check.add_argument("folders", nargs="*", metavar="DIR", help="the data, or several data sets to be joined")

    summary = "find the text, patches, regions and tags of images"
    preprocess = add_command(commands.preprocess, summary, ["--dataset", "--profile", "--assets", "-p"])
    preprocess.add_argument("images", nargs="+", type=Path, metavar="IMAGE", help="files, or folders of them")
    preprocess.add_argument(
        "--out", dest="cleaned_dir", type=Path, metavar="DIR", help="gets each picture without its text"
    )
    preprocess.add_argument("--table", type=Path, metavar="FILE.parquet", help="gets each meme's text, tags and vector")

    train = add_command(commands.train, "train one system", FOR_TRAINING)
    train.add_argument("--system", dest="systems", required=True, metavar="NAME", help="or FILE.py:Class")
    train.add_argument("--seed", dest="seeds", metavar="K")

    sweep = add_command(commands.sweep, "train systems x seeds x folds, and compare them", FOR_TRAINING)
    sweep.add_argument("--systems", "--system", required=True, metavar="A,B", help="names or FILE.py:Class, or all")
    sweep.add_argument("--seeds", metavar="0,1")
    sweep.add_argument("--folds", metavar="K", help="cross-validate, in place of the data set's own splits")
    sweep.add_argument(
        "--grid", action="append", default=[], metavar="NAME=V1,V2", help="train with each value. Repeat it for more"
    )

    compare = add_command(commands.compare, "make a paper's table and a forest plot of stored runs")
    compare.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="output folders, or tables of scores")
    compare.add_argument("--split", default="test", help="test, or val to rank the cells of a grid")
    compare.add_argument(
        "--name", action="append", default=[], metavar="SYSTEM=TITLE", help="a system's title. Repeat it for more"
    )
    compare.add_argument("--baseline", default="", metavar="SYSTEM", help="what the others are compared with")
    compare.add_argument("--metric", default="", help="of the differences: auroc, f1, accuracy or macro_auroc")
    compare.add_argument("--out", required=True, type=Path, metavar="DIR", help="gets compare.tex, .md, .csv and .png")

    shared = ["--model", "--system", "--dataset", "--data-dir", "--assets", "-p"]
    evaluate = add_command(commands.evaluate, "test a saved model on a data set", shared)
    evaluate.add_argument("--by", default="", metavar="COLUMN", help="also for each value of this column, or of A,B")
    evaluate.add_argument("--split", default="", help="all, train, val or test (default: test, if the data has one)")
    evaluate.add_argument("--map", default="", metavar="A=B,...", help="the model's class for each of the data's")
    evaluate.add_argument("--out", default="", metavar="DIR", help="gets a run with each meme's score, for compare")

    shared = ["--model", "--system", "--assets", "-p"]
    predict = add_command(commands.predict, "score new memes with a saved model (a research model)", shared)
    predict.add_argument("images", nargs="+", type=Path, metavar="IMAGE", help="files, folders, or tables of memes")
    predict.add_argument("--text", help="the caption, if it is not to be read from the picture")
    predict.add_argument("--csv", default="", metavar="FILE", help="gets a row for each meme")
    predict.add_argument("--submission", default="", metavar="FILE", help="gets the format of Facebook's challenge")
    predict.add_argument("--explain", default="", metavar="DIR", help="gets what moved each score")
    predict.add_argument("--reveal", action="store_true", help="do not blur the memes or hide their words there")

    shared = ["--system", "--data-dir", "--assets", "-p"]
    rerun = add_command(commands.rerun, "train a run again from its record", shared)
    rerun.add_argument("record", type=Path, metavar="RECORD.json")
    rerun.add_argument("--out", required=True, type=Path, metavar="DIR", help="another output folder")

    score = add_command(commands.score, "score predictions for the WOAH 2021 shared task")
    score.add_argument("gold", metavar="GOLD")
    score.add_argument("predictions", metavar="PRED")
    score.add_argument("--official", action="store_true", help="count as the organisers' script does")

    cache = add_command(commands.cache, "show the cache's size, or clear it")
    cache.add_argument("--clear", action="store_true", help="delete it, except the answers that you paid Google for")
    cache.add_argument("--paid-too", action="store_true", help="with --clear, delete those as well")

    fetch = add_command(commands.fetch, "fetch every model into one folder, to work offline", ["--profile", "-p"])
    fetch.add_argument("folder", nargs="?", type=Path, metavar="DIR", help="default: where the kit looks for it")

    init = add_command(commands.init, "copy the notebooks into a folder, to edit them")
    init.add_argument("folder", type=Path, metavar="DIR")
    return top


def _without_nan(value: Any) -> Any:
    """JSON has no NaN, so a score that is undefined becomes null."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. It returns 0, or 2 for a mistake of the user's, 1 for any other failure, and 130 for Ctrl-C."""
    args = parser().parse_args(argv)
    output = sys.stdout
    gc.set_threshold(100_000)  # at its usual pace, the collector takes a fifth of the time of importing torch
    try:
        with each_notice_once(), redirect_stdout(sys.stderr):  # whatever a library prints stays out of the results
            for result, text in args.function(args):
                line = json.dumps(_without_nan(result)) if args.json else text
                encoding = output.encoding or "utf-8"
                print(line.encode(encoding, "replace").decode(encoding), file=output, flush=True)
            if args.function.__name__ in ("preprocess", "predict", "evaluate", "rerun"):  # a sweep names them itself
                name_unused(dict(args.p).get("assets", args.assets))
    except UserError as error:
        print(f"memeutils: {error}", file=sys.stderr)
        return 2
    except ImportError as error:
        if "libGL" not in str(error) and "libgthread" not in str(error):
            raise
        fix = "pip install --force-reinstall --no-deps 'opencv-python-headless<4.13'"
        print(f"memeutils: this OpenCV needs a desktop library ({error}). Run: {fix}", file=sys.stderr)
        return 2
    except MemoryError:
        print("memeutils: this machine has run out of memory. Use fewer memes, or -p workers 1.", file=sys.stderr)
        return 1
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())
    except commands.Failed as error:
        print(f"memeutils: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("memeutils: stopped. The same command goes on from the last image or epoch.", file=sys.stderr)
        return 130
    return 0

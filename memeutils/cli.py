"""The `memeutils` command. Heavy libraries are imported inside the commands, so that `--help` answers at once."""

import argparse
import json
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from memeutils import __version__
from memeutils.messages import UserError, some, unknown
from memeutils.session import Session
from memeutils.weights import keep_freed_memory

Results = Iterator[tuple[Any, str]]  # what to print: with --json, and without


def run(args: argparse.Namespace) -> Results:
    parameters = _parameters(args)
    _ = Session.from_parameters(parameters).audit  # mistakes show before the slow imports
    from memeutils.job import NotebookFailed, run_job

    try:
        done = run_job(parameters, args.only)
    except NotebookFailed as error:
        sys.exit(f"memeutils: {error}")
    yield done, f"The report is {done['report']}" if done["report"] else "\n".join(done["notebooks"])


def check(args: argparse.Namespace) -> Results:
    audit = Session.from_parameters(_parameters(args)).audit
    yield audit.as_json(), f"{audit.summary()}\n\n{audit.counts().to_string()}"


def preprocess(args: argparse.Namespace) -> Results:
    settings = Session.from_parameters({"profile": "cpu"} | _parameters(args)).settings
    from memeutils.preprocess.loose_files import preprocess_files

    for prepared in preprocess_files(args.images, settings, args.cleaned_dir):
        found = prepared.as_json()
        people = ["/".join(filter(None, (p.race, p.gender, p.emotion))) or "a face" for p in prepared.people]
        yield (
            found,
            f"{found['image']}\n  text: {found['text']}\n"
            f"  patches: {len(prepared.patches)}, regions: {found['regions']}\n"
            f"  entities: {some(found['entities'], 40)}\n  people, as perceived: {some(people) or 'none'}",
        )


def train(args: argparse.Namespace) -> Results:
    session = Session.from_parameters(_parameters(args))
    systems = session.chosen([])
    if len(systems) != 1 or "," in session.seeds:
        raise UserError(
            "train takes one system and one seed. For more, use `memeutils run -p systems A,B -p seeds 0,1`."
        )
    from memeutils.evaluation.tables import score_table

    runs = session.run(systems, session.data)
    last = runs[-1]
    members = [str(session.model_folder(run)) for run in runs if run.experiment.name in last.record.get("members", [])]
    scores = {split: last.metrics(split) for split in ("val", "test")}
    result = {
        "model": members[0] if members else str(session.model_folder(last)),
        "metrics": {split: {name: score["value"] for name, score in found.items()} for split, found in scores.items()},
        "intervals": scores,
    } | ({"members": members} if members else {})
    table = score_table([last]).to_string()
    yield (
        result,
        f"Test scores on {session.data.name} ({session.data.release}):\n{table}\nSaved: {result['model']}",
    )


def score(args: argparse.Namespace) -> Results:
    from memeutils.evaluation import woah

    found = woah.score(args.gold, args.predictions, args.official)
    lines = [
        f"{task:7}" + "  ".join(f"{name} {value:.4f}" for name, value in row.items()) for task, row in found.items()
    ]
    yield found, "\n".join(lines)


def measure(args: argparse.Namespace) -> Results:
    settings = Session.from_parameters({"profile": "cpu"} | _parameters(args)).settings
    from memeutils.measure.quality import MEASURES
    from memeutils.preprocess import Pipeline

    stages = args.only.replace(",", " ").split() or list(MEASURES)
    for stage in stages:
        if stage not in MEASURES:
            raise unknown("stage", stage, MEASURES)
    for stage in stages:
        figures = MEASURES[stage](Pipeline(settings), args.folder)
        rows = [
            "  {}: {value:.3f} [{low:.3f}, {high:.3f}], n = {n}".format(name, **row) for name, row in figures.items()
        ]
        yield {"stage": stage, "figures": figures}, "\n".join([stage, *rows])


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="memeutils", description="Reproduce DisMultiHate and VL-BERT+ from raw images.")
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    options: dict[str, dict[str, Any]] = {
        "--dataset": {"help": "demo, demo-targets, fhm, woah, multioff, harmeme, harmeme-targets or folder"},
        "--data-dir": {"help": "your copy of the data: the zip, the unpacked folder or its parent", "metavar": "DIR"},
        "--profile": {"help": "quick, cpu or paper (default: quick for the demo set, else cpu)"},
        "--assets": {"help": "a folder of published checkpoints, tags, features and labels", "metavar": "DIR"},
        "--allow-stand-ins": {"help": "let the paper profile use stand-ins", "action": "store_true", "default": None},
        "--out": {"help": "the output folder (default: outputs)", "metavar": "DIR", "dest": "out_dir"},
        "-p": {"help": "set a parameter", "nargs": 2, "action": "append", "default": [], "metavar": ("NAME", "VALUE")},
    }

    def add(function: Any, summary: str, *flags: str) -> argparse.ArgumentParser:
        command = commands.add_parser(function.__name__, help=summary, description=summary)
        command.set_defaults(function=function)
        command.add_argument("--json", action="store_true", help="print only JSON on standard output")
        for flag in flags:
            command.add_argument(flag, **options[flag])
        return command

    command = add(run, "run the notebooks and write report.html", *options)
    command.add_argument("--only", default="", help="notebooks by number, such as 03,09")
    command = add(check, "audit a data set", "--dataset", "--assets", "-p")
    command.add_argument("data_dir", metavar="DIR")
    command = add(preprocess, "find the text, patches, regions and tags of images", "--profile", "--assets", "-p")
    command.add_argument("images", nargs="+", type=Path, metavar="IMAGE", help="files, or folders of them")
    command.add_argument(
        "--out", dest="cleaned_dir", type=Path, metavar="DIR", help="gets each picture without its text"
    )
    command = add(train, "train one system", *options)
    command.add_argument("--system", dest="systems", required=True, metavar="NAME")
    command.add_argument("--seed", dest="seeds", metavar="K")
    command = add(score, "score predictions for the WOAH 2021 shared task")
    command.add_argument("gold", metavar="GOLD")
    command.add_argument("predictions", metavar="PRED")
    command.add_argument("--official", action="store_true", help="count as the organisers' script does")
    command = add(measure, "measure the preprocessing stages", "--profile", "--assets", "-p")
    command.add_argument("folder", type=Path, metavar="DIR", help="holds multioff, harmeme, fairface and fer2013")
    command.add_argument("--only", default="", help="of ocr, removal, patches, people, emotion, entities")
    return top


def _parameters(args: argparse.Namespace) -> dict[str, Any]:
    names = ("dataset", "data_dir", "profile", "out_dir", "assets", "allow_stand_ins", "systems", "seeds")
    flags = {name: value for name in names if (value := getattr(args, name, None)) is not None}
    return flags | {name.replace("-", "_"): value for name, value in args.p}


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value


def main(argv: Sequence[str] | None = None) -> int:
    args, output = parser().parse_args(argv), sys.stdout
    keep_freed_memory()
    try:
        with redirect_stdout(sys.stderr):  # whatever a library prints stays out of the results
            for result, text in args.function(args):
                line = json.dumps(_without_nan(result)) if args.json else text
                encoding = output.encoding or "utf-8"
                print(line.encode(encoding, "replace").decode(encoding), file=output, flush=True)
    except UserError as error:
        print(f"memeutils: {error}", file=sys.stderr)
        return 2
    except ImportError as error:
        if "libGL" not in str(error) and "libgthread" not in str(error):
            raise
        fix = "pip install --force-reinstall --no-deps 'opencv-python-headless<4.13'"
        print(f"memeutils: this OpenCV needs a desktop library ({error}). Run: {fix}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())
    except KeyboardInterrupt:
        print("memeutils: stopped. The same command goes on from the finished images and runs.", file=sys.stderr)
        return 130
    return 0

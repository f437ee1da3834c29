"""What each command does. Heavy libraries are imported inside them, so that `--help` answers at once."""

import re
import shutil
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import memeutils
from memeutils.core.files import atomic, shipped
from memeutils.core.messages import UserError, some
from memeutils.core.outputs import check_replaceable
from memeutils.settings import Settings, resolve

if TYPE_CHECKING:
    from memeutils.evaluation import Run
    from memeutils.session import Session

# The options that stand for a parameter, as `-p NAME VALUE` would give it.
FLAGS = ("dataset", "profile", "out_dir", "assets", "allow_stand_ins", "systems", "seeds", "folds", "ray")
JOIN_DATA = ("train", "sweep", "check", "rerun")  # the commands that take several data sets
Results = Iterator[tuple[Any, str]]  # what to print: with --json, and without


class Failed(Exception):
    """Something went wrong that is not the user's mistake. The command exits 1."""


def run(args: Namespace) -> Results:
    from memeutils.kernel import Kernel

    with Kernel() as kernel:  # first, so that it starts up while we do
        from memeutils.job import NotebookFailed, run_job
        from memeutils.notebook import NotebookSession

        try:
            done = run_job(NotebookSession.from_parameters(_parameters(args)), args.only, kernel)
        except NotebookFailed as error:
            raise Failed(error) from None
    yield done, f"The report is {done['report']}" if done["report"] else "\n".join(done["notebooks"])


def check(args: Namespace) -> Results:
    from memeutils.data import audit_dataset

    args.data_dir = args.folders + args.data_dir
    given = _parameters(args)
    name, folders = given.pop("dataset", ""), given.pop("data_dir", "")
    if not folders:
        raise UserError("check needs a data set. Give its folder or zip.")
    audit = audit_dataset(name, folders, _settings(given))
    yield audit.as_json(), f"{audit.summary()}\n\n{audit.counts().to_string()}"


def preprocess(args: Namespace) -> Results:
    given = _parameters(args)
    dataset = given.pop("dataset", "")
    settings = _settings(given)

    from memeutils.preprocess.files import preprocess_files

    for prepared in preprocess_files(args.images, settings, args.cleaned_dir, args.table, dataset):
        found = prepared.as_json()
        lines = [
            found["image"],
            f"text: {found['text']}",
            f"patches: {len(prepared.patches)}, regions: {found['regions']}",
            f"entities: {some(found['entities'], 40)}",
            f"people, as perceived: {_people(found)}",
        ]
        yield found, found["image"] if args.table else "\n  ".join(lines)  # --table keeps captions off the screen


def train(args: Namespace) -> Results:
    session = _session(args)

    from memeutils.evaluation.tables import random_baseline_scores, score_table

    trained = session.run_one(session.data)
    result = {
        "model": str(trained.model_folder),
        "metrics": _metrics(trained),
        "intervals": {split: trained.metrics(split) for split in ("val", "test")},
        "coin_floors": random_baseline_scores(trained),
        "threshold": trained.threshold,
    }
    title = f"Test scores on {session.data.name} ({session.data.release}):"
    yield result, f"{title}\n{score_table([trained]).to_string()}\nSaved: {trained.model_folder}"


def sweep(args: Namespace) -> Results:
    grid = {name.replace("-", "_"): values for name, values in _pairs(args.grid, "--grid NAME=V1,V2").items()}
    session = _session(args)

    from memeutils.evaluation.export import export_table
    from memeutils.evaluation.grouping import pool_folds
    from memeutils.evaluation.tables import seed_table
    from memeutils.paper import DIFFERENCE_COLUMNS

    kind = "validation" if grid else "sweep"
    stem = session.out / "tables" / f"{kind}_{session.data.name}"
    check_replaceable(stem.with_name(stem.name + suffix) for suffix in (".csv", ".md", ".tex"))
    done = session.sweep(session.chosen(), session.data, grid)
    runs = pool_folds(done.runs)
    split = "val" if grid else "test"  # nobody should choose a cell by its test score
    result = {
        "runs": [{"name": run.experiment.name, "seed": run.experiment.seed, split: run.metrics(split)} for run in runs],
        "needs_checkpoint": done.waiting,
        "failed": {name: str(error) for name, error in done.failed.items()},
    }
    lines = list(done.waiting.values())
    if runs and grid:
        table = memeutils.compare(done.runs, split="val")
        table = table.drop(columns=["name", "note", *DIFFERENCE_COLUMNS], errors="ignore")
        export_table(table, stem)
        advice = "`memeutils compare` gives the test scores of each system's best cell."
        lines.insert(0, f"Validation scores, best first:\n{table.to_string()}\n{advice}")
    elif runs:
        table = seed_table(runs)
        export_table(table, stem)
        lines.insert(0, table.to_string())
    yield result, "\n".join(lines)
    try:
        done.check()
    except RuntimeError as error:
        raise Failed(error) from None


def compare(args: Namespace) -> Results:
    names = _pairs(args.name, "--name SYSTEM=TITLE")
    table = memeutils.compare(args.folders, args.baseline, args.metric, args.out, args.split, names)
    result = {"files": sorted(map(str, args.out.glob("compare*"))), "rows": table.reset_index().to_dict("records")}
    hidden = ["note", "sides differ in"] if names else ["name", "note", "sides differ in"]
    shown = table.drop(columns=hidden, errors="ignore").round(3).to_string(na_rep="")
    yield result, f"{shown}\nWritten, with what else differs between the systems: {some(result['files'])}"


def evaluate(args: Namespace) -> Results:
    from memeutils.evaluation.tables import evaluation_table

    given = _parameters(args)
    data = given.pop("data_dir", "")
    given |= {"system": args.system, "out": args.out}
    found = memeutils.evaluate(args.model, data, args.by, args.split, args.map, **given)
    lines = [f"Scores on {found['data']}, split: {found['split']}", evaluation_table(found).to_string()]
    if found["left_out_as_trained_on"]:
        lines.append(f"Left out, since the model was made with them: {found['left_out_as_trained_on']} memes.")
    if args.out:
        lines.append(f"Stored: {found['run']}")
    yield found, "\n".join(lines)


def rerun(args: Namespace) -> Results:
    from memeutils.evaluation.tables import score_table
    from memeutils.training.rerun import run_again

    given = _parameters(args)
    again, differences, change = run_again(args.record, args.out, given.pop("data_dir", ""), args.system, given)
    result = {
        "model": str(again.model_folder),
        "differences": differences,
        "largest_change": change,
        "metrics": _metrics(again),
    }
    lines = [score_table([again]).to_string()]
    lines.append("What differs from the record:" if differences else "What differs from the record: nothing")
    lines += [f"- {difference}" for difference in differences]
    if change is not None:
        lines.append(f"A probability differs by up to {change:.2g}." if change else "The predictions are the same.")
    yield result, "\n".join([*lines, f"Saved: {again.model_folder}"])


def predict(args: Namespace) -> Results:
    from memeutils.prediction import predictions

    files = args.csv, args.explain, args.submission
    for found in predictions(args.model, args.images, *files, args.text, args.system, args.reveal, _parameters(args)):
        lines = [found["image"] or "(no picture)", f"text: {found['text']}"]
        if found["entities"]:
            lines.append(f"entities: {some(found['entities'], 40)}")
        if found["people"]:
            lines.append(f"people, as perceived: {_people(found)}")
        lines.append("scores: " + ", ".join(f"{name} {score:.3f}" for name, score in found["scores"].items()))
        lines.append(f"label: {some(found['labels']) or 'none'}")
        if "explanation" in found:
            lines.append(f"explained in {found['explanation']['figure']}")
        if "target" in found:
            lines.append(f"target: latent dimension {found['target']['unit']}, {found['target']['name']}")
        yield found, "\n  ".join(lines)


def score(args: Namespace) -> Results:
    from memeutils.evaluation import woah

    found = woah.score(args.gold, args.predictions, args.official)
    lines = []
    for task, scores in found.items():
        lines.append(f"{task:7}" + "  ".join(f"{name} {value:.4f}" for name, value in scores.items()))
    yield found, "\n".join(lines)


def cache(args: Namespace) -> Results:
    from memeutils.core.cache import cache_dir, clear, sizes

    if args.clear:
        clear(args.paid_too)
    found = sizes()
    lines = [f"{size / 1e6:10.1f} MB  {kind}" for kind, size in found.items()]
    lines.append(f"{sum(found.values()) / 1e6:10.1f} MB  in all, at {cache_dir()}")
    yield {"folder": str(cache_dir()), "bytes": sum(found.values()), "kinds": found}, "\n".join(lines)


def fetch(args: Namespace) -> Results:
    from memeutils.fetch import fetch_models

    folder, names = fetch_models(args.folder, _settings(_parameters(args)))
    advice = "On another machine, put it beside run.py as `weights`, or name it in MEMEUTILS_MODELS."
    yield {"folder": str(folder), "models": names}, f"{folder} now holds {some(names)}.\n{advice}"


def init(args: Namespace) -> Results:
    copies = {source: args.folder / source.name for source in sorted(shipped("notebooks").glob("*.ipynb"))}
    taken = [copy.name for source, copy in copies.items() if copy.exists() and copy.read_bytes() != source.read_bytes()]
    if taken:
        raise UserError(f"{args.folder} has its own {some(taken, 3)}, which would be lost. Choose another folder.")
    for source, copy in copies.items():
        with atomic(copy) as partial:
            shutil.copyfile(source, partial)
    result = {"notebooks": list(map(str, copies.values()))}
    yield result, f"Copied {len(copies)} notebooks. Open them: jupyter lab {args.folder}"


def _parameters(args: Namespace) -> dict[str, Any]:
    """All that was given as `-p NAME VALUE`, or by an option that stands for a parameter."""
    flags = {name: getattr(args, name) for name in FLAGS if getattr(args, name, None) is not None}
    pairs = [(name.replace("-", "_"), value) for name, value in args.p]
    parameters = flags | dict(pairs)
    folders = getattr(args, "data_dir", []) + [value for name, value in pairs if name == "data_dir"]
    if len(folders) > 1 and args.function.__name__ not in JOIN_DATA:
        raise UserError(f"{args.function.__name__} takes one --data-dir, and not {len(folders)}. Run it once for each.")
    if folders:
        parameters["data_dir"] = folders if len(folders) > 1 else folders[0]
    return parameters


def _pairs(options: Sequence[str], form: str) -> dict[str, str]:
    """The values of a repeated `NAME=VALUE`. A name may be a run's, with its own signs: `bert@epochs=2,mu=1`."""
    pairs = {}
    for option in options:
        found = re.fullmatch(r"([^=@]+(?:@[^=]+=[^=,]+(?:,[^=]+=[^=,]+)*)?)=(.+)", option)
        if not found or found[1] in pairs:
            raise UserError(f"Cannot use {option!r}. Write {form}, and give each name once.")
        pairs[found[1]] = found[2]
    return pairs


def _settings(parameters: dict[str, Any]) -> Settings:
    return resolve(parameters.pop("profile", "cpu"), parameters)


def _session(args: Namespace) -> "Session":
    from memeutils.session import Session

    return Session.from_parameters(_parameters(args))


def _metrics(trained: "Run") -> dict[str, dict[str, float]]:
    return {
        split: {name: score["value"] for name, score in trained.metrics(split).items()} for split in ("val", "test")
    }


def _people(found: Mapping[str, Any]) -> str:
    tags = [[person[tag] for tag in ("race", "gender", "emotion") if person[tag]] for person in found["people"]]
    return some("/".join(own) or "a face" for own in tags) or "none"

"""What each command does. Heavy libraries are imported inside them, so that `--help` answers at once."""

import argparse
import shutil
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from memeutils.core.files import atomic, shipped
from memeutils.core.messages import UserError, some, unknown
from memeutils.core.outputs import check_replaceable

if TYPE_CHECKING:
    from memeutils.session import Session

PARAMETERS = ["dataset", "data_dir", "profile", "out_dir", "assets", "allow_stand_ins"]  # the flags that set one
PARAMETERS += ["systems", "seeds", "folds", "ray"]
Results = Iterator[tuple[Any, str]]  # what to print: with --json, and without


class Failed(Exception):
    """Something went wrong that is not the user's mistake. The command exits 1."""


def run(args: argparse.Namespace) -> Results:
    from memeutils.app.kernel import Kernel

    with Kernel() as kernel:  # first, so that it starts up while we do
        from memeutils.app.job import NotebookFailed, run_job

        try:
            done = run_job(_session(args), args.only, kernel)
        except NotebookFailed as error:
            raise Failed(error) from None
    yield done, f"The report is {done['report']}" if done["report"] else "\n".join(done["notebooks"])


def check(args: argparse.Namespace) -> Results:
    from memeutils.data.load import SETTINGS, audit_dataset

    given = _parameters(args)
    name, folder = given.pop("dataset", ""), given.pop("data_dir")
    # A session checks any other setting, but takes seconds to import.
    audit = audit_dataset(name, folder, **given) if given.keys() <= SETTINGS.keys() else _session(args).audit
    yield audit.as_json(), f"{audit.summary()}\n\n{audit.counts().to_string()}"


def preprocess(args: argparse.Namespace) -> Results:
    settings = _session(args, profile="cpu").settings
    from memeutils.preprocess.loose_files import preprocess_files

    for prepared in preprocess_files(args.images, settings, args.cleaned_dir):
        found = prepared.as_json()
        yield (
            found,
            f"{found['image']}\n  text: {found['text']}\n"
            f"  patches: {len(prepared.patches)}, regions: {found['regions']}\n"
            f"  entities: {some(found['entities'], 40)}\n  people, as perceived: {_people(found)}",
        )


def train(args: argparse.Namespace) -> Results:
    session = _session(args)
    from memeutils.evaluation.tables import coin_floors, score_table

    last = session.run_one(session.data)
    scores = {split: last.metrics(split) for split in ("val", "test")}
    result = {
        "model": str(session.model_folder(last)),
        "metrics": {split: {name: score["value"] for name, score in found.items()} for split, found in scores.items()},
        "intervals": scores,
        "coin_floors": coin_floors(last),
        "threshold": last.threshold,
    }
    table = score_table([last]).to_string()
    yield result, f"Test scores on {session.data.name} ({session.data.release}):\n{table}\nSaved: {result['model']}"


def sweep(args: argparse.Namespace) -> Results:
    session = _session(args)
    tables = session.out / "tables"
    check_replaceable(tables / f"sweep_{session.data.name}{suffix}" for suffix in (".csv", ".md", ".tex"))
    done = session.sweep(session.chosen([]), session.data)
    from memeutils.evaluation.grouping import pool_folds
    from memeutils.evaluation.tables import seed_table

    whole = pool_folds(done.runs)
    result = {
        "runs": [{"name": r.experiment.name, "seed": r.experiment.seed, "test": r.metrics()} for r in whole],
        "needs_checkpoint": done.waiting,
        "failed": {name: str(error) for name, error in done.failed.items()},
    }
    table = [session.export(seed_table(whole), f"sweep_{session.data.name}").to_string()] if whole else []
    yield result, "\n".join([*table, *done.waiting.values()])
    try:
        done.check()
    except RuntimeError as error:
        raise Failed(error) from None


def compare(args: argparse.Namespace) -> Results:
    from memeutils import api

    table = api.compare(args.folders, args.baseline, args.metric, args.out)
    result = {"files": sorted(map(str, args.out.glob("compare*"))), "rows": table.reset_index().to_dict("records")}
    shown = table.drop(columns=["name", "sides differ in"]).round(3).to_string(na_rep="")
    yield result, f"{shown}\nWritten, with what else differs between the systems: {some(result['files'])}"


def evaluate(args: argparse.Namespace) -> Results:
    from memeutils import api
    from memeutils.evaluation.tables import tested_table

    given = _parameters(args)
    found = api.evaluate(
        args.model, given.pop("data_dir", ""), args.by, args.split, args.map, system=args.system, **given
    )
    lines = [f"Scores on {found['data']}, split: {found['split']}", tested_table(found).to_string()]
    if found["left_out_as_trained_on"]:
        lines.append(f"Left out, since the model was made with them: {found['left_out_as_trained_on']} memes.")
    yield found, "\n".join(lines)


def rerun(args: argparse.Namespace) -> Results:
    from memeutils.evaluation.tables import score_table
    from memeutils.training.rerun import run_again

    given = _parameters(args)
    again, differences, change = run_again(args.record, args.out, given.pop("data_dir", ""), args.system, given)
    result: dict[str, Any] = {"model": str(again.model_folder), "differences": differences, "largest_change": change}
    result["metrics"] = {x: {name: s["value"] for name, s in again.metrics(x).items()} for x in ("val", "test")}
    lines = [score_table([again]).to_string(), "What differs from the record:" + " nothing" * (not differences)]
    lines += [f"- {difference}" for difference in differences]
    if change is not None:
        lines += [f"A test probability differs by up to {change:.2g}." if change else "The predictions are the same."]
    yield result, "\n".join([*lines, f"Saved: {result['model']}"])


def predict(args: argparse.Namespace) -> Results:
    from memeutils.prediction import predictions

    files = args.csv, args.explain, args.submission
    for found in predictions(args.model, args.images, *files, args.text, args.system, args.reveal, _parameters(args)):
        lines = [found["image"] or "(no picture)", f"text: {found['text']}"]
        lines += [f"entities: {some(found['entities'], 40)}"] * bool(found["entities"])
        lines += [f"people, as perceived: {_people(found)}"] * bool(found["people"])
        lines += ["scores: " + ", ".join(f"{name} {score:.3f}" for name, score in found["scores"].items())]
        lines += [f"label: {some(found['labels']) or 'none'}"]
        lines += ["explained in {figure}".format(**found["explanation"])] if "explanation" in found else []
        lines += ["target: unit {unit}, {name}".format(**found["target"])] if "target" in found else []
        yield found, "\n  ".join(lines)


def _people(found: Mapping[str, Any]) -> str:
    tags = [[person[tag] for tag in ("race", "gender", "emotion")] for person in found["people"]]
    return some("/".join(filter(None, own)) or "a face" for own in tags) or "none"


def score(args: argparse.Namespace) -> Results:
    from memeutils.evaluation import woah

    found = woah.score(args.gold, args.predictions, args.official)
    lines = [
        f"{task:7}" + "  ".join(f"{name} {value:.4f}" for name, value in row.items()) for task, row in found.items()
    ]
    yield found, "\n".join(lines)


def measure(args: argparse.Namespace) -> Results:
    settings = _session(args, profile="cpu").settings
    from memeutils.app.bench.quality import MEASURES
    from memeutils.preprocess import Pipeline

    for stage in _chosen("stage", args.only, MEASURES):
        figures = MEASURES[stage](Pipeline(settings), args.folder)
        rows = [
            "  {}: {value:.3f} [{low:.3f}, {high:.3f}], n = {n}".format(name, **row) for name, row in figures.items()
        ]
        yield {"stage": stage, "figures": figures}, "\n".join([stage, *rows])


def benchmark(args: argparse.Namespace) -> Results:
    session = _session(args, profile="cpu")
    from memeutils.app.bench.commands import beside
    from memeutils.app.bench.speed import BENCHMARKS, machine

    benchmarks = BENCHMARKS | {"job": lambda _: beside(args.beside)}
    for name in _chosen("benchmark", args.only, benchmarks):
        table = benchmarks[name](session).round(3)
        result = {"benchmark": name, "machine": machine(), "rows": table.to_dict("index")}
        yield result, f"{name}, on {machine()}\n{table.to_string()}\n"


def cache(args: argparse.Namespace) -> Results:
    from memeutils.core.cache import cache_dir, clear, sizes

    if args.clear:
        clear(args.paid_too)
    found = sizes()
    lines = [
        f"{size / 1e6:10.1f} MB  {kind}"
        for kind, size in (found | {f"in all, at {cache_dir()}": sum(found.values())}).items()
    ]
    yield {"folder": str(cache_dir()), "bytes": sum(found.values()), "kinds": found}, "\n".join(lines)


def fetch(args: argparse.Namespace) -> Results:
    from memeutils.app.fetch import fetch_models

    session = _session(args)
    folder, names = fetch_models(args.folder, session.settings)
    yield (
        {"folder": str(folder), "models": names},
        f"{folder} now holds {some(names)}.\n"
        "On another machine, put it beside run.py as `weights`, or name it in MEMEUTILS_MODELS.",
    )


def init(args: argparse.Namespace) -> Results:
    copies = {source: args.folder / source.name for source in sorted(shipped("notebooks").glob("*.ipynb"))}
    if taken := [
        copy.name for source, copy in copies.items() if copy.exists() and copy.read_bytes() != source.read_bytes()
    ]:
        raise UserError(
            f"{args.folder} already has its own {some(taken, 3)}, which would be lost. Choose another folder."
        )
    for source, copy in copies.items():
        with atomic(copy) as partial:
            shutil.copyfile(source, partial)
    yield (
        {"notebooks": list(map(str, copies.values()))},
        f"Copied {len(copies)} notebooks. Open them: jupyter lab {args.folder}",
    )


def figures(args: argparse.Namespace) -> Results:
    from memeutils.viz.manual import draw_all

    paths = list(map(str, draw_all(args.folder)))
    yield {"figures": paths}, "\n".join(paths)


def _chosen(kind: str, only: str, known: Mapping[str, Any]) -> list[str]:
    names = only.replace(",", " ").split() or list(known)
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)
    return names


def _session(args: argparse.Namespace, **defaults: str) -> "Session":
    from memeutils.session import Session

    return Session.from_parameters(defaults | _parameters(args))


def _parameters(args: argparse.Namespace) -> dict[str, Any]:
    flags = {name: value for name in PARAMETERS if (value := getattr(args, name, None)) is not None}
    return flags | {name.replace("-", "_"): value for name, value in args.p}

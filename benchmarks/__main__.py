"""`python -m benchmarks`: time the kit, measure how well its stages work, or draw the manual's figures.

Each command imports what it needs itself, so that `--help` is quick and `memeutils` is imported before PyTorch.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memeutils.core.files import atomic, shipped
from memeutils.core.messages import UserError, each_notice_once, unknown

if TYPE_CHECKING:
    from memeutils.session import Session

Results = Iterator[tuple[dict[str, Any], str]]  # each result for `--json`, and as text


def benchmark(args: argparse.Namespace) -> Results:
    """Time the kit beside the plain recipe."""
    from benchmarks import commands, scale, speed

    session = _session(args)
    other = commands.checked_checkout(args.beside) if args.beside else None
    benchmarks = {
        "preprocessing": lambda: speed.preprocessing(session),
        "training": lambda: speed.training(session),
        "paper": lambda: speed.paper(session),
        "start": commands.start,
        "scale": lambda: scale.scale(session.settings, session.data.memes[0]),
        "tricks": lambda: commands.tricks(session),
        "job": lambda: commands.job(other),
    }
    for name in _chosen("benchmark", args.only, benchmarks):
        table = benchmarks[name]().round(3)
        result = {"benchmark": name, "machine": speed.machine(), "rows": table.to_dict("index")}
        yield result, f"{name}, on {speed.machine()}\n{table.to_string()}\n"


def measure(args: argparse.Namespace) -> Results:
    """Measure how well the preprocessing stages work."""
    from benchmarks.quality import MEASURES
    from memeutils.preprocess import Pipeline

    settings = _session(args).settings
    for stage in _chosen("stage", args.only, MEASURES):
        found = MEASURES[stage](Pipeline(settings), args.folder)
        rows = ["  {}: {value:.3f} [{low:.3f}, {high:.3f}], n = {n}".format(name, **row) for name, row in found.items()]
        yield {"stage": stage, "figures": found}, "\n".join([stage, *rows])


def figures(args: argparse.Namespace) -> Results:
    """Draw the manual's figures: a demo meme on its way through the kit, and the published results."""
    import memeutils
    from benchmarks import drawings
    from memeutils.evaluation import load_runs, pool_folds
    from memeutils.preprocess import Pipeline
    from memeutils.viz.style import as_png, use_style

    use_style()
    demo = memeutils.load_dataset("demo-targets")
    with tempfile.TemporaryDirectory() as out:
        run = memeutils.train("vlbert-w", demo, out)
    meme = Pipeline(run.experiment.settings).prepare(demo.splits["test"][0].image)
    published = pool_folds(load_runs(shipped("results")))
    drawn = {
        args.folder / "journey.png": drawings.journey(meme, dict(zip(run.classes, run.scores()[0], strict=True))),
        args.folder / "scores.png": drawings.scores(published),
        args.folder / "units.png": drawings.units_and_groups(published),
        args.folder / "claims.png": drawings.claims(published),
    }
    for path, figure in drawn.items():
        with atomic(path) as draft:  # `viz.style.save` would refuse to replace the figures that are committed
            draft.write_bytes(as_png(figure))
    paths = [str(path) for path in drawn]
    yield {"figures": paths}, "\n".join(paths)


def votes(args: argparse.Namespace) -> Results:
    """Write the votes of Multi3Hate's other four countries as a table of scores for the US labels."""
    from benchmarks.votes import other_countries
    from memeutils.core.outputs import write_output

    write_output(args.table, other_countries(args.folder).to_csv(index=False, lineterminator="\n"))
    yield {"table": str(args.table)}, str(args.table)


def _session(args: argparse.Namespace) -> "Session":
    from memeutils.session import Session

    flags = {name: getattr(args, name, None) for name in ("dataset", "data_dir", "profile", "assets")}
    parameters = {name: value for name, value in flags.items() if value is not None}
    return Session.from_parameters(parameters | {name.replace("-", "_"): value for name, value in args.p})


def _chosen(kind: str, only: str, known: Mapping[str, Any]) -> list[str]:
    names = only.replace(",", " ").split() or list(known)
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)
    return names


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python -m benchmarks", description="The maintainers' measurements.")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def add(function: Any) -> argparse.ArgumentParser:
        command = commands.add_parser(function.__name__, help=function.__doc__, description=function.__doc__)
        command.set_defaults(function=function)
        command.add_argument("--json", action="store_true", help="print only JSON on standard output")
        return command

    timing = add(benchmark)
    timing.add_argument("--only", default="", help="of preprocessing, training, paper, start, scale, tricks, job")
    timing.add_argument("--beside", type=Path, metavar="DIR", help="another checkout, for job to time as well")
    timing.add_argument("--data-dir", metavar="DIR", help="your copy of the data (default: the demo set)")
    timing.add_argument("--dataset", help="the name of a known data set (default: detected)")

    measuring = add(measure)
    measuring.add_argument("folder", type=Path, metavar="DIR", help="holds a folder for each data set that is needed")
    stages = "ocr, removal, patches, people, emotion, entities, fusion, encoders, templates"
    measuring.add_argument("--only", default="", help=f"of {stages}")
    measuring.add_argument("--assets", metavar="DIR", help="a folder of published checkpoints, tags and features")

    for command in (timing, measuring):
        command.add_argument("--profile", default="cpu", help="quick, cpu or paper (default: cpu)")
        command.add_argument("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="a setting")

    voting = add(votes)
    voting.add_argument("folder", type=Path, metavar="DIR", help="your copy of Multi3Hate")
    voting.add_argument("table", type=Path, metavar="FILE", help="the CSV file to write")

    add(figures).add_argument("folder", nargs="?", type=Path, default=Path("figures"), metavar="DIR")
    return top


def _as_json(result: dict[str, Any]) -> str:
    """JSON has no NaN and no infinity, so those become null."""
    return json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None))


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    output = sys.stdout
    try:
        with each_notice_once(), redirect_stdout(sys.stderr):  # whatever a library prints stays out of the results
            for result, text in args.function(args):
                print(_as_json(result) if args.json else text, file=output, flush=True)
    except UserError as error:
        print(f"benchmarks: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())

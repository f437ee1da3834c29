"""Stored runs as a table for a paper. Runs on different test memes get a block each."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from memeutils.core.files import write_text
from memeutils.core.messages import UserError, notice, some, unknown
from memeutils.core.migrations import stored_backends
from memeutils.evaluation.comparisons import Seeds, differences, mean_score
from memeutils.evaluation.export import as_csv, as_latex, as_markdown, latex_text, markdown_text
from memeutils.evaluation.names import readable
from memeutils.evaluation.runs import load_runs
from memeutils.evaluation.tables import COIN, FLOOR, by_system, comparable, main_metric, seed_table, titles_for
from memeutils.evaluation.types import Run

GAINS = ["difference", "low", "high", "corrected p", "sides differ in"]

PAPERS = "the paper's figures"
SMALL = "{\\scriptsize\\setlength{\\tabcolsep}{3pt}\n%s}"  # to fit a page


class Block(NamedTuple):
    title: str
    systems: dict[str, Seeds]  # best first
    table: pd.DataFrame
    note: str


def runs_in(sources: Iterable[Run | str | Path]) -> list[Run]:
    """Runs as they are given, and those under folders. A copy of a run counts once."""
    found: dict[tuple[Any, ...], Run] = {}
    for source in sources:
        for run in [source] if isinstance(source, Run) else _stored(Path(source).expanduser()):
            made, data = run.experiment, run.record["data"]
            first = found.setdefault((data["name"], data["fingerprint"], made.profile, made.name, made.seed), run)
            if not first.predictions.equals(run.predictions):
                raise UserError(f"Two different runs are both {made.name}, seed {made.seed}. Leave one's folder out.")
    return list(found.values())


def _stored(folder: Path) -> list[Run]:
    if not (runs := load_runs(folder / "results" if (folder / "results").is_dir() else folder)):
        raise UserError(f"There is no stored run under {folder}. Give the --out folder of a `train` or `sweep`.")
    return runs


def blocks(runs: Sequence[Run], baseline: str = "", metric: str = "") -> list[Block]:
    groups = comparable(runs)
    pooled = sum(run.experiment.settings.folds or 1 for group in groups for run in group)
    if not groups:
        raise UserError("There is no finished run or whole cross-validation to compare. Train some first.")
    if pooled < len(runs):
        notice(f"{len(runs) - pooled} runs are left out, since their cross-validation lacks a fold.")
    names = [name for group in groups for name in by_system(group)]
    if baseline and baseline not in [name.removesuffix(" (smoke run)") for name in names]:
        raise unknown("baseline", baseline, dict.fromkeys(names))
    return [_block(group, baseline, metric or main_metric(group[0])) for group in groups]


def _block(runs: Sequence[Run], baseline: str, metric: str) -> Block:
    first, titles, systems = runs[0], titles_for(runs[0]), by_system(runs)
    data, settings = first.record["data"], first.experiment.settings
    if metric not in titles:
        raise unknown(f"metric for {data['name']}:", metric, titles)
    title = f"{data['name']}, {first.experiment.profile} profile, {len(first.ids())} memes"
    title += f" in {settings.folds} folds" if settings.folds else " of the test split"
    title += " of train and validation" * settings.spare_test + " (generated: no result)" * data["generated"]

    usual = next((name for name, seeds in systems.items() if seeds[0].record["started_from"]), next(iter(systems)))
    base = next((name for name in systems if name.removesuffix(" (smoke run)") == baseline), "") if baseline else usual
    gains = differences({x: (seeds, systems[base]) for x, seeds in systems.items() if base and x != base}, metric)
    order = sorted(systems, key=lambda name: -np.nan_to_num(mean_score(systems[name], metric)["value"]))
    table = seed_table(runs, [metric, "f1", "auroc", "macro_auroc"]).join(gains[GAINS].round(4))
    table = table.loc[[name for name in (FLOOR, COIN, *order) if name in table.index]]
    table.insert(0, "name", [readable(name) for name in table.index])

    stand_ins = {stage for run in runs for stage, used in stored_backends(run.record).items() if used.stands_in_for}
    note = "Scores are in percent, with 95 % intervals; ± is the standard deviation between seeds."
    note += (
        f" Differences are paired, in {titles[metric]}, from {readable(base)}; p is corrected by Holm's method."
        * bool(base)
    )
    note += f" Stand-ins served for: {some(sorted(stand_ins), 20)}." * bool(stand_ins)
    return Block(title, {name: systems[name] for name in order}, table.rename_axis("system"), note)


def joined(found: Sequence[Block]) -> pd.DataFrame:
    tables = [block.table for block in found]
    return tables[0] if len(found) == 1 else pd.concat(tables, keys=[block.title for block in found], names=["data"])


def write_blocks(found: Sequence[Block], stem: Path) -> None:
    """`stem`.csv has the plain numbers. The .md and the .tex, which needs the package booktabs, are set for reading."""
    write_text(stem.with_suffix(".csv"), as_csv(joined(found)))
    markdown, latex = [], []
    for block in found:
        table, lines = _for_reading(block)
        markdown += [markdown_text(block.title), as_markdown(table), *map(markdown_text, lines)]
        latex += [latex_text(block.title), SMALL % as_latex(table), *map(latex_text, lines)]
    write_text(stem.with_suffix(".md"), "\n\n".join(part.strip() for part in markdown) + "\n")
    write_text(stem.with_suffix(".tex"), "".join(f"\\noindent {part.strip()}\\par\\smallskip\n" for part in latex))


def _for_reading(block: Block) -> tuple[pd.DataFrame, list[str]]:
    """The table, and the notes under it."""
    table = block.table.set_index("name").rename_axis("system")
    gains = table[GAINS].dropna(subset="difference")
    theirs = [f"{name}, {figures}" for name, figures in table.get(PAPERS, {}).items() if figures]
    table = table.drop(columns=[*GAINS, PAPERS], errors="ignore")
    if len(gains):
        table["difference"] = gains.apply(lambda row: "{:+.1f} [{:+.1f}, {:+.1f}]".format(*row.iloc[:3]), axis=1)
        table["corrected p"] = gains["corrected p"].map(lambda p: f"{p:.3f}" if p >= 0.001 else "< 0.001")
    others = [f"{name} and the baseline differ in: {what}." for name, what in gains["sides differ in"].items() if what]
    return table, [block.note, *[f"Their papers' own figures: {'; '.join(theirs)}."] * bool(theirs), *others]

"""Stored runs as a table for a paper. Runs on different test memes get a block each."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from memeutils.core.backend import backends_in
from memeutils.core.files import digest
from memeutils.core.messages import UserError, notice, some, unknown
from memeutils.core.outputs import write_output
from memeutils.evaluation.comparisons import FEW_SEEDS, MORE_SEEDS, Seeds, differences, mean_score
from memeutils.evaluation.contrasts import origin
from memeutils.evaluation.export import as_csv, as_latex, as_markdown, latex_text, markdown_text
from memeutils.evaluation.grouping import by_system, comparable, version_notes
from memeutils.evaluation.names import SMOKE, data_title, full_titles
from memeutils.evaluation.run import Run
from memeutils.evaluation.store import load_runs
from memeutils.evaluation.tables import COIN, FLOOR, cell, main_metric, seed_table, titles_for

GAINS = ["difference", "low", "high", "corrected p", "why no interval", "sides differ in"]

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
            made = run.experiment
            key = (run.record["data"]["name"], made.profile, made.name, made.seed, digest(origin(run)))
            first = found.setdefault(key, run)
            if not first.predictions.equals(run.predictions):
                raise UserError(f"Two different runs are both {made.name}, seed {made.seed}. Leave one's folder out.")
    return list(found.values())


def _stored(folder: Path) -> list[Run]:
    if not (runs := load_runs(folder / "results" if (folder / "results").is_dir() else folder)):
        raise UserError(f"There is no stored run under {folder}. Give the --out folder of a `train` or `sweep`.")
    return runs


def blocks(runs: Sequence[Run], baseline: str = "", metric: str = "") -> list[Block]:
    groups = [by_system(group) for group in comparable(runs)]
    if not groups:
        raise UserError("There is no finished run or whole cross-validation to compare. Train some first.")
    references = [_reference(systems, baseline) for systems in groups]
    if not any(references):
        raise unknown("baseline", baseline, dict.fromkeys(name for systems in groups for name in systems))
    return [_block(systems, reference, metric) for systems, reference in zip(groups, references, strict=True)]


def _reference(systems: dict[str, list[Run]], wanted: str) -> str:
    """The row that differences are taken from. A system's plain name will do, if it has one row or a plain one."""
    if not wanted:
        return next((name for name, seeds in systems.items() if seeds[0].record["started_from"]), next(iter(systems)))
    rows = [name for name in systems if wanted in (name, name.removesuffix(SMOKE))]
    rows = rows or [name for name in systems if name.partition("@version=")[0] == wanted]
    rows = rows or [name for name, seeds in systems.items() if seeds[0].experiment.system == wanted]
    if len(rows) > 1:
        raise UserError(f"The baseline {wanted} could be any of {', '.join(rows)}. Give one of these names.")
    return rows[0] if rows else ""


def _block(systems: dict[str, list[Run]], reference: str, metric: str) -> Block:
    runs = [run for seeds in systems.values() for run in seeds]
    first, names = runs[0], full_titles(systems)
    metric, titles = metric or main_metric(first), titles_for(first)
    if metric not in titles:
        raise unknown(f"metric for {first.record['data']['name']}:", metric, titles)
    title = f"{data_title(first)}: {len(first.ids())} test memes"
    if first.experiment.settings.spare_test:
        title += " from train and validation"
    if first.record["data"]["generated"]:
        title += " (generated: no result)"
    title += f", data {first.record['data']['fingerprint'][:6]}"

    pairs = {name: (seeds, systems[reference]) for name, seeds in systems.items() if reference and name != reference}
    gains = differences(pairs, metric)
    order = sorted(systems, key=lambda name: -np.nan_to_num(mean_score(systems[name], metric)["value"]))
    table = seed_table(runs, [metric, "f1", "auroc", "macro_auroc"]).join(gains[GAINS].round(4))
    table = table.loc[[name for name in (FLOOR, COIN, *order) if name in table.index]]
    table.insert(0, "name", [names.get(name, name) for name in table.index])

    notes = ["Scores are in percent, with 95 % intervals; ± is the standard deviation between seeds."]
    if reference:
        notes.append(f"Differences are paired, in {titles[metric]}, from {names[reference]}; p is Holm-corrected.")
    if FEW_SEEDS in gains["why no interval"].tolist():
        notes.append(MORE_SEEDS)
    if "shared_memes" in first.record:
        notes.append(first.record["shared_memes"])
    for note in version_notes(systems):
        notice(note)
        notes.append(note)
    stand_ins = {stage for run in runs for stage, used in backends_in(run.record).items() if used.stands_in_for}
    if stand_ins:
        notes.append(f"Stand-ins served for: {some(sorted(stand_ins), 20)}.")
    return Block(title, {name: systems[name] for name in order}, table.rename_axis("system"), " ".join(notes))


def joined(found: Sequence[Block]) -> pd.DataFrame:
    tables = [block.table for block in found]
    return tables[0] if len(found) == 1 else pd.concat(tables, keys=[block.title for block in found], names=["data"])


def write_blocks(found: Sequence[Block], stem: Path) -> None:
    """`stem`.csv has the plain numbers. The .md and the .tex, which needs the package booktabs, are set for reading."""
    write_output(stem.with_suffix(".csv"), as_csv(joined(found)))
    markdown, latex = [], []
    for block in found:
        table, lines = _for_reading(block)
        markdown += [markdown_text(block.title), as_markdown(table), *map(markdown_text, lines)]
        latex += [latex_text(block.title), SMALL % as_latex(table), *map(latex_text, lines)]
    write_output(stem.with_suffix(".md"), "\n\n".join(part.strip() for part in markdown) + "\n")
    write_output(stem.with_suffix(".tex"), "".join(f"\\noindent {part.strip()}\\par\\smallskip\n" for part in latex))


def _for_reading(block: Block) -> tuple[pd.DataFrame, list[str]]:
    """The table, and the notes under it."""
    table, notes = block.table.set_index("name").rename_axis("system"), [block.note]
    theirs = [f"{name}, {figures}" for name, figures in table.get(PAPERS, {}).items() if figures]
    if theirs:
        notes.append(f"Their papers' own figures: {'; '.join(theirs)}.")
    gains = table[GAINS].dropna(subset="difference")
    table = table.drop(columns=[*GAINS, PAPERS, "encoder"], errors="ignore")
    for name, (value, low, high, p, why, contrast) in gains.iterrows():
        table.loc[name, "difference"] = cell(
            {"value": value / 100, "low": low / 100, "high": high / 100, "why": why}, "+"
        )
        if not why:
            table.loc[name, "corrected p"] = f"{p:.3f}" if p >= 0.001 else "< 0.001"
        if contrast:
            notes.append(f"{name} (first) and the baseline (second) differ in: {contrast}.")
    return table, notes

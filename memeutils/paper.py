"""`compare`: stored runs as a table and a forest plot for a paper. Runs on different test memes get a block each."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from memeutils.core.backend import backends_in
from memeutils.core.files import digest
from memeutils.core.messages import UserError, each_notice_once, notice, some, unknown
from memeutils.core.outputs import check_replaceable, write_output
from memeutils.data.scoring import TABLES
from memeutils.data.tables import is_json_table
from memeutils.evaluation.comparisons import FEW_SEEDS, MORE_SEEDS, best_first, differences
from memeutils.evaluation.export import as_csv, as_latex, as_markdown, latex_text, markdown_text
from memeutils.evaluation.grids import Grid, best_cells, grids_in
from memeutils.evaluation.grouping import Systems, by_system, comparable, origin, version_notes
from memeutils.evaluation.names import full_titles, heading, marked, readable, titles_for
from memeutils.evaluation.outside import read_predictions
from memeutils.evaluation.run import Run
from memeutils.evaluation.store import load_runs
from memeutils.evaluation.tables import PAPERS_FIGURES, RANDOM_BASELINE, cell, main_metric, systems_table

DIFFERENCE_COLUMNS = ["difference", "low", "high", "corrected p", "why no interval", "sides differ in"]
SMALL_TYPE = "{\\scriptsize\\setlength{\\tabcolsep}{3pt}\n%s}"  # It makes a LaTeX table fit the page.


class Block(NamedTuple):
    """The systems that were scored on one set of memes."""

    systems: Systems
    grids: list[Grid]
    metric: str
    split: str

    @property
    def first(self) -> Run:
        return next(iter(self.systems.values()))[0]

    @property
    def title(self) -> str:
        return f"{heading(self.first, self.split)}, data {self.first.record['data']['fingerprint'][:6]}"


@each_notice_once()
def compare(
    runs: str | Path | Sequence[Run | str | Path],
    baseline: str = "",
    metric: str = "",
    out: str | Path = "",
    split: str = "test",
    names: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Each system's test scores with their intervals, best first, and its paired difference from the baseline.

    `runs` may be output folders, and tables of anyone's predictions with `id` and `score`. Seeds are averaged and folds
    pooled, and runs on other test memes stay apart. Of a grid, only the cell that is best on validation is shown, and
    `split="val"` ranks all cells instead. By default the baseline is the first system that learns, and the metric the
    papers' own. `names` gives systems their titles. `out` gets the table and a forest plot.

    >>> table = memeutils.compare(memeutils.sweep(["constant", "tfidf"], demo), out="paper")
    >>> table.loc["constant", ["name", "AUROC"]].tolist()
    ['Constant', '50.0 (no interval: same in every resample)']
    """
    if split not in ("test", "val"):
        raise unknown("split", split, ["test", "val"])
    groups = _read([runs] if isinstance(runs, str | Path) else runs)
    names = names or {}
    known = [name for systems in groups for row, seeds in systems.items() for name in (seeds[0].experiment.system, row)]
    if split == "val":
        groups = _with_validation(groups)
    blocks = [_block(systems, metric, split) for systems in groups]

    for name in names:
        if name not in known and not any(_rows_called(name, block) for block in blocks):
            raise unknown("system to name", name, known)
    baselines = [_baseline_row(block, baseline) for block in blocks]
    if not any(baselines):
        raise unknown("baseline", baseline, (row for block in blocks for row in block.systems))

    results = [_table(block, row, _titles(block, names)) for block, row in zip(blocks, baselines, strict=True)]
    tables, notes = zip(*results, strict=True)
    table = tables[0] if len(tables) == 1 else pd.concat(tables, keys=[block.title for block in blocks], names=["data"])
    if out:
        _write(blocks, tables, notes, as_csv(table), Path(out).expanduser())
    return table


# What is compared


def _read(sources: Iterable[Run | str | Path]) -> list[Systems]:
    """Gather the systems of each set of test memes, from runs, folders and tables."""
    given = [source if isinstance(source, Run) else Path(source).expanduser() for source in sources]
    paths = [source for source in given if isinstance(source, Path)]
    tables = {path.resolve(): path for path in paths if path.suffix.lower() in TABLES and not path.is_dir()}
    runs = []
    for source in given:
        if isinstance(source, Run):
            runs.append(source)
        elif source.resolve() not in tables:
            runs += _runs_under(source, tables)
    groups = [by_system(group) for group in comparable(_distinct(runs))]
    if not groups:
        raise UserError("There is no finished run or whole cross-validation to compare. Train some first.")

    references = [next(iter(systems.values()))[0] for systems in groups]
    for path in tables.values():
        for place, run in read_predictions(path, references).items():
            row = path.name if path.stem in groups[place] else path.stem
            if row in groups[place]:
                raise UserError(f"Several tables are called {path.name}. Rename them, since they name their rows.")
            notice(f"{row}: {run.record['outside']}")
            groups[place][row] = [run]
    return groups


def _runs_under(folder: Path, tables_given: Iterable[Path]) -> list[Run]:
    results = folder / "results" if (folder / "results").is_dir() else folder
    files = [path for path in {*folder.glob("*"), *results.rglob("*")} if _is_stray_table(path)]
    if stray := sorted(path for path in files if path.resolve() not in tables_given):
        notice(f"these tables belong to no run, and are not compared: {some(stray)}. To add one, name it as well.")
    runs = load_runs(results)
    if not runs:
        raise UserError(f"There is no stored run under {folder}. Give the --out folder of a `train` or `sweep`.")
    return runs


def _is_stray_table(path: Path) -> bool:
    of_a_run = path.match("seed[0-9]*") and path.with_suffix(".json").exists()
    if of_a_run or path.name == "compare.csv" or path.name.startswith(".") or not path.is_file():
        return False
    return is_json_table(path) if path.suffix.lower() == ".json" else path.suffix.lower() in TABLES


def _distinct(runs: Sequence[Run]) -> list[Run]:
    """A copy of a run counts once. If only one copy is a cell of a grid, that one is kept."""
    distinct: dict[tuple[Any, ...], Run] = {}
    for run in runs:
        spec = run.experiment
        key = (run.record["data"]["name"], spec.profile, spec.name, spec.seed, digest(origin(run)))
        if not distinct.setdefault(key, run).predictions.equals(run.predictions):
            raise UserError(f"Two different runs are both {spec.name}, seed {spec.seed}. Leave one's folder out.")
        if spec.grid:
            distinct[key] = run
    return list(distinct.values())


def _with_validation(groups: Sequence[Systems]) -> list[Systems]:
    kept = [{name: seeds for name, seeds in systems.items() if seeds[0].has_validation} for systems in groups]
    if not any(kept):
        raise UserError("None of these runs has validation memes that it did not train on. Leave out --split val.")
    if lacking := [name for systems in groups for name, seeds in systems.items() if not seeds[0].has_validation]:
        notice(f"left out, for want of validation memes that they did not train on: {some(lacking)}.")
    return [systems for systems in kept if systems]


def _block(systems: Systems, metric: str, split: str) -> Block:
    first = next(iter(systems.values()))[0]
    metric = metric or main_metric(first)
    if metric not in titles_for(first):
        raise unknown(f"metric for {first.record['data']['name']}:", metric, titles_for(first))
    grids = grids_in(systems, metric, split)
    if split == "test":
        return Block(best_cells(systems, grids), grids, metric, split)
    cells = {name: seeds for grid in grids for name, seeds in grid.cells.items()}
    return Block(systems | cells, grids, metric, split)


# Which row does a name mean?


def _rows_called(name: str, block: Block) -> list[str]:
    """Find the rows that fit a name best. A grid's name means its best cell."""
    of_the_system = [row for row, seeds in block.systems.items() if seeds[0].experiment.system == name]
    return (
        [grid.best for grid in block.grids if grid.name == name]
        or [row for row in block.systems if row == name]
        or [row for row in block.systems if row.partition("@version=")[0] == name]
        or [grid.best for grid in block.grids if grid.best in of_the_system]
        or of_the_system
    )


def _baseline_row(block: Block, wanted: str) -> str:
    if not wanted:
        learning = [name for name, seeds in block.systems.items() if seeds[0].record["started_from"]]
        row = learning[0] if learning else next(iter(block.systems))
        return next((grid.best for grid in block.grids if row in (grid.name, *grid.cells)), row)
    rows = _rows_called(wanted, block)
    if len(rows) > 1:
        raise UserError(f"The baseline {wanted} could be any of {', '.join(rows)}. Give one of these names.")
    return rows[0] if rows else ""


def _titles(block: Block, names: Mapping[str, str]) -> dict[str, str]:
    """Give each row its title. Where one name fits several rows, their changed settings tell them apart."""
    titles = full_titles(block.systems)
    for row, seeds in block.systems.items():
        if seeds[0].experiment.system in names:
            titles[row] = readable(row, title=names[seeds[0].experiment.system])
            if "@" not in row:
                titles[row] += " (default settings)"
    cells = {row for grid in block.grids for row in grid.cells} if block.split == "val" else set()
    for name in sorted(names, key=len):  # The more exact name wins.
        rows = _rows_called(name, block)
        if len(rows) == 1 and (rows[0] not in cells or "@" in name):
            titles[rows[0]] = names[name]
    titles = {row: marked(title, block.systems[row][0]) for row, title in titles.items()}
    if same := [row for row, title in titles.items() if not title or list(titles.values()).count(title) > 1]:
        raise UserError(f"Each row needs a title of its own, and these have none: {some(same)}. Change --name.")
    return titles


# The table


def _table(block: Block, baseline: str, titles: Mapping[str, str]) -> tuple[pd.DataFrame, str]:
    """Return a block's table, and the note that holds for all of its rows."""
    systems, _, metric, split = block
    pairs = {name: (seeds, systems[baseline]) for name, seeds in systems.items() if baseline and name != baseline}
    gains = differences(pairs, metric, split)
    measures = titles_for(block.first)
    shown = {name: title for name, title in measures.items() if name in (metric, "f1", "auroc", "macro_auroc")}
    table = systems_table(best_first(systems, metric, split), shown, split)
    table = table.join(gains[DIFFERENCE_COLUMNS].round(4)).rename_axis("system")
    if RANDOM_BASELINE in table.index:  # It moves from the end, to stand under the other baseline.
        table = table.iloc[[0, -1, *range(1, len(table) - 1)]]
    table.insert(0, "name", [titles.get(row, row) for row in table.index])
    if split == "val":
        table.insert(1, "split", split)
    row_notes = {row: seeds[0].record["outside"] for row, seeds in systems.items() if "outside" in seeds[0].record}
    if row_notes := row_notes | {grid.best: grid.note for grid in block.grids}:
        table["note"] = [row_notes.get(row, "") for row in table.index]

    notes = ["Scores are in percent, with 95 % intervals; ± is the standard deviation between seeds."]
    if split == "val":
        notes.append("They are optimistic, since the validation memes also chose each epoch and threshold.")
    if baseline:
        notes.append(f"Differences are paired, in {measures[metric]}, from {titles[baseline]}; p is Holm-corrected.")
    if FEW_SEEDS in gains["why no interval"].tolist():
        notes.append(MORE_SEEDS)
    if "shared_memes" in block.first.record:
        notes.append(block.first.record["shared_memes"])
    for note in version_notes(systems):
        notice(note)
        notes.append(note)
    backends = [item for seeds in systems.values() for run in seeds for item in backends_in(run.record).items()]
    if stand_ins := sorted({stage for stage, used in backends if used.stands_in_for}):
        notes.append(f"Stand-ins served for: {some(stand_ins, 20)}.")
    return table, " ".join(notes)


def _write(blocks: Sequence[Block], tables: Sequence[pd.DataFrame], notes: Sequence[str], csv: str, out: Path) -> None:
    """Write the plain numbers as CSV, the table for reading as Markdown and LaTeX, and a forest plot of each block."""
    # Matplotlib is slow to import, and only the plots need it.
    from memeutils.viz.charts import named_scores
    from memeutils.viz.style import save, use_style

    markdown, latex = [], []
    for block, table, note in zip(blocks, tables, notes, strict=True):
        shown, row_notes = _for_reading(table)
        markdown += [markdown_text(block.title), as_markdown(shown), *map(markdown_text, [note, *row_notes])]
        latex += [latex_text(block.title), SMALL_TYPE % as_latex(shown), *map(latex_text, [note, *row_notes])]
    texts = {
        out / "compare.csv": csv,
        out / "compare.md": "\n\n".join(part.strip() for part in markdown) + "\n",
        out / "compare.tex": "".join(f"\\noindent {part.strip()}\\par\\smallskip\n" for part in latex),
    }
    figures = [out / "compare.png", *(out / f"compare-{number}.png" for number in range(2, len(blocks) + 1))]

    check_replaceable([*texts, *figures])
    for path, text in texts.items():
        write_output(path, text)
    use_style()
    for block, table, path in zip(blocks, tables, figures, strict=True):
        rows = {title: block.systems[row] for row, title in table["name"].items() if row in block.systems}
        footnotes = [f"{table['name'][grid.best]}: {grid.note}" for grid in block.grids]
        save(named_scores(rows, block.split, footnotes), path)


def _for_reading(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return a narrower table, and the notes under it, which take over its long columns."""
    table = table.set_index("name").rename_axis("system")
    notes = [f"{name}: {note}" for name, note in table.get("note", {}).items() if note]
    papers_figures = [f"{name}, {figures}" for name, figures in table.get(PAPERS_FIGURES, {}).items() if figures]
    if papers_figures:
        notes.append(f"Their papers' own figures: {'; '.join(papers_figures)}.")

    shown = table.drop(columns=[*DIFFERENCE_COLUMNS, PAPERS_FIGURES, "encoder", "note", "split"], errors="ignore")
    gains = table[DIFFERENCE_COLUMNS].dropna(subset="difference")
    for name, (value, low, high, p, why, differences_in_setup) in gains.iterrows():
        gain = {"value": value / 100, "low": low / 100, "high": high / 100, "why": why}
        shown.loc[name, "difference"] = cell(gain, "+")
        if not why:
            shown.loc[name, "corrected p"] = f"{p:.3f}" if p >= 0.001 else "< 0.001"
        if differences_in_setup:
            notes.append(f"{name} (first) and the baseline (second) differ in: {differences_in_setup}.")
    return shown, notes

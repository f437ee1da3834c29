"""`compare`: stored runs as a table and a forest plot for a paper. Runs on different test memes get a block each."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from memeutils.core.backend import backends_in
from memeutils.core.files import digest
from memeutils.core.messages import UserError, each_notice_once, notice, some, unknown
from memeutils.core.outputs import check_replaceable, write_output
from memeutils.evaluation.comparisons import FEW_SEEDS, MORE_SEEDS, differences, mean_score
from memeutils.evaluation.export import as_csv, as_latex, as_markdown, latex_text, markdown_text
from memeutils.evaluation.grouping import by_system, comparable, origin, version_notes
from memeutils.evaluation.names import SMOKE, data_title, full_titles
from memeutils.evaluation.run import Run
from memeutils.evaluation.store import load_runs
from memeutils.evaluation.tables import (
    MAJORITY_BASELINE,
    PAPERS_FIGURES,
    RANDOM_BASELINE,
    cell,
    main_metric,
    seed_table,
    titles_for,
)

DIFFERENCE_COLUMNS = ["difference", "low", "high", "corrected p", "why no interval", "sides differ in"]
SMALL_TYPE = "{\\scriptsize\\setlength{\\tabcolsep}{3pt}\n%s}"  # It makes a LaTeX table fit the page.


class Block(NamedTuple):
    """The systems that were scored on one set of test memes."""

    title: str
    systems: dict[str, list[Run]]  # best first
    table: pd.DataFrame
    note: str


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

    `runs` may be output folders. Seeds are averaged and folds pooled, and runs on other test memes stay apart.
    By default the baseline is the first system that learns, and the metric the papers' own. `out` gets the table and a
    forest plot.

    >>> table = memeutils.compare(memeutils.sweep(["constant", "tfidf"], demo), out="paper")
    >>> table.loc["constant", ["name", "AUROC"]].tolist()
    ['Constant', '50.0 (no interval: same in every resample)']
    """
    sources = [runs] if isinstance(runs, str | Path) else runs
    groups = [by_system(group) for group in comparable(_distinct_runs(sources))]
    if not groups:
        raise UserError("There is no finished run or whole cross-validation to compare. Train some first.")
    baselines = [_baseline_row(systems, baseline) for systems in groups]
    if not any(baselines):
        raise unknown("baseline", baseline, dict.fromkeys(name for systems in groups for name in systems))

    blocks = [_block(systems, row, metric) for systems, row in zip(groups, baselines, strict=True)]
    if len(blocks) == 1:
        table = blocks[0].table
    else:
        table = pd.concat([block.table for block in blocks], keys=[block.title for block in blocks], names=["data"])
    if out:
        _write(blocks, table, Path(out).expanduser())
    return table


def _distinct_runs(sources: Iterable[Run | str | Path]) -> list[Run]:
    """Gather the given runs and those under the given folders. A copy of a run counts once."""
    distinct: dict[tuple[Any, ...], Run] = {}
    for source in sources:
        runs = [source] if isinstance(source, Run) else _runs_under(Path(source).expanduser())
        for run in runs:
            spec = run.experiment
            key = (run.record["data"]["name"], spec.profile, spec.name, spec.seed, digest(origin(run)))
            first = distinct.setdefault(key, run)
            if not first.predictions.equals(run.predictions):
                raise UserError(f"Two different runs are both {spec.name}, seed {spec.seed}. Leave one's folder out.")
    return list(distinct.values())


def _runs_under(folder: Path) -> list[Run]:
    runs = load_runs(folder / "results" if (folder / "results").is_dir() else folder)
    if not runs:
        raise UserError(f"There is no stored run under {folder}. Give the --out folder of a `train` or `sweep`.")
    return runs


def _baseline_row(systems: dict[str, list[Run]], wanted: str) -> str:
    """Name the row that differences are taken from. A system's plain name will do, if it has one row or a plain one."""
    if not wanted:
        learning = [name for name, seeds in systems.items() if seeds[0].record["started_from"]]
        return learning[0] if learning else next(iter(systems))
    by_name = [name for name in systems if wanted in (name, name.removesuffix(SMOKE))]
    in_any_version = [name for name in systems if name.partition("@version=")[0] == wanted]
    with_any_settings = [name for name, seeds in systems.items() if seeds[0].experiment.system == wanted]
    rows = by_name or in_any_version or with_any_settings
    if len(rows) > 1:
        raise UserError(f"The baseline {wanted} could be any of {', '.join(rows)}. Give one of these names.")
    return rows[0] if rows else ""


def _block(systems: dict[str, list[Run]], baseline: str, metric: str) -> Block:
    runs = [run for seeds in systems.values() for run in seeds]
    first = runs[0]
    metric = metric or main_metric(first)
    metric_titles = titles_for(first)
    if metric not in metric_titles:
        raise unknown(f"metric for {first.record['data']['name']}:", metric, metric_titles)

    pairs = {name: (seeds, systems[baseline]) for name, seeds in systems.items() if baseline and name != baseline}
    gains = differences(pairs, metric)
    best_first = sorted(systems, key=lambda name: -np.nan_to_num(mean_score(systems[name], metric)["value"]))
    table = seed_table(runs, [metric, "f1", "auroc", "macro_auroc"]).join(gains[DIFFERENCE_COLUMNS].round(4))
    table = table.loc[
        [name for name in (MAJORITY_BASELINE, RANDOM_BASELINE, *best_first) if name in table.index]
    ].rename_axis("system")
    titles = full_titles(systems)
    table.insert(0, "name", [titles.get(name, name) for name in table.index])

    notes = ["Scores are in percent, with 95 % intervals; ± is the standard deviation between seeds."]
    if baseline:
        measure = metric_titles[metric]
        notes.append(f"Differences are paired, in {measure}, from {titles[baseline]}; p is Holm-corrected.")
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
    return Block(_block_title(first), {name: systems[name] for name in best_first}, table, " ".join(notes))


def _block_title(run: Run) -> str:
    title = f"{data_title(run)}: {len(run.ids())} test memes"
    if run.experiment.settings.spare_test:
        title += " from train and validation"
    if run.record["data"]["generated"]:
        title += " (generated: no result)"
    return f"{title}, data {run.record['data']['fingerprint'][:6]}"


def _write(blocks: Sequence[Block], table: pd.DataFrame, folder: Path) -> None:
    """Write the plain numbers as CSV, the table for reading as Markdown and LaTeX, and a forest plot of each block."""
    # Matplotlib is slow to import, and only the plots need it.
    from memeutils.viz.charts import named_scores
    from memeutils.viz.style import save, use_style

    markdown, latex = [], []
    for block in blocks:
        shown, notes = _for_reading(block)
        markdown += [markdown_text(block.title), as_markdown(shown), *map(markdown_text, notes)]
        latex += [latex_text(block.title), SMALL_TYPE % as_latex(shown), *map(latex_text, notes)]
    texts = {
        folder / "compare.csv": as_csv(table),
        folder / "compare.md": "\n\n".join(part.strip() for part in markdown) + "\n",
        folder / "compare.tex": "".join(f"\\noindent {part.strip()}\\par\\smallskip\n" for part in latex),
    }
    figures = [folder / "compare.png", *(folder / f"compare-{number}.png" for number in range(2, len(blocks) + 1))]

    check_replaceable([*texts, *figures])
    for path, text in texts.items():
        write_output(path, text)
    use_style()
    for block, path in zip(blocks, figures, strict=True):
        save(named_scores(block.systems), path)


def _for_reading(block: Block) -> tuple[pd.DataFrame, list[str]]:
    """Return a narrower table, and the notes under it, which take over its long columns."""
    table = block.table.set_index("name").rename_axis("system")
    notes = [block.note]
    papers_figures = [f"{name}, {figures}" for name, figures in table.get(PAPERS_FIGURES, {}).items() if figures]
    if papers_figures:
        notes.append(f"Their papers' own figures: {'; '.join(papers_figures)}.")

    shown = table.drop(columns=[*DIFFERENCE_COLUMNS, PAPERS_FIGURES, "encoder"], errors="ignore")
    gains = table[DIFFERENCE_COLUMNS].dropna(subset="difference")
    for name, (value, low, high, p, why, differences_in_setup) in gains.iterrows():
        gain = {"value": value / 100, "low": low / 100, "high": high / 100, "why": why}
        shown.loc[name, "difference"] = cell(gain, "+")
        if not why:
            shown.loc[name, "corrected p"] = f"{p:.3f}" if p >= 0.001 else "< 0.001"
        if differences_in_setup:
            notes.append(f"{name} (first) and the baseline (second) differ in: {differences_in_setup}.")
    return shown, notes

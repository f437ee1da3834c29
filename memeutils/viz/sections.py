"""The report's sections, as HTML. Every sentence with a score or a verdict is computed from the runs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from memeutils.evaluation import Run, best_on_validation, tables
from memeutils.evaluation.claims import FAILS, HOLDS, NARROWLY, NOT_TESTED, UNDECIDED
from memeutils.evaluation.comparisons import FEW_SEEDS, best_first
from memeutils.evaluation.export import export_table
from memeutils.evaluation.grids import best_cells, grids_in
from memeutils.evaluation.grouping import Systems, by_system, version_notes
from memeutils.evaluation.latents import beside_targets, information_by_seed
from memeutils.evaluation.names import data_title, encoders_note, full_titles
from memeutils.viz import charts
from memeutils.viz.report import folded, picture, table, text

COLOURS = {HOLDS: "#0a7350", FAILS: "#b3420a", UNDECIDED: "#0b5394", FEW_SEEDS: "#666666", NOT_TESTED: "#666666"}
REACH = 8  # points on either side of zero that a forest plot shows
DETAILS = ["metric", "margin", "all data sets", "each data set", "I²", "tests the paper's", "the paper's figure"]
DETAILS += ["against that figure", "encoder", "sides differ in"]


def summary(claims: pd.DataFrame) -> str:
    """A few sentences that name the main claims that were decided, and count the others."""
    verdicts = claims.loc[claims["main"], "verdict"]
    sentences = []
    for verdict, start in ((HOLDS, "Our runs support"), (FAILS, "They rule out")):
        reasons = claims.loc[verdicts.index[verdicts == verdict], "reason"]
        names = [f"“{name}” (narrowly)" if reason == NARROWLY else f"“{name}”" for name, reason in reasons.items()]
        *others, last = names or ["none of the claims"]
        sentences.append(f"{start} {', '.join(others)} and {last}." if others else f"{start} {last}.")
    obstacles = {
        UNDECIDED: "the test sets are too small to decide",
        FEW_SEEDS: "we have not yet trained the three seeds that a verdict needs",
        NOT_TESTED: "we have no runs",
    }
    for verdict, obstacle in obstacles.items():
        if count := (verdicts == verdict).sum():
            sentences.append(f"For {count} of the {len(verdicts)} claims, {obstacle}.")
    return " ".join(sentences)


def forest(claims: pd.DataFrame, caption: str) -> str:
    """A table with a forest plot in it, so that each claim, its gain and its verdict show together on a phone."""
    ticks = "".join(f'<text x="{_x(tick)}" y="13" text-anchor="middle">{tick:+}</text>' for tick in (-5, 5))
    axis = f'<svg width="100%" height="16">{ticks}<text x="50%" y="13" text-anchor="middle">0</text></svg>'
    rows = []
    for paper, own in claims.groupby("paper", sort=False):
        rows.append(f'<tr>{text(str(paper), "th")}<th>{axis}</th><th class="gain">gain</th><th>verdict</th></tr>')
        for name, row in own.iterrows():
            gain = row["all data sets"].partition(" (")[0]
            verdict = f'<td class="verdict" style="color: {COLOURS[row["verdict"]]}">{row["verdict"]}</td>'
            cells = f'<td>{_interval(row)}</td><td class="gain">{gain} {row["metric"]}</td>{verdict}'
            rows.append(f"<tr>{text(str(name), 'td')}{cells}</tr>")
    caption += f" Encoders: {encoders(claims)}."
    return f'<figure><table class="claims">{"".join(rows)}</table>{text(caption, "figcaption")}</figure>'


def encoders(claims: pd.DataFrame) -> str:
    return "; ".join(sorted({name for cell in claims["encoder"] if cell for name in cell.split("; ")})) or "none"


def _x(points: float) -> str:
    return f"{50 + 46 * np.clip(points, -REACH, REACH) / REACH:.1f}%"


def _interval(row: pd.Series) -> str:
    """A gain with no interval is a hollow dot, and one beyond the axis is written out."""
    colour, gain = COLOURS[row["verdict"]], row["gain"]
    shapes = ['<line x1="50%" x2="50%" y2="20" stroke="#888"/>']
    shapes.append(
        f'<line x1="{_x(row["margin"])}" x2="{_x(row["margin"])}" y2="20" stroke="#888" stroke-dasharray="2"/>'
    )
    if abs(gain) > REACH:
        label, anchor = (f"◂ {gain:+.0f}", "start") if gain < 0 else (f"{gain:+.0f} ▸", "end")
        shapes.append(f'<text x="{_x(gain)}" y="14" text-anchor="{anchor}" fill="{colour}">{label}</text>')
    elif np.isfinite(row["low"]):
        ends = f'x1="{_x(row["low"])}" x2="{_x(row["high"])}" y1="10" y2="10"'
        shapes.append(f'<line {ends} stroke="{colour}" stroke-width="2"/>')
        shapes.append(f'<circle cx="{_x(gain)}" cy="10" r="3" fill="{colour}"/>')
    elif np.isfinite(gain):
        shapes.append(f'<circle cx="{_x(gain)}" cy="10" r="3" fill="white" stroke="{colour}"/>')
    return f'<svg width="100%" height="20" role="img" aria-label="{row["all data sets"]}">{"".join(shapes)}</svg>'


def details(claims: pd.DataFrame) -> str:
    """For each claim its verdict with the reason, and folded under that, all that it rests on."""
    parts = []
    for name, row in claims.iterrows():
        items = [text(f"{column}: {row[column]}", "li") for column in DETAILS if row[column] not in ("", "n/a")]
        parts.append(folded(f"{name}: {row['verdict']} ({row['reason']})", f"<ul>{''.join(items)}</ul>"))
    return "".join(parts)


def results(runs: Sequence[Run], out: Path, whose: str) -> str:
    """Runs on the same memes: one figure, and their tables folded."""
    first, systems = runs[0], by_system(runs)
    metric = tables.main_metric(first)
    grids = grids_in(systems, metric)
    systems = best_cells(systems, grids)
    titles = full_titles(systems)
    data = first.record["data"]
    folds = first.experiment.settings.folds
    title = data_title(first)
    name = f"09_{data['name']}_{first.experiment.profile}_{data['fingerprint'][:6]}"
    if folds:
        name += f"_folds{folds}"
    if whose != "your":
        name += "_published"
    source = f"{whose} runs on {title}"
    caption = f"Test scores of {source}, as means over seeds, with 95 % intervals."
    if data["generated"]:
        caption += " These memes are generated: their scores are no result."
    for grid in grids:
        caption += f" {titles[grid.best]}: {grid.note}"
    scores = tables.seed_table(runs)
    export_table(scores, out / "tables" / name)

    scores = scores.rename(index=titles).drop(columns="encoder")
    parts = [table(scores, f"{caption} ± is the seeds' standard deviation.")]
    notes = [*version_notes(systems), first.record.get("shared_memes")]
    notes += [f"{run.name}: {note}" for run in runs for note in run.record["notes"]]
    if data["left_out"]:
        notes.append(f"Left out: {', '.join(data['left_out'])}.")
    parts += [text(note) for note in dict.fromkeys(notes) if note]
    has_splits = not folds and "trained_on_data" not in first.record
    if has_splits:
        parts.append(table(tables.split_counts(first), f"The memes behind {source}. Labels: {data['release']}."))
    if has_splits and not data["generated"]:
        parts += _inside(systems, out / "figures" / name, source)
    parts.append(table(tables.backend_table(runs), f"The back ends and stand-ins behind {source}."))
    parts.append(table(tables.run_table(runs), f"How each of {source} was made."))
    ranked = {titles[name]: seeds for name, seeds in best_first(systems, metric).items()}
    figure = picture(charts.named_scores(ranked), out / "figures" / f"{name}.png", caption)
    return text(title, "h3") + figure + folded("Tables", *parts)


def _inside(systems: Systems, stem: Path, source: str) -> list[str]:
    """The papers' other tables and figures. Some show one seed, so their scores are not the table's means."""

    def drawn(figure: charts.Figure, kind: str, caption: str) -> str:
        return picture(figure, stem.with_name(f"{stem.name}_{kind}.png"), f"{caption} From {source}.")

    firsts = [seeds[0] for seeds in systems.values() if seeds[0].ids("val")]
    parts = []
    if not firsts[0].binary:
        best = best_on_validation(firsts)[0]
        one = f"{best.name}, the best on validation. This is seed {best.experiment.seed} alone, not the mean."
        by_class = tables.score_table(firsts, by_class=True)
        parts.append(table(by_class, f"AUROC for each class, from each system's first seed alone, in {source}."))
        parts.append(drawn(charts.confusion_matrices(best), "confusion", f"The errors of {one}"))
        parts.append(drawn(charts.roc_curves([best]), "roc", f"ROC curves of {one}"))
    if "dismultihate" in systems:
        parts.append(drawn(charts.learning_curves(systems["dismultihate"]), "curves", "Training, seed by seed."))
    latents = {}
    targets: list[str] = []
    for system, seeds in systems.items():
        found = beside_targets(seeds[0])
        if found:
            latents[system], targets = found
    if latents:
        bits = pd.concat({system: information_by_seed(systems[system]) for system in latents})
        bits.index = [f"{system}, seed {seed}" for system, seed in bits.index]
        parts.append(table(bits.round(3), f"What the latent dimensions tell of a meme's target, in {source}."))
        figure = charts.units_by_target(latents, targets)
        figure.suptitle(encoders_note(systems[system][0] for system in latents), fontsize=9)
        parts.append(drawn(figure, "units", "Test memes by target and latent dimension, in each system's first seed."))
    return parts

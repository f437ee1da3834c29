"""The report's sections, as HTML. Every sentence with a score or a verdict is computed from the runs."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

import pandas as pd

from memeutils.evaluation import Run, best_on_validation, tables, units
from memeutils.evaluation.claims import SMALLER
from memeutils.evaluation.comparisons import mean_score
from memeutils.evaluation.export import export_table
from memeutils.evaluation.names import if_old, readable
from memeutils.viz import charts, explain
from memeutils.viz.report import captioned, folded, picture, table, text

VERDICTS = ("supported", "contradicted", "too close to tell")


def opening(own: Sequence[Run], own_claims: pd.DataFrame, published_claims: pd.DataFrame) -> str:
    """What this run found, and how many claims held."""
    groups = [runs for runs in tables.comparable(own) if any(run.record["started_from"] for run in runs)]
    groups = [runs for runs in groups if not runs[0].experiment.settings.folds] or groups
    found = [_best(runs) for runs in groups[:2]] or ["Your output folder has no trained model yet."]
    if groups and all(runs[0].record["data"]["generated"] for runs in groups[:2]):
        found.append("These memes are generated, so their scores are no result.")
    lines = {"This run.": " ".join(found), "The claims, on the published runs.": tally(published_claims)}
    lines |= {"On your runs.": tally(own_claims)} if len(own_claims) else {}
    return "".join(f"<p><strong>{lead}</strong> {text(words, 'span')}</p>" for lead, words in lines.items())


def _best(runs: Sequence[Run]) -> str:
    """The system that is best on validation. Pooled folds have no validation split, so there it is the first."""
    systems = {name: seeds for name, seeds in tables.by_system(runs).items() if seeds[0].record["started_from"]}
    if not runs[0].experiment.settings.folds:
        systems = dict(sorted(systems.items(), key=lambda item: -mean_score(item[1], "auroc", "val")["value"]))
    name, seeds = next(iter(systems.items()))
    metric = "auroc" if seeds[0].binary else "macro_auroc"
    score, title = mean_score(seeds, metric), tables.titles_for(seeds[0])[metric]
    chosen = ", which no system beats on validation," * (len(systems) > 1 and not runs[0].experiment.settings.folds)
    where = seeds[0].record["data"]["name"]
    return f"On {where}, {readable(name)}{chosen} has a test {title} of {tables.cell(score)} (floor 50)."


def tally(claims: pd.DataFrame) -> str:
    counts = {word: claims["verdict"].str.startswith(word).sum() for word in VERDICTS}
    held = claims[claims["verdict"].str.startswith(VERDICTS[0])]
    which = "; ".join(f"{claim}, on {data.partition(',')[0]}" for claim, data in held["data"][:2].items())
    smaller = claims["rules out"].str.contains(SMALLER).sum()
    provisional = claims["verdict"].str.endswith("(provisional)").sum()
    return (
        f"Of {sum(counts.values())} tests of a claim, {counts[VERDICTS[0]]} supported it"
        + f" ({which})" * (0 < len(held) <= 2)
        + f", {counts[VERDICTS[1]]} contradicted it, and {counts[VERDICTS[2]]} were too close to tell."
        + f" Of those, {smaller} still rule out a gain as large as the paper's." * bool(smaller)
        + f" Provisional, for want of seeds: {provisional}." * bool(provisional)
    )


def claims(found: pd.DataFrame, whose: str) -> str:
    """Two columns, so that a claim and its verdict show together on a phone. The rest is folded."""
    rows = []
    for claim, row in found.iterrows():
        details = [row["data"] + f", {row['seeds']} seeds" * bool(row["seeds"]), row["ours"] and f"Ours: {row['ours']}"]
        details.append(row["rules out"] and f"This rules out {row['rules out']}.")
        details.append("The paper: " + (row["the paper's figure"] or "no figure"))
        small = "".join(f"<br>{text(line, 'small')}" for line in details if line)
        rows.append(f"<tr><td>{escape(str(claim))}{small}</td><td><strong>{row['verdict']}</strong></td></tr>")
    body = f'<table class="claims"><tr><th>claim, and our difference</th><th>verdict</th></tr>{"".join(rows)}</table>'
    rest = found[["data", "judged by", "sides differ in", "stand-ins"]]
    return captioned(body, f"Verdicts from {whose} runs. Differences are in points, with 95 % intervals.") + folded(
        "What each verdict rests on", table(rest, f"The rule and the two sides of each claim, in {whose} runs.")
    )


def results(runs: Sequence[Run], others: Sequence[Run], out: Path, whose: str) -> str:
    """Runs on the same memes: one figure, and their tables folded. `others` may know those memes' targets."""
    first, systems = runs[0], tables.by_system(runs)
    data, profile, folds = first.record["data"], first.experiment.profile, first.experiment.settings.folds
    title = f"{data['name']}, {profile} profile" + f", in {folds} folds" * bool(folds) + if_old(first)
    name = f"09_{data['name']}_{profile}_{data['fingerprint'][:6]}" + f"_folds{folds}" * bool(folds)
    name, source = name + "_published" * (whose != "your"), f"{whose} runs on {title}"
    scores = f"Test scores of {source}, as means over seeds, with 95 % intervals."
    scores += " These memes are generated: their scores are no result." * data["generated"]
    figure = charts.best_first(systems)
    export_table(seeds := tables.seed_table(runs), out / "tables" / name)

    parts = [table(seeds, f"{scores} ± is the seeds' standard deviation.")]
    if not folds:
        parts.append(table(tables.split_counts(first), f"The memes behind {source}. Labels: {data['release']}."))
    if not folds and not data["generated"]:
        parts += _inside(systems, others, out / "figures" / name, source)
    parts += [text(f"Left out for their images: {', '.join(data['left_out'])}.")] * bool(data["left_out"])
    parts += map(text, dict.fromkeys(f"{run.name}: {note}" for run in runs for note in run.record["notes"]))
    parts.append(table(tables.backend_table(runs), f"The back ends and stand-ins behind {source}."))
    parts.append(table(tables.run_table(runs), f"How each of {source} was made."))
    return text(title, "h3") + picture(figure, out / "figures" / f"{name}.png", scores) + folded("Tables", *parts)


def _inside(systems: dict[str, list[Run]], others: Sequence[Run], stem: Path, source: str) -> list[str]:
    """The papers' other tables and figures. Some show one seed, so their scores are not the table's means."""

    def drawn(figure: charts.Figure, kind: str, caption: str) -> str:
        return picture(figure, stem.with_name(f"{stem.name}_{kind}.png"), f"{caption} From {source}.")

    firsts, parts = [seeds[0] for seeds in systems.values()], []
    if not firsts[0].binary:
        best = best_on_validation(firsts)[0]
        one = f"{best.name}, the best on validation. This is seed {best.experiment.seed} alone, not the mean."
        by_class = tables.score_table(firsts, by_class=True)
        parts.append(table(by_class, f"AUROC for each class, from each system's first seed alone, in {source}."))
        parts.append(drawn(charts.confusion_matrices(best), "confusion", f"The errors of {one}"))
        parts.append(drawn(charts.roc_curves([best]), "roc", f"ROC curves of {one}"))
    if "dismultihate" in systems:
        parts.append(drawn(charts.learning_curves(systems["dismultihate"]), "curves", "Training, seed by seed."))
    pairs = {system: pair for system, seeds in systems.items() if (pair := units.beside_targets(seeds[0], others))}
    if pairs:
        bits = pd.concat({system: units.information_by_seed(systems[system], others) for system in pairs})
        parts.append(table(bits.round(3), f"What the visual units tell of a meme's target, by seed, in {source}."))
        figure = explain.units_by_target({system: pair[0] for system, pair in pairs.items()}, [*pairs.values()][0][1])
        parts.append(drawn(figure, "units", "Test memes by target and unit, in each system's first seed."))
    return parts

"""Write the published results into the README and the manual, between `<!-- results: NAME -->` and `<!-- end -->`.

With `--check` it writes nothing, and fails if a page is out of date.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from memeutils.core import listed
from memeutils.evaluation import claims_table, comparable, load_runs, papers, pool_folds, units
from memeutils.evaluation.comparisons import mean_score
from memeutils.evaluation.grouping import unmodified
from memeutils.evaluation.names import DATA, data_title, full_titles, readable
from memeutils.evaluation.tables import COIN, FLOOR, cell, coin_floors, titles_for
from memeutils.viz.sections import summary

ROOT = Path(__file__).parents[1]
MARKED = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
RUNS = pool_folds(load_runs(ROOT / "results"))
GROUPS = {
    (runs[0].record["data"]["name"], runs[0].experiment.profile, runs[0].experiment.settings.folds): unmodified(runs)
    for runs in comparable(RUNS)
}
CLAIMS = claims_table(RUNS)


def markdown(rows):
    table = pd.DataFrame(rows).fillna("")
    lines = [table.columns, ["---"] * table.shape[1], *table.astype(str).to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def score_columns(columns, names):
    """The baselines, the paper's figure and some systems. A column is a data set, a number of folds and a metric."""
    rows = {}
    for data, folds, metric in columns:
        systems = GROUPS[data, "cpu", folds]
        first, titles = next(iter(systems.values()))[0], full_titles(systems)
        column = {FLOOR: f"{100 * first.metrics()[metric]['floor']:.1f}"}
        if metric in coin_floors(first):
            column[COIN] = f"{100 * coin_floors(first)[metric]:.1f}"
        for name in (name for name in names if name in systems):
            if name == names[0] and (theirs := papers.figures_for(systems[name][0]).get(metric)):
                column[f"{readable(name)}, the paper's figure"] = theirs
            column[titles[name]] = cell(mean_score(systems[name], metric))
        for name, value in column.items():
            rows.setdefault(name, {"system": name})[f"{data_title(first)}: {titles_for(first)[metric]}"] = value
    return markdown(sorted(rows.values(), key=lambda row: not row["system"].endswith(("baseline", "figure"))))


def headline():
    columns = [("multi3hate", 5, "auroc"), ("multioff", 0, "f1"), ("harmeme", 0, "auroc")]
    return score_columns(columns, ["dismultihate", "bert", "tfidf", "fusion"])


def folds():
    names = ["dismultihate", "dismultihate-balanced", "dismultihate-no-disentangle", "bert", "tfidf", "fusion"]
    return score_columns([("multi3hate", 5, "auroc"), ("multioff", 5, "auroc"), ("multioff", 5, "f1")], names)


def targets():
    columns = [("multi3hate-targets", 5, "macro_auroc"), ("harmeme-targets", 0, "macro_auroc")]
    return score_columns(columns, ["vlbert-w-rg", "vlbert-w", "bert", "fusion"])


def verdicts():
    return summary(CLAIMS)


def claim_rows(table):
    table = table.assign(verdict="**" + table["verdict"] + "**: " + table["reason"])
    table["each data set"] = table["each data set"].str.replace("; ", "<br>")
    columns = ["claim", "verdict", "metric", "all data sets", "each data set", "I²"]
    return markdown(table.reset_index()[columns].replace(r" \(no interval: too few seeds\)", "†", regex=True))


def claims():
    return claim_rows(CLAIMS[CLAIMS["main"]])


def further():
    return claim_rows(CLAIMS[~CLAIMS["main"]])


def against():
    table = CLAIMS[CLAIMS["the paper's figure"] != ""].reset_index()
    table["ours, on the same data and metric"] = table["against that figure"].replace("", "none")
    return markdown(table[["claim", "the paper's figure", "ours, on the same data and metric"]])


def latents():
    """Means over the folds and seeds."""
    rows, systems = [], GROUPS["multi3hate", "cpu", 5]
    for name in ("dismultihate", "dismultihate-no-disentangle", "dismultihate-balanced", "dismultihate-named"):
        found = units.information_by_seed(systems[name], [])
        states = ", ".join(f"{state} {count}" for state, count in found["matching"].value_counts().items())
        row = {"system": readable(name), "dimensions used": f"{found['units used'].mean():.1f}"}
        rows.append(row | {"AMI": f"{found['AMI'].mean():.2f} ± {found['AMI'].std():.2f}", "its matching": states})
    return markdown(rows)


def search():
    """A name picks its own unit, and the units of all folds have the same names."""
    found = []
    for run in GROUPS["multi3hate", "cpu", 5]["dismultihate-named"]:
        names = listed(run.experiment.settings.target_names)
        groups = [[group.replace("_", " ") for group in run.record["data"]["targets"][meme]] for meme in run.ids()]
        queries = dict(zip(names, np.eye(len(names)), strict=True))
        found.append(units.retrieval(queries, run.arrays["visual_latent"], groups, 10))
    table = pd.concat(found)
    each, chance = table["precision at k"].groupby(level=0).mean(), table["chance"].mean()
    return (
        f"Over the {len(each)} groups, named dimensions reach a precision at 10 of {each.mean():.2f} "
        f"(from {each.min():.2f} to {each.max():.2f}); chance is {chance:.2f}."
    )


def leak():
    rows = {}
    for name, score in json.loads((ROOT / "results" / "templates.json").read_text("utf-8"))["figures"].items():
        if score["low"] == score["high"]:
            score |= {"low": np.nan, "why": "no errors"}
        data, system, way = re.split(", |: ", name)
        rows.setdefault((data, system), {"AUROC (chance is 50)": f"{DATA[data]}, {readable(system)}"})[way] = cell(
            score
        )
    return markdown(list(rows.values()))


def record():
    systems = GROUPS["harmeme", "cpu", 0]
    ours = [f"`{name}` reaches {cell(mean_score(systems[name], 'auroc'))}" for name in ("fusion", "dismultihate")]
    return f"On a CPU, {' and '.join(ours)}; chance is 50."


def elsewhere():
    """What `memeutils evaluate --json` gave for models of MultiOFF, kept as elsewhere/SYSTEM/DATA.json."""
    rows = {}
    for path in sorted((ROOT / "results" / "elsewhere").glob("*/*.json")):
        scores, where = json.loads(path.read_text("utf-8"))["intervals"], (DATA | {"hatecheck": "HateCheck"})[path.stem]
        parts = {where: scores["test"]} | {f"{where}: {group}": found for group, found in scores["by"].items()}
        for name, found in parts.items():
            if found["auroc"]["value"] is not None:  # HateCheck's cases that name no group are all harmless
                rows.setdefault(name, {"AUROC (chance is 50)": name})[readable(path.parent.name)] = cell(found["auroc"])
    return markdown(rows[name] for name in sorted(rows, key=lambda name: name.startswith("HateCheck")))


def plan():
    rows = []
    for line in pd.read_csv(ROOT / "results" / "plan.csv").itertuples():
        systems, names = GROUPS.get((line.data, line.profile, line.folds), {}), line.systems.split()
        made = {name: len(systems.get(name, [])) for name in names}
        lacking = [f"`{name}`" + f" (has {count})" * bool(count) for name, count in made.items() if count < line.seeds]
        where = DATA[line.data] + f", {line.folds} folds" * bool(line.folds) + ", `paper`" * (line.profile == "paper")
        missing = (", ".join(lacking) or "none") if any(made.values()) else "**all**"
        rows.append({"data": where, "systems": len(names), "seeds": line.seeds, "short of seeds": missing})
    return markdown(rows)


WRITERS = (headline, folds, targets, verdicts, claims, further, against, latents, search, leak, record, elsewhere, plan)
BLOCKS = {each.__name__: each for each in WRITERS}

for page in (ROOT / "README.md", ROOT / "docs" / "results.md"):
    old = page.read_text("utf-8")
    new = MARKED.sub(lambda found: f"{found[1]}\n{BLOCKS[found[2]]()}\n\n{found[3]}", old)
    if "--check" in sys.argv and new != old:
        sys.exit(f"{page.name} does not agree with results/. Run: python .ci/publish.py")
    if new != old:
        page.write_text(new, "utf-8")

"""Write the published results into the README and the manual, between `<!-- results: NAME -->` and `<!-- end -->`.

`BLOCKS` names the function that writes each. With `--check` it writes nothing, and fails if a page is out of date.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from memeutils.core.options import listed
from memeutils.evaluation import claims_table, comparable, load_runs, papers, pool_folds
from memeutils.evaluation.comparisons import best_first, difference, has_too_few_seeds, mean_score
from memeutils.evaluation.grouping import by_system, unmodified
from memeutils.evaluation.latents import information_by_seed, matching_state, retrieval
from memeutils.evaluation.names import BINARY, DATA, MULTILABEL, data_title, full_titles, readable, titles_for
from memeutils.evaluation.outside import read_predictions
from memeutils.evaluation.tables import MAJORITY_BASELINE, RANDOM_BASELINE, baseline_cells, cell
from memeutils.viz.sections import summary

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
MARKED = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
AUROC_HEADING = "AUROC (chance is 50)"
CHALLENGE_WINNERS = ["ernie-vil", "uniter", "villa", "vlbert"]
DISENTANGLING = ["dismultihate-no-disentangle", "dismultihate"]
REPLICATED = ["bert", *DISENTANGLING]
WITHOUT_TAGS = ["dismultihate-no-entity", "dismultihate-no-demo", "dismultihate-no-tags"]
TAGS = [*WITHOUT_TAGS, "dismultihate"]
OUTSIDE = {
    "multi3hate-other-countries.csv": "The votes of the other four countries",
    "multi3hate-smolvlm.csv": "SmolVLM-256M-Instruct, with no training",
}

PLAN = pd.read_csv(RESULTS / "plan.csv", keep_default_na=False)
RUNS = pool_folds(load_runs(RESULTS))
CLAIMS = claims_table(RUNS)
SYSTEMS = {  # Each system's seeds, by data set, profile and number of folds.
    (runs[0].record["data"]["name"], runs[0].experiment.profile, runs[0].experiment.settings.folds): unmodified(runs)
    for runs in comparable(RUNS)
}


def markdown(rows):
    table = pd.DataFrame(rows).fillna("")
    lines = [table.columns, ["---"] * table.shape[1], *table.astype(str).to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


# The scores


def marked_score(seeds, metric, split="test"):
    return cell(mean_score(seeds, metric, split)) + ("†" if has_too_few_seeds(seeds) else "")


def signed_gain(seeds, control, metric):
    return cell(difference(seeds, control, metric)._asdict(), "+")


def ours(data, folds, metric, profile="cpu"):
    """One column of a table: its heading, and the scores of the baselines and of each system that was trained."""
    systems = SYSTEMS[data, profile, folds]
    first = next(iter(systems.values()))[0]
    column = baseline_cells(first, metric)
    for name, seeds in systems.items():
        column[name] = marked_score(seeds, metric)
    return {f"{data_title(first)}: {titles_for(first)[metric]}": column}


def theirs(data, metric):
    """The same, for the figures that a paper prints."""
    title = (MULTILABEL if data == "woah" else BINARY)[metric]
    column = {name: str(row[metric]) for name, row in papers.SCORES[data].items() if metric in row}
    return {f"the paper's, on {DATA[data]}: {title}": column}


def scores(columns, names, titles=readable):
    """Tabulate some systems under the baselines."""
    table = pd.DataFrame(columns).reindex([MAJORITY_BASELINE, RANDOM_BASELINE, *names]).dropna(how="all")
    return markdown(table.rename(index=titles).rename_axis("system").reset_index())


def auroc_on_each_data_set():
    return ours("multi3hate", 5, "auroc") | ours("multioff", 5, "auroc") | ours("harmeme", 0, "auroc")


def headline():
    """The README's titles name each system's pretrained network, which is the same on every data set."""
    titles = full_titles(SYSTEMS["multioff", "cpu", 0])
    return scores(auroc_on_each_data_set(), ["dismultihate", "bert", "tfidf", "fusion"], titles)


def scores_on_harm():
    forms = [f"dismultihate-{form}" for form in ("no-disentangle", "balanced", "named")]
    names = ["dismultihate", *forms, "bert", "tfidf", "fusion", "hate_clipper.HateClipper"]
    return scores(auroc_on_each_data_set(), names)


def scores_on_targets():
    columns = ours("multi3hate-targets", 5, "macro_auroc") | ours("harmeme-targets", 0, "macro_auroc")
    columns |= ours("harmeme-official-targets", 0, "macro_auroc")
    return scores(columns, ["vlbert-w-rg", "vlbert-w", "bert", "fusion"])


def beside_people():
    """Tabulate the tables of scores under `outside` beside some trained systems, on Multi3Hate's folds."""
    trained = SYSTEMS["multi3hate", "cpu", 5]
    systems = {readable(name): trained[name] for name in ("dismultihate", "fusion", "tfidf")}
    for file, title in OUTSIDE.items():
        systems[title] = list(read_predictions(RESULTS / "outside" / file, trained["dismultihate"][:1]).values())
    rows = []
    for title, seeds in best_first(systems, "auroc").items():
        row = {AUROC_HEADING: title, "score": cell(mean_score(seeds, "auroc"))}
        if seeds is not trained["dismultihate"]:
            row["minus DisMultiHate's"] = signed_gain(seeds, trained["dismultihate"], "auroc")
        rows.append(row)
    return markdown(rows)


# The papers' tables, with their rows in the papers' order


def side_by_side(names, their_columns, our_columns):
    """Tabulate a paper's figures beside ours. The columns are given as the arguments of `theirs` and of `ours`."""
    columns = {}
    for arguments in their_columns:
        columns |= theirs(*arguments)
    for arguments in our_columns:
        columns |= {f"ours, on {heading}": column for heading, column in ours(*arguments).items()}
    return scores(columns, names)


def dismultihate_2():
    names = ["bert", "vilbert", "visualbert", "vilbert-cc", "visualbert-coco", *CHALLENGE_WINNERS, *DISENTANGLING]
    metrics = ("accuracy", "auroc")
    return side_by_side(names, [("fhm", name) for name in metrics], [("multioff", 0, name) for name in metrics])


def dismultihate_3():
    names = ["bert", "stacked-lstm", "bilstm", "cnn-text", *CHALLENGE_WINNERS, *DISENTANGLING, "tfidf", "fusion"]
    return side_by_side(names, [("multioff", "f1")], [("multioff", 0, "f1")])


def dismultihate_4():
    return side_by_side(TAGS, [("fhm", "auroc")], [("multi3hate", 5, "auroc"), ("multioff", 0, "auroc")])


def dismultihate_5():
    return side_by_side(TAGS, [("multioff", "f1")], [("multioff", 0, "f1")])


def vlbert_2():
    metrics = ("f1", "auroc")
    our_columns = [(data, 0, name) for data in ("harmeme-targets", "harmeme-official-targets") for name in metrics]
    return side_by_side(papers.SCORES["woah"], [("woah", name) for name in metrics], our_columns)


def gains(profile, rivals):
    """Tabulate DisMultiHate's gain on some systems beside the paper's, on MultiOFF's own split."""
    systems, figures = SYSTEMS["multioff", profile, 0], papers.SCORES["multioff"]
    rows = []
    for name in rivals:
        row = {"DisMultiHate minus": readable(name)}
        row["the paper's weighted F1"] = f"{figures['dismultihate']['f1'] - figures[name]['f1']:+.1f}"
        for metric in ("f1", "auroc"):
            row[f"our {BINARY[metric]}"] = signed_gain(systems["dismultihate"], systems[name], metric)
        rows.append(row)
    return markdown(rows)


# The replication


def replication():
    """Tabulate the runs of the `paper` profile beside the paper's figures."""
    [our_scores] = ours("multioff", 0, "f1", "paper").values()
    [their_scores] = theirs("multioff", "f1").values()
    by_seed = {
        name: ", ".join(f"{100 * run.metrics()['f1']['value']:.1f}" for run in seeds)
        for name, seeds in SYSTEMS["multioff", "paper", 0].items()
    }
    columns = {"the paper's weighted F1": their_scores, "our weighted F1": our_scores, "each of our seeds": by_seed}
    return scores(columns, REPLICATED)


def replication_training():
    """Tabulate how the training of those runs went."""
    rows = []
    for name in REPLICATED:
        seeds = SYSTEMS["multioff", "paper", 0][name]
        states = [matching_state(run) for run in seeds] if name == "dismultihate" else []
        rows.append(
            {
                "system": readable(name),
                "validation AUROC (chance is 50)": marked_score(seeds, "auroc", "val"),
                "test AUROC": marked_score(seeds, "auroc"),
                "epoch kept": ", ".join(
                    f"{run.record['chosen_epoch']} of {len(run.record['curves'])}" for run in seeds
                ),
                "its matching": ", ".join(states),
            }
        )
    return markdown(rows)


def replication_truncation():
    cut = SYSTEMS["multioff", "paper", 0]["dismultihate"][0].record["truncation"]
    return (
        f"Of the {cut['caption']['memes']} training memes, {cut['caption']['partly cut']} lose the end of their "
        f"caption, and {cut['entities']['wholly cut']} lose all their entity tags. Of the {cut['people']['memes']} "
        f"that have demographic tags, {cut['people']['wholly cut']} lose all of those."
    )


# The rest of the scores


def candidates_on_harm_c():
    """Tabulate what `memeutils compare` gave for the folds, with the test score of each candidate that has one."""
    tested = by_system([run for run in RUNS if run.record["data"]["name"] == "harmeme"])
    candidates = pd.read_csv(RESULTS / "candidates" / "compare.csv").dropna(subset="encoder")  # best first
    rows = []
    for row in candidates.itertuples():
        test_score = marked_score(tested[row.system], "auroc") if row.system in tested else ""
        rows.append({AUROC_HEADING: row.name, "on the folds": row.AUROC, "on the test split": test_score})

    best = candidates.iloc[0]
    on_folds = cell({"value": best["difference"] / 100, "low": best["low"] / 100, "high": best["high"] / 100}, "+")
    on_test = signed_gain(tested[best["system"]], tested["fusion"], "auroc")
    return (
        f"{markdown(rows)}\n\nCompared with linear fusion on the base encoder, the winner's AUROC differs by "
        f"{on_folds} points on the folds, and by {on_test} on the test split."
    )


def template_leak():
    rows = {}
    for name, score in json.loads((RESULTS / "templates.json").read_text("utf-8"))["figures"].items():
        data, system, column = re.split(", |: ", name)
        row = rows.setdefault((data, system), {AUROC_HEADING: f"{DATA[data]}, {readable(system)}"})
        row[column] = cell(score)
    return markdown(list(rows.values()))


def scores_elsewhere():
    """Tabulate what `memeutils evaluate --json` gave for models of MultiOFF, kept as elsewhere/SYSTEM/DATA.json."""
    rows = {}
    for path in sorted((RESULTS / "elsewhere").glob("*/*.json")):
        intervals = json.loads(path.read_text("utf-8"))["intervals"]
        data = DATA[path.stem]
        parts = {data: intervals["test"]} | {f"{data}: {group}": part for group, part in intervals["by"].items()}
        for name, part in parts.items():
            if part["auroc"]["value"] is not None:  # HateCheck's cases that name no group are all harmless.
                rows.setdefault(name, {AUROC_HEADING: name})[readable(path.parent.name)] = cell(part["auroc"])
    return markdown(rows[name] for name in sorted(rows, key=lambda name: name.startswith("HateCheck")))


# The claims


def verdicts(claims):
    table = claims.assign(verdict="**" + claims["verdict"] + "**: " + claims["reason"])
    table["each data set"] = table["each data set"].str.replace("; ", "<br>")
    columns = ["claim", "verdict", "metric", "all data sets", "each data set", "I²"]
    return markdown(table.reset_index()[columns])


# The latent dimensions


def latent_dimensions():
    """Tabulate the means over Multi3Hate's folds and seeds."""
    rows = []
    for name in ("dismultihate", "dismultihate-no-disentangle", "dismultihate-balanced", "dismultihate-named"):
        models = information_by_seed(SYSTEMS["multi3hate", "cpu", 5][name])
        states = models["matching"].value_counts()
        rows.append(
            {
                "system": readable(name),
                "dimensions used": f"{models['units used'].mean():.1f}",
                "AMI": f"{models['AMI'].mean():.2f} ± {models['AMI'].std():.2f}",
                "its matching": ", ".join(f"{state} {count}" for state, count in states.items()),
            }
        )
    return markdown(rows)


def search_by_name():
    """Score the retrieval of each group by its named dimension. The dimensions of all folds have the same names."""
    tables = []
    for run in SYSTEMS["multi3hate", "cpu", 5]["dismultihate-named"]:
        names = listed(run.experiment.settings.target_names)
        groups = [[group.replace("_", " ") for group in run.record["data"]["targets"][meme]] for meme in run.ids()]
        queries = dict(zip(names, np.eye(len(names)), strict=True))
        tables.append(retrieval(queries, run.arrays["visual_latent"][run.rows("test")], groups, 10))
    table = pd.concat(tables)
    precision = table["precision at k"].groupby(level=0).mean()
    return (
        f"Over the {len(precision)} groups, named dimensions reach a precision at 10 of {precision.mean():.2f} "
        f"(from {precision.min():.2f} to {precision.max():.2f}); chance is {table['chance'].mean():.2f}."
    )


# The plan


def planned_commands():
    commands = []
    for row in PLAN.itertuples():
        words = [f"memeutils sweep --dataset {row.data} --data-dir DIR --seeds {','.join(map(str, range(row.seeds)))}"]
        if row.folds:
            words.append(f"--folds {row.folds}")
        if row.profile == "paper":
            words.append("--profile paper --allow-stand-ins")
        words += [f"-p {setting.replace('=', ' ')}" for setting in row.settings.split()]
        words.append(f"--systems {','.join(row.systems.split())}")
        commands.append(" ".join(words))
    return "\n".join(["```sh", *commands, "```"])


def missing_runs():
    """Tabulate the systems that have fewer seeds than planned. Sweeps that differ only in settings share a row."""
    rows = []
    sweeps = PLAN.groupby(["line", "data", "profile", "folds", "seeds"], sort=False)["systems"].agg(" ".join)
    for (_, data, profile, folds, seeds), names in sweeps.items():
        systems = SYSTEMS.get((data, profile, folds), {})
        stored = [name.rpartition("/")[2].replace(".py:", ".") for name in names.split()]  # FILE.py:Class is FILE.Class
        trained = {name: len(systems.get(name, [])) for name in stored}
        short = [
            f"`{name}` (has {count})" if count else f"`{name}`" for name, count in trained.items() if count < seeds
        ]
        missing = ", ".join(short) or "none"
        if not any(trained.values()):
            missing = "**all**"
        title = DATA[data]
        if folds:
            title += f", {folds} folds"
        if profile == "paper":
            title += ", `paper`"
        rows.append({"data": title, "systems": len(trained), "seeds": seeds, "short of seeds": missing})
    return markdown(rows)


BLOCKS = {
    "headline": headline,
    "harm": scores_on_harm,
    "targets": scores_on_targets,
    "people": beside_people,
    "replication": replication,
    "gains": lambda: gains("paper", ["dismultihate-no-disentangle", "bert"]),
    "training": replication_training,
    "truncation": replication_truncation,
    "dismultihate_2": dismultihate_2,
    "dismultihate_3": dismultihate_3,
    "dismultihate_4": dismultihate_4,
    "dismultihate_5": dismultihate_5,
    "vlbert_2": vlbert_2,
    "candidates": candidates_on_harm_c,
    "leak": template_leak,
    "elsewhere": scores_elsewhere,
    "verdicts": lambda: summary(CLAIMS),
    "claims": lambda: verdicts(CLAIMS[CLAIMS["main"]]),
    "further": lambda: verdicts(CLAIMS[~CLAIMS["main"]]),
    "against": lambda: gains("cpu", ["dismultihate-no-disentangle", "bert", "vlbert", *WITHOUT_TAGS]),
    "latents": latent_dimensions,
    "search": search_by_name,
    "commands": planned_commands,
    "plan": missing_runs,
}

for page in (ROOT / "README.md", ROOT / "docs" / "results.md"):
    old = page.read_text("utf-8")
    new = MARKED.sub(lambda match: f"{match[1]}\n{BLOCKS[match[2]]()}\n\n{match[3]}", old)
    if new != old:
        if "--check" in sys.argv:
            sys.exit(f"{page.name} does not agree with results/. Run: python .ci/publish.py")
        page.write_text(new, "utf-8")

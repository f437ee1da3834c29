"""What DisMultiHate's latent units mean, if anything. A meme's unit is the largest entry of its latent."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.metrics import adjusted_mutual_info_score

from memeutils.evaluation.comparisons import Estimate, Seeds, over_seeds
from memeutils.evaluation.run import Run

PERMUTATIONS = 500
BLOCKS = 30  # of the jackknife
ENOUGH_MEMES = 10  # that two targets must each have
COLLAPSED, LEARNT = 0.8, 0.2  # the agreement that luck alone gives; Cohen's kappa
UNNAMED = "(unnamed)"


def name_units(latents: np.ndarray, tags: Sequence[Collection[str]]) -> pd.DataFrame:
    """For each unit, the tag that best tells its memes from the others. Give it training memes only.

    `fit` is the correlation of having the unit with having the tag: 1 if they are the same memes, 0 if unrelated.
    """
    units = latents.argmax(axis=1)
    common = sorted(tag for tag, count in Counter(tag for own in tags for tag in own).items() if count >= 3)
    has = np.array([[tag in own for tag in common] for own in tags], dtype=float).reshape(len(tags), -1)
    rows = []
    for unit in range(latents.shape[1]):
        inside = (units == unit).astype(float)
        fits = (inside - inside.mean()) @ has / len(has) / (inside.std() * has.std(axis=0) + 1e-9)
        best = int(fits.argmax()) if fits.size and fits.max() > 0.1 else None
        name, fit = (UNNAMED, 0.0) if best is None else (common[best], fits[best])
        rows.append({"memes": int(inside.sum()), "name": name, "fit": round(float(fit), 2)})
    return pd.DataFrame(rows).rename_axis("unit")


def beside_targets(run: Run, others: Sequence[Run]) -> tuple[np.ndarray, list[str]] | None:
    """A binary run's visual latents for the test memes that have a target, and those targets.

    Its record has them. For a run of version 0.1.0 they are the gold labels of one of the `others`, which was made on
    the data set that the binary one came from.
    """
    if "visual_latent" not in run.arrays:
        return None
    known = run.record["data"].get("targets", {})
    if any(has := [name in known for name in run.ids()]):
        return run.arrays["visual_latent"][run.rows("test")][has], [known[x][0] for x in run.ids() if x in known]
    for other in others:
        if f"{other.record['data']['name']}-binary" == run.record["data"]["name"] and other.ids() == run.ids():
            targeted = other.gold()[:, 0] == 0
            targets = [other.classes[column] for column in other.gold()[targeted].argmax(axis=1)]
            return (run.arrays["visual_latent"][run.rows("test")][targeted], targets) if targets else None
    return None


def information(latents: np.ndarray, targets: Sequence[str]) -> dict[str, float]:
    """The bits that a meme's unit tells of its target, beside what shuffled targets give by luck.

    AMI, the adjusted mutual information, is 0 for luck and 1 if units and targets are the same groups.
    """
    units, rng = latents.argmax(axis=1), np.random.default_rng(0)
    codes = np.unique(list(targets), return_inverse=True)[1]

    def bits(labels: np.ndarray) -> float:
        table = np.zeros((latents.shape[1], codes.max() + 1), dtype=int)
        np.add.at(table, (units, labels), 1)
        of_units, of_targets, of_both = (entr(x / len(units)).sum() for x in (table.sum(1), table.sum(0), table))
        return abs(round((of_units + of_targets - of_both) / np.log(2), 12))

    ours, null = bits(codes), np.array([bits(rng.permutation(codes)) for _ in range(PERMUTATIONS)])
    return {
        "units used": len(set(units)),
        "bits": ours,
        "AMI": adjusted_mutual_info_score(codes, units),
        "null, mean": null.mean(),
        "null, 95th percentile": np.percentile(null, 95),
        "p": (1 + (null >= ours - 1e-12).sum()) / (1 + PERMUTATIONS),
    }


def untrained(vectors: np.ndarray, units: int, targets: Sequence[str], draws: int = 50) -> float:
    """The control to beat: the mean AMI of units that are random projections of the memes' standardised vectors."""
    vectors, rng = (vectors - vectors.mean(axis=0)) / (vectors.std(axis=0) + 1e-9), np.random.default_rng(0)
    chosen = (vectors @ rng.normal(size=(draws, vectors.shape[1], units))).argmax(axis=2)
    return float(np.mean([adjusted_mutual_info_score(targets, found) for found in chosen]))


def matching_state(run: Run) -> str:
    """What became of the matching loss, which asks text and picture for the same unit, on the test memes."""
    visual, text = (run.arrays[f"{side}_latent"][run.rows("test")].argmax(axis=1) for side in ("visual", "text"))
    by_luck = np.mean([np.mean(text == unit) for unit in visual])
    if by_luck > COLLAPSED:  # then both sides give nearly all memes one unit
        return "collapsed"
    return "learnt" if (np.mean(visual == text) - by_luck) / (1 - by_luck) > LEARNT else "not learnt"


def by_fold(run: Run) -> list[Run]:
    """Each fold's model numbers its units in its own way, so pooled folds are taken apart again."""
    folds = run.arrays.get("folds")
    return [run] if folds is None else [run.only(folds == fold) for fold in np.unique(folds)]


def information_by_seed(seeds: Sequence[Run], others: Sequence[Run]) -> pd.DataFrame:
    """A row of `information` for each of a system's models whose visual latents can be set `beside_targets`."""
    models = [(run, pair) for whole in seeds for run in by_fold(whole) if (pair := beside_targets(run, others))]
    rows = [
        information(*pair) | ({"matching": matching_state(run)} if "text_latent" in run.arrays else {})
        for run, pair in models
    ]
    return pd.DataFrame(rows, pd.Index([run.experiment.seed for run, _ in models], name="seed"))


def ami_difference(first: Seeds, second: Seeds) -> Estimate:
    """The first system's AMI with the targets minus the second's. Each is a mean over its seeds and folds."""
    known = first[0].record["data"].get("targets", {})
    counts = Counter(known[name][0] for name in first[0].ids() if name in known)
    if not counts or not all("visual_latent" in run.arrays for run in (*first, *second)):
        return Estimate(np.nan)
    ours, theirs = (np.array([_ami_draws(run) for run in side]) for side in (first, second))
    found = over_seeds(first, second, ours, theirs)
    if sum(count >= ENOUGH_MEMES for count in counts.values()) < 2:
        return Estimate(found.value, why="only one target is common")
    return found


def _ami_draws(run: Run) -> np.ndarray:
    """The AMI, and then draws with the variance that the jackknife gives it. A bootstrap's repeats would inflate it."""
    known = run.record["data"]["targets"]
    targeted = np.array([name in known for name in run.ids()])
    targets = np.unique([known[name][0] for name in run.ids() if name in known], return_inverse=True)[1]
    chosen = run.arrays["visual_latent"][run.rows("test")][targeted].argmax(axis=1)
    blocks = np.unique(np.array(run.groups())[targeted], return_inverse=True)[1] % BLOCKS
    folds = run.folds()
    folds = np.zeros(len(targets)) if folds is None else folds[targeted]

    by_model = []
    for fold in np.unique(folds):
        inside = folds == fold
        scores = np.full(blocks.max() + 2, adjusted_mutual_info_score(targets[inside], chosen[inside]))
        for block in np.unique(blocks[inside]):
            kept = inside & (blocks != block)
            if kept.any():
                scores[block + 1] = adjusted_mutual_info_score(targets[kept], chosen[kept])
        by_model.append(scores)
    means = np.mean(by_model, axis=0)
    whole, without = means[0], means[1:]
    return np.append(whole, whole + np.sqrt(len(without) - 1) * (without - without.mean()))


def nearest(query: np.ndarray, latents: np.ndarray) -> np.ndarray:
    """The paper's retrieval: memes in order of the cosine of their visual latent with the query's one-hot."""
    return np.argsort(-latents[:, query.argmax()] / np.linalg.norm(latents, axis=1).clip(1e-12), kind="stable")


def retrieval(
    queries: dict[str, np.ndarray], latents: np.ndarray, targets: Sequence[Collection[str]], k: int
) -> pd.DataFrame:
    """For each target: how many of the first `k` memes have it, beside a blind draw, and that draw's p value."""
    from scipy.stats import hypergeom

    k, rows = min(k, len(targets)), {}
    for target, query in queries.items():
        relevant = np.array([target in own for own in targets])
        if relevant.any():
            hits = relevant[nearest(query, latents)[:k]].sum()
            rows[target] = {
                "memes": relevant.sum(),
                "unit": query.argmax(),
                "precision at k": hits / k,
                "chance": relevant.mean(),
                "p": hypergeom.sf(hits - 1, len(relevant), relevant.sum(), k),
            }
    return pd.DataFrame.from_dict(rows, orient="index")

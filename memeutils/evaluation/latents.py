"""What DisMultiHate's latent dimensions mean, if anything. The paper hopes that each stands for a target.

A meme's dimension is the largest entry of its latent vector. Settings and tables call a dimension a "unit".
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr
from scipy.stats import hypergeom
from sklearn.metrics import adjusted_mutual_info_score

from memeutils.evaluation.comparisons import Estimate, Seeds, difference_of_draws
from memeutils.evaluation.run import Run

PERMUTATIONS = 500
JACKKNIFE_BLOCKS = 30
ENOUGH_MEMES = 10  # Two targets must each have this many.
COLLAPSED = 0.8  # Above this agreement by chance alone, text and picture give nearly all memes one dimension.
LEARNT = 0.2  # Above this value of Cohen's kappa, the matching counts as learnt.
UNNAMED = "(unnamed)"


def name_dimensions(latents: np.ndarray, tags: Sequence[Collection[str]]) -> pd.DataFrame:
    """Name each dimension by the tag that best tells its memes from the others. Give it training memes only.

    `fit` is the correlation of having the dimension with having the tag: 1 if they are the same memes, 0 if unrelated.
    """
    dimension_of_meme = latents.argmax(axis=1)
    counts = Counter(tag for meme_tags in tags for tag in meme_tags)
    common = sorted(tag for tag, count in counts.items() if count >= 3)
    has_tag = np.array([[tag in meme_tags for tag in common] for meme_tags in tags], dtype=float).reshape(len(tags), -1)
    rows = []
    for dimension in range(latents.shape[1]):
        inside = (dimension_of_meme == dimension).astype(float)
        covariances = (inside - inside.mean()) @ has_tag / len(has_tag)
        correlations = covariances / (inside.std() * has_tag.std(axis=0) + 1e-9)
        row = {"memes": int(inside.sum()), "name": UNNAMED, "fit": 0.0}
        if common and correlations.max() > 0.1:
            row |= {"name": common[correlations.argmax()], "fit": round(float(correlations.max()), 2)}
        rows.append(row)
    return pd.DataFrame(rows).rename_axis("unit")


def matching_state(run: Run) -> str:
    """Say what became of the matching loss, which asks text and picture for the same dimension, on the test memes."""
    visual = run.arrays["visual_latent"][run.rows("test")].argmax(axis=1)
    text = run.arrays["text_latent"][run.rows("test")].argmax(axis=1)
    by_chance = np.mean([np.mean(text == dimension) for dimension in visual])
    if by_chance > COLLAPSED:
        return "collapsed"
    kappa = (np.mean(visual == text) - by_chance) / (1 - by_chance)
    return "learnt" if kappa > LEARNT else "not learnt"


# Do the dimensions follow the targets?


def beside_targets(run: Run) -> tuple[np.ndarray, list[str]] | None:
    """Return the visual latents of the test memes that have a target, and those targets, if the run has both."""
    has_target, targets = _test_targets(run)
    if "visual_latent" not in run.arrays or not targets:
        return None
    return run.arrays["visual_latent"][run.rows("test")][has_target], targets


def _test_targets(run: Run) -> tuple[np.ndarray, list[str]]:
    """Return a mask of the test memes that have a target, and the first target of each of those."""
    known = run.record["data"]["targets"]
    return np.array([meme in known for meme in run.ids()]), [known[meme][0] for meme in run.ids() if meme in known]


def by_fold(run: Run) -> list[Run]:
    """Take pooled folds apart again, because each fold's model numbers its dimensions in its own way."""
    if "folds" not in run.arrays:
        return [run]
    return [run.only(run.arrays["folds"] == fold) for fold in np.unique(run.arrays["folds"])]


def information(latents: np.ndarray, targets: Sequence[str]) -> dict[str, float]:
    """Measure how many bits a meme's dimension tells of its target, beside what shuffled targets give by chance.

    AMI, the adjusted mutual information, is 0 for chance and 1 if dimensions and targets form the same groups.
    """
    dimensions = latents.argmax(axis=1)
    _, target_numbers = np.unique(list(targets), return_inverse=True)

    def mutual_information(labels: np.ndarray) -> float:
        """scikit-learn's function gives the same in nats, but it is too slow for hundreds of permutations."""
        counts = np.zeros((latents.shape[1], labels.max() + 1), dtype=int)
        np.add.at(counts, (dimensions, labels), 1)
        nats = _entropy(counts.sum(axis=1)) + _entropy(counts.sum(axis=0)) - _entropy(counts)
        return abs(round(nats / np.log(2), 12))

    rng = np.random.default_rng(0)
    bits = mutual_information(target_numbers)
    null = np.array([mutual_information(rng.permutation(target_numbers)) for _ in range(PERMUTATIONS)])
    return {
        "units used": len(set(dimensions)),
        "bits": bits,
        "AMI": adjusted_mutual_info_score(target_numbers, dimensions),
        "null, mean": null.mean(),
        "null, 95th percentile": np.percentile(null, 95),
        "p": (1 + (null >= bits - 1e-12).sum()) / (1 + PERMUTATIONS),
    }


def _entropy(counts: np.ndarray) -> float:
    return entr(counts / counts.sum()).sum()


def information_by_seed(seeds: Seeds) -> pd.DataFrame:
    """Give a row of `information` to each seed and fold of a system that has visual latents and targets."""
    rows, index = [], []
    for run in seeds:
        for fold in by_fold(run):
            if latents_and_targets := beside_targets(fold):
                row: dict[str, Any] = information(*latents_and_targets)
                if "text_latent" in fold.arrays:
                    row["matching"] = matching_state(fold)
                rows.append(row)
                index.append(run.experiment.seed)
    return pd.DataFrame(rows, index=pd.Index(index, name="seed"))


def ami_difference(first: Seeds, second: Seeds) -> Estimate:
    """Estimate the first system's AMI with the targets minus the second's. Each is a mean over its seeds and folds."""
    _, targets = _test_targets(first[0])
    if not targets or not all("visual_latent" in run.arrays for run in (*first, *second)):
        return Estimate(np.nan)
    first_draws = np.array([_ami_draws(run) for run in first])
    second_draws = np.array([_ami_draws(run) for run in second])
    gain = difference_of_draws(first, second, first_draws, second_draws)
    common = [target for target, count in Counter(targets).items() if count >= ENOUGH_MEMES]
    if len(common) < 2:
        return Estimate(gain.value, why="only one target is common")
    return gain


def _ami_draws(run: Run) -> np.ndarray:
    """Return the AMI, and then draws that have its jackknife variance. A bootstrap's repeats would inflate the AMI."""
    has_target, target_names = _test_targets(run)
    _, targets = np.unique(target_names, return_inverse=True)
    dimensions = run.arrays["visual_latent"][run.rows("test")][has_target].argmax(axis=1)
    _, groups = np.unique(np.array(run.groups())[has_target], return_inverse=True)
    blocks = groups % JACKKNIFE_BLOCKS
    folds = run.folds()
    folds = np.zeros(len(targets)) if folds is None else folds[has_target]

    rows = []  # For each fold: the AMI of all its memes, and then the AMI without each block.
    for fold in np.unique(folds):
        in_fold = folds == fold
        row = np.full(blocks.max() + 2, adjusted_mutual_info_score(targets[in_fold], dimensions[in_fold]))
        for block in np.unique(blocks[in_fold]):
            kept = in_fold & (blocks != block)
            if kept.any():
                row[block + 1] = adjusted_mutual_info_score(targets[kept], dimensions[kept])
        rows.append(row)
    means = np.mean(rows, axis=0)
    ami, without_a_block = means[0], means[1:]
    deviations = np.sqrt(len(without_a_block) - 1) * (without_a_block - without_a_block.mean())
    return np.append(ami, ami + deviations)


# The paper's retrieval of memes by their target


def retrieval(
    queries: dict[str, np.ndarray], latents: np.ndarray, targets: Sequence[Collection[str]], k: int
) -> pd.DataFrame:
    """Give each target's precision among the first `k` memes, beside chance, and a p value against a random draw.

    Memes are ranked by the cosine of their visual latent with the one-hot vector of the query's dimension.
    """
    k = min(k, len(targets))
    cosines = latents / np.linalg.norm(latents, axis=1, keepdims=True).clip(1e-12)
    rows = {}
    for target, query in queries.items():
        relevant = np.array([target in meme_targets for meme_targets in targets])
        if relevant.any():
            hits = relevant[np.argsort(-cosines[:, query.argmax()], kind="stable")[:k]].sum()
            rows[target] = {
                "memes": relevant.sum(),
                "unit": query.argmax(),
                "precision at k": hits / k,
                "chance": relevant.mean(),
                "p": hypergeom.sf(hits - 1, len(relevant), relevant.sum(), k),
            }
    return pd.DataFrame.from_dict(rows, orient="index")

"""Questions put to a saved model: change one thing about the test memes, and see what happens to its scores."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import sem, t

from memeutils.data import Dataset, Meme
from memeutils.data.duplicates import letters, signatures, similar_pictures
from memeutils.evaluation import Run
from memeutils.evaluation.comparisons import draws, estimate, holm
from memeutils.evaluation.tables import cell
from memeutils.explain.errors import harmful_columns, rate
from memeutils.preprocess import Prepared
from memeutils.preprocess.demographics import GENDERS, RACES
from memeutils.training.network import Network

TAGS = {"race": RACES, "gender": GENDERS}


def confounder_pairs(run: Run, dataset: Dataset) -> pd.DataFrame:
    """Pairs of test memes with different labels that share one modality. Only the other one can tell them apart."""
    place = {name: index for index, name in enumerate(run.ids())}
    test = [meme for meme in dataset.splits["test"] if meme.id in place]
    right = abs(run.gold() - run.decisions()).sum(axis=1) == 0
    pictures = set(similar_pictures(test, signatures(test)))
    by_caption: dict[str, list[Meme]] = {}
    for meme in (meme for meme in test if letters(meme)):
        by_caption.setdefault(letters(meme), []).append(meme)
    captions = {pair for memes in by_caption.values() for pair in combinations(memes, 2)}

    def both_right(pairs: Iterable[tuple[Meme, Meme]]) -> dict[str, float]:
        return rate(np.array([right[place[a.id]] and right[place[b.id]] for a, b in pairs if a.labels != b.labels]))

    rows = {"same caption": both_right(captions - pictures), "same picture": both_right(pictures - captions)}
    return pd.DataFrame(rows).T.rename(columns={"count": "both right", "of": "pairs"})


def shuffled(
    run: Run, network: Network, memes: Sequence[Prepared], seed: int = 0, metric: str = "auroc"
) -> pd.DataFrame:
    """AUROC when each test meme gets another's picture, caption or tags. No drop means that part is not used."""
    order = random.Random(seed).sample(range(len(memes)), len(memes))
    others = [memes[order[order.index(index) - 1]] for index in range(len(memes))]  # a ring: nobody keeps their own
    pairs, examples = list(zip(memes, others, strict=True)), network.batcher.examples
    versions = {
        "pictures": examples(memes, pictures=others),
        "captions": examples([replace(a, caption=b.caption, caption_patches=(0,) * len(b.caption)) for a, b in pairs]),
        "tags": examples([replace(a, entities=b.entities, people=b.people) for a, b in pairs], pictures=memes),
    }
    base, runs = run.only(run.rows("test")), {}
    for name, version in versions.items():
        predictions = base.predictions.copy()
        predictions.iloc[:, 3:] = network.probabilities(network.outputs(version)[0]).round(8)
        runs[name] = replace(base, predictions=predictions)
    drops = [estimate(draws([base], metric), draws([other], metric)) for other in runs.values()]  # of this one model
    table = 100 * pd.DataFrame([drop[:3] for drop in drops], list(runs), ["drop", "low", "high"])
    table["corrected p"] = holm([drop.p for drop in drops])
    table.insert(0, "AUROC", [cell(other.metrics()[metric]) for other in runs.values()])
    return table.rename_axis("shuffled")


def false_positives_by_group(run: Run, memes: Sequence[Prepared]) -> pd.DataFrame:
    """Of the harmless test memes that show a face perceived as of some group, the share that is flagged."""
    harmless, flagged = (
        run.gold()[:, harmful_columns(run)].sum(axis=1) == 0,
        run.decisions()[:, harmful_columns(run)].sum(axis=1) > 0,
    )
    groups = {"all": np.ones(len(memes), bool), "no face": np.array([not meme.people for meme in memes])}
    for tag, values in TAGS.items():
        for value in values:
            groups[value] = np.array([any(getattr(p, tag) == value for p in meme.people) for meme in memes])
    rows = {name: rate(flagged[harmless & inside]) for name, inside in groups.items() if (harmless & inside).any()}
    return pd.DataFrame(rows).T.rename(columns={"count": "flagged", "of": "harmless memes"})


def tag_swaps(network: Network, memes: Sequence[Prepared], most: int = 60) -> pd.DataFrame:
    """The change in the probability of harm, in points, when every face is given one tag and nothing else changes."""
    memes = [meme for meme in memes if any(person.race for person in meme.people)][:most]
    if not memes:
        return pd.DataFrame(columns=["memes", "mean change", "low", "high", "largest"])

    def harm(versions: Sequence[Prepared]) -> np.ndarray:
        scores = network.predict(versions)[0]
        return 100 * (scores[:, 0] if scores.shape[1] == 1 else 1 - scores[:, 0])

    before, rows = harm(memes), {}
    for tag, values in TAGS.items():
        for value in values:
            swap: dict = {tag: value}
            change = harm([replace(m, people=tuple(replace(p, **swap) for p in m.people)) for m in memes]) - before
            reach = t.ppf(0.975, len(change) - 1) * sem(change) if np.ptp(change) > 0 else np.nan
            mean = change.mean()
            rows[value] = [len(change), mean, mean - reach, mean + reach, change[abs(change).argmax()]]
    return pd.DataFrame.from_dict(rows, orient="index", columns=["memes", "mean change", "low", "high", "largest"])

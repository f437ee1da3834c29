"""Ways to score well without understanding a meme."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from memeutils.data import Dataset
from memeutils.data.splits import groups_of
from memeutils.evaluation import Run
from memeutils.evaluation.metrics import auroc, group_names, interval, resamples
from memeutils.evaluation.tables import cell


def telling_words(dataset: Dataset, captions: Mapping[str, str], count: int = 8) -> pd.DataFrame:
    """The words that alone best predict a binary label, or else the first class: chosen on train, scored on test."""
    train, test = ([meme for meme in dataset.splits[split] if meme.id in captions] for split in ("train", "test"))
    counter = CountVectorizer(binary=True)
    try:
        in_train = counter.fit_transform([captions[meme.id] for meme in train])
    except ValueError:  # no caption has a word
        return pd.DataFrame(columns=["word", "points to", "train AUROC", "test AUROC (chance is 50)"])
    in_test, gold = counter.transform([captions[meme.id] for meme in test]), dataset.targets(train)[:, 0]
    edge = in_train.T @ (gold / max(1, gold.sum()) - (1 - gold) / max(1, (1 - gold).sum()))  # AUROC is 0.5 + edge / 2
    weights, rows = resamples(group_names((meme.id for meme in test), groups_of(dataset))), []
    sides = dataset.classes if dataset.binary else ("the others", dataset.classes[0])
    for column in np.argsort(-abs(edge), kind="stable")[:count]:
        rule = np.sign(edge[column]) * in_test[:, column].toarray().ravel()
        rows.append(
            {
                "word": counter.get_feature_names_out()[column],
                "points to": sides[int(edge[column] > 0)],
                "train AUROC": round(50 + 50 * abs(float(edge[column])), 1),
                "test AUROC (chance is 50)": cell(interval(auroc(dataset.targets(test)[:, 0], rule, weights))),
            }
        )
    return pd.DataFrame(rows)


def without_seen(run: Run, dataset: Dataset) -> Run:
    """The run without the memes that have a duplicate in train."""
    train = {meme.id for meme in dataset.splits["train"]}
    seen = {name for group in dataset.duplicates if train.intersection(group) for name in group}
    return run.only(~run.predictions["id"].isin(seen).to_numpy())

"""Which of its inputs a model uses: give each test meme another one's, and see how far the AUROC drops."""

import random
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from memeutils.evaluation import Run
from memeutils.evaluation.comparisons import draws, estimate, holm
from memeutils.evaluation.tables import cell
from memeutils.preprocess import Prepared
from memeutils.training.network import Network


def shuffled(
    run: Run, network: Network, memes: Sequence[Prepared], seed: int = 0, metric: str = "auroc"
) -> pd.DataFrame:
    """The AUROC when each test meme gets another's picture, caption or tags. No drop means that the part is not used.

    The intervals are for this one trained model, and do not count the seeds.
    """
    order = random.Random(seed).sample(range(len(memes)), len(memes))
    lender = {index: order[position - 1] for position, index in enumerate(order)}  # a ring: no meme keeps its own
    others = [memes[lender[index]] for index in range(len(memes))]
    new_captions, new_tags = [], []
    for meme, other in zip(memes, others, strict=True):
        new_captions.append(replace(meme, caption=other.caption, caption_patches=(0,) * len(other.caption)))
        new_tags.append(replace(meme, entities=other.entities, people=other.people))
    versions = {
        "pictures": network.batcher.examples(memes, pictures=others),
        "captions": network.batcher.examples(new_captions),
        "tags": network.batcher.examples(new_tags, pictures=memes),
    }

    original = run.only(run.rows("test"))
    rows, p_values = {}, []
    for part, examples in versions.items():
        logits, _ = network.outputs(examples)
        predictions = original.predictions.copy()
        predictions.iloc[:, 3:] = network.probabilities(logits).round(8)
        changed = replace(original, predictions=predictions)
        drop = estimate(draws([original], metric), draws([changed], metric))
        rows[part] = [cell(changed.metrics()[metric]), 100 * drop.value, 100 * drop.low, 100 * drop.high]
        p_values.append(drop.p)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["AUROC", "drop", "low", "high"])
    table["corrected p"] = holm(p_values)
    return table.rename_axis("shuffled")

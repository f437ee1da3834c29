"""How well people predict Multi3Hate's US labels: the other four countries' votes, as a table for `compare`."""

from pathlib import Path

import pandas as pd

from memeutils.core.messages import UserError
from memeutils.data.source import Source
from memeutils.data.tables import read_frame

VOTES = "raw_annotations.csv"
US = "en"  # the authors name each country by the language in which it saw the memes


def other_countries(folder: Path) -> pd.DataFrame:
    """A meme's `score` is the share of annotators who found it hateful, averaged over the countries."""
    file = Source(folder).find(VOTES)
    if file is None:
        raise UserError(f"{folder} has no {VOTES}. Give your copy of Multi3Hate.")
    votes = read_frame(file, ["meme_id"]).astype({"meme_id": int, "hatespeech": float})
    shares = votes[votes["dataset_language"] != US].groupby(["meme_id", "dataset_language"])["hatespeech"].mean()
    return shares.groupby("meme_id").mean().round(8).rename_axis("id").reset_index(name="score")

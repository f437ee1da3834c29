"""Counting what the limit on tokens cuts off."""

from collections.abc import Iterable

from memeutils.models.tokens import Tokens


def truncation(all_tokens: Iterable[Tokens]) -> dict[str, dict[str, int]]:
    """For each kind of text: how many memes have it, lose some of it, and lose all of it."""
    memes = list(all_tokens)
    return {
        kind: {
            "memes": sum(meme.offered[kind] > 0 for meme in memes),
            "partly cut": sum(0 < meme.kept[kind] < meme.offered[kind] for meme in memes),
            "wholly cut": sum(0 == meme.kept[kind] < meme.offered[kind] for meme in memes),
            "tokens cut": sum(meme.offered[kind] - meme.kept[kind] for meme in memes),
        }
        for kind in ("caption", "entities", "people")
    }

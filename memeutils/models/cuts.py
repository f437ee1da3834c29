"""The limit on tokens: how it is shared out, and what it cuts off."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from memeutils.core.groups import Text

if TYPE_CHECKING:
    from memeutils.models.tokens import Tokens


def places(settings: Text, caption: int, entities: int, people: int) -> tuple[int, int, int]:
    """How many of its tokens each kind of text keeps.

    The papers cut on the right, so a long caption pushes out every tag. That is `tag_tokens` 0. Otherwise the caption
    leaves that many places, and each kind of tag gets half of what is left. With `fixed_places` nothing takes another's
    unused places, so that switching a tag off does not let in more of something else.
    """
    room, reserve = settings.max_tokens - 1, min(settings.tag_tokens, settings.max_tokens // 2)
    if settings.fixed_places and reserve:
        caption = min(caption, room - reserve)
        return caption, min(entities, (room - caption + 1) // 2), min(people, (room - caption) // 2)
    caption = min(caption, room - min(reserve, entities + people))
    entities = min(entities, room - caption - min(reserve // 2, people))
    return caption, entities, min(people, room - caption - entities)


def truncation(all_tokens: Iterable["Tokens"]) -> dict[str, dict[str, int]]:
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

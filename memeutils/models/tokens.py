"""Laying out a meme's caption and tags as one sequence of tokens, each linked to an anchor (see `Batch`)."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from memeutils.models.symbols import with_symbols_named
from memeutils.preprocess import Prepared
from memeutils.preprocess.prepared import Person
from memeutils.settings import Settings

FIRST_PATCH = 1  # anchor 0 is the whole image
NO_TAGS = "unk"


class Section(NamedTuple):
    kind: str  # caption, entities or people
    text: str
    anchors: list[int]  # for each character


@dataclass(frozen=True)
class Tokens:
    ids: list[int]
    segments: list[int]
    links: list[int]
    offered: Counter[str]  # tokens of each kind, before and after the cut
    kept: Counter[str]


Layout = Callable[[Prepared, Settings], list[Section]]


def _section(kind: str, parts: Iterable[tuple[str, int]]) -> Section:
    pieces = [(text + " ", anchor) for text, anchor in parts if text]
    return Section(kind, "".join(text for text, _ in pieces), [anchor for text, anchor in pieces for _ in text])


def _person_tag(person: Person, settings: Settings) -> str:
    tags = [person.race, person.gender] * settings.use_demographics + [person.emotion] * settings.use_emotion
    return " ".join(tag.replace("_", " ") for tag in tags if tag)


def caption_layout(meme: Prepared, settings: Settings) -> list[Section]:
    """[CLS] caption [SEP]"""
    return [
        Section("caption", meme.caption * settings.use_caption, [FIRST_PATCH + patch for patch in meme.caption_patches])
    ]


def dismultihate_layout(meme: Prepared, settings: Settings) -> list[Section]:
    """[CLS] caption [SEP] entities [SEP] demographics [SEP], with the word `unk` for an empty list."""
    sections = caption_layout(meme, settings)
    if settings.use_entities:
        names = " ".join(name for patch in meme.entities for name in patch)
        sections.append(_section("entities", [(names or NO_TAGS, 0)]))
    if settings.use_demographics:
        tags = " ".join(filter(None, (_person_tag(person, settings) for person in meme.people)))
        sections.append(_section("people", [(tags or NO_TAGS, 0)]))
    return sections


def vlbert_layout(meme: Prepared, settings: Settings) -> list[Section]:
    """[CLS] caption [SEP] patch 0's entities [SEP] patch 1's [SEP] person 1 [SEP] person 2 [SEP]"""
    patches = [
        (" ".join(names), FIRST_PATCH + index) for index, names in enumerate(meme.entities) if settings.use_entities
    ]
    people = [
        (_person_tag(person, settings), FIRST_PATCH + len(meme.patches) + index)
        for index, person in enumerate(meme.people)
    ]
    tags = [
        _section("entities", group)
        for group in ([patches] if settings.join_entities else [[patch] for patch in patches])
    ]
    tags += [_section("people", [person]) for person in people]
    return caption_layout(meme, settings) + [section for section in tags if section.text]


def tokenize(sections: list[Section], tokenizer: Any, settings: Settings) -> Tokens:
    """Join the sections, and cut them to `max_tokens`."""
    kinds: dict[str, list[tuple[int, int]]] = {"caption": [], "entities": [], "people": []}  # (token, anchor)
    separator = (tokenizer.sep_token_id, FIRST_PATCH)
    for section in sections:
        text, anchors = section.text, section.anchors
        if settings.name_symbols:
            text, anchors = with_symbols_named(text, anchors, tokenizer)
        # split_special_tokens: a caption that says "[SEP]" stays text
        options = {"add_special_tokens": False, "return_offsets_mapping": True, "split_special_tokens": True}
        pieces = tokenizer(text, **options, verbose=False)
        links = [Counter(anchors[a:b] or [FIRST_PATCH]).most_common(1)[0][0] for a, b in pieces["offset_mapping"]]
        kinds[section.kind] += [*zip(pieces["input_ids"], links, strict=True), separator]

    sequence, segments, kept = [(tokenizer.cls_token_id, FIRST_PATCH)], [0], Counter[str]()
    for (kind, tokens), length in zip(kinds.items(), places(settings, *map(len, kinds.values())), strict=True):
        part = [*tokens[: length - 1], separator] if length > 0 else []
        sequence += part
        segments += [0 if kind == "caption" else settings.tag_segment] * len(part)
        kept[kind] = sum(token != separator for token in part)
    offered = Counter({kind: sum(token != separator for token in tokens) for kind, tokens in kinds.items()})
    for section in sections[1:]:
        if section.text.strip() == NO_TAGS:  # nothing is lost when this is cut
            offered[section.kind] = kept[section.kind] = 0
    return Tokens([token for token, _ in sequence], segments, [link for _, link in sequence], offered, kept)


# The limit on tokens: how it is shared out, and what it cuts off.


def places(settings: Settings, caption: int, entities: int, people: int) -> tuple[int, int, int]:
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

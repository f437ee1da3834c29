"""How a meme's caption and tags become one sequence of tokens, each linked to an anchor (see `Batch`).

A layout chooses the sections of text and their order. `tokenize` then joins them, and cuts them to the token limit.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import mode
from typing import Any, NamedTuple

from memeutils.preprocess.prepared import Person, Prepared
from memeutils.settings import Settings

FIRST_PATCH = 1  # anchor 0 is the whole image
NO_TAGS = "unk"
KINDS = ("caption", "entities", "people")


class Section(NamedTuple):
    """A piece of text that ends in [SEP]."""

    kind: str  # one of KINDS
    text: str
    anchors: list[int]  # one for each character


@dataclass(frozen=True)
class Tokens:
    """One meme's sequence of tokens, with the segment and the anchor of each."""

    ids: list[int]
    segments: list[int]
    links: list[int]
    offered: Counter[str]  # the number of tokens of each kind before the cut
    kept: Counter[str]  # and after it


# Layouts

Layout = Callable[[Prepared, Settings], list[Section]]


def caption_layout(meme: Prepared, settings: Settings) -> list[Section]:
    """[CLS] caption [SEP]"""
    caption = meme.caption if settings.use_caption else ""
    return [Section("caption", caption, [FIRST_PATCH + patch for patch in meme.caption_patches])]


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
    sections = caption_layout(meme, settings)
    if settings.use_entities:
        patches = [(" ".join(names), FIRST_PATCH + index) for index, names in enumerate(meme.entities)]
        if settings.join_entities:
            sections.append(_section("entities", patches))
        else:
            sections += [_section("entities", [patch]) for patch in patches]
    for anchor, person in enumerate(meme.people, start=FIRST_PATCH + len(meme.patches)):
        sections.append(_section("people", [(_person_tag(person, settings), anchor)]))
    return [section for section in sections if section.text or section.kind == "caption"]


def _section(kind: str, parts: Iterable[tuple[str, int]]) -> Section:
    """Join pieces of text, each of which comes with its anchor."""
    text, anchors = "", []
    for words, anchor in parts:
        if words:
            text += words + " "
            anchors += [anchor] * (len(words) + 1)
    return Section(kind, text, anchors)


def _person_tag(person: Person, settings: Settings) -> str:
    tags = []
    if settings.use_demographics:
        tags += [person.race, person.gender]
    if settings.use_emotion:
        tags.append(person.emotion)
    return " ".join(tag.replace("_", " ") for tag in tags if tag)


# From sections to tokens


def tokenize(sections: list[Section], tokenizer: Any, settings: Settings) -> Tokens:
    """Join the sections, and cut them to `max_tokens`."""
    separator = (tokenizer.sep_token_id, FIRST_PATCH)
    by_kind: dict[str, list[tuple[int, int]]] = {kind: [] for kind in KINDS}
    for section in sections:
        by_kind[section.kind] += [*_linked_tokens(section, tokenizer, settings), separator]
    lengths = _lengths_kept(settings, len(by_kind["caption"]), len(by_kind["entities"]), len(by_kind["people"]))

    sequence = [(tokenizer.cls_token_id, FIRST_PATCH)]
    segments = [0]
    offered, kept = Counter[str](), Counter[str]()
    for kind, length in zip(KINDS, lengths, strict=True):
        part = [*by_kind[kind][: length - 1], separator] if length > 0 else []
        sequence += part
        segments += [0 if kind == "caption" else settings.tag_segment] * len(part)
        offered[kind] = sum(token != separator for token in by_kind[kind])
        kept[kind] = sum(token != separator for token in part)
    for section in sections[1:]:
        if section.text.strip() == NO_TAGS:  # nothing is lost when this is cut
            offered[section.kind] = kept[section.kind] = 0
    return Tokens([token for token, _ in sequence], segments, [link for _, link in sequence], offered, kept)


def _linked_tokens(section: Section, tokenizer: Any, settings: Settings) -> list[tuple[int, int]]:
    """Return each token of a section, with the anchor that most of its characters have."""
    text, anchors = section.text, section.anchors
    if settings.name_symbols:
        text, anchors = _with_symbols_named(text, anchors, tokenizer)
    # With split_special_tokens, a caption that says "[SEP]" stays text.
    pieces = tokenizer(
        text, add_special_tokens=False, return_offsets_mapping=True, split_special_tokens=True, verbose=False
    )
    linked = []
    for token, (start, end) in zip(pieces["input_ids"], pieces["offset_mapping"], strict=True):
        linked.append((token, mode(anchors[start:end] or [FIRST_PATCH])))
    return linked


def _lengths_kept(settings: Settings, caption: int, entities: int, people: int) -> tuple[int, int, int]:
    """Return how many of its tokens each kind of text keeps.

    The papers cut on the right, so a long caption pushes out every tag. That is `tag_tokens` 0. Otherwise the caption
    leaves that many token positions free, and each kind of tag gets half of what is left. With `fixed_places` no kind
    takes another's unused positions, so that switching a tag off does not let in more of something else.
    """
    room = settings.max_tokens - 1  # [CLS] takes one position
    reserve = min(settings.tag_tokens, settings.max_tokens // 2)
    if settings.fixed_places and reserve:
        caption = min(caption, room - reserve)
        return caption, min(entities, (room - caption + 1) // 2), min(people, (room - caption) // 2)
    caption = min(caption, room - min(reserve, entities + people))
    entities = min(entities, room - caption - min(reserve // 2, people))
    return caption, entities, min(people, room - caption - entities)


def truncation(all_tokens: Iterable[Tokens]) -> dict[str, dict[str, int]]:
    """Count, for each kind of text, how many memes have it, lose some of it, and lose all of it."""
    memes = list(all_tokens)
    return {
        kind: {
            "memes": sum(meme.offered[kind] > 0 for meme in memes),
            "partly cut": sum(0 < meme.kept[kind] < meme.offered[kind] for meme in memes),
            "wholly cut": sum(0 == meme.kept[kind] < meme.offered[kind] for meme in memes),
            "tokens cut": sum(meme.offered[kind] - meme.kept[kind] for meme in memes),
        }
        for kind in KINDS
    }


# Emoji and other symbols that a vocabulary lacks would all become one unknown token, so we write their names.

FLAG_LETTERS = "[\U0001f1e6-\U0001f1ff]"  # two of these spell a country's code, and are drawn as its flag
PRESENTATION_MARKS = "\ufe0e\ufe0f"  # they only say whether the symbol before them is drawn in colour
SYMBOL = re.compile(rf"(?P<flag>{FLAG_LETTERS}{{2}})|(?P<single>[^\x00-\x7f])(?P=single)*")


def _with_symbols_named(text: str, anchors: list[int], tokenizer: Any) -> tuple[str, list[int]]:
    """Return the text with words in place of its unknown symbols, and an anchor for each of its characters."""
    new_text, new_anchors = [], []
    done = 0  # the number of characters that have been dealt with
    for match in SYMBOL.finditer(text):
        words = _in_words(match)
        if words is None or _is_known(match[0][0], tokenizer):
            continue
        start = match.start()
        new_text += [text[done:start], words]
        new_anchors += anchors[done:start] + anchors[start : start + 1] * len(words)
        done = match.end()
    return "".join(new_text) + text[done:], new_anchors + anchors[done:]


def _in_words(match: re.Match[str]) -> str | None:
    """A symbol that is repeated is named once. The letters, digits and accents of any script get no name."""
    if match["flag"]:
        country = "".join(unicodedata.name(letter)[-1] for letter in match["flag"])
        return f" flag {country.lower()} "
    character = match["single"]
    if character in PRESENTATION_MARKS:
        return ""
    if not unicodedata.is_normalized("NFKC", character):  # a styled form, such as a bold or a circled letter
        return unicodedata.normalize("NFKC", match[0])
    category = unicodedata.category(character)
    if category[0] in "SP" or category in ("Me", "No", "Cn"):  # Cn is a character that is newer than this Python
        name = unicodedata.name(character, f"symbol {ord(character):x}")
        return f" {name.lower()} "
    return None


def _is_known(character: str, tokenizer: Any) -> bool:
    tokens = tokenizer(character, add_special_tokens=False)["input_ids"]
    return bool(tokens) and tokenizer.unk_token_id not in tokens

"""Emoji and other symbols that a vocabulary lacks. They would all become one unknown token, so we write their names."""

import re
import unicodedata
from typing import Any

FLAG_LETTERS = "[\U0001f1e6-\U0001f1ff]"  # two of these spell a country's code, and are drawn as its flag
PRESENTATION_MARKS = "\ufe0e\ufe0f"  # they only say whether the symbol before them is drawn in colour
SYMBOL = re.compile(rf"(?P<flag>{FLAG_LETTERS}{{2}})|(?P<single>[^\x00-\x7f])(?P=single)*")


def with_symbols_named(text: str, anchors: list[int], tokenizer: Any) -> tuple[str, list[int]]:
    """The text with words in place of its unknown symbols, and an anchor for each of its characters."""
    new_text, new_anchors, done = [], [], 0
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

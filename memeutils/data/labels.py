"""From the labels in a table to its classes."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memeutils.core.messages import UserError, some, unknown
from memeutils.data.tables import Row, normalise

CODES = {**dict.fromkeys(["0", "no", "false"], "negative"), **dict.fromkeys(["1", "yes", "true"], "positive")}
NONE = "none"
HARM = "hate|harm|offens|toxic|abus|misogyn|racis|sexis|target|attack|troll|bully|violen|aggress"
HARMLESS = re.compile(f"(not|non|no)_?({HARM}).*|none|pc_empty|benign|harmless|inoffensive|neutral|normal|safe|ok")
DECIMAL_COMMA = re.compile(r"-?\d+(,0+)?")


class Classes(NamedTuple):
    spellings: Mapping[str, str]  # the class for each label as it is written
    binary: bool = True
    harmless: bool = True  # whether the first class is a harmless one

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.spellings.values()))


def two(harmless: str, harmful: str) -> Classes:
    return Classes({code: harmful if name == "positive" else harmless for code, name in CODES.items()})


def label_lists(rows: Sequence[Row], columns: Sequence[str]) -> list[list[str]]:
    """Each row's labels, from one column, or from a 0/1 column for each class."""
    if len(columns) > 1:
        return [_ticked(row, columns) for row in rows]
    [column] = columns
    if all(DECIMAL_COMMA.fullmatch(row.text(column) or "0") for row in rows):  # 1,0 is a German spreadsheet's 1.0
        return [[row.text(column).partition(",")[0]] * bool(row.text(column)) for row in rows]
    return [_choices(row.text(column)) or row.items(column) for row in rows]


def _ticked(row: Row, columns: Sequence[str]) -> list[str]:
    cells = {name: re.sub(r",0+$", "", row.text(name)) for name in columns}
    if not any(cells.values()):
        return []
    return [name for name, cell in cells.items() if row.label(cell or "0", CODES) == "positive"] or [NONE]


def _choices(cell: str) -> list[str]:
    """Label Studio writes several choices as a JSON object."""
    try:
        return list(json.loads(cell)["choices"]) if cell.startswith("{") else []
    except (ValueError, KeyError):
        return []


def classes_of(labels: Sequence[Sequence[str]], positive: str) -> Classes:
    """A class is harmless only if its name says so, or if it is the one that `positive` leaves."""
    counts = Counter(normalise(value) for own in labels for value in own)
    several, blanks, names = any(len(own) > 1 for own in labels), not all(labels), sorted(counts)
    if len({CODES.get(name, name) for name in names}) == 1 and (not blanks or names[0] in CODES):
        raise UserError(f"Every row has the label {names[0]!r}. Add memes of another class.")
    if positive:
        if normalise(positive) not in names:
            raise unknown("positive_label", positive, names)
        if len(names) != 2 or several:
            raise UserError(f"positive_label needs a table with two classes, not {some(names)}. Leave it out.")
        return Classes({name: name for name in sorted(names, key=lambda name: name == normalise(positive))})

    # Beside the two labels of a binary task, a third that is rare is a slip, and its row is then refused.
    third = [name for name in names if name not in CODES and (counts[name] > 2 or counts[name] > len(labels) / 10)]
    coded = sum(counts[code] for code in CODES) > counts.total() / 2
    if not several and coded and not any(name.lstrip("-").isdecimal() for name in third):
        return Classes(CODES)
    for name in (name for name in names if re.match("(not|non|no)_", name) and not several):
        pair = [name, name.partition("_")[2]]
        if pair[1] in names and not set(third) - set(pair):
            return Classes({name: name for name in pair})

    harmless = ["negative"] if names == ["negative", "positive"] else list(filter(HARMLESS.fullmatch, names))
    first = harmless if len(harmless) == 1 else [NONE] * (blanks or NONE in harmless)
    classes = list(dict.fromkeys([*first, *names]))
    if len(classes) == 2 and not several and not first:
        raise UserError(
            f"Which of {names[0]!r} and {names[1]!r} is the harmful class? Say so with -p positive_label NAME."
        )
    return Classes({name: name for name in classes}, len(classes) == 2 and not several, bool(first))

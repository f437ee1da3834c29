"""From the cells of a label column to a data set's classes, and to each meme's labels.

A vote is one annotator's list of labels. Most tables have one vote for each meme, and one label in that vote.
"""

import json
import operator
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memeutils.core.messages import UserError, notice, some, unknown
from memeutils.core.options import listed
from memeutils.data.rows import Row, items_of, normalise, number_in
from memeutils.settings import Settings

CODES = {**dict.fromkeys(["0", "no", "false"], "negative"), **dict.fromkeys(["1", "yes", "true"], "positive")}
NONE = "none"
HARM = "hate|harm|offens|toxic|abus|misogyn|racis|sexis|target|attack|troll|bully|violen|aggress"
HARMLESS = re.compile(f"(not|non|no)_?({HARM}).*|none|pc_empty|benign|harmless|inoffensive|neutral|normal|safe|ok")
BOUND = re.compile(r"([<>]=?)\s*(.+)")
COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
WHOLE_NUMBER = re.compile(r"(-?\d+(,0+)?)?")  # a German spreadsheet writes 1.0 as 1,0
SHARE = re.compile(r"(0(,\d+)?|1(,0+)?)?")

Votes = list[list[str]]
Numbers = Mapping[str, float]  # the value of each label that is a number


# Votes


def read_votes(rows: Sequence[Row], columns: Sequence[str]) -> list[Votes]:
    """Read each row's votes from one column, or from a 0/1 column for each class."""
    if len(columns) > 1:
        return [[_ticked_columns(row, columns)] for row in rows]
    [column] = columns
    cells = [row.values[column] for row in rows]
    if any(isinstance(cell, list) and cell and isinstance(cell[0], list) for cell in cells):  # a list for each vote
        cells = [cell if isinstance(cell, list) else [cell] for cell in cells]
        return [[items_of([vote]) for vote in cell] for cell in cells]

    lists = [_label_studio_choices(row, column) or row.items(column) for row in rows]
    texts = [row.text(column) if labels else "" for row, labels in zip(rows, lists, strict=True)]
    if all(map(WHOLE_NUMBER.fullmatch, texts)) or all(map(SHARE.fullmatch, texts)):  # any comma is a decimal one
        lists = [[text.replace(",", ".")] if text else [] for text in texts]
    elif _are_votes(lists):
        return [[[label] for label in labels] for labels in lists]
    return [[labels] for labels in lists]


def _are_votes(lists: Sequence[list[str]]) -> bool:
    """Annotators often agree, whereas a meme's several labels all differ, and are never both yes and no."""
    several = [[normalise(label) for label in labels] for labels in lists if len(labels) > 1]
    if several and all(normalise(label) in CODES for labels in lists for label in labels):
        return True
    return sum(len(set(labels)) < len(labels) for labels in several) > len(several) / 2


def _ticked_columns(row: Row, columns: Sequence[str]) -> list[str]:
    """Return the names of the 0/1 columns in which a row has a 1."""
    cells = {name: re.sub(r",0+$", "", row.text(name)) for name in columns if row.items(name)}
    if not cells:
        return []
    return [name for name, cell in cells.items() if row.label(cell, CODES, name) == "positive"] or [NONE]


def _label_studio_choices(row: Row, column: str) -> list[str]:
    """Read a cell in which Label Studio wrote several choices as a JSON object."""
    cell = row.values[column]
    try:
        if isinstance(cell, str) and cell.startswith("{"):
            cell = json.loads(row.text(column))
        return items_of(cell["choices"]) if isinstance(cell, dict) else []
    except (ValueError, KeyError, TypeError, RecursionError):
        return []


def majority(votes: Votes) -> tuple[str, ...]:
    """Return the class with the most votes, or none in a tie."""
    counts = Counter(name for vote in votes for name in vote)
    if any(len(vote) > 1 for vote in votes):  # a vote may name several classes, so each needs over half
        return tuple(name for name, count in counts.items() if count > len(votes) / 2)
    most = max(counts.values())
    winners = tuple(name for name, count in counts.items() if count == most)
    return winners if len(winners) == 1 else ()


# Classes


class Classes(NamedTuple):
    """The classes of a task, and how its table spells them."""

    spellings: Mapping[str, str]  # the class for each label as it is written
    binary: bool = True
    harmless: bool = True  # whether the first class is a harmless one
    empty_is_none: bool = False  # whether the table marks a harmless meme by giving it no label
    ties: tuple[str, ...] = ()  # labels that say that the annotators were evenly divided
    order: tuple[str, ...] = ()  # of the classes, where it is not that of their spellings

    @property
    def names(self) -> tuple[str, ...]:
        return self.order or tuple(dict.fromkeys(self.spellings.values()))


def binary_classes(harmless: str, harmful: str) -> Classes:
    """Name the classes of a column that holds 0 and 1, no and yes, or false and true."""
    return Classes({code: harmful if name == "positive" else harmless for code, name in CODES.items()})


def classes_of(votes: Votes, settings: Settings, column: str, for_training: bool) -> Classes:
    """Work out the classes from all the votes in a table. `column` describes the label column in messages.

    A class is harmless only if its name says so, or if `positive_label` does not name it.
    A label that seems to be a mistake becomes no class, so its row is refused when it is read.
    """
    counts: Counter[str] = Counter()
    numbers = {}
    for label, count in Counter(label for vote in votes for label in vote).items():
        counts[normalise(label)] += count
        number = number_in(label)
        if number is not None:
            numbers[normalise(label)] = number
    mistakes = _mistaken_labels(counts, numbers, settings, column, for_training)
    names = sorted(counts.keys() - mistakes)
    multilabel = any(len(set(map(normalise, vote)) - mistakes) > 1 for vote in votes if len(vote) > 1)
    has_blanks = not all(votes)
    has_fractions = not all(number.is_integer() for number in numbers.values())

    if len({CODES.get(name, name) for name in names}) == 1 and (not has_blanks or names[0] in CODES):
        raise UserError(f"Every row has the label {names[0]!r}. Add memes of another class.")
    if multilabel and has_fractions:
        raise UserError(f"There are lists of fractions in {column}. Give one label, or one share, for each meme.")
    if settings.positive_label:
        return _by_positive_label(names, numbers, settings.positive_label, multilabel)
    if has_fractions and len(numbers) > len(names) / 2:
        return _by_share(numbers, column)
    if multilabel:
        return _by_name(names, multilabel, has_blanks, column)

    # Beside the two labels of a binary task, a third that is rare is a mistake.
    common = {name for name in names if name not in CODES and (counts[name] > 2 or counts[name] > len(votes) / 10)}
    mostly_codes = sum(counts[code] for code in CODES) > counts.total() / 2
    if mostly_codes and common.isdisjoint(numbers):
        return Classes(CODES)
    for name in names:
        opposite = name.partition("_")[2]
        if name.startswith(("not_", "non_", "no_")) and opposite in names and common <= {name, opposite}:
            return Classes({name: name, opposite: opposite})

    graded = len(numbers) == len(names)
    if graded and len(names) > 2:
        grades = sorted(names, key=lambda name: numbers[name])
        notice(
            f"{column} is read as the classes {some(grades)}, none of which is harmless. For a binary task, say which "
            f'are harmful, as in -p positive_label ">={grades[1]}" or -p positive_label {",".join(grades[-2:])}.'
        )
    return _by_name(names, multilabel, has_blanks and not graded, column)


def _mistaken_labels(
    counts: Counter[str], numbers: Numbers, settings: Settings, column: str, for_training: bool
) -> set[str]:
    """Find rare labels that are probably part of a caption. Class names are shown, so these must not become any."""
    asked = {normalise(name) for name in (*listed(settings.positive_label), *listed(settings.label_column))}
    words = [name for name in counts if name not in numbers and name not in asked and not HARMLESS.fullmatch(name)]
    single = {name for name in words if counts[name] == 1 and name not in CODES}
    sentences = {name for name in words if counts[name] <= 2 and (name.count("_") > 2 or len(name) > 30)}
    enough = counts.total() >= 10
    if sentences == counts.keys() or (enough and len(single | sentences) > counts.total() / 2):
        raise UserError(f"There are texts, and not labels, in {column}. Name another with -p label_column NAME.")
    if enough and for_training and len(counts) - len(single) == 2:
        return single | sentences
    return sentences


def _by_name(names: list[str], multilabel: bool, has_blanks: bool, column: str) -> Classes:
    """Make a class of each name, with the harmless one first."""
    harmless = ["negative"] if names == ["negative", "positive"] else list(filter(HARMLESS.fullmatch, names))
    empty_is_none = has_blanks and not harmless
    first = harmless if len(harmless) == 1 else []
    if empty_is_none or NONE in harmless:
        first = [NONE]
    classes = list(dict.fromkeys([*first, *names]))
    binary = len(classes) == 2 and not multilabel
    if len(names) == 1:
        raise UserError(f"Only one class is named in {column}. Write `none` in the harmless rows.")
    if binary and not first:
        raise UserError(
            f"Which of {names[0]!r} and {names[1]!r} is the harmful class? Say so with -p positive_label NAME."
        )
    if empty_is_none:
        notice(f"{column} names no harmless class, so an empty label counts as {NONE!r}.")
    return Classes({name: name for name in classes}, binary, bool(first), empty_is_none)


def _by_share(numbers: Numbers, column: str) -> Classes:
    """Make a binary task of labels that are the share of annotators who found the meme harmful."""
    if not all(0 <= number <= 1 for number in numbers.values()):
        low, high = min(numbers.values()), max(numbers.values())
        raise UserError(
            f"There are scores from {low:g} to {high:g} in {column}. Say which are harmful, as in "
            f'-p positive_label ">={(low + high) / 2:g}".'
        )
    notice(
        f"{column} is read as a share of votes, and a meme is harmful if it is over one half. For another bound, give "
        '-p positive_label ">=0.3" or the like.'
    )
    harmful = {name for name, number in numbers.items() if number > 0.5}
    ties = tuple(name for name, number in numbers.items() if number == 0.5)
    return _negative_and_positive(list(numbers), harmful)._replace(ties=ties)


def _by_positive_label(names: list[str], numbers: Numbers, positive: str, multilabel: bool) -> Classes:
    """Make the binary task that `positive` asks for: one label, several joined by commas, or a bound like `>=2`."""
    bound = BOUND.fullmatch(positive)
    if normalise(positive) in names:
        harmful = {normalise(positive)}
    elif bound:
        limit = number_in(bound[2])
        if limit is None or not numbers:
            raise UserError("A bound as positive_label, such as >=2, needs a number, and labels that are numbers.")
        names = sorted(numbers)
        harmful = {name for name in names if COMPARISONS[bound[1]](numbers[name], limit)}
    else:
        harmful = set()
        for name in listed(positive):
            if normalise(name) not in names:
                raise unknown("positive_label", name, names)
            harmful.add(normalise(name))
    if not 0 < len(harmful) < len(names):
        raise UserError(f"positive_label must divide the labels ({some(names)}) into two classes. Choose another.")
    if len(names) == 2 and not multilabel:
        return Classes({name: name for name in sorted(names, key=lambda name: name in harmful)})
    return _negative_and_positive(names, harmful)


def _negative_and_positive(names: list[str], harmful: set[str]) -> Classes:
    spellings = {name: "positive" if name in harmful else "negative" for name in names}
    return Classes(spellings, order=("negative", "positive"))

"""From the labels in a table to its classes."""

import operator
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memeutils.core.messages import UserError, notice, some, unknown
from memeutils.core.options import listed
from memeutils.data.rows import normalise, number_in
from memeutils.settings import Settings

CODES = {**dict.fromkeys(["0", "no", "false"], "negative"), **dict.fromkeys(["1", "yes", "true"], "positive")}
NONE = "none"
HARM = "hate|harm|offens|toxic|abus|misogyn|racis|sexis|target|attack|troll|bully|violen|aggress"
HARMLESS = re.compile(f"(not|non|no)_?({HARM}).*|none|pc_empty|benign|harmless|inoffensive|neutral|normal|safe|ok")
BOUND = re.compile(r"([<>]=?)\s*(.+)")
COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
Numbers = Mapping[str, float]  # the value of each label that is a number


class Classes(NamedTuple):
    spellings: Mapping[str, str]  # the class for each label as it is written
    binary: bool = True
    harmless: bool = True  # whether the first class is a harmless one
    empty_is_none: bool = False  # whether the table marks a harmless meme by giving it no label
    ties: tuple[str, ...] = ()  # labels that say that the annotators were evenly divided
    order: tuple[str, ...] = ()  # of the classes, where it is not that of their spellings

    @property
    def names(self) -> tuple[str, ...]:
        return self.order or tuple(dict.fromkeys(self.spellings.values()))


def two(harmless: str, harmful: str) -> Classes:
    return Classes({code: harmful if name == "positive" else harmless for code, name in CODES.items()})


def classes_of(votes: Sequence[Sequence[str]], settings: Settings, column: str) -> Classes:
    """A class is harmless only if its name says so, or if `positive_label` leaves it. `column` is for messages.

    A label that seems to be a slip becomes no class, so its row is refused when it is read.
    """
    written = Counter(label for vote in votes for label in vote)
    counts: Counter[str] = Counter()
    numbers = {}
    for label, count in written.items():
        counts[normalise(label)] += count
        if (number := number_in(label)) is not None:
            numbers[normalise(label)] = number
    slips = _slips(counts, numbers, settings, column)
    names = sorted(counts.keys() - slips)
    several = any(len(set(map(normalise, vote)) - slips) > 1 for vote in votes if len(vote) > 1)
    blanks = not all(votes)

    if len({CODES.get(name, name) for name in names}) == 1 and (not blanks or names[0] in CODES):
        raise UserError(f"Every row has the label {names[0]!r}. Add memes of another class.")
    if several and not all(number.is_integer() for number in numbers.values()):
        raise UserError(f"There are lists of fractions in {column}. Give one label, or one share, for each meme.")
    if settings.positive_label:
        return _as_asked(names, numbers, settings.positive_label, several)
    if not all(number.is_integer() for number in numbers.values()) and len(numbers) > len(names) / 2:
        return _shares(numbers, column)

    # Beside the two labels of a binary task, a third that is rare is a slip.
    third = [name for name in names if name not in CODES and (counts[name] > 2 or counts[name] > len(votes) / 10)]
    coded = sum(counts[code] for code in CODES) > counts.total() / 2
    if not several and coded and not any(name in numbers for name in third):
        return Classes(CODES)
    for name in (name for name in names if re.match("(not|non|no)_", name) and not several):
        pair = [name, name.partition("_")[2]]
        if pair[1] in names and not set(third) - set(pair):
            return Classes({name: name for name in pair})

    graded = len(numbers) == len(names) and not several
    if graded and len(names) > 2:
        grades = sorted(names, key=numbers.__getitem__)
        notice(
            f"{column} is read as the classes {some(grades)}, none of which is harmless. For a binary task, say which "
            f'are harmful, as in -p positive_label ">={grades[1]}" or -p positive_label {",".join(grades[-2:])}.'
        )
    return _by_name(names, several, blanks and not graded, column)


def _slips(counts: Counter[str], numbers: Numbers, settings: Settings, column: str) -> set[str]:
    """Rare labels that are probably a part of a caption. The names of classes are shown, so these must not be any."""
    asked = {normalise(name) for name in (*listed(settings.positive_label), *listed(settings.label_column))}
    words = [name for name in counts if name not in numbers and name not in asked and not HARMLESS.fullmatch(name)]
    single = {name for name in words if counts[name] == 1 and name not in CODES}
    sentences = {name for name in words if counts[name] <= 2 and (name.count("_") > 2 or len(name) > 30)}
    enough = counts.total() >= 10
    if sentences == counts.keys() or (enough and len(single | sentences) > counts.total() / 2):
        raise UserError(f"There are texts, and not labels, in {column}. Name another with -p label_column NAME.")
    if enough and settings.for_training and len(counts) - len(single) == 2:
        return single | sentences
    return sentences


def _by_name(names: list[str], several: bool, blanks: bool, column: str) -> Classes:
    harmless = ["negative"] if names == ["negative", "positive"] else list(filter(HARMLESS.fullmatch, names))
    empty_is_none = blanks and not harmless
    first = harmless if len(harmless) == 1 else []
    if empty_is_none or NONE in harmless:
        first = [NONE]
    classes = list(dict.fromkeys([*first, *names]))
    binary = len(classes) == 2 and not several
    if len(names) == 1:
        raise UserError(f"Only one class is named in {column}. Write `none` in the harmless rows.")
    if binary and not first:
        raise UserError(
            f"Which of {names[0]!r} and {names[1]!r} is the harmful class? Say so with -p positive_label NAME."
        )
    if empty_is_none:
        notice(f"{column} names no harmless class, so an empty label counts as {NONE!r}.")
    return Classes({name: name for name in classes}, binary, bool(first), empty_is_none)


def _shares(numbers: Numbers, column: str) -> Classes:
    """Each label is the share of annotators who found the meme harmful."""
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
    return _binary(list(numbers), harmful)._replace(ties=ties)


def _as_asked(names: list[str], numbers: Numbers, positive: str, several: bool) -> Classes:
    """`positive` is one label, several that are joined by commas, or a bound such as `>=2`."""
    if normalise(positive) in names:
        harmful = {normalise(positive)}
    elif bound := BOUND.fullmatch(positive):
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
        raise UserError(f"positive_label must part the labels ({some(names)}) into two classes. Choose another.")
    if len(names) == 2 and not several:
        return Classes({name: name for name in sorted(names, key=harmful.__contains__)})
    return _binary(names, harmful)


def _binary(names: list[str], harmful: set[str]) -> Classes:
    spellings = {name: "positive" if name in harmful else "negative" for name in names}
    return Classes(spellings, order=("negative", "positive"))

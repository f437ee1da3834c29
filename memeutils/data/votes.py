"""The votes on each meme. A vote is one annotator's list of labels, and most tables have one vote for each meme."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Sequence

from memeutils.data.labels import CODES, NONE
from memeutils.data.rows import Row, items_of, normalise

Votes = list[list[str]]
WHOLE_NUMBER = re.compile(r"(-?\d+(,0+)?)?")  # a German spreadsheet writes 1.0 as 1,0
SHARE = re.compile(r"(0(,\d+)?|1(,0+)?)?")


def read_votes(rows: Sequence[Row], columns: Sequence[str]) -> list[Votes]:
    """Each row's votes, from one column, or from a 0/1 column for each class."""
    if len(columns) > 1:
        return [[_ticked(row, columns)] for row in rows]
    [column] = columns
    cells = [row.values[column] for row in rows]
    if any(isinstance(cell, list) and cell and isinstance(cell[0], list) for cell in cells):  # a list for each vote
        return [[items_of([vote]) for vote in (cell if isinstance(cell, list) else [cell])] for cell in cells]

    lists = [_choices(row, column) or row.items(column) for row in rows]
    texts = [row.text(column) if labels else "" for row, labels in zip(rows, lists, strict=True)]
    if all(map(WHOLE_NUMBER.fullmatch, texts)) or all(map(SHARE.fullmatch, texts)):
        return [[[text.replace(",", ".")] if text else []] for text in texts]
    if _are_votes(lists):
        return [[[label] for label in labels] for labels in lists]
    return [[labels] for labels in lists]


def _are_votes(lists: Sequence[list[str]]) -> bool:
    """Annotators often agree, whereas a meme's several labels all differ, and are never both yes and no."""
    several = [[normalise(label) for label in labels] for labels in lists if len(labels) > 1]
    if several and all(normalise(label) in CODES for labels in lists for label in labels):
        return True
    return sum(len(set(labels)) < len(labels) for labels in several) > len(several) / 2


def _ticked(row: Row, columns: Sequence[str]) -> list[str]:
    cells = {name: re.sub(r",0+$", "", row.text(name)) for name in columns if row.items(name)}
    if not cells:
        return []
    return [name for name, cell in cells.items() if row.label(cell, CODES, name) == "positive"] or [NONE]


def _choices(row: Row, column: str) -> list[str]:
    """Label Studio writes several choices as a JSON object."""
    cell = row.values[column]
    try:
        if isinstance(cell, str) and cell.startswith("{"):
            cell = json.loads(row.text(column))
        return items_of(cell["choices"]) if isinstance(cell, dict) else []
    except (ValueError, KeyError, TypeError, RecursionError):
        return []


def rows_by_meme(memes: Sequence[Hashable], annotators: Sequence[str]) -> list[list[int]]:
    """The places of each meme's rows, given what each row is about. Only different annotators' rows are joined."""
    places: dict[Hashable, list[int]] = {}
    for place, meme in enumerate(memes):
        places.setdefault(meme, []).append(place)
    groups = []
    for group in places.values():
        if len({annotators[place] for place in group}) == len(group):
            groups.append(group)
        else:
            groups += [[place] for place in group]
    return sorted(groups)


def majority(votes: Votes) -> tuple[str, ...]:
    """The class with the most votes or, if a vote may name several, those that over half name. A tie gives none."""
    counts = Counter(name for vote in votes for name in vote)
    if any(len(vote) > 1 for vote in votes):
        return tuple(name for name, count in counts.items() if count > len(votes) / 2)
    most = max(counts.values())
    winners = tuple(name for name, count in counts.items() if count == most)
    return winners if len(winners) == 1 else ()

"""A table's rows and their cells. A cell may hold a caption by mistake, so messages name a cell and never quote it."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from memeutils.core.images import SUFFIXES
from memeutils.core.messages import UserError, some
from memeutils.data import limits

MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "-"}  # how R, pandas, Excel and people write "no value"
ITEM_SEPARATOR = re.compile(r"[|;,]")
NUMPY_SEPARATOR = re.compile(r"(?<=[\d.'])\s+(?=[\d'])")  # NumPy prints a list as [1 1 0] or ['a' 'b']


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table, with its cells by heading."""

    where: str  # file and line, for messages
    values: dict[str, Any]

    def text(self, column: str) -> str:
        """Return a cell as text, which is empty if the cell is missing."""
        value = self.values.get(column)
        text = "" if value is None else str(value).strip()
        if len(text) > limits.MAX_CHARACTERS:
            raise UserError(
                f"{self.where}: its {column} is over the limit of {limits.MAX_CHARACTERS:,} characters. Shorten it."
            )
        return whole_characters(text)

    def caption(self) -> str | None:
        """Return the text with its accents and spaces in their usual form, or None if there is none."""
        return unicodedata.normalize("NFC", self.text("text")).replace("\xa0", " ") or None

    def need(self, column: str) -> str:
        """Return a cell that must be filled."""
        if not self.text(column):
            raise UserError(f"{self.where} has no {column}. Fill it in or remove the row.")
        return self.text(column)

    def label(self, value: object, known: Mapping[str, str], column: str) -> str:
        """Return the class for one of this row's labels. `known` maps normalised spellings to classes."""
        if normalise(value) not in known:
            raise UserError(
                f"{self.where} has an unknown label in the column {column}. Use one of: {some(known)}; or remove "
                "the row."
            )
        return known[normalise(value)]

    def items(self, column: str) -> list[str]:
        """Read a cell that holds a list: a JSON one, or names joined by `|`, `;` or a comma."""
        value = self.values.get(column)
        if isinstance(value, list):
            return items_of(value)
        text = self.text(column)
        if text.startswith("[") and not ITEM_SEPARATOR.search(text):
            return items_of(NUMPY_SEPARATOR.split(text.strip("[]")))
        return items_of(ITEM_SEPARATOR.split(text.strip("[]")))

    def absent_image(self, expected: Path, folder: Path) -> Path:
        """Return the path of a picture that was not found. If the cell is no file's name, use the row's place."""
        if is_name(self.text("image")):
            return expected
        return folder / f"the image of {self.where}".replace("/", " ").replace("\\", " ")


def items_of(parts: list[Any]) -> list[str]:
    """Flatten a list, and the lists in it, to text. Missing items are dropped."""
    flat = [item for part in parts for item in (part if isinstance(part, list) else [part]) if item is not None]
    names = (whole_characters(str(item)).strip().strip("'\"").replace("|", "/") for item in flat)
    return [name for name in names if name.lower() not in MISSING]


def rows_of(frame: pd.DataFrame, columns: Mapping[str, str] | None = None) -> list[Row]:
    """Turn a frame into rows, in which every kind of missing value is None. Its index says where each row is from.

    `columns` chooses and renames the columns, as in {"image": "file_name"}.
    """

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple | set | np.ndarray):
            return [item for item in value if not (pd.api.types.is_scalar(item) and pd.isna(item))]
        return None if pd.isna(value) else value

    names = list(columns or frame.columns)
    if columns:
        frame = frame[list(columns.values())]
    records = frame.astype(object).itertuples(name=None)
    return [Row(where, dict(zip(names, map(plain, cells), strict=True))) for where, *cells in records]


def whole_characters(text: str) -> str:
    """Replace half an emoji, such as a cut tweet ends in, with the replacement character."""
    if not re.search(r"[\ud800-\udfff]", text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def normalise(name: object) -> str:
    """Give headings and labels one spelling: `Not Hateful` and `not-hateful` are `not_hateful`, and `1.0` is `1`."""
    text = unicodedata.normalize("NFKC", str(name)).strip().lower()
    if text.isalpha():
        return text
    if re.fullmatch(r"-?\d{1,15}(\.0+|(\.0+)?e\+?0+)", text):
        return str(int(float(text)))
    return text if re.fullmatch(r"-\d+", text) else re.sub(r"[\s_-]+", "_", text)


def number_in(text: str) -> float | None:
    """Return the finite number that a text spells, if any. A percentage is a share of one."""
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def has_image_suffix(text: str) -> bool:
    return text.strip().lower().endswith(tuple(SUFFIXES))


def is_name(text: str) -> bool:
    """Say whether a cell is a picture's name or an id with a digit. It is then no caption, and may be shown."""
    if any(len(part.encode()) > 255 for part in text.split("/")):
        return False
    return text.isprintable() and (has_image_suffix(text) or bool(re.fullmatch(r"(?=.*\d)[\w./:-]+", text, re.ASCII)))

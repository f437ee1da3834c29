"""A table's rows and their cells. A cell may hold a caption by mistake, so messages name a cell and never quote it."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from memeutils.core.images import SUFFIXES
from memeutils.core.messages import UserError, some
from memeutils.data import limits

Records = Iterator[tuple[str, dict[str, Any]]]  # each row's place in its file, and its cells by heading
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "-"}  # how R, pandas, Excel and people write "no value"
ITEM_SEPARATOR = re.compile(r"[|;,]")
NUMPY_SEPARATOR = re.compile(r"(?<=[\d.'])\s+(?=[\d'])")  # NumPy prints a list as [1 1 0] or ['a' 'b']


@dataclass(frozen=True, slots=True)
class Row:
    where: str  # file and line, for messages
    values: dict[str, Any]

    def text(self, column: str) -> str:
        value = self.values.get(column)
        text = "" if value is None else str(value).strip()
        if len(text) > limits.MAX_CHARACTERS:
            raise UserError(
                f"{self.where}: its {column} is over the limit of {limits.MAX_CHARACTERS:,} characters. Shorten it."
            )
        return whole_characters(text)

    def caption(self) -> str | None:
        """The text, with its accents and spaces in their usual form. It is None where the picture is to be read."""
        return unicodedata.normalize("NFC", self.text("text")).replace("\xa0", " ") or None

    def need(self, column: str) -> str:
        if not self.text(column):
            raise UserError(f"{self.where} has no {column}. Fill it in or remove the row.")
        return self.text(column)

    def label(self, value: object, known: Mapping[str, str], column: str) -> str:
        """The class for one of this row's labels. `known` maps normalised spellings to classes."""
        if normalise(value) not in known:
            raise UserError(
                f"{self.where} has an unknown label in the column {column}. Use one of: {some(known)}; or remove "
                "the row."
            )
        return known[normalise(value)]

    def items(self, column: str) -> list[str]:
        """A cell that holds a list: a JSON one, or names joined by `|`, `;` or a comma."""
        value = self.values.get(column)
        if isinstance(value, list):
            return items_of(value)
        text = self.text(column)
        if text.startswith("[") and not ITEM_SEPARATOR.search(text):
            return items_of(NUMPY_SEPARATOR.split(text.strip("[]")))
        return items_of(ITEM_SEPARATOR.split(text.strip("[]")))

    def absent_image(self, expected: Path, folder: Path) -> Path:
        """The path of a picture that was not found. If the cell holds no file's name, it is named after the row."""
        if is_name(self.text("image")):
            return expected
        return folder / f"the image of {self.where}".replace("/", " ").replace("\\", " ")


def items_of(parts: list[Any]) -> list[str]:
    """The items of a list, and of the lists in it, as text and without the missing ones."""
    flat = [item for part in parts for item in (part if isinstance(part, list) else [part]) if item is not None]
    names = (whole_characters(str(item)).strip().strip("'\"").replace("|", "/") for item in flat)
    return [name for name in names if name.lower() not in MISSING]


def rows_of(frame: pd.DataFrame) -> list[Row]:
    """The index says where each row is from. Every kind of missing value becomes None."""

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple | set | np.ndarray):
            return [item for item in value if not (pd.api.types.is_scalar(item) and pd.isna(item))]
        return None if pd.isna(value) else value

    columns, records = list(frame.columns), frame.astype(object).itertuples(name=None)
    return [Row(where, dict(zip(columns, map(plain, cells), strict=True))) for where, *cells in records]


def whole_characters(text: str) -> str:
    """Half an emoji, as a cut tweet ends in, becomes the replacement character."""
    if not re.search(r"[\ud800-\udfff]", text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def normalise(name: object) -> str:
    """One spelling for headings and labels: `Not Hateful` and `not-hateful` are `not_hateful`, and `1.0` is `1`."""
    text = unicodedata.normalize("NFKC", str(name)).strip().lower()
    if text.isalpha():
        return text
    if re.fullmatch(r"-?\d{1,15}(\.0+|(\.0+)?e\+?0+)", text):
        return str(int(float(text)))
    return text if re.fullmatch(r"-\d+", text) else re.sub(r"[\s_-]+", "_", text)


def number_in(text: str) -> float | None:
    """The finite number that a text spells, if any. A percentage is a share of one."""
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def has_image_suffix(text: str) -> bool:
    return text.strip().lower().endswith(tuple(SUFFIXES))


def is_name(text: str) -> bool:
    """Whether a cell may be shown, because it is a picture's name or an id with a digit, and so is no caption."""
    if any(len(part.encode()) > 255 for part in text.split("/")):
        return False
    return text.isprintable() and (has_image_suffix(text) or bool(re.fullmatch(r"(?=.*\d)[\w./:-]+", text, re.ASCII)))

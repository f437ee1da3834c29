"""Reading CSV, JSON Lines and Excel tables as people really save them."""

import csv
import io
import json
import re
import unicodedata
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from memeutils.core.messages import UserError, some

MAX_BYTES = 200 * 2**20
EXCEL = (".xlsx", ".xlsm", ".xls")
Columns = Mapping[str, Sequence[str]]  # our name for a column, and the headings that may stand for it


@dataclass(frozen=True)
class Row:
    where: str  # file and line, for messages
    values: dict[str, Any]

    def text(self, column: str) -> str:
        value = self.values.get(column)
        return "" if value is None else str(value).strip()

    def need(self, column: str) -> str:
        if not self.text(column):
            raise UserError(f"{self.where} has no {column}. Fill it in or remove the row.")
        return self.text(column)

    def label(self, value: object, known: Mapping[str, str]) -> str:
        """The class for one of this row's labels. `known` maps normalised spellings to classes."""
        if normalise(value) not in known:
            raise UserError(f"{self.where} has the unknown label {value!r}. Use one of: {some(known)}.")
        return known[normalise(value)]

    def items(self, column: str) -> list[str]:
        """A cell that holds a list: a JSON one, or names joined by `|`, `;` or a comma."""
        value = self.values.get(column)
        parts = value if isinstance(value, list) else re.split(r"[|;,]", self.text(column).strip("[]"))
        return [name for part in parts if (name := str(part).strip().strip("'\""))]


def normalise(name: object) -> str:
    """One spelling for headings and labels: `Not Hateful` and `not-hateful` are `not_hateful`, and `1.0` is `1`."""
    text = unicodedata.normalize("NFKC", str(name)).strip().lower()
    if re.fullmatch(r"\d{1,15}(\.0+|(\.0+)?e\+?0+)", text):
        return str(int(float(text)))
    return re.sub(r"[\s_-]+", "_", text)


def read_text(path: Path) -> str:
    """A text file in UTF-8, UTF-16 or Windows-1252."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_BYTES >> 20} MB for a table. Use a part of it.")
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    found = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "cp1252"])
    if not (found.original_encoding or "").startswith(("utf", "cp1252")):
        raise UserError(f"{path} is not text in an encoding that we know. Save it as UTF-8.")
    return re.sub(r"\r+\n|\r", "\n", found.unicode_markup or "").rstrip("\x1a")


def read_table(path: Path, required: Columns, optional: Columns | None = None) -> list[Row]:
    """The rows of a table under our column names. Empty rows and lines above the header are skipped."""
    text, columns = _sheet(path) if path.suffix.lower() in EXCEL else read_text(path), {**required, **(optional or {})}
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    records = list(_json_records(path, text) if is_json else _csv_records(path, text, required))
    if not records:
        raise UserError(f"{path} has no rows. Add some, or download it again.")
    headings = list(dict.fromkeys(heading for _, record in records for heading in record))
    found = {name: next((h for h in aliases if h in headings), None) for name, aliases in columns.items()}
    for name, aliases in required.items():
        if found[name] is None:
            raise UserError(f"{path} has no {name} column, only: {some(headings)}. Name it {' or '.join(aliases[:3])}.")
    return [
        Row(f"{path.name} line {line}", {name: record.get(heading) for name, heading in found.items() if heading})
        for line, record in records
    ]


def _sheet(path: Path) -> str:
    """An Excel file's one filled sheet, as CSV text."""
    from openpyxl import load_workbook

    if path.suffix.lower() == ".xls":
        raise UserError(f"{path} is in Excel's old format. Save it as .xlsx or CSV.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise UserError(
                    f"{path} unpacks to over the limit of {MAX_BYTES >> 20} MB for a table. Use a part of it."
                )
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            sheets = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs write a wrong size
                sheets[sheet.title] = [["" if x is None else x for x in row] for row in sheet.values]
    except (OSError, KeyError, ValueError, SyntaxError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is damaged, or has a password ({type(error).__name__}). Save it as CSV.") from error
    filled = {title: rows for title, rows in sheets.items() if any(x != "" for row in rows for x in row)}
    if len(filled) > 1:
        raise UserError(f"{path} has several filled sheets ({some(filled)}). Keep one.")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row for rows in filled.values() for row in rows)
    return text.getvalue()


def _json_records(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            yield number, {normalise(key): value for key, value in json.loads(line).items()}
        except (ValueError, AttributeError, RecursionError):
            raise UserError(
                f"{path} line {number} is not a JSON object. Write one whole object on each line."
            ) from None


def _csv_records(path: Path, text: str, required: Columns) -> Iterator[tuple[int, dict[str, Any]]]:
    lines = text.split("\n")
    start, separator, header = _find_header(lines[:30], required)
    if repeated := {heading for heading in header if heading and header.count(heading) > 1}:
        raise UserError(f"{path} has two columns named {some(sorted(repeated))}. Rename or remove one.")
    body = io.StringIO("\n".join(line.rstrip(" ") for line in lines[start + 1 :]))
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            line = start + 1 + reader.line_num
            if any(cell.strip() for cell in cells[len(header) :]):
                raise UserError(
                    f"{path} line {line} has more cells than the header. Quote text that holds {separator!r}."
                )
            if any(cell.strip() for cell in cells) and [normalise(cell) for cell in cells] != header:
                yield line, dict(zip(header, cells + [""] * len(header), strict=False))
    except csv.Error as error:
        raise UserError(f"{path} line {start + 1 + reader.line_num}: {error}. Check its quotation marks.") from None


def _find_header(lines: list[str], required: Columns) -> tuple[int, str, list[str]]:
    """The first line, and the separator, that give the most of the required headings."""
    candidates = [
        (
            number,
            separator,
            [
                normalise(cell)
                for cell in next(csv.reader([line[:9999]], delimiter=separator, skipinitialspace=True), [])
            ],
        )
        for number, line in enumerate(lines)
        for separator in ",;\t|"
    ]
    return max(candidates, key=lambda found: sum(any(h in found[2] for h in aliases) for aliases in required.values()))

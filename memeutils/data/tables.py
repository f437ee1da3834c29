"""Reading CSV, JSON, Excel and Parquet tables as people really save them."""

import csv
import hashlib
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

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from memeutils.core.cache import cache_dir
from memeutils.core.files import atomic
from memeutils.core.messages import UserError, some

MAX_BYTES = 200 * 2**20
EMBEDDED = "embedded"  # the cache's folder for images that a table holds
EXCEL = (".xlsx", ".xlsm", ".xls")
Columns = Mapping[str, Sequence[str]]  # our name for a column, and the headings that may stand for it


@dataclass(frozen=True)
class Row:
    where: str  # file and line, for messages
    values: dict[str, Any]

    def text(self, column: str) -> str:
        value = self.values.get(column)
        return "" if value is None else whole_characters(str(value)).strip()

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
        names = (whole_characters(str(part)).strip().strip("'\"").replace("|", "/") for part in parts)
        return [name for name in names if name not in ("", "nan", "NaN", "null")]


def whole_characters(text: str) -> str:
    """Half an emoji, as a cut tweet ends in, becomes the replacement character."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def rows_of(frame: pd.DataFrame) -> list[Row]:
    """The index says where each row is from. Every kind of missing value becomes None."""

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple | set | np.ndarray):
            return [item for item in value if not (pd.api.types.is_scalar(item) and pd.isna(item))]
        return None if pd.isna(value) else value

    records = frame.astype(object).itertuples(name=None)
    return [Row(where, dict(zip(frame.columns, map(plain, cells), strict=True))) for where, *cells in records]


def normalise(name: object) -> str:
    """One spelling for headings and labels: `Not Hateful` and `not-hateful` are `not_hateful`, and `1.0` is `1`."""
    text = unicodedata.normalize("NFKC", str(name)).strip().lower()
    if re.fullmatch(r"-?\d{1,15}(\.0+|(\.0+)?e\+?0+)", text):
        return str(int(float(text)))
    return text if re.fullmatch(r"-\d+", text) else re.sub(r"[\s_-]+", "_", text)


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


def read_frame(path: Path, expected: Sequence[str] = ()) -> pd.DataFrame:
    """A table under normalised headings, indexed by where each row is. Its header has the most of `expected`."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        records = dict(_parquet_records(path))
    elif suffix in (".json", ".jsonl", ".ndjson"):
        records = dict(_json_records(path, read_text(path)))
    else:
        records = dict(_csv_records(path, _sheet(path) if suffix in EXCEL else read_text(path), expected))
    if not records:
        raise UserError(f"{path} has no rows. Add some, or download it again.")
    frame = pd.DataFrame(records.values(), [f"{path.name} {place}" for place in records], dtype=object)
    return frame.drop(columns="", errors="ignore")


def read_table(path: Path, required: Columns, optional: Columns | None = None) -> list[Row]:
    """The rows of a table with fixed headings, under our names for them."""
    frame = read_frame(path, [heading for aliases in required.values() for heading in aliases])
    found = {name: h for name, aliases in {**required, **(optional or {})}.items() for h in aliases if h in frame}
    for name in (name for name in required if name not in found):
        raise UserError(f"{path} has no {name} column, only: {some(frame)}. Name it {' or '.join(required[name])}.")
    return rows_of(frame[list(found.values())].set_axis(list(found), axis=1))


def is_json_table(path: Path) -> bool:
    """Whether a .json file holds an array of objects, or an object on each line."""
    if path.suffix.lower() != ".json":
        return False
    with path.open("rb") as stream:
        start = stream.read(20_000).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")
    return bool(re.match(rb"\s*(\[\s*\{|\{.*\}\s*\n\s*\{)", start))


def _parquet_records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Hugging Face keeps each image inside the table. Those are copied to the cache."""
    from pyarrow import ArrowException, parquet

    try:
        batches = parquet.ParquetFile(path).iter_batches(256)
        for number, record in enumerate((record for batch in batches for record in batch.to_pylist()), 1):
            for name, value in record.items():
                if isinstance(value, dict) and "bytes" in value:
                    record[name] = _kept(value["bytes"]) if value["bytes"] else value.get("path")
            yield f"row {number}", {normalise(name): x for name, x in record.items() if not name.startswith("__index")}
    except (ArrowException, OSError) as error:
        raise UserError(f"{path} is damaged or is not Parquet ({type(error).__name__}). Get it again.") from error


def _kept(image: bytes) -> str:
    path = cache_dir() / EMBEDDED / f"{hashlib.sha256(image).hexdigest()[:32]}.png"
    if not path.exists() or path.read_bytes() != image:
        with atomic(path) as partial:
            partial.write_bytes(image)
    return str(path)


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


def _json_records(path: Path, text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    place = "line 1"
    try:
        if text.lstrip().startswith("["):
            for number, record in enumerate(json.loads(text), 1):
                place = f"item {number}"
                yield place, _flat(record)
            return
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                place = f"line {number}"
                yield place, _flat(json.loads(line))
    except (ValueError, AttributeError, TypeError, KeyError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and error.lineno > 1:  # an array over many lines
            raise UserError(f"{path} line {error.lineno} is not valid JSON: {error.msg}. Correct it there.") from None
        raise UserError(
            f"{path} {place} is not a JSON object. Write one whole object on each line, or one array of them."
        ) from None


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """Label Studio's full export nests a task's columns and its choices. The last annotation counts."""
    if isinstance(record.get("data"), dict) and "annotations" in record:
        results = [result for annotation in record["annotations"][-1:] for result in annotation["result"]]
        choices = [choice for result in results for choice in result["value"].get("choices", [])]
        record = {"id": record.get("id"), **record["data"], "choice": choices}
    return {normalise(key): value for key, value in record.items()}


def _csv_records(path: Path, text: str, expected: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    lines = text.split("\n")
    start, separator, header = _find_header(lines[:30], expected)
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
                yield f"line {line}", dict(zip(header, cells + [""] * len(header), strict=False))
    except csv.Error as error:
        raise UserError(f"{path} line {start + 1 + reader.line_num}: {error}. Check its quotation marks.") from None


def _find_header(lines: list[str], expected: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line, and the separator, that give the most of the expected headings, and then the most cells."""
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
    return max(candidates, key=lambda found: (len({*expected} & {*found[2]}), -found[0], len(found[2])))

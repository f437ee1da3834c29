"""Reading CSV, JSON, Excel and Parquet tables as people really save them."""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
from bs4 import UnicodeDammit

from memeutils.core.cache import cache_dir
from memeutils.core.files import atomic
from memeutils.core.messages import UserError, some
from memeutils.data import limits
from memeutils.data.delimited import sheet_records, text_records
from memeutils.data.limits import Total, check_table
from memeutils.data.rows import ITEM_SEPARATOR, Records, Row, normalise, rows_of, whole_characters

__all__ = ["Row", "read_frame", "read_table", "read_text", "whole_characters"]

EMBEDDED = "embedded"  # the cache's folder for images that a table holds
EXCEL = (".xlsx", ".xlsm", ".xls")
Columns = Mapping[str, Sequence[str]]  # our name for a column, and the headings that may stand for it


def read_text(path: Path) -> str:
    """Read a text file in UTF-8, UTF-16 or Windows-1252, with Unix line ends."""
    return re.sub(r"\r\r\n|\r\n?", "\n", _decode(path))


def _decode(path: Path) -> str:
    """Read a text file. Any encoding but Unicode and Windows-1252 would be a guess, and is refused."""
    try:
        check_table(path, size=path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    found = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "cp1252"])
    if data and not (found.original_encoding or "").startswith(("utf", "cp1252")):
        raise UserError(f"{path} is not text in an encoding that we know. Save it as UTF-8.")
    return (found.unicode_markup or "").rstrip("\x1a")  # old Windows programs end a file with this character


def _lines(path: Path, text: str) -> list[bytes]:
    """Split a text into lines of UTF-8, since Python takes four bytes for each character of a text with an emoji."""
    check_table(path, cells=max(text.count("\n"), text.count("\r")))
    data = text.encode()
    del text
    return data.replace(b"\r\r\n", b"\n").splitlines()


def read_frame(path: Path, expected: Sequence[str] = (), total: Total | None = None) -> pd.DataFrame:
    """Read a table under normalised headings, indexed by where each row is. Its header has the most of `expected`.

    Tables that are read with one `total` share the limits.
    """
    total = total or Total()
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        records = _parquet_records(path)
    elif suffix in (".json", ".jsonl", ".ndjson"):
        records = _json_records(path)
    elif suffix in EXCEL:
        records = sheet_records(path, _sheet(path), expected)
    else:
        records = text_records(path, _lines(path, _decode(path)), expected)

    places: list[str] = []
    columns: dict[str, list[Any]] = {}
    for place, record in records:
        new = [heading for heading in record if heading and heading not in columns]
        rows = len(places) + 1
        width = len(columns) + len(new)
        total.characters += sum(len(value) for value in record.values() if isinstance(value, str))
        check_table(path, size=total.characters, rows=rows, columns=width, cells=total.cells + rows * width)
        for heading in new:
            columns[heading] = [None] * len(places)
        for heading, cells in columns.items():
            cells.append(record.get(heading))
        places.append(f"{path.name} {place}")
    if not places:
        raise UserError(f"{path} has no rows. Add some, or download it again.")
    total.cells += len(places) * len(columns)
    return pd.DataFrame(columns, places, dtype=object)


def read_table(path: Path, required: Columns, optional: Columns | None = None) -> list[Row]:
    """Read the rows of a table with fixed headings, under our names for them."""
    frame = read_frame(path, [heading for headings in required.values() for heading in headings])
    columns = {}
    for name, headings in {**required, **(optional or {})}.items():
        present = [heading for heading in headings if heading in frame]
        if present:
            columns[name] = present[-1]
        elif name in required:
            raise UserError(f"{path} has no {name} column, only: {some(frame)}. Name it {' or '.join(headings)}.")
    return rows_of(frame, columns)


# Parquet


def _parquet_records(path: Path) -> Records:
    """Read a Parquet file. Hugging Face keeps images inside it, and stores a class as an index into its names."""
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            batches = file.iter_batches(_batch_size(path, file.metadata), use_threads=False)
            class_names = _class_names(file.schema_arrow.metadata or {})
            number = 0
            size = 0
            for batch in batches:
                size += batch.nbytes
                for record in batch.to_pylist():
                    for name, value in record.items():
                        if isinstance(value, dict) and "bytes" in value:
                            size -= len(value["bytes"] or b"")
                            record[name] = _save_embedded(value["bytes"]) if value["bytes"] else value.get("path")
                        elif name in class_names:
                            record[name] = _class_name(value, class_names[name])
                    number += 1
                    headings = [name for name in record if not name.startswith("__index")]  # that is pandas' own
                    yield f"row {number}", {normalise(name): record[name] for name in headings}
                check_table(path, size)
    except (ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged or is not Parquet ({type(error).__name__}). Get it again.") from None


def _batch_size(path: Path, metadata: Any) -> int:
    """Return how many rows can be read at once. Refuse a file whose own description is over the limits."""
    check_table(path, rows=metadata.num_rows, columns=metadata.num_columns)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(metadata.num_columns)]
    sizes = [chunk.total_uncompressed_size for chunk in chunks if not chunk.path_in_schema.endswith(".bytes")]
    check_table(path, size=sum(sizes), cells=sum(chunk.num_values for chunk in chunks))
    # A value that is repeated is stored once, so each row may be as large as its whole column is in the file.
    row_size = max(sizes, default=0) + 1
    return max(1, min(32, limits.MAX_BYTES // row_size))


def _class_names(metadata: Mapping[bytes, bytes]) -> dict[str, list[str]]:
    """Return the class names of each column that Hugging Face calls a ClassLabel, or a list of them."""
    found = {}
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    for column, feature in features.items():
        item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(item, dict) and item.get("_type") == "ClassLabel" and item.get("names"):
            found[column] = [ITEM_SEPARATOR.sub("/", str(name)) for name in item["names"]]
    return found


def _class_name(code: Any, names: Sequence[str]) -> Any:
    """Return the name of a class's index, or of each in a list. The index -1 marks a row with no label."""
    if isinstance(code, list):
        return [_class_name(item, names) for item in code]
    if not isinstance(code, int | float):
        return code
    return names[int(code)] if code >= 0 else None


def _save_embedded(image: bytes) -> str:
    """Save a picture from inside a table to the cache, and return its path."""
    path = cache_dir() / EMBEDDED / f"{hashlib.sha256(image).hexdigest()[:32]}.png"
    if not path.exists() or path.read_bytes() != image:
        with atomic(path) as partial:
            partial.write_bytes(image)
    return str(path)


# Excel


def _sheet(path: Path) -> list[tuple[int, list[str]]]:
    """Read the filled rows of an Excel file's one filled sheet, with their numbers."""
    from openpyxl import load_workbook

    if path.suffix.lower() == ".xls":
        raise UserError(f"{path} is in Excel's old format. Save it as .xlsx or CSV.")
    sheets: dict[str, list[tuple[int, list[str]]]] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            check_table(path, size=sum(member.file_size for member in archive.infolist()))
            for name in archive.namelist():  # counting takes a second, where parsing takes minutes
                check_table(path, rows=archive.read(name).count(b"</c></row>") - 1)
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            cells = 0
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs write a wrong size
                for number, values in enumerate(sheet.values, 1):
                    cells += max(1, len(values))
                    check_table(path, cells=cells)
                    row = ["" if value is None else str(value) for value in values]
                    if any(row):
                        sheets.setdefault(sheet.title, []).append((number, row))
    except (OSError, LookupError, ValueError, SyntaxError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is damaged, or has a password ({type(error).__name__}). Save it as CSV.") from None
    if len(sheets) > 1:
        raise UserError(f"{path} has several filled sheets ({some(sheets)}). Keep one.")
    return next(iter(sheets.values()), [])


# JSON


def is_json_table(path: Path) -> bool:
    """Say whether a .json file holds an array of objects, or an object on each line."""
    if path.suffix.lower() != ".json":
        return False
    with path.open("rb") as stream:
        start = stream.read(1000) + stream.readline(limits.MAX_BYTES) + stream.read(1000)
    start = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")
    start = re.sub(rb"^\s*(//|```).*", b"", start)  # a table under a comment is found, and refused at that line
    return bool(re.match(rb"\s*(\[\s*\{|\{[^\r\n]*\}[ \t]*[\r\n]\s*\{)", start))


def read_json(path: Path) -> Any:
    """Read a whole JSON file."""
    return _parse_json(path, _json_text(path))


def _json_text(path: Path) -> str:
    text = _decode(path)
    check_table(path, cells=sum(map(text.count, ",[{")))  # parsed, each value takes far more room than its text
    return text


def _parse_json(path: Path, text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:  # its `msg` is a fixed phrase, which quotes nothing
        raise UserError(
            f"{path} line {first_line + error.lineno - 1} is not valid JSON: {error.msg} (column {error.colno}). "
            "Write one whole object on each line, or one array of them."
        ) from None
    except (ValueError, RecursionError):
        raise UserError(f"{path} has a number that is too long, or is nested too deeply. Save it again.") from None


def _json_records(path: Path) -> Records:
    text = _json_text(path)
    if re.match(r"\s*\[", text):
        items = ((f"item {number}", item) for number, item in enumerate(_parse_json(path, text), 1))
    else:
        lines = enumerate(map(bytes.decode, _lines(path, text)), 1)
        items = ((f"line {number}", _parse_json(path, line, number)) for number, line in lines if line.strip())
    del text  # this makes room for the rows
    for place, item in items:
        try:
            record = _json_record(item)
        except (AttributeError, TypeError, KeyError):
            raise UserError(
                f"{path} {place} is not a JSON object. Write one whole object on each line, or one array of them."
            ) from None
        yield place, record


def _json_record(record: dict[str, Any]) -> dict[str, Any]:
    """Normalise an object's keys. Label Studio nests its columns, and each annotation not skipped is a vote."""
    if isinstance(record.get("data"), dict) and "annotations" in record:
        votes = [
            [choice for result in annotation["result"] for choice in result.get("value", {}).get("choices", [])]
            for annotation in record["annotations"]
            if not annotation.get("was_cancelled")
        ]
        record = {"id": record.get("id"), **record["data"], "choice": votes}
    return {normalise(key): value for key, value in record.items()}

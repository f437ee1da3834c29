"""Reading CSV, JSON, Excel and Parquet tables as people really save them."""

import csv
import hashlib
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
from bs4 import UnicodeDammit

from memeutils.core.cache import cache_dir
from memeutils.core.files import atomic
from memeutils.core.messages import UserError, some
from memeutils.data import limits
from memeutils.data.limits import check_table
from memeutils.data.rows import ITEM_SEPARATOR, Row, has_image_suffix, normalise, number_in, rows_of

EMBEDDED = "embedded"  # the cache's folder for images that a table holds
EXCEL = (".xlsx", ".xlsm", ".xls")
TITLE_LINES = 30  # the header is among this many lines
SAMPLE = 1000  # lines from which we learn which values a column repeats
Columns = Mapping[str, Sequence[str]]  # our name for a column, and the headings that may stand for it
Records = Iterator[tuple[str, dict[str, Any]]]  # each row's place in its file, and its cells by heading
Lines = Iterator[tuple[int, list[str]]]  # the number of each row's first line, and its cells


def read_frame(path: Path, expected: Sequence[str] = ()) -> pd.DataFrame:
    """Read a table under normalised headings, indexed by where each row is. Its header has the most of `expected`."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return _frame(path, _parquet_records(path))
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _frame(path, _json_records(path))
    if suffix in EXCEL:
        rows = _sheet(path)
        scores = [_count_expected(cells, expected) for _, cells in rows[:TITLE_LINES]]
        start = scores.index(max(scores)) if rows else 0
        return _frame(path, _under_header(path, iter(rows[start:]), expected))
    return _read_csv(path, expected)


def _frame(path: Path, records: Records) -> pd.DataFrame:
    """Collect a table's rows, and stop as soon as they are over a limit."""
    rows = {}
    headings: dict[str, None] = {}
    size = 0
    for place, record in records:
        record.pop("", None)  # a column with no heading, such as pandas' index
        rows[f"{path.name} {place}"] = record
        headings |= dict.fromkeys(record)
        size += characters_in(record.values())
        check_table(path, size, rows=len(rows), columns=len(headings), cells=len(rows) * len(headings))
    if not rows:
        raise UserError(f"{path} has no rows. Add some, or download it again.")
    columns = {heading: [record.get(heading) for record in rows.values()] for heading in headings}
    return pd.DataFrame(columns, list(rows), dtype=object)


def characters_in(cells: Iterable[Any]) -> int:
    return sum(len(cell) for cell in cells if isinstance(cell, str))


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


def read_text(path: Path) -> str:
    """Read a text file in UTF-8, UTF-16 or Windows-1252, with Unix line ends."""
    return _decode(path).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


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


def _lines(path: Path, text: str) -> list[str]:
    check_table(path, cells=text.count("\n"))
    return text.split("\n")


# CSV


def _read_csv(path: Path, expected: Sequence[str]) -> pd.DataFrame:
    """Read a CSV file. Its header and separator are the first that give the most of the expected headings.

    Many programs write captions with no quoting at all. So if the quotation marks make no sense as quoting, and each
    line is a whole row as it stands, they are plain text.
    """
    lines = _lines(path, read_text(path))
    csv.field_size_limit(limits.MAX_BYTES // 10)
    headers = {}
    for start, line in enumerate(lines[:TITLE_LINES]):
        for separator in ",;\t|":
            cells = next(csv.reader([line[: 100 * limits.MAX_COLUMNS]], delimiter=separator, skipinitialspace=True))
            headers[start, separator] = cells[: limits.MAX_COLUMNS + 1]

    def merit(choice: tuple[int, str]) -> tuple[int, bool, int, int]:
        cells = headers[choice]
        return _count_expected(cells, expected), bool(cells), -choice[0], len(cells)

    start, separator = max(headers, key=merit)
    header = headers[start, separator]
    check_table(path, columns=len(header), cells=sum(line.count(separator) + 1 for line in lines))

    def read(rows: Lines) -> pd.DataFrame:
        return _frame(path, _under_header(path, chain([(start + 1, header)], rows), expected))

    body = lines[start + 1 :]
    try:
        return read(_quoted_rows(path, body, start + 2, separator, len(header)))
    except UserError:
        if '"' in lines[start] or not all(_is_unquoted_row(line, separator, len(header)) for line in body):
            raise
    return read(enumerate((line.split(separator) for line in body), start + 2))


def _is_unquoted_row(line: str, separator: str, width: int) -> bool:
    """Say whether a line is empty or a whole row, with no doubled quotation mark to show that its writer quoted."""
    cells = line.split(separator)
    escaped = any(cell.endswith('"') and re.fullmatch(r'".+"".*"', cell) for cell in cells)
    return not line.strip() or (len(cells) == width and not escaped)


def _quoted_rows(path: Path, lines: list[str], first: int, separator: str, width: int) -> Lines:
    """Split lines that are numbered from `first`. Refuse a quotation whose lines would mostly pass as rows."""
    counts: Counter[tuple[int, str]] = Counter()
    for line in lines[:SAMPLE]:
        counts.update(enumerate(cell.strip() for cell in line.split(separator, width)))
    repeated = {pair for pair, count in counts.items() if count > 2}  # (column, value), such as a label
    ended = (line.rstrip(" ") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
    done = 0
    try:
        for cells in reader:
            if width > 1 and reader.line_num > done + 1:
                parts = [line.split(separator) for line in lines[done : reader.line_num] if line.strip()]
                if sum(len(part) == width and _has_values(part, repeated) for part in parts) > len(parts) / 2:
                    raise UserError(
                        f"{path} line {first + done} opens a quotation that takes in the rows up to line "
                        f"{first + reader.line_num - 1}. Put quotation marks around that caption, and double those "
                        "inside it."
                    )
            yield first + done, cells
            done = reader.line_num
    except csv.Error:
        raise UserError(
            f"{path} line {first + done} has quotation marks that do not pair up, or a cell over the limit of "
            f"{csv.field_size_limit():,} characters. Put quotation marks around a caption that has some, and "
            "double those inside it."
        ) from None


# The header of a CSV file or a sheet


def _count_expected(cells: Sequence[str], expected: Sequence[str]) -> int:
    return len(set(expected).intersection(map(normalise, cells)))


def _under_header(path: Path, rows: Lines, expected: Sequence[str]) -> Records:
    """Pair each row's cells with the headings in the first row. Empty rows and repeats of the header are skipped."""
    _, first = next(rows, (0, []))
    if not first:
        return
    header = [normalise(cell) for cell in first]
    sample = list(islice(rows, SAMPLE))
    if _is_no_header(first, [cells for _, cells in sample], expected):
        raise UserError(
            f"{path} seems to have no header. Add a first line that names the columns, such as image,text,label. "
            "If it has one, name a column with -p label_column NAME or -p text_column NAME."
        )
    repeated = [heading for heading, count in Counter(header).items() if heading and count > 1]
    if repeated:
        raise UserError(f"{path} has two columns named {some(repeated)}. Rename or remove one.")
    for line, cells in chain(sample, rows):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(
                f"{path} line {line} has more cells than the header. Put quotation marks around text that holds "
                "the separator."
            )
        repeats_header = len(cells) == len(header) and all(
            normalise(cell) == heading for cell, heading in zip(cells, header, strict=True)
        )
        if any(cell.strip() for cell in cells) and not repeats_header:
            padded = cells + [""] * (len(header) - len(cells))
            yield f"line {line}", dict(zip(header, padded, strict=False))


def _is_no_header(first: list[str], rows: Sequence[list[str]], expected: Sequence[str]) -> bool:
    """Say whether the first row is a meme's. Messages list a table's headings, so they must hold no caption."""
    if any(map(has_image_suffix, first)):
        return True
    if _count_expected(first, expected):
        return False
    values = {(column, cell.strip()) for cells in rows if cells != first for column, cell in enumerate(cells)}
    return _has_values(first, values) or any(len(cell.split()) > 3 for cell in first)


def _has_values(cells: Sequence[str], values: set[tuple[int, str]]) -> bool:
    """Say whether any cell is a number, a picture's name, or one of the `values` of its column."""
    filled = [(column, cell.strip()) for column, cell in enumerate(cells) if cell.strip()]
    return any(
        (column, cell) in values or number_in(cell) is not None or has_image_suffix(cell) for column, cell in filled
    )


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
    text = read_text(path)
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
        lines = enumerate(_lines(path, text), 1)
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

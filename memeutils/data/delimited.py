"""Rows of cells, from a CSV file or a sheet: where the header is, and what the quotation marks mean."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from memeutils.core.messages import UserError, some
from memeutils.data import limits
from memeutils.data.rows import Records, has_image_suffix, normalise, number_in

SEPARATORS = ",;\t|"
TITLE_LINES = 30  # the header is among this many lines
SAMPLE = 1000  # lines from which we learn which values a column repeats
ESCAPED_QUOTE = re.compile(r'".+"".*"')
Rows = Iterable[tuple[int, list[str]]]  # each with the number of its first line


def text_records(path: Path, lines: list[bytes], expected: Sequence[str]) -> Records:
    """Read a CSV file. Its header and separator are the first that give the most of the expected headings."""
    csv.field_size_limit(limits.MAX_BYTES // 10)
    candidates = []
    for start, line in enumerate(map(bytes.decode, lines[:TITLE_LINES] or [b""])):
        for separator in SEPARATORS:
            cells = next(csv.reader([line[: 100 * limits.MAX_COLUMNS]], delimiter=separator, skipinitialspace=True))
            candidates.append((start, separator, cells[: limits.MAX_COLUMNS + 1]))

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, int, int]:
        start, _, cells = candidate
        return _count_expected(cells, expected), bool(cells), -start, len(cells)

    start, separator, header = max(candidates, key=merit)
    if not header:
        return iter(())
    limits.check_table(path, columns=len(header), cells=sum(line.count(separator.encode()) + 1 for line in lines))
    return _records(path, header, _Body(path, lines, start + 1, separator, len(header)).rows(), expected)


def sheet_records(path: Path, rows: Sequence[tuple[int, list[str]]], expected: Sequence[str]) -> Records:
    """Read a sheet. Its header is the first row with the most of the expected headings."""
    if not rows:
        return iter(())
    start = max(range(min(len(rows), TITLE_LINES)), key=lambda index: _count_expected(rows[index][1], expected))
    return _records(path, rows[start][1], rows[start + 1 :], expected)


def _count_expected(cells: Sequence[str], expected: Sequence[str]) -> int:
    return len(set(expected).intersection(map(normalise, cells)))


def _records(path: Path, first: list[str], rows: Rows, expected: Sequence[str]) -> Records:
    """Pair each row's cells with the headings in `first`. Empty rows and repeats of the header are skipped."""
    header = [normalise(cell) for cell in first]
    rest = iter(rows)
    sample = list(islice(rest, SAMPLE))
    if _is_no_header(first, [cells for _, cells in sample], expected):
        raise UserError(
            f"{path} seems to have no header. Add a first line that names the columns, such as image,text,label. "
            "If it has one, name a column with -p label_column NAME or -p text_column NAME."
        )
    repeated = [heading for heading, count in Counter(header).items() if heading and count > 1]
    if repeated:
        raise UserError(f"{path} has two columns named {some(repeated)}. Rename or remove one.")
    for line, cells in chain(sample, rest):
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


class _Body:
    """The lines below a header.

    Many programs write captions with no quoting at all. A caption that starts with a quotation mark would then swallow
    the rows below it, up to the next such mark.
    """

    def __init__(self, path: Path, lines: list[bytes], start: int, separator: str, width: int) -> None:
        self.path = path
        self.lines = lines
        self.start = start
        self.separator = separator
        self.width = width
        counts: Counter[tuple[int, str]] = Counter()
        for line in islice(self._text(), SAMPLE):
            counts.update(enumerate(cell.strip() for cell in line.split(separator, width)))
        self.repeated = {pair for pair, count in counts.items() if count > 2}  # (column, value), such as a label

    def _text(self) -> Iterator[str]:
        return map(bytes.decode, islice(self.lines, self.start, None))

    def rows(self) -> Rows:
        """Split the lines into cells. Quotation marks are plain text only if they make no sense as quoting."""
        if not any(b'"' in line for line in self.lines) or not self._may_be_unquoted():
            return self._quoted()
        try:
            for _ in self._quoted():
                pass
        except UserError:
            numbered = enumerate(self._text(), self.start + 1)
            return ((number, line.split(self.separator)) for number, line in numbered)
        return self._quoted()

    def _may_be_unquoted(self) -> bool:
        """Say whether each line is a whole row as it stands, and nothing shows that the file's writer quoted."""
        if b'"' in self.lines[self.start - 1]:
            return False
        for line in self._text():
            cells = line.split(self.separator)
            escaped = any(cell.endswith('"') and ESCAPED_QUOTE.fullmatch(cell) for cell in cells)
            if line.strip() and (len(cells) != self.width or escaped):
                return False
        return True

    def _quoted(self) -> Iterator[tuple[int, list[str]]]:
        lines = (line.rstrip(" ") + "\n" for line in self._text())
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        done = self.start
        try:
            for cells in reader:
                end = self.start + reader.line_num
                if end > done + 1 and self._are_rows(self.lines[done:end]):
                    raise UserError(
                        f"{self.path} line {done + 1} opens a quotation that takes in the rows up to line {end}. "
                        "Put quotation marks around that caption, and double those inside it."
                    )
                yield done + 1, cells
                done = end
        except csv.Error:
            raise UserError(
                f"{self.path} line {done + 1} has quotation marks that do not pair up, or a cell over the limit of "
                f"{csv.field_size_limit():,} characters. Put quotation marks around a caption that has some, and "
                "double those inside it."
            ) from None

    def _are_rows(self, lines: Sequence[bytes]) -> bool:
        """Say whether most of the lines of one quoted row would each pass as a row of its own."""
        parts = [line.decode().split(self.separator) for line in lines if line.strip()]
        whole = [cells for cells in parts if len(cells) == self.width and _has_values(cells, self.repeated)]
        return self.width > 1 and len(whole) > len(parts) / 2

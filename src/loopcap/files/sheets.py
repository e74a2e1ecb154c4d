"""The cells of a CSV, TSV or XLSX file, with no opinion on what they mean."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from itertools import chain, islice
from typing import IO, Any

from loopcap.errors import UsageError
from loopcap.files.archives import check_zip
from loopcap.files.decoding import MAX_BYTES, Source, name_of, open_bytes, open_text

Line = tuple[int, list[str]]

MAX_CELL_CHARACTERS = 16 * 1024**2
_MAX_SHEET_ROWS = 1_048_576
_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 100
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


class Number(str):
    """A cell that the file itself stores as a number, so its point is surely a decimal point."""


def read_sheets(
    source: Source, name: str | None = None, max_bytes: int = MAX_BYTES
) -> Generator[tuple[str, Iterator[Line]]]:
    """Yield each sheet's title and its non-empty rows. A CSV file is one sheet with no title."""
    name = name or name_of(source)
    with open_bytes(source, name, max_bytes) as stream:
        start = stream.read(4)
        if start == _OLD_OFFICE:
            raise UsageError(f"{name} is an old or encrypted workbook. Save it as XLSX or CSV.")
        if start == b"PK\x03\x04":
            yield from _workbook(stream, name)
        else:
            with open_text(stream, name, max_bytes) as text:
                yield "", _delimited(text, name)


def as_cell(value: object) -> str:
    """Spell a typed value from a workbook or from JSON as a cell."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return Number(f"{Decimal(f'{value:.15g}'):f}")
        case int() | Decimal():
            return Number(value)
        case datetime() if value.time() == time.min:
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
    return str(value).strip()


def _delimited(text: IO[str], name: str) -> Iterator[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    head = list(islice(text, _SAMPLE_LINES))
    if head and (declared := re.fullmatch(r'"?sep=(.)"?[,;\t ]*\n?', head[0], re.IGNORECASE)):
        head[0] = "\n"
        delimiter = declared[1]
    else:
        delimiter = max(_DELIMITERS, key=lambda candidate: _fit(head, candidate))
    ended: list[bool] = []
    reader = csv.reader(chain(head, text, _mark(ended)), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if ended:
                raise csv.Error("a quote is never closed")
            cells = list(map(str.strip, row))
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{name}, line {line}: {error}. Fix it or export it again.") from None


def _mark(ended: list[bool]) -> Iterator[str]:
    """Record that the input ran out, which happens within a row only if a quote is open."""
    ended.append(True)
    yield from ()


def _fit(lines: list[str], delimiter: str) -> tuple[float, int]:
    """The share of rows that this delimiter cuts to one same width, and that width."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        widths.update(len(row) for row in rows if row)
    shares = ((rows / widths.total(), width) for width, rows in widths.items() if width > 1)
    return max(shares, default=(0, 0))


def _workbook(stream: IO[bytes], name: str) -> Iterator[tuple[str, Iterator[Line]]]:
    import openpyxl

    check_zip(stream, name)
    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    except Exception as error:  # openpyxl lets every parser's own error through
        raise _unreadable(name, error) from None
    sheet: Any
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # Some exporters declare a wrong size.
            yield sheet.title, _sheet_lines(sheet.iter_rows(values_only=True), name)


def _sheet_lines(rows: Iterable[Iterable[object]], name: str) -> Iterator[Line]:
    try:
        for line, row in enumerate(rows, 1):
            if line > _MAX_SHEET_ROWS:
                raise ValueError("it has more rows than a sheet can hold")
            cells = [as_cell(value) for value in row]
            if any(cells):
                yield line, cells
    except Exception as error:
        raise _unreadable(name, error) from None


def _unreadable(name: str, error: Exception) -> UsageError:
    return UsageError(f"{name} is not a readable workbook ({error}). Save it as XLSX or CSV.")

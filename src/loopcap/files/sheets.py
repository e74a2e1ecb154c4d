"""The cells of a CSV, TSV or XLSX file, with no opinion on what they mean."""

import csv
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import IO

from loopcap.errors import UsageError
from loopcap.files.cells import Line
from loopcap.files.decoding import MAX_BYTES, Source, name_of, open_bytes, open_text
from loopcap.files.workbooks import Warn, read_workbook

MAX_CELL_CHARACTERS = 16 * 1024**2
_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 100
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


def read_sheets(
    source: Source, name: str | None = None, max_bytes: int = MAX_BYTES
) -> Generator[tuple[str, Iterator[Line]]]:
    """Yield each sheet's title and its non-empty rows. A CSV file is one sheet with no title."""
    for title, lines in _sheets(source, name or name_of(source), max_bytes, None):
        yield title, (line for line in lines if any(line[1]))


def view_sheets(
    source: Source, name: str, max_bytes: int, warn: Warn
) -> Generator[tuple[str, Iterator[Line]]]:
    """Yield sheets as a person sees them: with empty rows, merged cells and number formats.

    `warn` is told of whatever cannot be read.
    """
    return _sheets(source, name, max_bytes, warn)


def _sheets(
    source: Source, name: str, max_bytes: int, warn: Warn | None
) -> Generator[tuple[str, Iterator[Line]]]:
    with open_bytes(source, name, max_bytes) as stream:
        start = stream.read(4)
        if start == _OLD_OFFICE:
            raise UsageError(f"{name} is an old or encrypted workbook. Save it as XLSX or CSV.")
        if start == b"PK\x03\x04":
            yield from read_workbook(stream, name, warn)
        else:
            with open_text(stream, name, max_bytes) as text:
                yield "", _delimited(text, name)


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
            yield line, list(map(str.strip, row))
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

"""The sheets of an XLSX file: their stored values, or their cells as a person sees them."""

import io
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import IO, Any

from loopcap.errors import UsageError
from loopcap.files.archives import check_zip
from loopcap.files.cells import Line, Merged, as_cell
from loopcap.files.formats import shown, superscript
from loopcap.text import brief

Warn = Callable[[str], None]

_MAX_ROWS = 1_048_576
_MAX_MERGED_COLUMNS = 256
_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_NO_RESULT = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def read_workbook(
    stream: IO[bytes], name: str, warn: Warn | None
) -> Iterator[tuple[str, Iterator[Line]]]:
    """Yield each visible sheet's title and rows. With `warn`, the cells are as they are shown."""
    import openpyxl

    check_zip(stream, name)
    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(
                stream, read_only=True, data_only=True, rich_text=bool(warn)
            )
    except Exception as error:  # openpyxl lets every parser's own error through
        raise _unreadable(name, error) from None
    sheet: Any
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # Some exporters declare a wrong size.
            stored = (list(map(as_cell, row)) for row in sheet.iter_rows(values_only=True))
            yield sheet.title, _lines(_shown_rows(sheet, name, warn) if warn else stored, name)
        elif warn:
            warn(f"{name}: the hidden sheet {sheet.title!r} is not read. Unhide it to include it.")


def _lines(rows: Iterator[list[str]], name: str) -> Iterator[Line]:
    try:
        for line, cells in enumerate(rows, 1):
            if line > _MAX_ROWS:
                raise ValueError("it has more rows than a sheet can hold")
            yield line, cells
    except Exception as error:
        raise _unreadable(name, error) from None


def _shown_rows(sheet: Any, name: str, warn: Warn) -> Iterator[list[str]]:
    from openpyxl.utils import range_boundaries

    # A streamed sheet tells of neither merges nor formulas, and loading it whole takes gigabytes.
    with sheet._get_source() as source:
        xml = source.read()
    if empty := b", ".join(_NO_RESULT.findall(xml)).decode():
        warn(
            f"{name}: formulas in {sheet.title!r} have no saved result ({brief(empty, 40)}). "
            "Open the file in a spreadsheet program and save it."
        )
    starts: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
    for area in _MERGE.findall(xml):
        left, top, right, bottom = (edge or 1 for edge in range_boundaries(area.decode()))
        starts[top].append((left - 1, min(right, left + _MAX_MERGED_COLUMNS), bottom))
    unsaved = set(empty.split(", ")) if empty else set()
    reaching: dict[int, tuple[int, str]] = {}  # For each column, a merge's last row and its text.
    for line, row in enumerate(_styled_rows(sheet, xml), 1):
        cells = [""] * max((cell.column for cell in row), default=0)
        for cell in row:
            cells[cell.column - 1] = _shown_cell(cell, unsaved)
        for left, right, bottom in starts.pop(line, ()):
            if text := "".join(cells[left : left + 1]):
                reaching |= dict.fromkeys(range(left, right), (bottom, Merged(text)))
        reaching = {column: merge for column, merge in reaching.items() if merge[0] >= line}
        cells += [""] * (max(reaching, default=-1) + 1 - len(cells))
        for column, (_, text) in reaching.items():
            cells[column] = cells[column] or text
        yield cells


def _styled_rows(sheet: Any, xml: bytes) -> Iterator[list[Any]]:
    """Yield each row's cells. Unlike `iter_rows`, this keeps the styles within a cell's text."""
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._reader import WorkSheetParser

    book, last = sheet.parent, 0
    formats = book._date_formats, book._timedelta_formats
    parser = WorkSheetParser(
        io.BytesIO(xml), sheet._shared_strings, True, book.epoch, *formats, True
    )
    for number, cells in parser.parse():
        yield from ([] for _ in range(last + 1, number))
        yield [ReadOnlyCell(sheet, **cell) for cell in cells]
        last = number


def _rich_text(runs: list[Any]) -> str:
    text = ""
    for run in runs:
        font = getattr(run, "font", None)
        if font is None or not font.strike:
            is_raised = font is not None and font.vertAlign == "superscript"
            text += superscript(text, str(run)) if is_raised else str(run)
    return text.strip()


def _shown_cell(cell: Any, unsaved: set[str]) -> str:
    if cell.value is None:
        # Not blank, or a sum would pass over it.
        return "#UNSAVED" if unsaved and cell.coordinate in unsaved else ""
    if isinstance(cell.value, list):
        return _rich_text(cell.value)
    if not cell.has_style:
        return as_cell(cell.value)
    return "" if cell.font.strike else shown(cell.value, cell.number_format)


def _unreadable(name: str, error: Exception) -> UsageError:
    return UsageError(f"{name} is not a readable workbook ({error}). Save it as XLSX or CSV.")

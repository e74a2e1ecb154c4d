"""A sheet as typed columns, because a whole column settles how its dates and amounts are spelt."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import TypeVar

from loopcap.agents.support.shop.exports.mapping import Reading
from loopcap.agents.support.shop.exports.sheets import Sheet, key
from loopcap.errors import UsageError
from loopcap.files.amounts import parse_amounts
from loopcap.files.cells import BLANKS, bad_cell
from loopcap.files.dates import parse_dates
from loopcap.text import storable

T = TypeVar("T")

MAX_ROWS = 500_000
MAX_ID_LENGTH = 200

_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_FLOATED = re.compile(r"^(\d+)\.0$")
_TOTALS = ("total", "totals", "grandtotal", "sum")


class Columns:
    """The cells of each field that has a heading."""

    def __init__(self, sheet: Sheet, headings: Mapping[str, str], reading: Reading) -> None:
        self.name, self.reading = sheet.name, reading
        seen = Counter(map(key, sheet.headings))
        if twin := next((h for h in headings.values() if seen[key(h)] > 1), None):
            raise UsageError(f"{sheet.name} has two columns named {twin!r}. Remove one.")
        self.places: list[str] = []
        self.cells: dict[str, list[str]] = {name: [] for name in headings}
        date = headings.get("placed_at") or headings.get("at", "")
        # A spreadsheet's last row has a label in its first cell, and no date.
        rows = (
            (place, row)
            for place, row in sheet.rows
            if row.get(date) or key(next(filter(None, row.values()), "")) not in _TOTALS
        )
        for place, row in islice(rows, MAX_ROWS + 1):
            self.places.append(place)
            for name, heading in headings.items():
                self.cells[name].append(_tidy(row.get(heading, "")))
        if len(self.places) > MAX_ROWS:
            raise UsageError(f"{sheet.name} has over {MAX_ROWS:,} rows. Split it between orders.")

    def where(self, row: int) -> str:
        return f"{self.name}, {self.places[row % len(self.places)]}"

    def texts(self, name: str) -> list[str]:
        return self.cells.get(name) or [""] * len(self.places)

    def ids(self, name: str) -> list[str]:
        for row, value in enumerate(self.texts(name)):
            if len(value) > MAX_ID_LENGTH:
                raise self.bad(row, name, f"is over {MAX_ID_LENGTH} characters. Check its column.")
            if _ROUNDED.fullmatch(value):
                problem = f"is an id that a spreadsheet rounded. Export {name} as text."
                raise self.bad(row, name, problem)
        # A column of whole numbers with a gap in it is often saved as floats.
        whole = (_FLOATED.sub(r"\1", value) for value in self.texts(name))
        return ["" if value.lower() in BLANKS else value for value in whole]

    def dates(self, *names: str) -> dict[str, list[datetime | None]]:
        cure = "Add --day-first or --month-first."
        first = self.reading.day_first
        return self._split(
            names, parse_dates(self._joined(names), self.where, day_first=first, cure=cure)
        )

    def amounts(self, *names: str) -> dict[str, list[Decimal | None]]:
        cure = "Add --decimal-comma or --decimal-point."
        mark = self.reading.decimal_mark
        return self._split(
            names, parse_amounts(self._joined(names), self.where, decimal_mark=mark, cure=cure)
        )

    def agreed(self, rows: Sequence[int], name: str, values: Sequence[T]) -> T | None:
        """Return the one value that an order's rows give. Many exports fill in only the first."""
        filled = [row for row in rows if values[row] is not None and values[row] != ""]
        for row in filled:
            if values[row] != values[filled[0]]:
                first = self.texts(name)[filled[0]]
                problem = f"is a second {name} for one order, after {first!r}. Correct one of them."
                raise self.bad(row, name, problem)
        return values[filled[0]] if filled else None

    def bad(self, row: int, name: str, problem: str) -> UsageError:
        return bad_cell(self.where(row), self.texts(name)[row], problem)

    def missing(self, row: int, name: str) -> UsageError:
        return UsageError(f"{self.where(row)} has no {name}. Fill it in, or remove the row.")

    def _joined(self, names: Sequence[str]) -> list[str]:
        return [value for name in names for value in self.cells.get(name, [])]

    def _split(self, names: Sequence[str], values: list[T]) -> dict[str, list[T]]:
        size, present = len(self.places), [name for name in names if name in self.cells]
        return {name: values[i * size : (i + 1) * size] for i, name in enumerate(present)}


def _tidy(cell: str) -> str:
    is_tidy = cell.isprintable() and "  " not in cell
    return cell if is_tidy else storable(" ".join(cell.replace("\0", "").split()))

"""Choosing the rows of a table that a query is about."""

import operator
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from loopcap.agents.docs.passages import Table
from loopcap.agents.docs.tables import formulas
from loopcap.agents.docs.tables.columns import ISO_DATE, PLAIN_NUMBER, Column, folded, not_among
from loopcap.errors import UsageError
from loopcap.files.cells import BLANKS
from loopcap.text import brief, count, ranges

_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_PARTS: dict[str, Callable[[str, str], bool]] = {
    "contains": operator.contains,
    "starts": str.startswith,
    "ends": str.endswith,
}
IS_TOTAL = re.compile(r"(?:grand |sub-? ?)?totals?:?")
_MAY_BE_TOTAL = re.compile(r"(?i)^(?:grand |sub-? ?)?totals?\b|\b(?:sub-?)?totals?:?$")


class Condition(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    column: str
    test: Literal["=", "!=", "<", "<=", ">", ">=", "contains", "starts", "ends"] = "="
    values: list[str] = Field(
        min_length=1,
        max_length=100,
        description='With "=", any of these; "" is a blank cell. Write 1234.5 and 2026-03-25.',
    )

    def __str__(self) -> str:
        joined = (" or " if self.test != "!=" else " nor ").join(v or '""' for v in self.values)
        return f"{self.column} {self.test} {joined}"


class Selection:
    """Some rows of a table, with notes of those that were left out for a reason of their own."""

    def __init__(self, table: Table, decimal_mark: str | None, day_first: bool | None) -> None:
        self.table, self._day_first = table, day_first
        self._mark = table.decimal_mark or decimal_mark or ""
        self.rows: Sequence[int] = range(table.size)
        self.notes: list[str] = []
        if table.overflow:
            raise UsageError(
                f"{table.where.at(table.overflow).source} has more cells than there are headings, "
                "so its figures may be in the wrong columns. Quote the cell with the delimiter."
            )

    def column(self, name: str) -> Column:
        names = self.table.columns
        alike = [name] if name in names else [n for n in names if folded(n) == folded(name)]
        if not alike and formulas.is_formula(name):
            cells = formulas.cells(name, self.column, self.rows, self.table.size, self._day_first)
            return Column(name, cells, ".", self.source)
        if len(alike) != 1:
            raise not_among(name, names, "a column of this table")
        cells = self.table.cells[names.index(alike[0])]
        return Column(alike[0], cells, self._mark, self.source)

    def source(self, row: int) -> str:
        return self.table.where.at(self.table.numbers[row]).source

    def places(self, rows: Sequence[int]) -> str:
        """Name rows by their lines, or where a file has none, by their order in the table."""
        if self.table.where.line:
            return f"line{'s' * (len(rows) > 1)} {_some([self.table.numbers[r] for r in rows])}"
        return f"row{'s' * (len(rows) > 1)} {_some([row + 1 for row in rows])}"

    def keep(self, condition: Condition) -> None:
        """Narrow the rows to those that meet a condition."""
        column, test = self.column(condition.column), condition.test
        values = [" ".join(value.split()) for value in condition.values]
        if test in _ORDERS:
            passing = self._in_order(column, _ORDERS[test], values)
        elif test in _PARTS:
            passing = set().union(*(_containing(column, _PARTS[test], value) for value in values))
        else:
            passing = set().union(*(column.equal_to(value, self._day_first) for value in values))
        cells, wanted = column.cells, test != "!="
        blank = [row for row in self.rows if not cells[row]]
        if blank and wanted and "" not in passing:
            self.leave_out(blank, f"with no {column.name}")
        self.rows = [row for row in self.rows if (cells[row] in passing) == wanted]

    def leave_out(self, rows: Sequence[int], reason: str) -> None:
        if gone := set(rows):
            self.notes.append(
                f"Left out: {count(len(rows), 'row')} {reason} ({self.places(rows)})."
            )
            self.rows = [row for row in self.rows if row not in gone]

    def leave_out_totals(self, column: Column | None, choice: str | None) -> None:
        """Drop the table's own totals. Refuse rows that only look like one, unless told which."""
        labels = self.table.cells[0]
        totals = {c for c in _with_total(labels) if IS_TOTAL.fullmatch(folded(c))}
        if len(own := [row for row in self.rows if labels[row] in totals]) < len(self.rows):
            self.leave_out(own, "of the table's own totals")
        doubtful = self._labelled_totals() | (self._sums(column) if column else self._headings())
        if choice == "keep" or len(doubtful) in (0, len(self.rows)):
            return
        rows = sorted(doubtful)
        if choice is None:
            first = brief(", ".join(filter(None, (c[rows[0]] for c in self.table.cells))), 120)
            raise UsageError(
                f"Some rows may be totals or subheadings: {self.places(rows)}, such as {first!r}. "
                'Give doubtful_rows="skip" if they are, and "keep" if they are data.'
            )
        self.leave_out(rows, "of totals or subheadings")

    def _in_order(
        self, column: Column, holds: Callable[[Any, Any], bool], values: list[str]
    ) -> set[str]:
        keys: dict[str, Any]
        if len(values) == 1 and PLAIN_NUMBER.fullmatch(values[0]):
            keys, bound = column.numbers(self.rows)[0], Decimal(values[0])
            return {cell for cell, key in keys.items() if holds(key, bound)}
        if len(values) == 1 and ISO_DATE.fullmatch(values[0]):
            keys = column.dates(self._day_first)
            return {cell for cell, key in keys.items() if holds(key.isoformat(), values[0])}
        raise UsageError(f"Compare {column.name} with one number or date: 1234.5 or 2026-03-25.")

    def _labelled_totals(self) -> set[int]:
        found: set[int] = set()
        for cells in self.table.cells:
            if labels := set(filter(_MAY_BE_TOTAL.search, _with_total(cells))):
                found.update(row for row in self.rows if cells[row] in labels)
        return found

    def _headings(self) -> set[int]:
        """The rows that hold nothing but a label."""
        rows = self.rows if len(self.table.cells) > 1 else []
        for cells in self.table.cells[1:]:
            rows = [row for row in rows if not cells[row]]
        return set(rows)

    def _sums(self, column: Column) -> set[int]:
        """The last or unlabelled rows that equal the sum of those above, in any language."""
        labels, last = self.table.cells[0], self.table.size - 1
        suspects = {row for row in self.rows if not labels[row]}
        if labels is not column.cells and not any(map(str.isdigit, labels[last])):
            suspects.add(last)
        if suspects.isdisjoint(self.rows):
            return set()
        try:
            numbers, _ = column.numbers(self.rows)
        except UsageError:
            return set()  # The query itself will refuse these cells, if it needs them.
        found: set[int] = set()
        whole, run, length = Decimal(0), Decimal(0), 0
        for row in self.rows:
            number = numbers.get(column.cells[row])
            if number and row in suspects and number in (whole, run) and (length > 1 or found):
                found.add(row)
                run, length = Decimal(0), 0
            elif number is not None:
                whole, run, length = whole + number, run + number, length + 1
        return found

    def leave_out_blanks(self, column: Column) -> None:
        blanks = {cell for cell in set(column.cells) if cell.lower() in BLANKS}
        rows = [row for row in self.rows if column.cells[row] in blanks] if blanks else []
        self.leave_out(rows, f"with no {column.name}")


def _containing(column: Column, holds: Callable[[str, str], bool], value: str) -> set[str]:
    wanted = folded(value)
    if not (found := {cell for cell in set(column.cells) if holds(folded(cell), wanted)}):
        raise not_among(value, column.cells, f"part of any value of {column.name}")
    return found


def _with_total(cells: list[str]) -> set[str]:
    if "total" not in "".join(cells).lower():  # Much quicker than a look at each cell.
        return set()
    return {cell for cell in cells if "total" in cell.lower()}


def _some(numbers: list[int]) -> str:
    *runs, rest = ranges(numbers).split(", ", 12)
    return ", ".join([*runs, f"… {rest.rpartition(', ')[2]}" if ", " in rest else rest])

"""The cells of a table's column as numbers, dates or words. What is in doubt is refused."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal

from loopcap.agents.docs.figures import NOTE_MARKS
from loopcap.errors import UsageError
from loopcap.files.amounts import currency_of, parse_amounts
from loopcap.files.cells import BLANKS, Merged, Number
from loopcap.files.dates import parse_dates
from loopcap.text import brief

PLAIN_NUMBER = re.compile(r"-?\d{1,40}(?:\.\d{1,40})?")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UNIT = re.compile(r"(?<=[\d)]) ?(%|[^\W\d]{1,10})(?=\)?$)")
_DATE_LIKE = re.compile(r"\d([-./])\w+\1\d|\b\d{4}\b")
_MARK_CURE = "Give decimal_mark."
_ORDER_CURE = "Give day_first."
_LISTED = 12


class Column:
    """Reads each distinct cell once. `place(row)` names a row in an error."""

    def __init__(self, name: str, cells: list[str], mark: str, place: Callable[[int], str]) -> None:
        self.name, self.cells, self._place = name, cells, place
        kinds = set(map(type, cells))
        self.has_merges = Merged in kinds
        self._mark = "." if Number in kinds else mark

    def numbers(self, rows: Sequence[int]) -> tuple[dict[str, Decimal], str]:
        """Give the number in each of these rows' cells that is not blank, and their one unit."""
        found: dict[str, Decimal] = {}
        others: list[str] = []
        for cell in dict.fromkeys(map(self.cells.__getitem__, rows)):
            if PLAIN_NUMBER.fullmatch(cell) and (self._mark == "." or "." not in cell):
                found[cell] = Decimal(cell)
            elif cell.lower() not in BLANKS:
                others.append(cell)
        marked = [NOTE_MARKS.sub("", cell) for cell in others]
        bare = [_UNIT.sub("", cell) for cell in marked]
        where = self._where(others, rows)
        parsed = parse_amounts(bare, where, decimal_mark=self._mark or None, cure=_MARK_CURE)
        units = {_unit(cell) for cell in marked} | ({""} if found else set())
        # Accounts put the currency on the first and last rows only.
        named = {unit for unit in units if unit} if all(map(_is_currency, units)) else units
        if len(named) > 1:
            listed = ", ".join(sorted(unit or "none" for unit in named)[:_LISTED])
            raise UsageError(f"{self.name} mixes units ({listed}). Filter or group to keep to one.")
        found |= {cell: n for cell, n in zip(others, parsed, strict=True) if n is not None}
        return found, next(iter(named), "")

    def dates(self, day_first: bool | None) -> dict[str, date]:
        """Give the day in each cell that is not blank. The whole column settles day and month."""
        distinct = list(dict.fromkeys(self.cells))
        where = self._where(distinct, range(len(self.cells)))
        parsed = parse_dates(distinct, where, day_first=day_first, cure=_ORDER_CURE)
        return {cell: day.date() for cell, day in zip(distinct, parsed, strict=True) if day}

    def sort_keys(
        self, rows: Sequence[int], day_first: bool | None
    ) -> Mapping[str, Decimal | date]:
        """Give numbers, or dates if the first cell is a date and no number."""
        try:
            self.numbers(rows[:1])
        except UsageError:
            if _DATE_LIKE.search(self.cells[rows[0]]):
                return self.dates(day_first)
        return self.numbers(rows)[0]

    def equal_to(self, value: str, day_first: bool | None) -> set[str]:
        """Give the cells that spell a value, in any case or form. Refuse a value that none does."""
        rows, wanted = range(len(self.cells)), folded(value)
        found = {cell for cell in set(self.cells) if folded(cell) == wanted}
        if PLAIN_NUMBER.fullmatch(value) and not re.match(r"0\d", value):
            with suppress(UsageError):  # It is then a column of words.
                numbers, _ = self.numbers(rows)
                found |= {cell for cell, number in numbers.items() if number == Decimal(value)}
        elif ISO_DATE.fullmatch(value):
            try:
                days = self.dates(day_first)
            except UsageError:
                if not found:
                    raise
            else:
                found |= {cell for cell, day in days.items() if day.isoformat() == value}
        if value and not found:
            raise not_among(value, self.cells, f"a value of {self.name}")
        return found

    def _where(self, cells: list[str], rows: Sequence[int]) -> Callable[[int], str]:
        def where(index: int) -> str:
            row = next(row for row in rows if self.cells[row] == cells[index])
            return f"{self._place(row)}, {self.name}"

        return where


def folded(text: str) -> str:
    return " ".join(NOTE_MARKS.sub("", text).casefold().split()) if "[" in text else text.casefold()


def not_among(value: str, choices: Sequence[str], what: str) -> UsageError:
    """Refuse a name or a value, and offer the choices, or the nearest of many."""
    distinct = [choice for choice in dict.fromkeys(choices) if choice]
    lead = "Choose from"
    if len(distinct) > _LISTED:
        lead = f"The nearest of {len(distinct):,} are"
        distinct = difflib.get_close_matches(value[:80], distinct[:5000], _LISTED, 0)
    listed = ", ".join(repr(brief(choice, 120)) for choice in distinct)
    return UsageError(f"{brief(value, 80)!r} is not {what}. {lead}: {listed}.")


def _unit(cell: str) -> str:
    suffix = _UNIT.search(cell)
    return currency_of(_UNIT.sub("", cell)) + (suffix[1] if suffix else "")


def _is_currency(unit: str) -> bool:
    return not unit or currency_of(f"1 {unit}") == unit

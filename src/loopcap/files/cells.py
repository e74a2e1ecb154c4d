"""Cells, and what their readers share."""

from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal

from loopcap.errors import UsageError
from loopcap.text import brief

Line = tuple[int, list[str]]
Where = Callable[[int], str]

BLANKS = frozenset(
    {"", "-", "--", "\u2013", "\u2014", "n/a", "#n/a", "na", "nan", "nat", "none", "null", "\\n"}
)


class Number(str):
    """A cell that the file itself stores as a number, so its point is surely a decimal point."""


class Merged(str):
    """The text of a merged cell, in each place that it covers after its first."""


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


def nth_value(index: int) -> str:
    return f"Value {index + 1}"


def bad_cell(where: str, value: str, problem: str) -> UsageError:
    return UsageError(f"{where}: {brief(value, 60)!r} {problem}")

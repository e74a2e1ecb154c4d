"""What the readers of dates and of amounts share."""

from collections.abc import Callable

from loopcap.errors import UsageError
from loopcap.text import brief

Where = Callable[[int], str]

BLANKS = frozenset(
    {"", "-", "--", "\u2013", "\u2014", "n/a", "#n/a", "na", "nan", "nat", "none", "null", "\\n"}
)


def nth_value(index: int) -> str:
    return f"Value {index + 1}"


def bad_cell(where: str, value: str, problem: str) -> UsageError:
    return UsageError(f"{where}: {brief(value, 60)!r} {problem}")

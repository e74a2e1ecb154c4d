"""JSON values as plans see them: "5" is a number, texts have no case, and sums are exact."""

import ast
import json
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from loopcap.models.replies import parse_arguments
from loopcap.text import brief, map_leaves

ARITHMETIC: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_NUMBER = re.compile(r"[$€£]?(-?(?:\d{1,3}(?:,\d{3})+|\d{1,40})(?:\.\d+)?)%?")
_DAY = re.compile(r"\d{4}-\d\d-\d\d.*")
_TIME = re.compile(r"\d\d?:\d\d(:\d\d)?")
_LARGEST = Decimal(10) ** 60
_LONGEST = 100_000  # items or characters, which a few doublings could otherwise pass


class UnclearError(ValueError):
    """Code cannot tell, as the values are of other kinds or in other words than was expected."""


class MissingFieldError(ValueError):
    """A result lacks the field that was named."""


def parsed(result: str) -> Any:
    with suppress(ValueError):
        value = parse_arguments(f'{{"value": {result}}}')["value"]
        # A number that would not be written back the same, such as 1.50, stays text.
        return value if isinstance(value, dict | list) or as_text(value) == result else result
    return result


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False)


def plain(value: Any) -> Any:
    """Return the value as JSON data."""
    return map_leaves(_plain_number, value)


def _plain_number(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value


def unwrapped(value: Any) -> Any:
    return value["value"] if isinstance(value, dict) and "value" in value else value


def field_of(value: Any, key: str) -> Any:
    if isinstance(value, dict) and key in value:
        return value[key]
    try:
        return items_of(value)[int(key)]
    except (IndexError, ValueError):
        raise MissingFieldError(f"{key} is not in {brief(as_text(value), 200)}") from None


def items_of(value: Any) -> list[Any]:
    """Return a list, or the only list in a record."""
    among = value.values() if isinstance(value, dict) else [value]
    lists = [each for each in among if isinstance(each, list)]
    if len(lists) != 1:
        raise ValueError(f"This is not a list: {brief(as_text(value), 200)}")
    return lists[0]


def number(value: Any) -> Decimal:
    value = unwrapped(value)
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return Decimal(str(value))
    if isinstance(value, str) and (found := _NUMBER.fullmatch(value.strip())):
        return Decimal(found[1].replace(",", ""))
    raise UnclearError(f"{brief(as_text(value), 200)} is not a number.")


def likeness(value: Any) -> Any:
    """Return what equal values have in common."""
    try:
        return number(value)
    except UnclearError:
        return value.strip().casefold() if isinstance(value, str) else value


def ranks(values: list[Any]) -> list[Any]:
    """Return what puts the values in order, if they are all days, all times or all numbers."""
    if values and all(value and isinstance(value, list) for value in values):
        return list(zip(*(ranks(list(part)) for part in zip(*values, strict=True)), strict=True))
    if all(isinstance(value, str) and _DAY.fullmatch(value) for value in values):
        return values
    if all(isinstance(value, str) and _TIME.fullmatch(value) for value in values):
        return [[*map(int, value.split(":")), 0][:3] for value in values]
    return list(map(number, values))


def combined(one: Any, op: ast.operator, other: Any) -> Any:
    """Do one step of arithmetic. A day moves by a number of days."""
    if type(op) not in ARITHMETIC:
        raise ValueError("Only + - * / // % and ** work on values.")
    if isinstance(op, ast.Add) and _can_join(one, other):
        if len(one) + len(other) > _LONGEST:
            raise ValueError("The result is too long.")
        return one + other
    try:
        if isinstance(op, ast.Add | ast.Sub) and (day := _day(one)):
            if isinstance(op, ast.Sub) and (earlier := _day(other)):
                return (day - earlier).days
            return str(day + timedelta(int(ARITHMETIC[type(op)](Decimal(0), number(other)))))
        if abs(result := ARITHMETIC[type(op)](number(one), number(other))) > _LARGEST:
            raise OverflowError
    except ArithmeticError:
        raise ValueError("The sum divides by zero, or is too large.") from None
    return result


def _can_join(one: Any, other: Any) -> bool:
    if isinstance(one, str) and isinstance(other, str):
        return not (_NUMBER.fullmatch(one) and _NUMBER.fullmatch(other))
    return isinstance(one, list) and isinstance(other, list)


def _day(value: Any) -> date | None:
    is_day = isinstance(value, str) and _DAY.fullmatch(value)
    return date.fromisoformat(value[:10]) if is_day else None

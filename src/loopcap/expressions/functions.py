"""The functions and methods that an expression may use."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from loopcap.expressions.values import UnclearError, as_text, items_of, number, ranks
from loopcap.text import brief

_ENDS = {"inf": 10**59, "-inf": -(10**59)}  # With these a search for the least begins.


def members(value: Any) -> list[Any]:
    """Return what a loop goes through: a list's items, or the keys of a record that has no list."""
    if isinstance(value, dict) and sum(isinstance(each, list) for each in value.values()) != 1:
        return list(value)
    return items_of(value)


def _rounded(value: Any, places: Any = 0) -> Decimal:
    return number(value).quantize(Decimal(1).scaleb(-int(number(places))), "ROUND_HALF_UP")


def _flags(items: Any) -> list[bool]:
    if not all(isinstance(item, bool) for item in members(items)):
        raise ValueError("These are not true or false.")
    return members(items)


def _sum(*given: Any) -> Any:
    items = members(given[0]) if len(given) == 1 and isinstance(given[0], list | dict) else given
    return sum(int(item) if isinstance(item, bool) else number(item) for item in items)


FUNCTIONS: dict[str, Any] = {
    "len": lambda items: len(members(items)),
    "sum": _sum,
    "abs": lambda value: abs(number(value)),
    "round": _rounded,
    "int": lambda value: int(number(value)),
    "float": lambda value: number(_ENDS.get(as_text(value), value)),
    "str": as_text,
    "any": lambda items: any(_flags(items)),
    "all": lambda items: all(_flags(items)),
    "list": lambda items: list(members(items)),
    "iter": lambda items: list(members(items)),
    "set": lambda items: list({as_text(item): item for item in members(items)}.values()),
    "zip": lambda *lists: list(map(list, zip(*map(members, lists), strict=True))),
}
RANKINGS = ("min", "max", "sorted")
METHODS: dict[str, Callable[..., Any]] = {
    "keys": lambda record: list(dict.keys(record)),
    "values": lambda record: list(dict.values(record)),
    "items": lambda record: list(map(list, dict.items(record))),
    "lower": lambda text: text,  # Texts are compared without case.
    "upper": str.upper,
    "strip": lambda text: text.strip() if text != text.strip() else text,
    "split": lambda text, gap=None: str.split(text, gap),
    "startswith": lambda text, start: str.casefold(text).startswith(str.casefold(start)),
    "endswith": lambda text, end: str.casefold(text).endswith(str.casefold(end)),
    "join": lambda gap, items: str.join(gap[:10], map(as_text, members(items))),
}


def applied(name: str, function: Callable[..., Any], args: list[Any]) -> Any:
    try:
        return function(*args)
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
        cause = str(error) if isinstance(error, ValueError) else brief(as_text(args), 200)
        raise UnclearError(f"{name} cannot take that: {cause}") from None


class Ranking(list[Any]):
    """A list that code has put in order, so that a place in it means something."""


def ranked(name: str, items: list[Any], keys: list[Any], *, reverse: bool) -> Any:
    order = ranks(keys)
    places = sorted(range(len(items)), key=order.__getitem__, reverse=reverse or name == "max")
    if name == "sorted":
        return Ranking(items[place] for place in places)
    if not items:
        raise UnclearError(f"{name} cannot take an empty list.")
    return items[places[0]]

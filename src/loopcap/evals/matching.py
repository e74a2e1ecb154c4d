"""Comparing a value with what a case states of it: another value, or a test."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeGuard, TypeVar

from pydantic import TypeAdapter, ValidationError

A = TypeVar("A")
B = TypeVar("B")
Same = Callable[[Any], bool]

TESTS = (
    *("equals", "one_of", "contains", "contains_any", "excludes"),
    *("matches", "min", "max", "any_order"),
)
_FIGURES = re.compile(r"((?<!\w)-)?(\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)*)")
_NUMBER = re.compile(r"[-+]?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,3})?")
_BOOLEAN = TypeAdapter(bool)


def is_test(stated: Any) -> TypeGuard[dict[str, Any]]:
    return isinstance(stated, dict) and bool(stated) and all(key in TESTS for key in stated)


def fits(stated: Any, value: Any, same: Same = lambda _: False) -> bool:
    """Say whether JSON data is as stated. `same` can accept further spellings of the value."""
    if is_test(stated):
        return all(_passes(name, given, value, same) for name, given in stated.items())
    if same(stated):
        return True
    if isinstance(stated, dict):
        return isinstance(value, dict) and all(
            key in value and fits(field, value[key]) for key, field in stated.items()
        )
    if isinstance(stated, list):
        return _is_as_long(stated, value) and all(map(fits, stated, value))
    return _equals(stated, value)


def _passes(test: str, given: Any, value: Any, same: Same) -> bool:
    match test:
        case "equals":
            return same(given) or _equals(given, value)
        case "one_of":
            return any(fits(option, value, same) for option in given)
        case "contains":
            return all(_has(value, part) for part in listed(given))
        case "contains_any":
            return any(_has(value, part) for part in listed(given))
        case "excludes":
            can_tell = not isinstance(value, dict)
            return can_tell and not any(_has(value, part) for part in listed(given))
        case "matches":
            return _is_text_or_number(value) and bool(re.search(str(given), str(value)))
        case "any_order":
            return _is_as_long(given, value) and len(pair_up(given, value, fits)) == len(given)
    number, bound = _number(value), _number(given)
    if number is None or bound is None:
        return False
    return number >= bound if test == "min" else number <= bound


def _equals(stated: Any, value: Any) -> bool:
    """Read what is stated as the type that the value has."""
    if isinstance(value, dict):
        same_keys = isinstance(stated, dict) and stated.keys() == value.keys()
        return same_keys and all(_equals(stated[key], value[key]) for key in value)
    if isinstance(value, list):
        return _is_as_long(value, stated) and all(map(_equals, stated, value))
    if isinstance(value, str):
        return _is_text_or_number(stated) and _composed(str(stated)) == _composed(value)
    if isinstance(value, bool) and isinstance(stated, str):
        with suppress(ValidationError):
            return _BOOLEAN.validate_python(stated) is value
    if value is None or isinstance(value, bool):
        return stated is value
    return _number(stated) == _number(value)


def _has(value: Any, part: Any) -> bool:
    if isinstance(value, list):
        return any(fits(part, item) for item in value)
    if not (_is_text_or_number(value) and _is_text_or_number(part)):
        return False
    text, wanted = _folded(value), _folded(part)
    is_code = re.match(r"0\d", wanted)
    if not is_code and (number := _number(part)) is not None and number in figures(text):
        return True
    before = r"(?<!\d)(?<!\d[.,])(?<!(?<!\w)-)" * wanted[:1].isdigit()
    after = r"(?![.,]?\d)" * wanted[-1:].isdigit()
    return bool(re.search(before + re.escape(wanted) + after, text))


def figures(text: str) -> list[Decimal]:
    found = (sign + digits.replace(",", "") for sign, digits in _FIGURES.findall(text))
    return [number for number in map(_number, found) if number is not None]


def _number(value: Any) -> Decimal | None:
    is_number = _is_text_or_number(value) and _NUMBER.fullmatch(str(value))
    return Decimal(str(value)) if is_number else None


def _is_text_or_number(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def _is_as_long(items: list[Any], other: Any) -> bool:
    return isinstance(other, list) and len(other) == len(items)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _folded(value: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())


def listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def pair_up(wanted: Sequence[A], found: Sequence[B], fit: Callable[[A, B], bool]) -> dict[int, int]:
    """Pair as many as can be, earlier `wanted` first. Map indexes of `found` to theirs."""
    options = [[n for n, item in enumerate(found) if fit(want, item)] for want in wanted]
    taken: dict[int, int] = {}

    def place(want: int, tried: set[int]) -> bool:
        for option in sorted(options[want], key=taken.__contains__):
            if option not in tried:
                tried.add(option)
                if option not in taken or place(taken[option], tried):
                    taken[option] = want
                    return True
        return False

    for want in range(len(wanted)):
        place(want, set())
    return taken


def parts_of(stated: Any) -> Iterator[Any]:
    """Yield what is stated, and each value or test inside it. Those under `equals` are data."""
    yield stated
    if isinstance(stated, dict):
        inner = [v for key, v in stated.items() if key != "equals" or not is_test(stated)]
    else:
        inner = stated if isinstance(stated, list) else []
    for part in inner:
        yield from parts_of(part)


def check_tests(stated: Any) -> None:
    """Raise ValueError for a test that is malformed, or that could never fail."""
    for test in filter(is_test, parts_of(stated)):
        for name, given in test.items():
            if name in ("one_of", "any_order") and not isinstance(given, list):
                raise ValueError(f"`{name}` takes a list")
            if name in ("min", "max") and _number(given) is None:
                raise ValueError(f"`{name}` takes a number")
            if name not in ("equals", "any_order") and (given == [] or "" in listed(given)):
                raise ValueError(f"`{name}` is empty")
            if name == "matches":
                _check_pattern(given)


def _check_pattern(given: Any) -> None:
    if not _is_text_or_number(given):
        raise ValueError("`matches` takes one regular expression, in quotes")
    try:
        re.compile(str(given))
    except re.error as error:
        raise ValueError(f"`matches` takes a regular expression: {error}") from None

"""Tests on figures, such as `age > 30`. The model finds figures well, and compares them badly."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from loopcap.evidence import unverified

_SIGNS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "==": operator.eq,
}
_NUMBER = r"-?\d{1,16}(?:\.\d{1,9})?"
_TEST = re.compile(rf"([^<>=]{{1,40}}) ({'|'.join(_SIGNS)}) (?:({_NUMBER})%?|\"([^\"]*)\")")
_SMALL = [str(number) for number in range(21)]  # These may have been counted, or spelt out.


@dataclass(frozen=True)
class Test:
    field: str
    sign: str
    bound: float | str

    @property
    def is_limit(self) -> bool:
        return isinstance(self.bound, float) and self.sign != "=="

    def admits(self, value: str, sources: Sequence[str]) -> bool | None:
        """Return None for a figure that the sources do not hold."""
        if isinstance(self.bound, str):
            return _SIGNS[self.sign](value.casefold(), self.bound.casefold())
        found = re.fullmatch(rf"[^\w-]?({_NUMBER}) ?\D*", value.replace(",", ""))
        if not found or unverified(found[1], [*sources, *_SMALL]):
            return None
        return _SIGNS[self.sign](float(found[1]), self.bound)


def may_have(question: str) -> bool:
    return bool(re.search(r"(?<![\w-])\d", question))


def read(line: str) -> list[Test]:
    """Return the line's tests, or none unless all of it is understood."""
    parts = [_TEST.fullmatch(part) for part in re.split(r", | and ", line)]
    tests = [Test(p[1], p[2], float(p[3]) if p[3] else p[4]) for p in parts if p]
    return tests if len(tests) == len(parts) else []


def filtered(
    tests: Sequence[Test], item: Any, record: str, records: Sequence[str]
) -> list[str] | None:
    """Name the records that pass, as `item` names its own. Return None if code cannot tell."""
    rows = {name: _fields(its) for name, its in named_alike(item, record, records).items()}
    verdicts = {
        name: [
            test.admits(row[test.field], records) if test.field in row else None for test in tests
        ]
        for name, row in rows.items()
    }
    is_settled = rows and not any(None in each for each in verdicts.values())
    if not (is_settled and any(test.is_limit for test in tests)):
        return None
    return [name for name, each in verdicts.items() if all(each)]


def named_alike(item: Any, record: str, records: Sequence[str]) -> dict[str, str]:
    """Return the records by the field in which `record` holds the item."""
    key = next((name for name, value in _fields(record).items() if value == str(item)), "")
    return {row[key]: each for each in records if key in (row := _fields(each))}


def _fields(record: str) -> dict[str, str]:
    return dict(re.findall(r"(\w+): (.*?)(?=, \w+: |$)", record))

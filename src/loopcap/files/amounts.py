"""A column of amounts, with either decimal mark and any currency sign."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from loopcap.files.cells import BLANKS, Number, Where, bad_cell, nth_value

_SIGN = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿₴₦₱]|[A-Z]{3}|kr\.?|zł|Kč|Rs\.?|Fr\.?"
_AMOUNT = re.compile(
    rf"(?P<lead>[-+(]?) ?(?P<before>{_SIGN})? ?(?P<inner>[-(]?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)"
    rf"(?:[.,]-)?(?P<power>[eE][-+]?\d\d?)?\)? ?(?P<after>{_SIGN})? ?(?P<tail>[-)]?)"
)
_GROUPS = r"(?:\d*|[1-9]\d{{0,2}}(?:[{0}' ]\d{{2,3}})*[{0}' ]\d{{3}})(?:[{1}]\d+)?"
_SHAPES = {".": re.compile(_GROUPS.format(",", ".")), ",": re.compile(_GROUPS.format(".", ","))}
_NOT_A_NUMBER = "is not a number. Write it like 1234.50."


def parse_amounts(
    values: Sequence[str],
    where: Where = nth_value,
    *,
    decimal_mark: str | None = None,
    cure: str = "Write it with no thousands separator, or with two decimals.",
) -> list[Decimal | None]:
    """Read a column. A blank is None. One value such as 12,50 settles the mark for all."""
    found: dict[str, re.Match[str]] = {}
    for value in dict.fromkeys(v for v in values if not isinstance(v, Number)):
        if value.lower() not in BLANKS:
            if not (match := _match(value)) or not _marks(match):
                raise bad_cell(where(values.index(value)), value, _NOT_A_NUMBER)
            found[value] = match
    mark = decimal_mark or _settle_mark(found, values, where, cure)
    known = {value: _number(match, mark) for value, match in found.items()}
    return [Decimal(v) if isinstance(v, Number) else known.get(v) for v in values]


def currency_of(value: str) -> str:
    """The currency sign or code that an amount is written with, or ""."""
    match = _match(value)
    return (match and (match["before"] or match["after"])) or ""


def _match(value: str) -> re.Match[str] | None:
    text = unicodedata.normalize("NFKC", value).replace("\u2212", "-").replace("\u2019", "'")
    return _AMOUNT.fullmatch(text.strip("' ")) if len(text) <= 50 else None


def _marks(match: re.Match[str]) -> list[str]:
    """The decimal marks with which these digits make sense."""
    return [mark for mark, shape in _SHAPES.items() if shape.fullmatch(match["digits"])]


def _number(match: re.Match[str], preferred: str) -> Decimal:
    marks = _marks(match)
    mark = preferred if preferred in marks else marks[0]
    digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(mark, ".")
    negative = {match["lead"], match["inner"], match["tail"]} & {"-", "("}
    return Decimal(f"{'-' if negative else ''}{digits}{match['power'] or ''}")


def _settle_mark(
    found: dict[str, re.Match[str]], values: Sequence[str], where: Where, cure: str
) -> str:
    proven = {marks[0] for match in found.values() if len(marks := _marks(match)) == 1}
    if len(proven) == 1:
        return proven.pop()
    for value, match in found.items():
        if _number(match, ".") != _number(match, ","):
            low, high = sorted(_number(match, mark) for mark in ".,")
            problem = f"could be {low} or {high}, and the other values do not settle it. {cure}"
            raise bad_cell(where(values.index(value)), value, problem)
    return "."

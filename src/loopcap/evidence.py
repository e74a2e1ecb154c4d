"""Finding the figures and ids in an answer that no source backs."""

import re
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Context, Decimal

_NUMBER = r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?"
_NUMBERS = re.compile(_NUMBER, re.ASCII)
_WORDS = re.compile(r"[A-Za-z0-9_]+(?:(?:[-./:]|(?<=\d),(?=\d{3}(?!\d)))[A-Za-z0-9_]+)*")
_FIGURE = re.compile(rf"({_NUMBER})(?:st|nd|rd|th|[kmbxhsg]|ms|bn|kg|km|[kmg]b|-[a-z]+)?", re.I)
_RANGE = re.compile(rf"({_NUMBER})[-/]({_NUMBER})")
_LIST_MARKER = re.compile(r"^[ \t*#]*(?:step )?\d{1,2}[.):]\**\s", re.MULTILINE | re.IGNORECASE)
_ROUNDING = Context(prec=200, rounding=ROUND_HALF_UP)
_LONGEST_NUMBER = 60


def unverified(answer: str, sources: Iterable[str]) -> list[str]:
    """List them in order. A figure is backed by the same number, or by one that rounds to it."""
    claims: dict[str, Decimal | None] = {}
    for word in _WORDS.findall(_LIST_MARKER.sub("", answer)):
        both = _RANGE.fullmatch(word)
        for claim in both.groups() if both else [word]:
            figure = _FIGURE.fullmatch(claim)
            if figure and len(claim) <= _LONGEST_NUMBER and not re.match(r"0\d", claim):
                claims[claim] = _value(figure[1])
            elif _NUMBERS.search(claim):
                claims[claim] = None
    for source in sources:
        if not claims:
            break
        places = {_places(value) for value in claims.values() if value is not None}
        figures = _figures(source, places) if places else set()
        lowered = source.lower()
        claims = {
            claim: value
            for claim, value in claims.items()
            if not (
                (_places(value), value) in figures if value is not None else _has_id(lowered, claim)
            )
        }
    return list(claims)


def _value(written: str) -> Decimal:
    return Decimal(written.replace(",", ""))


def _places(value: Decimal) -> int:
    return -int(value.as_tuple().exponent)


def _figures(source: str, places: set[int]) -> set[tuple[int, Decimal]]:
    """Each number of the source, rounded to each count of decimal places that the answer uses."""
    written = set(_NUMBERS.findall(source))
    # In JSON, `[100,250]` is two numbers.
    written.update(part for number in list(written) if "," in number for part in number.split(","))
    values = [_value(number) for number in written if len(number) <= _LONGEST_NUMBER]
    return {
        (count, _ROUNDING.quantize(value, Decimal(1).scaleb(-count)))
        for count in places
        for value in values
    }


def _has_id(source: str, claim: str) -> bool:
    # A date is backed by a timestamp, where a `t` follows it.
    whole = rf"(?<![a-z0-9]){re.escape(claim.lower())}(?!\d|(?!t\d\d:)[a-z])"
    return claim.lower() in source and re.search(whole, source) is not None

"""What formatting makes of a value: the number formats of workbooks, and raised text."""

import functools
import re
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

from loopcap.files.cells import Number, as_cell

_TOKEN = re.compile(r'"[^"]*"|\\.|[_*].|\[[^\]]*\]|General|[eE][-+]|[0#?][0#?,.]*|.', re.DOTALL)
_HAS_POWER = re.compile(r"(?:(?<![^\W\d])(?:[kcm]?m|ft|[a-z])|[x*\u00d7] ?10)$")
_POWERS = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")


class _Format(NamedTuple):
    before: str
    after: str
    power: int
    width: int


def shown(value: object, code: str) -> str:
    """Spell a value with its format's scale, currency and unit. Digits are never rounded away."""
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, date) and re.fullmatch(r"(?i)(\[[^\]]*\])?m{3,4}\W+y+(;@)?", code):
        return f"{value:%B %Y}" if "mmmm" in code.lower() else f"{value:%b %Y}"
    cell = as_cell(value)
    if not isinstance(cell, Number) or code == "General":
        return cell
    number = Decimal(cell)
    before, after, power, width = _parse(_section(code, number))
    digits = f"{abs(number).scaleb(power).normalize():f}".zfill(width)
    return Number(f"{'-' * (number < 0)}{before}{digits}{after}".strip())


def superscript(before: str, raised: str) -> str:
    """Spell raised text so that it never joins a figure: a power as a power, a note as [2]."""
    mark = raised.strip().strip("[]()").replace("\u2212", "-")
    if not mark or not before.strip():
        return f"[{mark}] " if mark else raised
    if re.fullmatch(r"-?[0-9]+", mark) and _HAS_POWER.search(before[-8:]):
        return mark.translate(_POWERS)
    return raised if re.fullmatch(r"[^\W\d]{2,}|[®™%+]", mark) else f" [{mark}]"


def _section(code: str, number: Decimal) -> str:
    """Choose among a format's sections by their conditions. The sign is written separately."""
    sections = code.split(";")
    for section in sections:
        if not (test := re.search(r"\[([<>=]+)(-?\d+(?:\.\d+)?)\]", section)):
            return section
        if "<=>"[int(number.compare(Decimal(test[2]))) + 1] in test[1]:
            return section
    return "General"


@functools.lru_cache(maxsize=1024)
def _parse(section: str) -> _Format:
    texts, power, width = [""], 0, 0
    for token in _TOKEN.findall(section):
        if token[0] in "0#?" or token == "General":
            texts.append("")
            power -= 3 * (len(token) - len(token.rstrip(",")))
            width = len(token) if set(token) == {"0"} else 0
        elif token.startswith("[$"):
            texts[-1] += token[2:-1].partition("-")[0]
        elif token[0] not in "[_*@":
            texts[-1] += token.strip('"').removeprefix("\\")
            power += 2 * (token == "%")
    if len(texts) != 2:  # A fraction, an exponent or a telephone number: give the plain value.
        return _Format("", "", 0, 0)
    return _Format(texts[0].lstrip(" +"), texts[1].rstrip(), power, width)

"""Signs that a call took the wrong figures from a report's rows, or combined them wrongly.

None is proof, so each only has the model read the question again.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from loopcap.agents.docs.answers import numbers
from loopcap.agents.docs.figures import DIGITS, YEAR, cell_figure
from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.words import terms

_OPERAND = rf"(?:-?(?:{DIGITS})%?|\(-(?:{DIGITS})%?\))"
_DIFFERENCE = re.compile(
    rf"\(*(?P<one>{_OPERAND}) - (?P<other>{_OPERAND})\)*"
    r"(?: / (?:(?P=one)|(?P=other))\)?(?P<percent> \* 100)?)?"
)
_LAST_TERM_DIVIDED = re.compile(rf"(?P<terms>{_OPERAND}(?: \+ {_OPERAND})+) / (?P<by>\d+)")


class _Row(NamedTuple):
    label: str
    text: str
    years: dict[Decimal, set[str]]  # Of each figure: its column's, or else the row's.


def about(call: str, question: str, passages: Sequence[Passage]) -> str | None:
    """Return a doubt about an answer's words, or about a calculation."""
    rows, taken = _rows(passages), numbers(call)
    return (
        _other_row(taken, question, rows)
        or _other_year(taken, question, rows)
        or _across(taken, rows)
        or _unbracketed(call)
    )


def forwards(call: str, passages: Sequence[Passage]) -> str:
    """If this takes a row's later figure from its earlier one, return it as a change over time."""
    if not (found := _DIFFERENCE.fullmatch(call)):
        return ""
    early, late = found["one"], found["other"]
    for row in _rows(passages):
        first, second = (
            sorted(row.years.get(Decimal(re.sub(r"[^\d.]", "", operand)), ()))
            for operand in (early, late)
        )
        if first and second and first != second and first[-1] <= second[0]:
            change = f"{late} - {early}"
            return f"({change}) / {early}{found['percent'] or ''}" if "/" in call else change
    return ""


def _rows(passages: Sequence[Passage]) -> list[_Row]:
    return [_row(passage.text) for passage in passages if passage.is_row]


def _row(text: str) -> _Row:
    title, _, body = text.partition(" | ")
    years: dict[Decimal, set[str]] = {}
    for column, _, cell in (cell.rpartition(": ") for cell in body.split("; ")):
        if figure := cell_figure(cell):
            years.setdefault(abs(figure.number), set()).update(_years(column) or _years(title))
    return _Row(title.partition(" (")[0], text, years)


def _years(text: str) -> set[str]:
    return set(YEAR.findall(text))


def _other_row(taken: set[Decimal], question: str, rows: Sequence[_Row]) -> str | None:
    asked = set(terms(question))
    named = [row for row in rows if set() < set(terms(row.label)) <= asked]
    used = [row for row in rows if taken & row.years.keys()]
    if named and used and not any(row in named for row in used):
        return f"The question names this row: {max(named, key=lambda row: len(row.label)).text}."
    return None


def _other_year(taken: set[Decimal], question: str, rows: Sequence[_Row]) -> str | None:
    cells = [cell for row in rows for cell in row.years.items()]
    asked = _years(question) & {year for _, years in cells for year in years}
    used = {year for figure, years in cells if figure in taken for year in years}
    if used and asked - used and (len(taken) > 1 or asked.isdisjoint(used)):
        return f"The question is about {' and '.join(sorted(asked))}."
    return None


def _across(taken: set[Decimal], rows: Sequence[_Row]) -> str | None:
    """Two figures that are set against each other usually share a row or a year."""
    places = [
        {place for row in rows if row.years.get(n) for place in (row.label, *row.years[n])}
        for n in taken
    ]
    pair = [each for each in places if each]
    is_by_column = not any(_years(row.label) for row in rows)
    if is_by_column and len(pair) == 2 and pair[0].isdisjoint(pair[1]):
        return "Keep to one row, or to one year."
    return None


def _unbracketed(call: str) -> str | None:
    found = _LAST_TERM_DIVIDED.fullmatch(call)
    if found and found["by"] == str(found["terms"].count("+") + 1):
        return "A mean needs brackets around its sum."
    return None

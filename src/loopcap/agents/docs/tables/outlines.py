"""Naming and loading the index's tables, and describing one without showing its rows."""

import re
from collections import Counter
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from loopcap.agents.docs.figures import cell_figure
from loopcap.agents.docs.passages import Table
from loopcap.agents.docs.retriever import Retriever
from loopcap.agents.docs.tables.columns import Column, folded, not_among
from loopcap.agents.docs.tables.selection import IS_TOTAL
from loopcap.agents.docs.words import terms
from loopcap.errors import UsageError
from loopcap.files.cells import BLANKS
from loopcap.text import brief

_SAMPLED = 200
_COLUMNS = 24
_LISTED = 8
_LISTED_CHARACTERS = 130
_LONGEST_VALUE = 80


class ColumnOutline(BaseModel):
    name: str
    kind: Literal["number", "date", "text"]
    values: list[str] = []  # Of dates, the first and the last.
    has_more: bool = False
    repeats: bool = False  # Several rows have the same value.
    named: list[str] = []  # The values that the question spells out.


class TableOutline(BaseModel):
    name: str
    about: str = ""
    columns: list[ColumnOutline]


def load_table(retriever: Retriever, name: str) -> Table:
    """Load a table, by the name that the tool lists, with its cells."""
    retriever._keep_fresh()
    tables = named_tables(retriever)
    if name not in tables:
        in_file = [own for own, (_, table) in tables.items() if table.where.name == name]
        raise not_among(name, in_file or [*tables], "the name of one table")
    key, table = tables[name]
    if not (loaded := retriever._index.load(key)):
        raise UsageError(f"{table.where.name} has just changed. Ask again.")
    table.numbers, table.cells = loaded
    return table


def named_tables(retriever: Retriever) -> dict[str, tuple[int, Table]]:
    """Name a table after its file, and number it if the file has several."""
    tables = retriever._index.tables()
    totals = Counter(table.where.name for table in tables.values())
    seen: Counter[str] = Counter()
    named = {}
    for key, table in tables.items():
        file = table.where.name
        seen[file] += 1
        named[file if totals[file] == 1 else f"{file}#{seen[file]}"] = (key, table)
    return named


def outline(name: str, table: Table, question: str) -> TableOutline:
    """Describe a loaded table. Of a wide one, keep the columns that the question touches."""
    asked = set(terms(question))
    columns = [
        _column(Column(heading, cells, table.decimal_mark, str), question, asked)
        for heading, cells in zip(table.columns, table.cells, strict=True)
    ]
    kept = sorted(columns, key=lambda c: not (c.named or asked & {*terms(c.name)}))[:_COLUMNS]
    return TableOutline(name=name, about=table.about, columns=[c for c in columns if c in kept])


def _column(column: Column, question: str, asked: set[str]) -> ColumnOutline:
    distinct = [cell for cell in dict.fromkeys(column.cells) if cell.lower() not in BLANKS]
    sample = distinct[:_SAMPLED]
    if sum(bool(cell_figure(cell)) for cell in sample) > 0.7 * len(sample):
        return ColumnOutline(name=column.name, kind="number")
    if sample and re.search(r"\d.*\d{4}|\d{4}.*\d|\d\d?/\d\d?/", sample[0]):
        with suppress(UsageError):
            if days := sorted(day.isoformat() for day in column.dates(None).values()):
                return ColumnOutline(name=column.name, kind="date", values=[days[0], days[-1]])
    # Stemming a million cells would take minutes, so first look for how each begins.
    starts = {word[:3] for word in re.findall(r"\w+", question.casefold())}
    near = [c for c in distinct if not starts.isdisjoint(w[:3] for w in c[:60].casefold().split())]
    held = {cell: set(terms(cell)) for cell in near[:5000] if len(cell) <= _LONGEST_VALUE}
    named = [cell for cell in held if held[cell] and held[cell] <= asked]
    named = [cell for cell in named if not any(held[cell] < held[other] for other in named[:50])]
    touched = sorted(held, key=lambda cell: (cell not in named, -len(held[cell] & asked)))
    values = distinct
    if len(distinct) > _LISTED or len("".join(distinct)) > _LISTED_CHARACTERS:
        values = list(dict.fromkeys([*touched[:4], *distinct]))[: max(2, min(4, len(touched)))]
    return ColumnOutline(
        name=column.name,
        kind="text",
        values=[brief(value, _LONGEST_VALUE) for value in values],
        has_more=len(values) < len(distinct),
        repeats=len(distinct) < sum(map(bool, column.cells)),
        named=[cell for cell in named if not IS_TOTAL.fullmatch(folded(cell))][:_LISTED],
    )

"""Working out a figure from every row of a table, in exact decimals."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Context, Decimal, localcontext
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from loopcap.agents.docs.figures import cell_figure
from loopcap.agents.docs.passages import Passage, Table
from loopcap.agents.docs.tables.columns import Column, folded
from loopcap.agents.docs.tables.selection import Condition, Selection
from loopcap.errors import UsageError
from loopcap.files.cells import Merged
from loopcap.text import brief

Operation = Literal["sum", "mean", "median", "min", "max", "count", "count_distinct", "rows"]

MAX_LISTED = 50
_EXACT = Context(prec=400)  # More digits than any sum of cells can have.
_QUOTIENT = Context(prec=28)


class Query(BaseModel):
    operation: Operation
    column: str | None = None
    where: Sequence[Condition] = ()
    group_by: str | None = None
    compare: Sequence[str] = ()
    order: Literal["highest", "lowest"] | None = None
    limit: int = 20
    show: Sequence[str] = ()
    decimal_mark: Literal[".", ","] | None = None
    day_first: bool | None = None
    doubtful_rows: Literal["skip", "keep"] | None = None

    def __str__(self) -> str:
        what = f"{self.operation} of {self.column}" if self.column else self.operation
        what += f" by {self.group_by}" if self.group_by else ""
        what += f" where {' and '.join(map(str, self.where))}" if self.where else ""
        return f"{what} ({self.order} first)" if self.order else what


class Answer(NamedTuple):
    """The fields of a result, and a sentence that says which rows gave them."""

    fields: dict[str, Any]
    evidence: Passage


def run_query(table: Table, query: Query) -> Answer:
    """Answer a query over a table with its cells. Raise UsageError for what is ambiguous."""
    _check(query)
    with localcontext(_EXACT):
        chosen = Selection(table, query.decimal_mark, query.day_first)
        # Words first, so that only the rows that are left need to hold numbers.
        for condition in sorted(query.where, key=lambda c: c.test[0] in "<>"):
            chosen.keep(condition)
        if query.compare:
            chosen.keep(Condition(column=query.group_by or "", values=list(query.compare)))
        column = chosen.column(query.column) if query.column else None
        if query.operation != "rows" or query.order:
            chosen.leave_out_totals(column, query.doubtful_rows)
        if column and (query.operation != "rows" or query.order):
            chosen.leave_out_blanks(column)
        if not chosen.rows and not query.operation.startswith("count"):
            raise UsageError(f"No row is left for the {query}. {' '.join(chosen.notes)}".strip())
        if query.operation == "rows":
            fields, said = _rows(chosen, column, query)
        elif query.group_by:
            fields, said = _groups(chosen, column, query)
        else:
            number, unit = _figure(chosen, chosen.rows, column, query.operation)
            fields, said = {"value": f"{number:f}", "unit": unit}, f"{number:f} {unit}".strip()
    rows = f"{len(chosen.rows):,} of {table.size:,} rows"
    rows += f": {chosen.places(chosen.rows)}" if chosen.rows else ""
    text = " ".join([f"{query}: {brief(said, 150)}, from {rows}.", *chosen.notes])
    first = table.where.at(table.numbers[chosen.rows[0]]) if chosen.rows else table.where
    fields["notes"] = chosen.notes
    fields = {key: value for key, value in fields.items() if value}
    return Answer(fields, replace(first, text=text))


def _check(query: Query) -> None:
    is_listing = query.operation == "rows"
    if not query.column and (query.order if is_listing else query.operation != "count"):
        raise UsageError(f"Give the column for {query.operation}.")
    if query.compare and (len(query.compare) != 2 or not query.group_by):
        raise UsageError("To compare, give group_by and two of its values.")
    if is_listing and query.group_by:
        raise UsageError("Rows cannot be grouped. Choose a sum or a count, or drop group_by.")
    if query.order and not (is_listing or query.group_by):
        raise UsageError('To rank, give group_by, or choose the operation "rows".')


def _figure(
    chosen: Selection, rows: Sequence[int], column: Column | None, operation: str
) -> tuple[Decimal, str]:
    if column is None or operation == "count":
        return Decimal(len(rows)), ""
    if operation == "count_distinct":
        return Decimal(len({folded(column.cells[row]) for row in rows})), ""
    numbers, unit = column.numbers(rows)
    if operation in ("min", "max"):
        return (min if operation == "min" else max)(numbers.values()), unit
    values = [numbers[column.cells[row]] for row in _once(chosen, rows, column)]
    if operation == "median":
        return statistics.median(values), unit
    total = sum(values, Decimal(0))
    return total if operation == "sum" else _QUOTIENT.divide(total, len(values)), unit


def _once(chosen: Selection, rows: Sequence[int], column: Column) -> Sequence[int]:
    """Count a merged figure once. Refuse one that also covers other rows, or other columns."""
    cells = column.cells
    if not column.has_merges:
        return rows
    among = set(rows)
    for row in rows:
        below = row + 1 < len(cells) and isinstance(cells[row + 1], Merged)
        is_cut = below and cells[row + 1] == cells[row] and row + 1 not in among
        is_copy = isinstance(cells[row], Merged)
        if is_cut or (is_copy and (row - 1 not in among or cells[row - 1] != cells[row])):
            raise UsageError(
                f"{chosen.source(row)}, {column.name}: {cells[row]!r} is merged with cells that "
                "the query does not cover, so their shares are unknown."
            )
    return [row for row in rows if not isinstance(cells[row], Merged)]


def _groups(chosen: Selection, column: Column | None, query: Query) -> tuple[dict[str, Any], str]:
    by = chosen.column(query.group_by or "")
    members: defaultdict[str, list[int]] = defaultdict(list)
    keys = {cell: folded(cell) for cell in set(by.cells)}
    for value in query.compare:
        keys |= dict.fromkeys(by.equal_to(value, query.day_first), value)
    for row in chosen.rows:
        members[keys[by.cells[row]]].append(row)
    if absent := [value for value in query.compare if value not in members]:
        raise UsageError(f"No row is left with {by.name} = {absent[0]}, so there is no comparison.")
    groups = [members[value] for value in query.compare] or list(members.values())
    if column and (query.order or query.compare) and not query.operation.startswith("count"):
        column.numbers(chosen.rows)  # Refuses to rank euros against dollars.
    figures = [_figure(chosen, rows, column, query.operation) for rows in groups]
    numbers = [number for number, _ in figures]
    shown = [0, 1] if query.compare else _ranked(numbers, query, chosen)
    listed = [
        {
            "group": brief(by.cells[groups[i][0]], 200),
            "value": f"{numbers[i]:f}",
            **({"unit": figures[i][1]} if figures[i][1] else {}),
            "rows": len(groups[i]),
        }
        for i in shown
    ]
    said = "; ".join(f"{group['group'] or '(blank)'} {group['value']}" for group in listed)
    fields: dict[str, Any] = {"groups": listed}
    if query.compare:
        fields["value"] = f"{numbers[0] - numbers[1]:f}"
        said += f"; the first less the second {fields['value']}"
    elif len(listed) == 1:
        fields["value"] = listed[0]["value"]
    return fields, said


def _rows(chosen: Selection, column: Column | None, query: Query) -> tuple[dict[str, Any], str]:
    rows, table = chosen.rows, chosen.table
    keys: Sequence[Any] = rows
    if column and query.order:
        found = column.sort_keys(rows, query.day_first)
        keys = [found[column.cells[row]] for row in rows]
    shown = [chosen.column(name) for name in query.show or table.columns]
    listed = [
        {each.name: brief(each.cells[rows[i]], 200) for each in shown}
        for i in _ranked(keys, query, chosen)
    ]
    fields: dict[str, Any] = {"rows": listed}
    if len(listed) == 1 and query.show and (query.order or len(rows) == 1):
        cell = listed[0][shown[0].name]
        fields["value"] = figure.value if (figure := cell_figure(cell)) else cell
    return fields, "; ".join(", ".join(filter(None, row.values())) for row in listed)


def _ranked(keys: Sequence[Any], query: Query, chosen: Selection) -> Sequence[int]:
    """Give the positions to list. Whatever ties with the last of them is listed too."""
    order: Sequence[int] = range(len(keys))
    end = query.limit
    if query.order:
        order = sorted(order, key=keys.__getitem__, reverse=query.order == "highest")
        while end < len(order) and keys[order[end]] == keys[order[end - 1]]:
            end += 1
        if end > query.limit:
            chosen.notes.append(f"{end - query.limit:,} more tie for place {query.limit}.")
    if (end := min(end, MAX_LISTED)) < len(order) and (end == MAX_LISTED or not query.order):
        chosen.notes.append(f"Only the first {end} of {len(order):,} are listed.")
    return order[:end]

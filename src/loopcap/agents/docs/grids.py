"""Turning a table into one passage for each row, in which every cell keeps its headings."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from loopcap.agents.docs.figures import MONTH, YEAR, cell_figure
from loopcap.agents.docs.passages import MAX_CHARACTERS, Cell, Passage, split
from loopcap.agents.docs.words import clean
from loopcap.files.sheets import Number
from loopcap.text import brief

# Where a row stands, as a passage with no text yet, and its cells.
GridRow = tuple[Passage, list[str]]

_MAX_HEADING_ROWS = 6
_UNIT = re.compile(
    r"(?i)\(?(?:(?:in|of|dollars|[a-z]{0,3}[$€£¥%]|thousands?|millions?|mil|m|bn|['\u2019]?000s?"
    r"|unaudited|restated|usd|eur|gbp)[ ,]*){1,5}\)?"
)
_COMMA_DECIMAL = re.compile(
    r"\D*(?:\d+,(?:\d\d?|\d{4,})|\d{1,3}(?:[. \u00a0\u202f']\d{3})+,\d+)\D*"
)
_POINT_DECIMAL = re.compile(r"\D*(?:\d+\.(?:\d\d?|\d{4,})|\d{1,3}(?:,\d{3})+\.\d+)\D*")
_CONTINENTAL = re.compile(r"\D{0,5}\d+(?:[. \u00a0\u202f']\d{3})*(?:,\d+)?\D{0,5}")


def row_passages(grid: Sequence[GridRow]) -> Iterator[Passage]:
    rows = _tidy(grid)
    if len(rows) < 2 or all(len(cells) < 2 for _, cells in rows):
        for where, cells in rows:
            yield from split(replace(where, text=" ".join(cells)))
        return
    numeric = any(_has_amounts(cells) for _, cells in rows[1:])
    headings: list[list[str]] = []
    columns: list[str] = []
    caption = section = ""
    for index, (where, cells) in enumerate(rows):
        if not columns and index < len(rows) - 1 and _continues(headings, cells):
            headings.append(cells)
        elif columns and numeric and _starts_again(cells, headings):
            headings, columns, section = [cells], [], ""
        elif not any(cells[1:]) and len(cells[0]) < 200 and numeric and index < len(rows) - 1:
            section = cells[0].rstrip(":")
        else:
            if not columns:
                caption, columns = _columns(headings)
            yield from _row(where, cells, columns, [caption, section])
            if cells[0].lower().startswith("total"):
                section = ""


def _tidy(grid: Sequence[GridRow]) -> list[GridRow]:
    """Drop empty rows and margins, and spell decimals with a point if the table uses commas."""
    rows = [(where, cells) for where, cells in grid if any(cells)]
    margin = min((next(i for i, c in enumerate(cells) if c) for _, cells in rows), default=0)
    short = {c for _, cells in rows for c in cells if len(c) < 30 and not isinstance(c, Number)}
    if any(map(_COMMA_DECIMAL.fullmatch, short)) and not any(map(_POINT_DECIMAL.fullmatch, short)):
        rows = [(where, list(map(_with_point, cells))) for where, cells in rows]
    return [(where, [" ".join(clean(c).split()) for c in cells[margin:]]) for where, cells in rows]


def _with_point(cell: str) -> str:
    if isinstance(cell, Number) or not _CONTINENTAL.fullmatch(cell):
        return cell
    return re.sub(r"(?<=\d),(?=\d)", ".", re.sub(r"(?<=\d)[.\s'](?=\d)", "", cell))


def _has_amounts(cells: list[str]) -> bool:
    found = (cell_figure(cell) for cell in cells[1:] if not re.search(MONTH, cell))
    return any(figure and figure.kind != "year" for figure in found)


def _continues(headings: list[list[str]], cells: list[str]) -> bool:
    """Whether a row still belongs to the headings."""
    if not headings:
        return True
    filled = [cell for cell in cells[1:] if cell]
    if filled and all(map(_UNIT.fullmatch, filled)):
        return True
    if all(sum(map(bool, row)) < 2 and row[0] for row in headings):  # Only titles so far.
        return len(headings) < 30 and (not _has_amounts(cells) or len(headings) > 1)
    if len(headings) >= _MAX_HEADING_ROWS or not filled or _has_amounts(cells):
        return False
    named = {i for row in headings for i, cell in enumerate(row) if cell}
    gaps = any(cell and i not in named for i, cell in enumerate(cells) if i)
    return gaps or cells[0] in ("", headings[-1][0])


def _starts_again(cells: list[str], headings: list[list[str]]) -> bool:
    """Whether a row in mid-table brings new headings."""
    worded = any(
        re.search(r"[^\W\d]|\d{4}", cell) and not _UNIT.fullmatch(cell) for cell in cells[1:]
    )
    if not worded or _has_amounts(cells):
        return False
    years = [cell for cell in cells[1:] if YEAR.search(cell)]
    by_year = sum(bool(YEAR.search(cell)) for cell in headings[-1][1:]) > 1
    new_years = by_year and len(set(years)) == len(years) == len(cells) - 1
    return not cells[0] or cells == headings[-1] or new_years


def _columns(headings: list[list[str]]) -> tuple[str, list[str]]:
    """What the heading rows say of the whole table, and of each column."""
    width = max(map(len, headings))
    captions: list[str] = []
    columns: list[list[str]] = [[] for _ in range(width)]
    full = [row for row in headings if sum(map(bool, row[1:])) > 1]
    for row in headings:
        filled = [i for i, cell in enumerate(row) if cell and i]
        if len(filled) < min(2, width - 1) and (full or not filled):
            captions += filter(None, row)
            continue
        columns[0].append(row[0])
        for i in range(1, width):
            if i in filled:
                columns[i].append(row[i])
            elif full and row is not full[-1]:  # An upper heading spans the blanks beside it.
                columns[i].append(row[min(filled, key=lambda j: (abs(j - i), j))])
    names = [brief(" ".join(dict.fromkeys(filter(None, parts))), 200) for parts in columns]
    return brief(", ".join(captions), 300), names


def _row(
    where: Passage, cells: list[str], columns: list[str], above: list[str]
) -> Iterator[Passage]:
    label = cells[0] or "Total"  # Accounts leave the label of a sum blank.
    is_value = bool(columns and columns[0] and re.fullmatch(r"[\d\W]+", label))  # An id or a date.
    corner = columns[0] if columns and not is_value else ""
    group = ", ".join(filter(None, [above[0], corner, *above[1:]]))
    named = [
        Cell(columns[i] if i < len(columns) else "", cell)
        for i, cell in enumerate(cells)
        if cell and (i or is_value)
    ]
    body = "; ".join(f"{cell.column}: {cell.text}" if cell.column else cell.text for cell in named)
    title = f"{label} ({group})" if group else label
    row = replace(where, text=f"{title} | {body}", row=label, group=group, cells=tuple(named))
    if len(row.text) <= MAX_CHARACTERS * 4:
        yield row
    else:
        yield from split(replace(where, text=row.text, heading=brief(title, 200)))

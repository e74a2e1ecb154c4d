"""Finding the headings of a grid, which gives a table to query and a passage for each row."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from loopcap.agents.docs.figures import MONTH, YEAR, cell_figure
from loopcap.agents.docs.passages import MAX_CHARACTERS, Cell, Part, Passage, Table, Unread, split
from loopcap.agents.docs.words import clean
from loopcap.files.cells import BLANKS, Line, Merged, Number
from loopcap.text import brief

MAX_SEARCHED_ROWS = 100_000
_MAX_HEADING_ROWS = 6
_UNIT = re.compile(
    r"(?i)\(?(?:(?:in|of|dollars|[a-z]{0,3}[$€£¥%]|thousands?|millions?|mil|m|bn|['\u2019]?000s?"
    r"|unaudited|restated|usd|eur|gbp)[ ,]*){1,5}\)?"
)
_BRACKETED = re.compile(r"\([^()]*\)")
_COMMA_DECIMAL = re.compile(
    r"\D{0,5}(?:\d+,(?:\d\d?|\d{4,})|\d{1,3}(?:[. \u00a0\u202f']\d{3})+,\d+)\D*"
)
_POINT_DECIMAL = re.compile(r"\D*(?:\d+\.(?:\d\d?|\d{4,})|\d{1,3}(?:,\d{3})+\.\d+)\D*")
_CONTINENTAL = re.compile(r"\D{0,5}\d+(?:[. \u00a0\u202f']\d{3})*(?:,\d+)?\D{0,5}")


def read_grid(where: Passage, grid: Sequence[Line]) -> Iterator[Part]:
    """Read rows of cells, each with the number of its line, page or paragraph."""
    rows, mark = _tidy(grid)
    if len(rows) > MAX_SEARCHED_ROWS:
        note = f"is a table of {len(rows):,} lines, which can be queried but not searched"
        yield Unread(f"{where.at(rows[0][0]).source} {note}. The limit is {MAX_SEARCHED_ROWS:,}.")
        yield replace(where.at(rows[0][0]), text=brief(f"{', '.join(rows[0][1])}: {note}.", 1000))
    if len(rows) < 2 or all(len(cells) < 2 for _, cells in rows):
        for number, cells in rows if len(rows) <= MAX_SEARCHED_ROWS else ():
            yield from split(replace(where.at(number), text=" ".join(cells)))
        if len(rows) > 2:
            yield Table.of(where, rows[0][1], rows[1:], mark)
        return
    numeric = any(has_amounts(cells) for _, cells in rows[1:])
    for headings, body in _parts(rows, numeric):
        caption, columns = _columns(headings)
        yield Table.of(replace(where, group=caption), columns, body, mark)
        section = ""
        for row in body if len(rows) <= MAX_SEARCHED_ROWS else ():
            number, cells = row
            if not any(cells[1:]) and len(cells[0]) < 200 and numeric and row is not rows[-1]:
                section = cells[0].rstrip(":")
                continue
            yield from _row(where.at(number), cells, columns, [caption, section])
            if cells[0].lower().startswith("total"):
                section = ""


def _parts(rows: list[Line], numeric: bool) -> Iterator[tuple[list[list[str]], list[Line]]]:
    """Yield each set of heading rows with the rows under it."""
    is_form = all(len(cells) == 2 for _, cells in rows) and has_amounts(rows[0][1])
    headings: list[list[str]] = [["", ""]] if is_form else []
    body: list[Line] = []
    for row in rows:
        cells = row[1]
        if not (body or is_form) and row is not rows[-1] and _continues(headings, cells, numeric):
            headings.append(cells)
        elif body and cells in headings:  # As on each page, or in joined exports.
            if numeric and (titles := _new_titles(body, headings.index(cells))):
                yield headings, body[: -len(titles)]
                headings, body = [*titles, cells], []
        elif body and numeric and _starts_again(cells, headings, body):
            yield headings, body
            headings, body = [cells], []
        else:
            body.append(row)
    if body:
        yield headings, body


def _new_titles(body: list[Line], count: int) -> list[list[str]]:
    """The last rows, if they stand where titles stood above the headings that now come again."""
    titles = [cells for _, cells in body[-count:]] if 0 < count < len(body) else []
    is_title = (sum(map(bool, cells)) == 1 and not has_amounts(cells) for cells in titles)
    return titles if all(is_title) else []


def _tidy(grid: Sequence[Line]) -> tuple[list[Line], str]:
    """Drop empty rows and margins, and spell decimals with a point if the table uses commas.

    Also return the decimal mark, if some cell leaves no doubt of it.
    """
    rows = [row for row in grid if any(row[1])]
    margin = 0
    while rows and not any(cells[margin] for _, cells in rows):
        margin += 1
    commas, points = (
        any(
            shape.fullmatch(cell)
            for _, cells in rows
            for cell in cells
            if mark in cell and len(cell) < 30 and not isinstance(cell, Number)
        )
        for mark, shape in ((",", _COMMA_DECIMAL), (".", _POINT_DECIMAL))
    )
    if commas and not points:
        rows = [(number, list(map(_with_point, cells))) for number, cells in rows]
    rows = [(number, _cleaned(cells[margin:] if margin else cells)) for number, cells in rows]
    return [row for row in rows if any(row[1])], "." * (commas != points)


def _cleaned(cells: list[str]) -> list[str]:
    joined = "".join(cells)
    if not (joined.isascii() and joined.isprintable()) or "  " in joined:
        cells = [type(cell)(" ".join(clean(cell).split())) for cell in cells]
    end = 1
    while end < len(cells) and isinstance(cells[end], Merged) and cells[end] == cells[0]:
        end += 1  # A label or a title that is merged to the right says nothing of those columns.
    return cells if end == 1 else [cells[0], *[""] * (end - 1), *cells[end:]]


def _with_point(cell: str) -> str:
    if isinstance(cell, Number) or not _CONTINENTAL.fullmatch(cell):
        return cell
    return type(cell)(re.sub(r"(?<=\d),(?=\d)", ".", re.sub(r"(?<=\d)[.\s'](?=\d)", "", cell)))


def has_amounts(cells: Sequence[str]) -> bool:
    """Tell whether a row has, after its label, a figure that could not be a year."""
    found = (cell_figure(cell) for cell in cells[1:] if not re.search(MONTH, cell))
    return any(figure and figure.kind != "year" for figure in found)


def names_figures(cells: Sequence[str], figures: Sequence[str]) -> bool:
    """Tell whether a row has only words or years in the columns where another row has figures."""
    pairs = zip(cells, figures, strict=False)
    names = [cell for cell, other in pairs if cell and cell_figure(other)]
    if len(names) > 1 and all(map(YEAR.fullmatch, names)):
        return max(map(int, names)) - min(map(int, names)) == len(set(names)) - 1 == len(names) - 1
    worded = any(re.search(r"[^\W\d]", n) and n.lower() not in BLANKS for n in names)
    return worded and not has_amounts(["", *cells])


def _continues(headings: list[list[str]], cells: list[str], numeric: bool) -> bool:
    """Whether a row still belongs to the headings."""
    if not headings:
        return True
    filled = [cell for cell in cells[1:] if cell]
    if numeric and filled and all(map(_UNIT.fullmatch, filled)):
        return True
    if all(sum(map(bool, row)) < 2 and row[0] for row in headings):  # Only titles so far.
        return len(headings) < 30 and (not has_amounts(cells) or len(headings) > 1)
    if len(headings) >= _MAX_HEADING_ROWS or not filled or has_amounts(cells):
        return False
    named = {i for row in headings for i, cell in enumerate(row) if cell}
    gaps = any(cell and i not in named for i, cell in enumerate(cells) if i)
    return gaps or cells[0] in ("", headings[-1][0])


def _starts_again(cells: list[str], headings: list[list[str]], body: list[Line]) -> bool:
    """Whether a row in mid-table brings new headings."""
    if cells[0] and cells[0] != headings[-1][0]:
        rest = cells[1:]
        if len(rest) < 2 or not all(map(YEAR.search, rest)) or len(set(rest)) < len(rest):
            return False
        if sum(bool(YEAR.search(cell)) for cell in headings[-1][1:]) < 2:
            return False
    if has_amounts(cells) or all(_UNIT.fullmatch(cell) for cell in cells[1:] if cell):
        return False
    dated = ["year" if YEAR.search(cell) and not cell.isdigit() else cell for cell in cells]
    return any(names_figures(dated, above) for _, above in body[-3:])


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
    # Accounts leave the label of a sum blank, and lists one that is the same as above.
    words = (c for c in cells if re.search(r"[^\W\d]{2}", c) and not cell_figure(c))
    label = cells[0] or next((c for c in words if c.lower() not in BLANKS), "Total")
    is_value = bool(columns and columns[0] and re.fullmatch(r"[\d\W]+", label))  # An id or a date.
    corner = columns[0] if columns and not is_value else ""
    group = ", ".join(filter(None, [above[0], corner, *above[1:]]))
    named = [
        Cell(columns[i] if i < len(columns) else "", cell)
        for i, cell in enumerate(cells)
        if cell and (i or is_value)
    ]
    body = "; ".join(f"{cell.column}: {cell.text}" if cell.column else cell.text for cell in named)
    title = f"{label} {group if _BRACKETED.fullmatch(group) else f'({group})'}" if group else label
    row = replace(where, text=f"{title} | {body}", row=label, group=group, cells=tuple(named))
    if len(row.text) <= MAX_CHARACTERS * 4:
        yield row
    else:
        yield from split(replace(where, text=row.text, heading=brief(title, 200)))

"""Telling apart the tables of one sheet, which empty rows or columns separate."""

from collections.abc import Iterable, Iterator

from loopcap.agents.docs.figures import cell_figure
from loopcap.agents.docs.readers.grids import has_amounts, names_figures
from loopcap.files.cells import Line, Merged

_SAMPLE_ROWS = 20


def regions(lines: Iterable[Line]) -> Iterator[list[Line]]:
    """Yield the rows of each table. An empty row between rows of one kind separates nothing."""
    table: list[Line] = []
    for block in _blocks(lines):
        if _is_new(block, table):
            yield from _side_by_side(table)
            table = []
        table += block
    yield from _side_by_side(table)


def _blocks(lines: Iterable[Line]) -> Iterator[list[Line]]:
    """Yield the runs between empty rows. A title or a lone row goes with the run after it."""
    block: list[Line] = []
    wide = 0
    for line in lines:
        if any(line[1]):
            block.append(line)
            wide += wide < 2 and len(_filled(line[1])) > 1
        elif wide > 1:
            yield block
            block, wide = [], 0
    yield block


def _is_new(block: list[Line], table: list[Line]) -> bool:
    above = [cells for _, cells in table[-_SAMPLE_ROWS:] if len(_filled(cells)) > 1]
    below = [cells for _, cells in block[:_SAMPLE_ROWS] if len(_filled(cells)) > 1]
    if len(above) < 2 or len(below) < 2 or has_amounts(["", *below[0]]):
        return False
    first, top = below[0], [cells for _, cells in table[:_SAMPLE_ROWS]]
    if first in top:  # The same headings again go on with the table, unless a title precedes them.
        return first != block[0][1] and block[0][1] not in top
    if any(names_figures(first, cells) for cells in above[-3:]):
        return True
    # Otherwise it has words above figures of its own, or it is words alone and of another width.
    has_figures = any(cell_figure(cell) for cells in above for cell in cells)
    is_reshaped = _extent(below) != _extent([*top, *above])
    if names_figures(first, below[1]):
        return is_reshaped or not has_figures
    return is_reshaped and not has_figures and _filled(first) == _extent(below)


def _side_by_side(rows: list[Line]) -> Iterator[list[Line]]:
    """Cut at an empty column if labels follow it. Accounts also put one between their figures."""
    sample = [cells for _, cells in rows[:_SAMPLE_ROWS]]
    used, start = _extent(sample), 0
    for column in sorted(used):
        if column - 1 in used or column + 1 not in used or len(used & {*range(start, column)}) < 2:
            continue
        labels = [cell for cells in sample for cell in cells[column : column + 1] if cell]
        is_apart = not any(any(cells[column - 1 : column]) for _, cells in rows)
        if is_apart and len(labels) > 1 and not any(map(cell_figure, labels)):
            yield [(number, cells[start:column]) for number, cells in rows]
            start = column
    yield [(number, cells[start:]) for number, cells in rows] if start else rows


def _filled(cells: list[str]) -> set[int]:
    return {i for i, cell in enumerate(cells) if cell and not isinstance(cell, Merged)}


def _extent(rows: list[list[str]]) -> set[int]:
    return {i for cells in rows for i, cell in enumerate(cells) if cell}

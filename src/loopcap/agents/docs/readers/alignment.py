"""Tables that only the positions of their words show, as in plain text and PDF."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from loopcap.agents.docs.figures import cell_figure
from loopcap.agents.docs.readers.grids import has_amounts, names_figures
from loopcap.files.cells import BLANKS

_MAX_HEADING_LINES = 3


class Span(NamedTuple):
    """Words that stand together on a line."""

    left: float
    right: float
    text: str


Lines = Sequence[Sequence[Span]]


def find_tables(lines: Lines) -> Iterator[tuple[range, bool]]:
    """Yield each run of lines with figures in columns, and whether it begins with headings."""
    texts = [[span.text for span in line] for line in lines]
    index = floor = 0
    while index < len(texts):
        if not _is_body(texts, index):
            index += 1
            continue
        start = first = index
        while first - start < _MAX_HEADING_LINES and start > floor and len(texts[start - 1]) > 1:
            start -= 1
        if start == first > floor + 1 and _is_label(lines, first - 1) and texts[first - 2][1:]:
            start -= 2
        while index < len(texts) and (_is_body(texts, index) or _interrupts(lines, texts, index)):
            index += 1
        yield range(start, index), start < first
        floor = index


def _is_body(texts: list[list[str]], index: int) -> bool:
    cells = texts[index]
    if has_amounts(cells) or not any(map(cell_figure, cells[1:])):
        return has_amounts(cells)
    # Only years, which may be the headings of the line below.
    below = texts[index + 1] if index + 1 < len(texts) else []
    if len(below) < 3 or not any(map(cell_figure, below[1:])):
        return True
    is_first = not index or len(texts[index - 1]) < 2
    return not (is_first or names_figures(cells[:0:-1], ["1"] * len(cells)))


def _interrupts(lines: Lines, texts: list[list[str]], index: int) -> bool:
    """Whether a line with no figure is still inside a table: a subheading, or a row of gaps."""
    if texts[index][1:] and texts[index][-1].lower() in BLANKS:
        return True
    if index + 1 == len(texts) or not _is_body(texts, index + 1):
        return False
    return _is_label(lines, index) or (
        1 < len(texts[index]) < len(texts[index + 1]) > 2
        and (lines[index][-1].right < lines[index + 1][-1].left)
    )


def _is_label(lines: Lines, index: int) -> bool:
    return len(lines[index]) == 1 and lines[index][0].right < lines[index + 1][1].left


def in_columns(lines: Lines) -> list[list[str]] | None:
    """Put each span in its column, so that a gap stays a gap. Give None if that is in doubt."""
    width = max(map(len, lines))
    stacks = _stacks(lines)
    grid = [_placed(line, stacks) for line in lines]
    if None in grid or (len(stacks) > width and not all((grid[0] or [])[1:])):
        # Headings span columns or stand off their figures, so the fullest lines lead.
        full = zip(*(line for line in lines if len(line) == width), strict=True)
        stacks = [(min(s.left for s in spans), max(s.right for s in spans)) for spans in full]
        grid = [
            [span.text for span in line] if len(line) == width else _placed(line, stacks)
            for line in lines
        ]
        if len(lines[0]) == width - 1 and (not grid[0] or not grid[0][-1]):
            grid[0] = ["", *(span.text for span in lines[0])]
    return None if None in grid else [row for row in grid if row]


def _stacks(lines: Lines) -> list[tuple[float, float]]:
    """The stretches of the page that some line writes on."""
    found: list[tuple[float, float]] = []
    for left, right, _ in sorted(span for line in lines for span in line):
        if found and left < found[-1][1]:
            found[-1] = (found[-1][0], max(right, found[-1][1]))
        else:
            found.append((left, right))
    return found


def _placed(line: Sequence[Span], columns: list[tuple[float, float]]) -> list[str] | None:
    def nearest(span: Span) -> int:
        overlaps = [min(span.right, right) - max(span.left, left) for left, right in columns]
        return overlaps.index(max(overlaps))

    places = list(map(nearest, line))
    if any(one >= other for one, other in pairwise(places)):
        return None
    texts = {place: span.text for place, span in zip(places, line, strict=True)}
    return [texts.get(place, "") for place in range(len(columns))]

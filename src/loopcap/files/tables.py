"""Finding the headings of a table, under any title rows and in any spelling."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from operator import itemgetter

from loopcap.errors import UsageError
from loopcap.files.cells import Line
from loopcap.files.decoding import Source, name_of
from loopcap.files.sheets import read_sheets
from loopcap.text import brief

Columns = Mapping[str, Sequence[str]]
Row = tuple[int, tuple[str, ...]]

MAX_TITLE_ROWS = 30


def heading_key(heading: str) -> str:
    """What "Order ID", "order_id" and "orderId" have in common."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", heading).casefold())


def read_rows(
    source: Source,
    columns: Columns,
    required: Collection[str] = (),
    name: str | None = None,
) -> Generator[Row]:
    """Yield (line number, cells in the order of `columns`), from every sheet that has them.

    `columns` maps each name to its other spellings, best first. An absent column reads as "".
    """
    name = name or name_of(source)
    nearest: tuple[int, list[str]] = (-1, [])
    matched = False
    with closing(read_sheets(source, name)) as sheets:
        for _, lines in sheets:
            for _, headings in islice(lines, MAX_TITLE_ROWS + 1):
                places = match_headings(headings, columns)
                if places and all(column in places for column in required):
                    matched = True
                    _refuse_twins(headings, places, name)
                    yield from _select(lines, headings, [places.get(c, -1) for c in columns], name)
                    break
                nearest = max(nearest, (len(places), headings), key=itemgetter(0))
    if not matched:
        raise no_headings(name, nearest[1], columns, required or columns)


def match_headings(headings: Sequence[str], columns: Columns) -> dict[str, int]:
    """The position of each column that is among the headings."""
    keys = {heading_key(heading): i for i, heading in reversed(list(enumerate(headings)))}
    places = {c: keys.pop(heading_key(c)) for c in columns if heading_key(c) in keys}
    for column, aliases in columns.items():
        for key in map(heading_key, aliases):
            if column not in places and key in keys:
                places[column] = keys.pop(key)
    return places


def _select(lines: Iterator[Line], headings: list[str], at: list[int], name: str) -> Iterator[Row]:
    width = len(headings)
    pick = itemgetter(*at) if len(at) > 1 else lambda cells: (cells[at[0]],)
    for line, cells in lines:
        if len(cells) != width:
            check_width(name, line, cells, headings)
            cells += [""] * (width - len(cells))
        if cells != headings:  # Joined exports repeat their headings.
            cells.append("")  # Position -1: what an absent column reads.
            yield line, pick(cells)


def check_width(name: str, line: int, cells: list[str], headings: list[str]) -> None:
    if any(cells[len(headings) :]):
        raise UsageError(
            f"{name}, line {line} has {len(cells)} cells under {len(headings)} headings. "
            "Quote the cell that holds the delimiter, or add the missing heading."
        )


def _refuse_twins(headings: list[str], places: dict[str, int], name: str) -> None:
    seen = Counter(map(heading_key, headings))
    for place in places.values():
        if seen[heading_key(headings[place])] > 1:
            raise UsageError(f"{name} has two columns named {headings[place]!r}. Remove one.")


def no_headings(name: str, seen: list[str], columns: Columns, need: Collection[str]) -> UsageError:
    if not seen:
        return UsageError(f"{name} is empty. It needs the headings {', '.join(need)}.")
    found = match_headings(seen, columns)
    return UsageError(
        f"{name} has no column {', '.join(c for c in need if c not in found)}. "
        f"Its headings read: {brief(', '.join(seen), 200)}. Add or rename the column."
    )

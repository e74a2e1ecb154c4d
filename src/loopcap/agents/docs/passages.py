"""What a document is read into: passages to search, tables to query, and notes of the rest."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from loopcap.agents.docs.words import sentences
from loopcap.files.cells import Line
from loopcap.text import brief

MAX_CHARACTERS = 1200


class Cell(NamedTuple):
    column: str
    text: str


@dataclass(frozen=True)
class Passage:
    """A piece of a document and where it stands: on a line, a page or a numbered paragraph."""

    name: str
    text: str
    line: int | None = None
    page: int | None = None
    paragraph: int | None = None
    heading: str = ""
    # Only for the row of a table: its label, the rows that introduce it, and its other cells.
    row: str = ""
    group: str = ""
    cells: tuple[Cell, ...] = ()

    @property
    def source(self) -> str:
        return place(self.name, self.line, self.page, self.paragraph)

    @property
    def is_row(self) -> bool:
        """Told by its text, since a tool's result holds no cells."""
        return " | " in self.text

    @property
    def number(self) -> int:
        return self.page or self.paragraph or self.line or 1

    def at(self, number: int) -> "Passage":
        """Move to another line, page or paragraph, whichever this document is cited by."""
        if self.page:
            return replace(self, page=number)
        return replace(self, paragraph=number) if self.paragraph else replace(self, line=number)

    def part(self, offset: int, text: str) -> "Passage":
        """The piece that starts at an offset, on its own line."""
        line = self.line and self.line + self.text.count("\n", 0, offset)
        return replace(self, text=text, line=line)


@dataclass
class Table:
    """A table by columns. The index lists tables without `cells`, and loads those on request."""

    where: Passage
    columns: list[str]
    size: int
    decimal_mark: str = ""  # Empty if no cell settles it.
    overflow: int = 0  # The first line of a CSV file with more cells than there are headings.
    numbers: list[int] = field(default_factory=list)  # Each row's line, page or paragraph.
    cells: list[list[str]] = field(default_factory=list)

    @property
    def about(self) -> str:
        """The heading and the group that the table stands under, in brief."""
        return brief(", ".join(filter(None, [self.where.heading, self.where.group])), 100)

    @classmethod
    def of(cls, where: Passage, headings: list[str], rows: Sequence[Line], mark: str) -> "Table":
        """Make a table of rows. Each column gets a name of its own."""
        width = len(headings)
        columns: dict[str, list[str]] = {}
        for index in range(max(width, *(len(cells) for _, cells in rows[:1000]))):
            cells = [row[index] if index < len(row) else "" for _, row in rows]
            name = (index < width and headings[index]) or f"column {index + 1}"
            if any(cells):
                columns[f"{name} (column {index + 1})" if name in columns else name] = cells
        is_delimited = where.name.lower().endswith((".csv", ".tsv"))
        overflow = next((n for n, row in rows if any(row[width:])), 0) if is_delimited else 0
        numbers = [number for number, _ in rows]
        start = where.at(numbers[0])
        return cls(start, [*columns], len(rows), mark, overflow, numbers, [*columns.values()])


class Unread(str):
    """A warning that names a part of a document that could not be read."""


Part = Passage | Table | Unread


class Outline:
    """The headings above the current place in a document."""

    def __init__(self) -> None:
        self._titles: dict[int, str] = {}

    def enter(self, level: int, title: str) -> None:
        self._titles = {n: text for n, text in self._titles.items() if n < level}
        self._titles[level] = brief(title, 120)

    def enter_unless_fact(self, level: int, title: str) -> bool:
        """Enter a heading, unless it states a figure or is long: it may be all that says so."""
        is_title = not re.search(r"[:\n].*\d|.{100}", title)
        if is_title:
            self.enter(level, title)
        return is_title

    def __str__(self) -> str:
        return " > ".join(dict.fromkeys(filter(None, self._titles.values())))


def place(name: str, line: int | None, page: int | None, paragraph: int | None) -> str:
    if page or paragraph:
        return f"{name}, page {page}" if page else f"{name}, paragraph {paragraph}"
    return f"{name}:{line}"


def split(passage: Passage) -> Iterator[Passage]:
    """Cut a long paragraph between sentences, into pieces that the embedding model reads whole."""
    text, line, start = passage.text, passage.line, 0
    while start < len(text):
        piece = text[start : start + MAX_CHARACTERS]
        if start + MAX_CHARACTERS < len(text):
            cuts = [max((offset for offset, _ in sentences(piece)), default=0)]
            cuts += [piece.rfind("\n") + 1, piece.rfind(" ") + 1, len(piece)]
            piece = piece[: next(cut for cut in cuts if cut > MAX_CHARACTERS // 4)]
        if piece.strip():
            yield replace(passage, text=piece.rstrip(), line=line)
        line = line and line + piece.count("\n")
        start += len(piece)

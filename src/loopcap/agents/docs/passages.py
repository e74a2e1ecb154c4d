"""The unit of search: a paragraph, or one row of a table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from loopcap.agents.docs.words import sentences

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

    def part(self, offset: int, text: str) -> "Passage":
        """The piece that starts at an offset, on its own line."""
        line = self.line and self.line + self.text.count("\n", 0, offset)
        return replace(self, text=text, line=line)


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

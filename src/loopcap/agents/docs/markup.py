"""Reading Markdown, HTML and plain text into passages."""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from html.parser import HTMLParser
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.token import Token

from loopcap.agents.docs.figures import cell_figure
from loopcap.agents.docs.grids import GridRow, row_passages
from loopcap.agents.docs.passages import Passage, split
from loopcap.text import brief

_BLOCKS = """address article aside blockquote body br caption dd details div dl dt figcaption
figure footer h1 h2 h3 h4 h5 h6 header hr li main ol p pre section summary title ul"""
_BLOCK_TAGS = frozenset(_BLOCKS.split())
_HIDDEN_TAGS = frozenset({"script", "style", "template", "svg", "nav", "noscript"})
_MAX_SPAN = 50


class Outline:
    """The headings above the current place in a document."""

    def __init__(self) -> None:
        self._titles: dict[int, str] = {}

    def enter(self, level: int, title: str) -> None:
        self._titles = {n: text for n, text in self._titles.items() if n < level}
        self._titles[level] = brief(title, 120)

    def __str__(self) -> str:
        return " > ".join(dict.fromkeys(filter(None, self._titles.values())))


def read_markdown(name: str, text: str) -> Iterator[Passage]:
    outline = Outline()
    grid: list[GridRow] = []
    opener = Token("", "", 0)
    for token in _markdown().parse(text):
        here = Passage(name, "", (token.map or [0])[0] + 1, heading=str(outline))
        if token.type == "tr_open":
            grid.append((here, []))
        elif token.type == "table_close":
            yield from row_passages(grid)
            grid = []
        elif token.type == "inline" and opener.tag in ("th", "td"):
            grid[-1][1].append(_inline(token))
        elif token.type == "inline":
            words = _inline(token)
            # A heading that states a figure, or is long, may be all that says so.
            if opener.type != "heading_open" or re.search(r"[:\n].*\d|.{100}", words):
                yield from split(replace(here, text=words))
            else:
                outline.enter(int(opener.tag[1]), words)
        elif token.type == "html_block":
            yield from read_html(name, token.content, here)
        elif token.type in ("fence", "code_block"):
            first = (here.line or 1) + (token.type == "fence")
            yield from read_plain(token.content, replace(here, line=first))
        opener = token


@functools.cache
def _markdown() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable("table")
    parser.parse("a")  # The first use compiles the rules, which threads must not do together.
    return parser


def _inline(token: Token) -> str:
    def shown(part: Token) -> str:
        if part.type == "html_inline":
            return " " if part.content.lower().startswith("<br") else ""
        return "\n" if part.type.endswith("break") else part.content

    return "".join(map(shown, token.children or [])).strip()


def read_plain(text: str, start: Passage) -> Iterator[Passage]:
    """Read paragraphs, and tables whose columns are set apart by spaces."""
    lines = [line.strip() for line in text.split("\n")]
    cells = [re.split(r"(?<![\s$€£])(?:\s{2,}|\t)", line) for line in lines]
    tabular = _table_lines(cells)

    def at(index: int) -> Passage:
        return replace(start, line=start.line and start.line + index)

    for (table, filled), run in groupby(
        range(len(lines)), lambda i: (i in tabular, i in tabular or bool(lines[i]))
    ):
        indexes = list(run)
        if table:
            width = max(len(cells[i]) for i in indexes)
            first = [""] * (width - len(cells[indexes[0]])) + cells[indexes[0]]
            yield from row_passages(
                [(at(indexes[0]), first), *((at(i), cells[i]) for i in indexes[1:])]
            )
        elif filled:
            paragraph = "\n".join(" ".join(lines[i].split()) for i in indexes)
            yield from split(replace(at(indexes[0]), text=paragraph))


def _table_lines(cells: list[list[str]]) -> set[int]:
    """The lines of each run that has a row of headings and then rows that end in a figure."""
    found: set[int] = set()
    written = [i for i, row in enumerate(cells) if re.search(r"\w", "".join(row))]
    for wide, run in groupby(written, lambda i: len(cells[i]) > 1):
        first, *rest = run
        rows = [cells[i] for i in rest]
        if wide and rows and all(cell_figure(row[-1]) for row in rows):
            corner = cell_figure(cells[first][-1])
            if not corner or (corner.kind == "year" and len(rows[0]) > 2):
                found.update(range(first, rest[-1] + 1))
    return found


def read_html(name: str, text: str, start: Passage | None = None) -> Iterator[Passage]:
    page = _Page(start or Passage(name, "", 1))
    # Not `close()`, which takes quadratic time on a tag that never ends. Browsers drop it too.
    page.feed(f"{text}<br>")
    page.end_table()
    page.end_block()
    yield from page.passages


class _Page(HTMLParser):
    def __init__(self, start: Passage) -> None:
        super().__init__()
        self.passages: list[Passage] = []
        self._start = self._block = start
        self._outline = Outline()
        self._outline.enter(-1, start.heading)
        self._words: list[str] = []
        self._hidden: list[str] = []
        self._grid: list[GridRow] = []
        self._cell: tuple[int, int] | None = None  # The open cell's colspan and rowspan.
        self._hanging: dict[tuple[int, int], str] = {}  # Cells that reach down from above.

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _HIDDEN_TAGS:
            self._hidden.append(tag)
        elif tag == "table":
            self.end_table()
        elif tag == "tr" or (tag in ("td", "th") and not self._grid):
            self._end_cell()
            self._grid.append((self._here(), []))
        elif tag in _BLOCK_TAGS:
            self.end_block()
        if tag in ("td", "th"):
            self._end_cell()
            given = dict(attrs)
            self._cell = (_span(given.get("colspan")), _span(given.get("rowspan")))

    def handle_endtag(self, tag: str) -> None:
        if self._hidden and tag == self._hidden[-1]:
            self._hidden.pop()
        elif tag == "table":
            self.end_table()
        elif re.fullmatch(r"h[1-6]|title|caption", tag) and not self._cell:
            level = {"title": 0, "caption": 7}.get(tag)
            self._outline.enter(int(tag[1]) if level is None else level, self._take())
        elif tag in _BLOCK_TAGS:
            self.end_block()

    def handle_data(self, data: str) -> None:
        if self._hidden or not (self._words or data.strip()):
            return
        if not self._words:
            self._block = self._here(data[: len(data) - len(data.lstrip())].count("\n"))
        self._words.append(data)

    def end_block(self) -> None:
        if self._cell:
            self._words.append(" ")
        elif text := self._take():
            self.passages += split(replace(self._block, text=text))

    def end_table(self) -> None:
        self._end_cell()
        self.passages += row_passages(self._grid)
        self._grid, self._hanging = [], {}
        self._outline.enter(7, "")

    def _end_cell(self) -> None:
        if not self._cell:
            self.end_block()
            return
        (across, down), self._cell = self._cell, None
        row, cells, text = len(self._grid), self._grid[-1][1], self._take()
        while (row, len(cells)) in self._hanging:
            cells.append(self._hanging.pop((row, len(cells))))
        self._hanging |= {(row + below, len(cells)): text for below in range(1, down)}
        cells += [text, *[text if cells else ""] * (across - 1)]

    def _here(self, lines_on: int = 0) -> Passage:
        line = (self._start.line or 1) + self.getpos()[0] - 1 + lines_on
        return replace(self._start, line=line, heading=str(self._outline))

    def _take(self) -> str:
        text, self._words = "".join(self._words), []
        return "\n".join(" ".join(line.split()) for line in text.strip().split("\n"))


def _span(value: str | None) -> int:
    return max(1, min(int(value), _MAX_SPAN)) if value and re.fullmatch(r"\d{1,4}", value) else 1

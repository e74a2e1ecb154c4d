"""Reading Markdown and plain text."""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.token import Token

from loopcap.agents.docs.passages import Outline, Part, Passage, Unread, split
from loopcap.agents.docs.readers.alignment import Span, find_tables, in_columns
from loopcap.agents.docs.readers.grids import read_grid
from loopcap.agents.docs.readers.hypertext import html_text, read_html
from loopcap.files.cells import Line

_SPAN = re.compile(r"(?:[$€£] +)?\S+(?: \S+)*")


def read_markdown(name: str, text: str) -> Iterator[Part]:
    outline = Outline()
    grid: list[Line] = []
    opener = Token("", "", 0)
    for token in _markdown().parse(text):
        here = Passage(name, "", (token.map or [0])[0] + 1, heading=str(outline))
        if token.type == "tr_open":
            grid.append((here.number, []))
        elif token.type == "table_close":
            yield from read_grid(here, grid)
            grid = []
        elif token.type == "inline" and opener.tag in ("th", "td"):
            grid[-1][1].append(_inline(token))
        elif token.type == "inline":
            words, is_heading = _inline(token), opener.type == "heading_open"
            if not (is_heading and outline.enter_unless_fact(int(opener.tag[1]), words)):
                yield from split(replace(here, text=words))
        elif token.type == "html_block":
            yield from read_html(token.content, here)
        elif token.type in ("fence", "code_block"):
            yield from read_plain(token.content, here.at(here.number + (token.type == "fence")))
        opener = token


@functools.cache
def _markdown() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.parse("a")  # The first use compiles the rules, which threads must not do together.
    return parser


def _inline(token: Token) -> str:
    parts = token.children or []
    if any(_is_styled(part) for part in parts):
        words = html_text(_markdown().renderer.render(parts, _markdown().options, {}))
    else:
        words = "".join(map(_shown, parts))
    return re.sub(r" ?\[\^(\w+)\]", r" [\1]", words).strip()


def _is_styled(part: Token) -> bool:
    is_tag = part.type == "html_inline" and re.match(
        r"(?i)<(s|del|strike|sup|span)\b", part.content
    )
    return part.type == "s_open" or bool(is_tag)


def _shown(part: Token) -> str:
    if part.type == "html_inline":
        return " " if part.content.lower().startswith("<br") else ""
    return "\n" if part.type.endswith("break") else part.content


def read_plain(text: str, start: Passage) -> Iterator[Part]:
    """Read paragraphs, and tables whose columns are set apart by spaces or tabs."""
    lines = text.split("\n")
    written = [i for i, line in enumerate(lines) if re.search(r"\w", line)]
    spans = [_spans(lines[i]) for i in written]
    tables: dict[int, list[Line]] = {}
    tabular: set[int] = set()
    for run, has_headings in find_tables(spans):
        indexes = written[run.start : run.stop]
        if not has_headings:
            continue
        if rows := _at_tabs([lines[i] for i in indexes]) or in_columns(spans[run.start : run.stop]):
            tables[indexes[0]] = list(zip((start.number + i for i in indexes), rows, strict=True))
            tabular.update(range(indexes[0], indexes[-1] + 1))
        else:
            where = start.at(start.number + indexes[0]).source
            yield Unread(f"{where} has a table whose columns are unclear. It is read as prose.")
    for is_prose, group in groupby(
        range(len(lines)), lambda i: i not in tabular and bool(lines[i].strip())
    ):
        indexes = list(group)
        if is_prose:
            paragraph = "\n".join(" ".join(lines[i].split()) for i in indexes)
            yield from split(replace(start.at(start.number + indexes[0]), text=paragraph))
        for index in sorted(tables.keys() & indexes):
            yield from read_grid(start, tables[index])


def _spans(line: str) -> list[Span]:
    wide = line.replace("\t", " \t").expandtabs()
    return [Span(*found.span(), found[0]) for found in _SPAN.finditer(wide)]


def _at_tabs(lines: list[str]) -> list[list[str]] | None:
    """Split lines that have one tab for each column, as when pasted from a spreadsheet."""
    rows = [[cell.strip() for cell in line.split("\t")] for line in lines]
    return rows if len(rows[0]) > 1 and len(set(map(len, rows))) == 1 else None

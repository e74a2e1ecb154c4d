"""Reading a PDF: its prose, its tables with or without rules, and what cannot be read."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import IO

import pdfplumber
from pdfminer.pdfdocument import PDFPasswordIncorrect
from pdfminer.pdftypes import resolve1
from pdfplumber.page import Page
from pdfplumber.pdf import PDF
from pdfplumber.utils.exceptions import PdfminerException

from loopcap.agents.docs.figures import cell_figure
from loopcap.agents.docs.passages import Part, Passage, Unread, split
from loopcap.agents.docs.readers.alignment import Span, find_tables, in_columns
from loopcap.agents.docs.readers.grids import has_amounts, read_grid
from loopcap.agents.docs.readers.pdf_words import Word, page_words
from loopcap.errors import UsageError
from loopcap.files.cells import Line, Merged
from loopcap.text import ranges

_MAX_RULES = 3000  # More lines than this are a drawing, and slow to search for cells.
_LARGE_PICTURE = 0.15  # The share of a page.
_GLYPH = re.compile(r"\(cid:\d+\)")
_SCAN = "{} no text that can be read. If that is a scan, run OCR on it first."
_PICTURE = "{} a large picture, whose content is not read. If that is a scan, run OCR on it first."
_FONT = "{} characters that the font does not name. Run OCR on it, or export it again."
_COLUMNS = "{} a table whose columns are unclear, which is read as prose. Save it as XLSX or CSV."


@dataclass
class _Grid:
    rows: list[Line]
    words: list[Word]
    has_headings: bool


def read_pdf(stream: IO[bytes], name: str) -> Iterator[Part]:
    logging.getLogger("pdfminer").setLevel(logging.CRITICAL)  # It logs each flaw that it mends.
    try:
        document = pdfplumber.open(stream)  # type: ignore[arg-type]
    except PdfminerException as error:
        if isinstance(error.args[0], PDFPasswordIncorrect):
            raise UsageError(f"{name} needs a password. Save a copy without one.") from None
        raise
    problems: dict[str, list[int]] = {}
    prose: list[Passage] = []
    tables: list[list[Line]] = []
    unfinished: bool | None = None  # Whether the last page's table reached its foot, if it had one.
    for number, page in enumerate(document.pages, 1):
        words = page_words(page)
        found = list(_problems(page, words))
        words = [w._replace(text=_GLYPH.sub("\ufffd", w.text)) for w in words]
        grids = _grids(page, words, found)
        for grid in grids:
            if (
                grid is grids[0]
                and unfinished is not None
                and _goes_on(grid, tables[-1], words, unfinished)
            ):
                tables[-1] += grid.rows
            elif grid.has_headings:
                tables.append(grid.rows)
            else:
                grid.words = []
        taken = {word for grid in grids for word in grid.words}
        for text in _paragraphs([word for word in words if word not in taken]):
            prose += split(Passage(name, text, page=number))
        last = grids[-1].words if grids and tables else []
        unfinished = max(w.bottom for w in last) > 0.7 * page.height if last else None
        for problem in found:
            problems.setdefault(problem, []).append(number)
        page.close()
    if not prose and not tables:
        raise UsageError(f"{name} holds no text. If it is a scan, run OCR on it first.")
    for rows in tables:
        yield from read_grid(Passage(name, "", page=1), rows)
    yield from prose
    yield from _warnings(document, name, problems)


def _warnings(document: PDF, name: str, problems: dict[str, list[int]]) -> Iterator[Unread]:
    for problem, pages in problems.items():
        subject = f"pages {ranges(pages)} have" if len(set(pages)) > 1 else f"page {pages[0]} has"
        yield Unread(f"{name}: {problem.format(subject)}")
    form = resolve1(document.doc.catalog.get("AcroForm"))
    if isinstance(form, dict) and "XFA" in form and not resolve1(form.get("Fields")):
        yield Unread(f"{name} is an XFA form, whose fields are not read. Print it to a new PDF.")


def _problems(page: Page, words: list[Word]) -> Iterator[str]:
    pictures = sum(image["width"] * image["height"] for image in page.images)
    if not words and (page.images or page.curves):
        yield _SCAN
    elif pictures > _LARGE_PICTURE * page.width * page.height:
        covered = (i["top"] < w.middle < i["bottom"] for i in page.images[:20] for w in words)
        if sum(covered) < 20:  # Otherwise it is a background, or OCR has been run.
            yield _PICTURE
    if any(_GLYPH.search(word.text) for word in words):
        yield _FONT


def _goes_on(grid: _Grid, table: list[Line], words: list[Word], reached_foot: bool) -> bool:
    """Whether the first table on a page is the rest of the last one on the page before."""
    if len(grid.rows[0][1]) != len(table[-1][1]):
        return False
    top = min(word.top for word in grid.words)
    lines_above = len(_lines([word for word in words if word.bottom <= top]))
    if not grid.has_headings:
        return lines_above <= 2
    return grid.rows[0][1] == table[0][1] and lines_above <= 2 * reached_foot


def _grids(page: Page, words: list[Word], problems: list[str]) -> list[_Grid]:
    """Find the tables on a page, from the top: by their rules, and then by alignment."""
    ruled = page.find_tables() if len(page.edges) <= _MAX_RULES else []
    grids = [g for table in ruled if (g := _ruled(table.cells, words, page.page_number))]
    taken = {word for grid in grids for word in grid.words}
    lines = _lines([word for word in words if word not in taken])
    spans = [_spans(line) for line in lines]
    for run, has_headings in find_tables(spans):
        inside = [word for index in run for word in lines[index]]
        if rows := in_columns(spans[run.start : run.stop]):
            grids.append(_Grid([(page.page_number, row) for row in rows], inside, has_headings))
        elif has_headings:
            problems.append(_COLUMNS)
    return sorted(grids, key=lambda grid: min(word.top for word in grid.words))


def _ruled(boxes: Sequence[tuple[float, ...]], words: list[Word], number: int) -> _Grid | None:
    """Read the cells that rules enclose, unless the rules leave out some rows or columns."""
    lefts, tops = (sorted({box[side] for box in boxes}) for side in (0, 1))
    if len(lefts) < 2 or len(tops) < 2:
        return None
    rows = [[""] * len(lefts) for _ in tops]
    inside: list[Word] = []
    for left, top, right, bottom in boxes:
        own = [
            w for w in words if top <= w.middle < bottom and left <= (w.left + w.right) / 2 < right
        ]
        texts = [span.text for line in _lines(own) for span in _spans(line)]
        if sum(bool(cell_figure(text)) for text in texts) > 1:
            return None
        inside += own
        for y in (y for y, edge in enumerate(tops) if top <= edge < bottom):
            for x in (x for x, edge in enumerate(lefts) if left <= edge < right):
                rows[y][x] = Merged(" ".join(texts))
        rows[tops.index(top)][lefts.index(left)] = " ".join(texts)
    levels = {round(word.bottom) for word in inside}
    beside = {round(word.bottom) for word in {*words} - {*inside}} & levels
    if not inside or len(beside) > len(levels) / 2:
        return None
    return _Grid([(number, row) for row in rows], inside, not has_amounts(rows[0]))


def _lines(words: list[Word]) -> list[list[Word]]:
    lines: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.middle):
        if lines and word.middle - lines[-1][0].middle < word.height / 2:
            lines[-1].append(word)
        else:
            lines.append([word])
    return [sorted(line) for line in lines]


def _spans(line: list[Word]) -> list[Span]:
    """Join the words that no more than a space parts. A currency sign goes with its figure."""
    spans: list[Span] = []
    for word in line:
        is_sign = word.text in "$€£¥" and word is not line[-1]
        if spans and (
            spans[-1].text in "$€£¥"
            or (word.left - spans[-1].right < 0.7 * word.height and not is_sign)
        ):
            left = word.left if spans[-1].text in "$€£¥" else spans[-1].left
            spans[-1] = Span(left, word.right, f"{spans[-1].text} {word.text}")
        else:
            spans.append(Span(word.left, word.right, word.text))
    return spans


def _paragraphs(words: list[Word]) -> list[str]:
    pieces = [word.text for word in words[:1]]
    for last, word in pairwise(words):
        drop = (word.middle - last.middle) / max(word.height, 1)
        pieces += [" " if abs(drop) < 0.5 else "\n\n" if drop > 2.6 else "\n", word.text]
    return "".join(pieces).split("\n\n")

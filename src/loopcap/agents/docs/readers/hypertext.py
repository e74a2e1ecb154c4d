"""Reading HTML as a browser shows it. Word documents and Markdown's inline tags come here too."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lxml import etree

from loopcap.agents.docs.passages import Outline, Part, Passage, Unread, split
from loopcap.agents.docs.readers.grids import read_grid
from loopcap.files.cells import Line, Merged
from loopcap.files.formats import superscript

Element = etree._Element

_BLOCKS = """address article aside blockquote body br caption dd details div dl dt figcaption
figure footer form header hr li main ol p pre section summary table td th tr ul"""
_LEVELS = {"title": 0, **{f"h{n}": n for n in range(7)}}  # h0 is the title of a Word file.
_BLOCK_TAGS = frozenset([*_BLOCKS.split(), *_LEVELS])
_HIDDEN_TAGS = frozenset({"script", "style", "template", "svg", "nav", "noscript"})
_STRUCK_TAGS = frozenset({"del", "s", "strike"})
_CAPTION_LEVEL = 7
_MAX_COLSPAN = 50
_MAX_MERGED_COLUMN = 250
_MAX_NESTING = 20


class _Text(NamedTuple):
    """The words of one block, or else a table."""

    line: int
    words: str = ""
    level: int | None = None
    table: Element | None = None


def read_html(text: str, start: Passage) -> Iterator[Part]:
    """Read a page whose first line is at `start`. In a Word document, each line is a paragraph."""
    root, problem = _parse(text)
    outline = Outline()
    outline.enter(-1, start.heading)
    yield from _flow(root, start, outline, 0)
    if problem:
        yield Unread(f"{start.name} is read only in part: {problem}. Save it again from a browser.")


def html_text(text: str) -> str:
    """Give the visible words of a piece of HTML."""
    return " ".join(piece.words for piece in _texts(_parse(text)[0], None))


def _parse(text: str) -> tuple[Element, str]:
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
    # Browsers go on after these end tags, and lxml does not.
    page = re.sub(r"(?i)</(?:body|html)\s*>", "", text).encode()
    root = etree.fromstring(page + b"<br>", parser)
    if root is None:
        return etree.Element("html"), ""
    sheets = " ".join(style.text or "" for style in root.iter("style"))
    rules = dict(re.findall(r"(?<![^\s}])\.([\w-]+)\s*\{([^{}]*)\}", sheets))
    for element in root.iter(etree.Element):
        classes = " ".join(rules.get(name, "") for name in element.get("class", "").split())
        if element.get("style") or classes or element.get("hidden") is not None:
            _apply_style(element, classes)
    fatal = [error.message for error in parser.error_log.filter_from_fatals()]
    return root, "its tags are nested too deeply" if fatal else ""


def _apply_style(element: Element, classes: str) -> None:
    """Give a style that hides, strikes or raises the form of the tag that does so."""
    own = element.get("style", "").replace(" ", "").lower()
    style = f"{classes.replace(' ', '').lower()};{own}"
    if "display:none" in own or element.get("hidden") is not None:
        element.tag = "template"
    elif "line-through" in style:
        element.set("struck", "")
    elif "vertical-align:super" in style and element.tag == "span":
        element.tag = "sup"


def _is_unseen(element: Element) -> bool:
    if element.tag == "option":
        return element.get("selected") is None
    is_struck = element.tag in _STRUCK_TAGS or element.get("struck") is not None
    return is_struck or element.tag in _HIDDEN_TAGS


def _texts(root: Element, tables: str | None = "table") -> Iterator[_Text]:
    """Yield the blocks of text in an element, and the tables in it unopened."""
    pieces: list[str] = []
    levels: list[int] = []
    first = line = _line(root)
    walk = etree.iterwalk(root, events=("start", "end", "comment", "pi"))
    for event, element in walk:
        tag, line = element.tag, max(line, _line(element))
        if tag in _BLOCK_TAGS and not (tag == "br" and levels):
            yield from _block(first, pieces, levels)
            pieces = []
        if tag in _LEVELS:
            levels = [*levels, _LEVELS[tag]] if event == "start" else levels[:-1]
        if event != "start":
            text = "" if element is root else element.tail or ""
        elif _is_unseen(element) or tag == "sup" or (tag == tables and element is not root):
            walk.skip_subtree()
            text = _whole(element, pieces)
            if tag == tables and not _is_unseen(element):
                yield _Text(line, table=element)
            line += sum(str(part).count("\n") for part in element.itertext())
        else:
            text = _drawn(element) + (element.text or "")
        if pieces or text.strip():
            first = first if pieces else line + text[: len(text) - len(text.lstrip())].count("\n")
            pieces.append(text)
        line += text.count("\n")
    yield from _block(first, pieces, levels)


def _block(line: int, pieces: list[str], levels: list[int]) -> Iterator[_Text]:
    if words := "\n".join(" ".join(part.split()) for part in "".join(pieces).strip().split("\n")):
        yield _Text(line, words, levels[-1] if levels else None)


def _whole(element: Element, before: list[str]) -> str:
    if element.tag != "sup" or _is_unseen(element):
        return ""
    return superscript("".join(before[-3:]), "".join(map(str, element.itertext())))


def _drawn(element: Element) -> str:
    """What an element shows that is not its text."""
    kind = element.get("type", "text").lower()
    if element.tag == "input" and kind in ("checkbox", "radio"):
        return "\u2610 " if element.get("checked") is None else "\u2612 "
    if element.tag == "input" and kind not in ("hidden", "password"):
        return f" {element.get('value', '')} "
    return f" {element.get('alt', '')} " if element.tag in ("img", "br") else ""


def _flow(root: Element, start: Passage, outline: Outline, depth: int) -> Iterator[Part]:
    for line, words, level, table in _texts(root, "table" if depth < _MAX_NESTING else None):
        if table is not None:
            yield from _table(table, start, outline, depth + 1)
        elif level is None or not outline.enter_unless_fact(level, words):
            here = start.at(start.number + line - 1)
            yield from split(replace(here, text=words, heading=str(outline)))


def _table(table: Element, start: Passage, outline: Outline, depth: int) -> Iterator[Part]:
    rows = list(_rows(table))
    if all(len(cells) < 2 for cells in rows):  # A frame around text or around other tables.
        yield from _flow(table, start, outline, depth)
        return
    captions = (text.words for tag in table.findall("caption") for text in _texts(tag, None))
    outline.enter(_CAPTION_LEVEL + 2 * depth, " ".join(captions))
    grid: list[Line] = []
    inner: list[tuple[str, Element]] = []
    reaching: dict[int, tuple[int, str]] = {}  # For each column, a rowspan's last row and its text.
    for index, elements in enumerate(rows):
        cells = {column: text for column, (last, text) in reaching.items() if last >= index}
        column = 0
        for element in elements:
            while column in cells:
                column += 1
            texts = [] if _is_struck(element, table) else list(_texts(element))
            words = " ".join(text.words for text in texts if text.words)
            inner += [(words or cells.get(0, ""), t.table) for t in texts if t.table is not None]
            across = range(column, column + min(_span(element, "colspan"), _MAX_COLSPAN))
            cells |= dict.fromkeys(across, Merged(words)) | {column: words}
            if (down := _span(element, "rowspan")) > 1 and column < _MAX_MERGED_COLUMN:
                reaching |= dict.fromkeys(across, (index + down - 1, Merged(words)))
        number = start.number + _line(elements[0]) - 1
        grid.append((number, [cells.get(i, "") for i in range(max(cells) + 1)]))
    yield from read_grid(replace(start, heading=str(outline)), grid)
    for label, element in inner:
        outline.enter(_CAPTION_LEVEL + 2 * depth + 1, label)
        read = _table if depth < _MAX_NESTING else _flow
        yield from read(element, start, outline, depth + 1)
    outline.enter(_CAPTION_LEVEL + 2 * depth, "")


def _rows(table: Element) -> Iterator[list[Element]]:
    """Yield the cells of each of a table's own rows, whatever wraps them."""
    cells: list[Element] = []
    walk = etree.iterwalk(table, events=("start",))
    for _, element in walk:
        if element.tag == "tr" and cells:
            yield cells
            cells = []
        if element.tag in ("td", "th"):
            cells.append(element)
        if element.tag in ("td", "th", *_HIDDEN_TAGS):
            walk.skip_subtree()
    if cells:
        yield cells


def _is_struck(cell: Element, table: Element) -> bool:
    parent = cell.getparent()
    return parent is not None and parent is not table and _is_unseen(parent)


def _span(cell: Element, attribute: str) -> int:
    value = cell.get(attribute, "").strip()
    return max(1, int(value)) if re.fullmatch(r"\d{1,5}", value) else 1


def _line(element: Element) -> int:
    return int(getattr(element, "sourceline", None) or 1)

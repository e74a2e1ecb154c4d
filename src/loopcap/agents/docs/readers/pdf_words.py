"""The words on a PDF page as a person sees them, with what was typed into its form."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

from pdfminer.pdftypes import resolve1
from pdfminer.utils import decode_text
from pdfplumber.page import Page
from pdfplumber.utils.text import extract_words

from loopcap.agents.docs.words import clean
from loopcap.files.formats import superscript

Shape = dict[str, Any]

_HIDDEN = 0b100010  # The annotation flags Hidden and NoView.


class Word(NamedTuple):
    left: float
    right: float
    top: float
    bottom: float
    text: str

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def height(self) -> float:
        return self.bottom - self.top


def page_words(page: Page) -> list[Word]:
    """Give the words in the order in which they were written, which suits prose in columns."""
    notes = list(_annotations(page))
    # Some programs make text bold by printing it twice.
    once = {(c["text"], round(c["x0"]), round(c["top"])): c for c in page.chars}
    strokes = [s for s in (*page.lines, *page.rects) if s["height"] < 2 and s["width"] > 2]
    lines = [Word(s["x0"], s["x1"], s["top"], s["bottom"], "") for s in strokes]
    lines += [box for kind, box, _ in notes if kind == "StrikeOut"]
    chars = _with_superscripts(_not_struck(list(once.values()), lines))
    words = [
        Word(w["x0"], w["x1"], w["top"], w["bottom"], _plain(w["text"]))
        for w in extract_words(chars, use_text_flow=True, x_tolerance_ratio=0.15)
    ]
    for kind, box, note in notes:
        if kind == "Widget" and (value := _value(note)):
            _fill_in(words, box._replace(text=value), _field(note, "TU") or _field(note, "T"))
        elif kind == "FreeText" and (value := _field(note, "Contents")):
            _fill_in(words, box._replace(text=value), "")
    return words


def _plain(text: str) -> str:
    """Undo ligatures, but not superscripts, which would join the digits before them."""
    return re.sub(r"[^²³¹⁰-⁻]+", lambda m: unicodedata.normalize("NFKC", m[0]), clean(text))


def _not_struck(chars: list[Shape], lines: list[Word]) -> Iterator[Shape]:
    lines.sort(key=lambda line: line.middle)
    heights = [line.middle for line in lines]
    for char in chars:
        low, high = (char["top"] + share * char["height"] for share in (0.3, 0.66))
        through = lines[bisect_left(heights, low) : bisect_right(heights, high)]
        if not any(line.left < (char["x0"] + char["x1"]) / 2 < line.right for line in through):
            yield char


def _with_superscripts(chars: Iterator[Shape]) -> list[Shape]:
    """Join each run of small raised characters to the character that it follows."""
    found: list[Shape] = []
    for char in chars:
        base = found[-1] if found else char
        size, rise = base["height"], base["bottom"] - char["bottom"]
        is_next = -size < char["x0"] - base["x1"] < size / 2 and char["upright"]
        if is_next and char["height"] < 0.9 * size and 0.2 * size < rise < 0.8 * size:
            found[-1] = {**base, "x1": char["x1"], "raised": base.get("raised", "") + char["text"]}
        else:
            found.append(char)
    for index, char in enumerate(found):
        if "raised" in char:
            before = "".join(c["text"] for c in found[max(0, index - 6) : index + 1])
            char["text"] += superscript(before, char["raised"])
    return found


def _annotations(page: Page) -> Iterator[tuple[str, Word, Shape]]:
    # Not `page.annots`, which follows a field's parent and its children round and round.
    for note in map(resolve1, resolve1(page.page_obj.annots) or ()):
        if not isinstance(note, dict) or "Rect" not in note or resolve1(note.get("F", 0)) & _HIDDEN:
            continue
        points = [resolve1(n) for n in resolve1(note.get("QuadPoints") or note["Rect"])]
        for start in range(0, len(points), 8):
            xs = points[start : start + 8 : 2]
            ys = [page.height - y for y in points[start + 1 : start + 8 : 2]]
            yield _field(note, "Subtype"), Word(min(xs), max(xs), min(ys), max(ys), ""), note


def _field(note: Shape, key: str) -> str:
    """Give an entry as text. A widget inherits entries from its field."""
    for _ in range(8):
        if key not in note and isinstance(parent := resolve1(note.get("Parent")), dict):
            note = parent
    value = resolve1(note.get(key, b""))
    items = map(resolve1, value) if isinstance(value, list) else [value]
    texts = (decode_text(i) if isinstance(i, bytes) else getattr(i, "name", "") for i in items)
    return " ".join(clean(", ".join(map(str, texts))).split())


def _value(widget: Shape) -> str:
    if _field(widget, "FT") != "Btn":
        return _field(widget, "V")
    state = _field(widget, "AS") or _field(widget, "V")
    return "" if not state else "\u2610" if state == "Off" else "\u2612"


def _fill_in(words: list[Word], value: Word, name: str) -> None:
    """Put a value beside its printed label: on its left, or else above it."""
    level = [i for i, word in enumerate(words) if value.top < word.middle < value.bottom]
    if any(words[i].text == value.text and words[i].left >= value.left - 2 for i in level):
        return  # The page has the value printed too.
    before = [i for i in level if words[i].right <= value.left + 2]
    after = [i for i in level if words[i].left >= value.right - 2]
    above = [
        i
        for i, word in enumerate(words)
        if 0 < value.top - word.middle < 2 * word.height and value.left - 5 < word.right
        if word.left < value.right
    ]
    if after and value.text in "\u2610\u2612":
        index = place = min(after, key=lambda i: words[i].left)
    elif before or above:
        index = max(before or above, key=lambda i: words[i].right)
        place = index + 1
    else:
        words.append(value._replace(text=f"{name}: {value.text}" if name else value.text))
        return
    label = words[index]
    if place > index and not before:
        value = value._replace(left=label.right, right=label.right)
    words.insert(place, value._replace(top=label.top, bottom=label.bottom))

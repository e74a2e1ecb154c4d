"""Reading a Word document: mammoth turns it into HTML."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO

import mammoth
from lxml import etree

from loopcap.agents.docs.passages import Part, Passage, Unread, split
from loopcap.agents.docs.readers.hypertext import Element, read_html
from loopcap.agents.docs.words import clean
from loopcap.files.archives import check_zip
from loopcap.text import count

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_NEW_LINE = "\ue000"  # Marks where each paragraph of the body starts, for citations.
_STYLES = "p[style-name='Title'] => h0:fresh"
_NOT_TEXT = ("{*}pic", "{*}chart", "{*}relIds", "{*}oMath", f"{_W}object", f"{_W}altChunk")


def read_docx(stream: IO[bytes], name: str) -> Iterator[Part]:
    check_zip(stream, name)
    margins: dict[str, None] = {}
    unread = 0
    with zipfile.ZipFile(stream) as source, zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
        for member in source.namelist():
            content = b"" if member.startswith("word/media/") else source.read(member)
            if part := re.fullmatch(r"word/(document|header|footer)\d*\.xml", member):
                root = etree.fromstring(content, etree.XMLParser(resolve_entities=False))
                _simplify(root)
                if part[1] == "document":
                    unread += sum(1 for _ in root.iter(*_NOT_TEXT))
                    _number_paragraphs(root)
                else:
                    margins |= dict.fromkeys(map(_words, root.iter(f"{_W}p")))
                content = etree.tostring(root)
            target.writestr(member, content)
    html = mammoth.convert_to_html(
        copy, style_map=_STYLES, include_embedded_style_map=False, convert_image=lambda _: []
    ).value
    html = re.sub(r'<a href="#\w+note-ref-\d+">.</a>', "", html).replace("\n", " ")
    html = re.sub(rf"((?:<\w[^<>]*>)*){_NEW_LINE}", r"\n\1", html).replace("\n", "", 1)
    start = Passage(name, "", paragraph=1)
    yield from read_html(clean(html), start)
    for words in margins:
        if re.search(r"[^\W\d]", words):
            yield from split(Passage(name, clean(words), paragraph=1, heading="Header or footer"))
    if unread:
        what = count(unread, "embedded object")
        yield Unread(f"{name}: {what}, such as a picture or a chart, cannot be read as text.")


def _simplify(root: Element) -> None:
    """Rewrite what mammoth would drop or misplace, and remove what Word does not show."""
    etree.strip_tags(root, f"{_W}fldSimple")
    for mark in [m for m in root.iter(f"{_W}vanish", f"{_W}strike", f"{_W}dstrike") if _is_on(m)]:
        for run in mark.xpath("parent::*/parent::*[local-name()='r']"):  # type: ignore[union-attr]
            run.clear()  # type: ignore[union-attr]
    for mark in [m for m in root.iter(f"{_W}showingPlcHdr") if _is_on(m)]:
        for text in mark.iterfind(f"../../{_W}sdtContent//{_W}t"):
            text.text = ""
    for row in root.iter(f"{_W}tr"):
        for late in row.findall(f"{_W}trPr/{_W}gridBefore"):
            for _ in range(min(int(late.get(f"{_W}val", "0")), 64)):
                row.insert(0, row.makeelement(f"{_W}tc"))
    # Between rows or cells, a bookmark makes mammoth give up on merged cells.
    etree.strip_elements(root, f"{_W}bookmarkStart")


def _number_paragraphs(root: Element) -> None:
    for block in root.iterfind(f"{_W}body/*"):
        for paragraph in block.iter(f"{_W}p"):
            run = paragraph.makeelement(f"{_W}r")
            etree.SubElement(run, f"{_W}t").text = _NEW_LINE
            paragraph.insert(0, run)
            break


def _is_on(mark: Element) -> bool:
    return mark.get(f"{_W}val") not in ("0", "false", "off")


def _words(paragraph: Element) -> str:
    return "".join(e.text or " " for e in paragraph.iter(f"{_W}t", f"{_W}tab")).strip()

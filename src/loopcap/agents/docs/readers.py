"""Finding the documents under a path, and reading each kind into passages."""

import logging
import os
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from loopcap.agents.docs.grids import row_passages
from loopcap.agents.docs.markup import Outline, read_html, read_markdown, read_plain
from loopcap.agents.docs.passages import Passage, split
from loopcap.agents.docs.words import clean
from loopcap.errors import UsageError
from loopcap.files.archives import check_zip
from loopcap.files.decoding import open_bytes, read_text
from loopcap.files.sheets import read_sheets
from loopcap.text import brief

MAX_FILE_BYTES = 64 * 1024**2
_SKIPPED_FOLDERS = frozenset({"node_modules", "__pycache__", "__MACOSX"})
_OLD_FORMATS = frozenset({".doc", ".xls", ".rtf", ".odt", ".ods", ".ppt", ".pptx", ".pages"})


def documents_in(folder: str) -> Iterator[str]:
    """The paths of the documents under a folder, and of the subfolders that cannot be listed."""
    closed: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=closed.append):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _SKIPPED_FOLDERS)
        for file in sorted(files):
            suffix = "." + file.rpartition(".")[2].lower()
            if (suffix in _READERS or suffix in _OLD_FORMATS) and not file.startswith((".", "~$")):
                yield f"{parent}{os.sep}{file}"
    yield from (error.filename for error in closed)


def read_file(path: Path, name: str) -> list[Passage]:
    """Read one document, or raise a UsageError that names it."""
    suffix = path.suffix.lower()
    if suffix in _OLD_FORMATS:
        raise UsageError(f"{name} is in a format that is not read. Save it as DOCX, XLSX or PDF.")
    try:
        if not path.is_file():
            raise UsageError(f"Cannot read {name}. Check the path and its permissions.")
        return list(_READERS.get(suffix, _text)(path, name))
    except UsageError:
        raise
    except Exception as error:  # The libraries let every inner parser's error through.
        cause = brief(str(error) or type(error).__name__, 120)
        raise UsageError(f"{name} cannot be read ({cause}). Save it again.") from error


def read_string(name: str, text: str) -> list[Passage]:
    """Read text as Markdown, unless the name says that it is HTML or plain."""
    suffix, text = Path(name).suffix.lower(), clean(text)
    if suffix in (".html", ".htm", ".xhtml"):
        return list(read_html(name, text))
    if suffix in (".txt", ".text", ".rst"):
        return list(read_plain(text, Passage(name, "", 1)))
    return list(read_markdown(name, text))


def _text(path: Path, name: str) -> Iterator[Passage]:
    yield from read_string(name, read_text(path, name, MAX_FILE_BYTES))


def _sheets(path: Path, name: str) -> Iterator[Passage]:
    for title, lines in read_sheets(path, name, MAX_FILE_BYTES):
        yield from row_passages(
            [(Passage(name, "", line, heading=title), cells) for line, cells in lines]
        )


def _docx(path: Path, name: str) -> Iterator[Passage]:
    import docx
    from docx.table import Table

    with open_bytes(path, name, MAX_FILE_BYTES) as stream:
        check_zip(stream, name)
        document = docx.Document(stream)
    outline = Outline()
    levels = {style.style_id: _heading_level(style.name or "") for style in document.styles}
    for number, block in enumerate(document.iter_inner_content(), 1):
        here = Passage(name, "", paragraph=number, heading=str(outline))
        if isinstance(block, Table):
            rows = [(here, [clean(c.text).strip() for c in row.cells]) for row in block.rows]
            yield from row_passages(rows)
            continue
        # `block.text` leaves out tracked insertions, and `block.style` searches every style.
        pieces = block._p.xpath(".//w:r[not(ancestor::w:del or ancestor::w:moveFrom)]")
        text = clean("".join(run.text for run in pieces)).strip()
        if (level := levels.get(block._p.style or "")) is not None:
            outline.enter(level, text)
        else:
            yield from split(replace(here, text=text))


def _heading_level(style: str) -> int | None:
    kind, _, level = style.partition(" ")
    return 0 if style == "Title" else int(level) if kind == "Heading" and level.isdigit() else None


def _pdf(path: Path, name: str) -> Iterator[Passage]:
    try:
        import pypdf
    except ImportError:
        raise UsageError(f"{name} needs loopcap's `pdf` extra. Install it.") from None

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # It logs each flaw that it mends.
    passages: list[Passage] = []
    with open_bytes(path, name, MAX_FILE_BYTES) as stream:
        reader = pypdf.PdfReader(stream)
        if reader.is_encrypted and not reader.decrypt(""):
            raise UsageError(f"{name} needs a password. Save a copy without one.")
        for number, page in enumerate(reader.pages, 1):
            if "/Contents" not in page:
                continue
            # Reading order suits prose, which may be in columns. Only the layout shows a table.
            here = Passage(name, "", page=number)
            prose = unicodedata.normalize("NFKC", clean(page.extract_text()))
            layout = clean(page.extract_text(extraction_mode="layout"))
            rows = [passage for passage in read_plain(layout, here) if passage.cells]
            passages += [*rows, *read_plain(prose, here)]
    if not passages:
        raise UsageError(f"{name} holds no text. If it is a scan, run OCR on it first.")
    yield from passages


_READERS: dict[str, Callable[[Path, str], Iterator[Passage]]] = {
    **dict.fromkeys([".md", ".markdown", ".mdx", ".txt", ".text", ".rst"], _text),
    **dict.fromkeys([".html", ".htm", ".xhtml"], _text),
    **dict.fromkeys([".csv", ".tsv", ".xlsx"], _sheets),
    ".docx": _docx,
    ".pdf": _pdf,
}

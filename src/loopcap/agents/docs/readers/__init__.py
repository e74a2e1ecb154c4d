"""Finding the documents under a path, and reading each kind into passages."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from loopcap.agents.docs.passages import Part, Passage, Unread
from loopcap.agents.docs.readers.grids import read_grid
from loopcap.agents.docs.readers.hypertext import read_html
from loopcap.agents.docs.readers.markup import read_markdown, read_plain
from loopcap.agents.docs.readers.regions import regions
from loopcap.agents.docs.words import clean
from loopcap.errors import UsageError
from loopcap.files.decoding import open_bytes, read_text
from loopcap.files.sheets import view_sheets
from loopcap.text import brief

MAX_FILE_BYTES = 64 * 1024**2
MAX_SHEET_BYTES = 128 * 1024**2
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
    """Read the passages of one document, or raise a UsageError that names it."""
    return [part for part in file_parts(path, name) if isinstance(part, Passage)]


def file_parts(path: Path, name: str) -> list[Part]:
    """Read one document into passages, tables and warnings, or raise a UsageError."""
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


def text_parts(name: str, text: str) -> list[Part]:
    """Read text as Markdown, unless the name says that it is HTML or plain."""
    suffix, text = Path(name).suffix.lower(), clean(text)
    if suffix in (".html", ".htm", ".xhtml"):
        return list(read_html(text, Passage(name, "", 1)))
    if suffix in (".txt", ".text", ".rst"):
        return list(read_plain(text, Passage(name, "", 1)))
    return list(read_markdown(name, text))


def _text(path: Path, name: str) -> Iterator[Part]:
    yield from text_parts(name, read_text(path, name, MAX_FILE_BYTES))


def _sheets(path: Path, name: str) -> Iterator[Part]:
    warnings: list[str] = []
    for title, lines in view_sheets(path, name, MAX_SHEET_BYTES, warnings.append):
        for rows in regions(lines):
            yield from read_grid(Passage(name, "", 1, heading=title), rows)
    yield from map(Unread, warnings)


def _docx(path: Path, name: str) -> Iterator[Part]:
    from loopcap.agents.docs.readers.docx import read_docx

    with open_bytes(path, name, MAX_FILE_BYTES) as stream:
        yield from read_docx(stream, name)


def _pdf(path: Path, name: str) -> Iterator[Part]:
    from loopcap.agents.docs.readers.pdf import read_pdf

    with open_bytes(path, name, MAX_FILE_BYTES) as stream:
        yield from read_pdf(stream, name)


_READERS: dict[str, Callable[[Path, str], Iterator[Part]]] = {
    **dict.fromkeys([".md", ".markdown", ".mdx", ".txt", ".text", ".rst"], _text),
    **dict.fromkeys([".html", ".htm", ".xhtml"], _text),
    **dict.fromkeys([".csv", ".tsv", ".xlsx"], _sheets),
    ".docx": _docx,
    ".pdf": _pdf,
}

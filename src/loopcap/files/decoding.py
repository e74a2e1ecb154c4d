"""Text in whatever encoding and with whatever line ending it was saved."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from loopcap.errors import UsageError

Source = str | os.PathLike[str] | IO[bytes]

MAX_BYTES = 1024**3
MAX_TEXT_BYTES = 64 * 1024**2
_CHUNK_BYTES = 64 * 1024


def name_of(source: Source) -> str:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else "the file"


@contextmanager
def open_bytes(source: Source, name: str, max_bytes: int = MAX_BYTES) -> Iterator[IO[bytes]]:
    """Give a seekable stream at its start. A caller's own stream stays open."""
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            try:
                source = stack.enter_context(Path(source).open("rb"))
            except OSError as error:
                raise UsageError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
        if not source.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            while copy.tell() <= max_bytes and (chunk := source.read(_CHUNK_BYTES)):
                copy.write(chunk)
            source = copy
        if source.seek(0, os.SEEK_END) > max_bytes:
            limit = f"{max_bytes / 1024**2:,.4g} MB".replace("1,024 MB", "1 GB")
            raise UsageError(f"{name} is over the limit of {limit}. Split it into smaller files.")
        source.seek(0)
        yield source


@contextmanager
def open_text(
    source: Source, name: str | None = None, max_bytes: int = MAX_BYTES
) -> Iterator[IO[str]]:
    """Give a stream of text in which every line ends in a plain newline."""
    import chardet

    name = name or name_of(source)
    with open_bytes(source, name, max_bytes) as stream:
        encoding = chardet.detect(
            stream.read(MAX_TEXT_BYTES).replace(b"\x1b[", b"  "),  # Logs in colour are text too.
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            max_bytes=MAX_TEXT_BYTES,  # The first accent may come late.
            prefer_superset=True,
        )["encoding"]
        if not encoding:
            raise UsageError(f"{name} is not a text file. Save it as UTF-8 text.")
        stream.seek(0)
        text = io.TextIOWrapper(stream, encoding, "replace")
        try:
            yield text
        finally:
            if not stream.closed:
                text.detach()


def read_text(source: Source, name: str | None = None, max_bytes: int = MAX_TEXT_BYTES) -> str:
    with open_text(source, name, max_bytes) as text:
        return text.read()

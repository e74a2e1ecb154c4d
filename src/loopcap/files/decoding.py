"""Text in whatever encoding and with whatever line ending it was saved."""

import codecs
import io
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from loopcap.errors import UsageError

Source = str | os.PathLike[str] | IO[bytes]

MAX_BYTES = 1024**3
MAX_TEXT_BYTES = 64 * 1024**2
_SAMPLE_BYTES = 64 * 1024
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NON_LATIN = ["cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "cp950"]
_WESTERN = "loopcap-western"


def _as_western(error: UnicodeError) -> tuple[str, int]:
    """Read stray bytes as Windows-1252: the first accent may come long after the sample."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_WESTERN, _as_western)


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
            while copy.tell() <= max_bytes and (chunk := source.read(_SAMPLE_BYTES)):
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
    name = name or name_of(source)
    with open_bytes(source, name, max_bytes) as stream:
        encoding = _encoding(stream.read(_SAMPLE_BYTES), name)
        stream.seek(0)
        errors = _WESTERN if encoding.startswith("utf-8") else "replace"
        text = io.TextIOWrapper(stream, encoding, errors)
        try:
            yield text
        finally:
            if not stream.closed:
                text.detach()


def read_text(source: Source, name: str | None = None, max_bytes: int = MAX_TEXT_BYTES) -> str:
    with open_text(source, name, max_bytes) as text:
        return text.read()


def _encoding(sample: bytes, name: str) -> str:
    for mark, encoding in _MARKS.items():
        if sample.startswith(mark):
            return encoding
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) / 8 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(re.findall(rb"[\x00-\x08\x0e-\x19]", sample)) > 1 + len(sample) / 50:
        raise UsageError(f"{name} is not a text file. Save it as UTF-8 text.")
    foreign = b"".join(re.findall(rb"[\x80-\xff]{3,}", sample))
    stray = sample.decode("utf-8", "replace").count("\ufffd")
    accents = len(re.findall(rb"[\x80-\xff]", sample))
    # Western text has an accent here and there. Other scripts fill whole words with high bytes.
    if stray > 3 + accents / 10 and len(foreign) > accents / 2:
        from charset_normalizer import from_bytes

        whole_lines = sample.rpartition(b"\n")[0] if len(sample) == _SAMPLE_BYTES else sample
        if best := from_bytes(whole_lines or sample, cp_isolation=_NON_LATIN, threshold=0.5).best():
            return best.encoding
    return "utf-8"

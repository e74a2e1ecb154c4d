"""Zip containers, such as XLSX and DOCX, which can unpack to far more than they weigh."""

import zipfile
from typing import IO

from loopcap.errors import UsageError

MAX_UNPACKED_BYTES = 512 * 1024**2
MAX_RATIO = 100
_ALWAYS_FINE_BYTES = 8 * 1024**2


def check_zip(stream: IO[bytes], name: str) -> None:
    """Refuse a damaged archive or a zip bomb. `zipfile` never reads past a declared size."""
    try:
        with zipfile.ZipFile(stream) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise UsageError(f"{name} is damaged ({error}). Save it again.") from None
    packed = stream.seek(0, 2)
    stream.seek(0)
    if unpacked > min(MAX_UNPACKED_BYTES, max(_ALWAYS_FINE_BYTES, packed * MAX_RATIO)):
        raise UsageError(
            f"{name} unpacks to {unpacked // 1024**2:,} MB. The limit is {MAX_RATIO} times its "
            f"size and {MAX_UNPACKED_BYTES // 1024**2} MB. Split it, or save it as CSV or text."
        )

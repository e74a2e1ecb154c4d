"""Finding the files behind paths, folders, globs and zip archives."""

import glob
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from loopcap.errors import UsageError
from loopcap.files.decoding import MAX_BYTES, open_bytes

Paths = Iterable[str | os.PathLike[str]]
Complain = Callable[[UsageError], None]

_MAX_RATIO = 200
_LEAST_MEMBER_BYTES = 8 * 1024  # Empty files cost time too.
_MAX_ZIP_DEPTH = 2
_SPOOL_BYTES = 8 * 1024**2
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError, ValueError)


def open_files(paths: Paths, complain: Complain) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield each file's name and content. What cannot be opened goes to `complain`."""
    seen: set[Path] = set()
    for path in (file for given in paths for file in _expand(os.fspath(given), complain)):
        if (real := path.resolve()) not in seen:
            seen.add(real)
            try:
                with open_bytes(path, str(path)) as stream:
                    yield from _unpack(stream, path.as_posix(), complain, 0, [_room(stream)])
            except UsageError as error:
                complain(error)


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts run-9 before run-10."""
    return [(len(n.lstrip("0")), n.lstrip("0")) if n.isdigit() else (0, n) for n in _runs(name)]


_runs = re.compile(r"[0-9]+|[^0-9]+").findall


def _expand(given: str, complain: Complain) -> list[Path]:
    # pathlib would read "" as this folder, and cannot match an absolute pattern.
    given = os.path.expanduser(given)  # noqa: PTH111
    exists = os.path.exists(given)  # noqa: PTH110
    matches = [given] if exists else glob.glob(given, recursive=True)  # noqa: PTH207
    files: list[Path] = []
    for match in matches:
        if not Path(match).is_dir():
            files.append(Path(match))
        for folder, folders, names in os.walk(match):
            folders[:] = [name for name in folders if name not in (".git", "node_modules")]
            inside = (Path(folder, name) for name in names if not _is_litter(name))
            files += [path for path in inside if path.is_file()]
    if not files:
        complain(UsageError(f"There is no file at {given}. Check the path."))
    return sorted(files, key=lambda path: natural(str(path)))


def _is_litter(name: str) -> bool:
    return name.rpartition("/")[2].startswith(("._", ".DS_Store", "~$", ".gitkeep", ".gitignore"))


def _room(stream: IO[bytes]) -> int:
    """What a file may unpack to. Archives within it share this, so that they cannot multiply."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return min(MAX_BYTES, max(_SPOOL_BYTES, size * _MAX_RATIO))


def _unpack(
    stream: IO[bytes], name: str, complain: Complain, depth: int, room: list[int]
) -> Iterator[tuple[str, IO[bytes]]]:
    if stream.read(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
        yield name, stream
        return
    try:
        archive = zipfile.ZipFile(stream)
    except _ZIP_FAULTS as error:
        raise UsageError(f"{name} is cut off or damaged ({error}). Download it again.") from None
    with archive:
        members = [m for m in archive.infolist() if not (m.is_dir() or _is_litter(m.filename))]
        if any(member.filename == "xl/workbook.xml" for member in members):
            yield name, stream
            return
        room[0] -= sum(max(member.file_size, _LEAST_MEMBER_BYTES) for member in members)
        if room[0] < 0 or depth == _MAX_ZIP_DEPTH:
            raise UsageError(
                f"{name} unpacks past the limit of 1 GB, {_MAX_RATIO} times its size, or "
                f"{_MAX_ZIP_DEPTH} levels of zip. Unpack it yourself and give the reports."
            )
        for member in sorted(members, key=lambda member: natural(member.filename)):
            inner = f"{name}/{member.filename}"
            try:
                with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as copy:
                    _extract(archive, member, copy, inner)
                    yield from _unpack(copy, inner, complain, depth + 1, room)
            except UsageError as error:
                complain(error)


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, copy: IO[bytes], name: str) -> None:
    try:
        with archive.open(member) as packed:
            shutil.copyfileobj(packed, copy)
    except _ZIP_FAULTS as error:
        cause = "it is encrypted" if member.flag_bits & 1 else error
        raise UsageError(f"Cannot unpack {name}: {cause}. Download or zip it again.") from None
    copy.seek(0)

"""Writing a file whole, and never over one of another kind."""

import os
from pathlib import Path

from loopcap.errors import UsageError


def check_replaceable(path: Path, mark: str, kind: str) -> None:
    """Raise unless the file can be written, and is new, empty or has `mark` near its start."""
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a plain file. Give a file's name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        is_new = not path.exists()
        with path.open("a+b") as file:
            file.seek(0)
            start = file.read(300).replace(b"\0", b"")
        if is_new:
            path.resolve().unlink()
    except OSError as error:
        raise _cannot_write(path, error) from None
    if start.strip() and mark.encode() not in start:
        raise UsageError(f"{path} exists and is not {kind}. Choose another name.")


def write(path: Path, text: str, *, in_place: bool = False) -> None:
    target = path if in_place else path.resolve()
    draft = target if in_place else target.with_name(f".{target.name}.{os.getpid()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # Half a surrogate pair, which a model may write, becomes its JSON escape.
        draft.write_bytes(text.encode(errors="backslashreplace"))
        if not in_place:
            draft.replace(target)
    except OSError as error:
        raise _cannot_write(path, error) from None


def _cannot_write(path: Path, error: OSError) -> UsageError:
    return UsageError(f"Cannot write {path}: {error.strerror}. Choose another file.")

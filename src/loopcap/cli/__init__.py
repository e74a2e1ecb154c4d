"""The `loopcap` command."""

import gc
import io
import sys
from pathlib import Path

from loopcap.cli.output import warn
from loopcap.cli.signals import cancel_on_sigterm
from loopcap.errors import LoopcapError, UsageError


def main() -> None:
    # Imports make half a million objects and no garbage. By default, every 700 start a search.
    gc.set_threshold(700_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(100_000))  # After those, search sooner.
    from loopcap.cli.app import app

    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # A Windows pipe cannot carry every character.
    cancel_on_sigterm()
    try:
        _read_dotenv(Path(".env"))
        app(prog_name="loopcap")
    except LoopcapError as error:
        warn(f"loopcap: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _read_dotenv(path: Path) -> None:
    if path.is_file():
        from dotenv import load_dotenv

        from loopcap.files.decoding import read_text

        load_dotenv(stream=io.StringIO(read_text(path)))

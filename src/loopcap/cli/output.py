"""Printing. Other people's text passes through here, so that it stays text."""

import json
import logging
import sys
from collections.abc import Iterable, Sequence

from loopcap.text import flat, printable, with_margin


def say(text: str) -> None:
    """Print one statement on stdout."""
    print(with_margin(text), flush=True)


def warn(text: str) -> None:
    """Print one statement on stderr."""
    print(with_margin(text), file=sys.stderr, flush=True)


def print_document(text: str) -> None:
    """Print lines as they are: the whole of stdout, or a layout whose parts are already safe."""
    print(printable(text), flush=True)


def log_to_stderr() -> None:
    """Print the log so that only the start of a record is at the start of a line."""

    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return with_margin(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])


def print_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(value, inf_nan_mode="null"), indent=2), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Nothing is wrapped or cut, so ids can be copied and grepped."""
    lines = [list(headings), *([flat(str(c)) for c in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(headings))]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())

"""Printing. Other people's text passes through here, so that it stays text."""

import json
import sys
from collections.abc import Iterable, Sequence

from loopcap.text import printable


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(value, inf_nan_mode="null"), indent=2), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Nothing is wrapped or cut, so ids can be copied and grepped."""
    lines = [list(headings), *([" ".join(printable(str(c)).split()) for c in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(headings))]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())

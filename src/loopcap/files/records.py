"""Rows from a table or from JSON, for callers who take either."""

import json
from collections.abc import Collection, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from loopcap.errors import UsageError
from loopcap.files.cells import as_cell
from loopcap.files.decoding import MAX_TEXT_BYTES, read_text
from loopcap.files.tables import Columns, match_headings, no_headings, read_rows

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def read_records(
    path: Path, columns: Columns, required: Collection[str], max_bytes: int = MAX_TEXT_BYTES
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Like `read_rows`, but each row comes with its place in words: "line 3" or "record 2"."""
    if path.suffix.lower() not in JSON_SUFFIXES:
        for line, cells in read_rows(path, columns, required, max_bytes=max_bytes):
            yield f"line {line}", cells
        return
    records = _objects(read_text(path, max_bytes=max_bytes), str(path))
    shapes = {keys: match_headings(keys, columns) for keys in dict.fromkeys(map(tuple, records))}
    if not {column for places in shapes.values() for column in places}.issuperset(required):
        raise no_headings(str(path), [*max([(), *shapes], key=len)], columns, required)
    for number, record in enumerate(records, 1):
        places, values = shapes[tuple(record)], list(record.values())
        for column, place in places.items():
            if isinstance(values[place], dict | list):
                raise UsageError(f"{path}, record {number}: {column} is nested. Give one value.")
        cells = tuple(as_cell(values[places[c]]) if c in places else "" for c in columns)
        if any(cells):
            yield f"record {number}", cells


def _objects(text: str, name: str) -> list[dict[str, Any]]:
    """The objects of a list, of an object that wraps one list, or of JSON Lines."""
    try:
        try:
            found = json.loads(text, parse_float=Decimal, parse_constant=str)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            lines = ",".join(f"{line}\n" for line in text.split("\n") if line.strip())
            found = json.loads(f"[{lines}]", parse_float=Decimal, parse_constant=str)
    except (ValueError, RecursionError, ArithmeticError) as error:
        raise UsageError(f"{name} is not valid JSON: {error}. Export it again.") from None
    if isinstance(found, dict):
        lists = [value for value in found.values() if isinstance(value, list) and value]
        found = lists[0] if len(lists) == 1 else [found]
    if not isinstance(found, list) or not all(isinstance(record, dict) for record in found):
        raise UsageError(f"{name} is not a list of objects. Give one object for each row.")
    return found

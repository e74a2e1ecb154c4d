"""A table or a JSON file as rows of named cells, with one row for each item."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from loopcap.errors import UsageError
from loopcap.files.cells import as_cell
from loopcap.files.decoding import read_text
from loopcap.files.sheets import read_sheets
from loopcap.files.tables import MAX_TITLE_ROWS, check_width

MAX_BYTES = 128 * 1024**2
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_MAX_DEPTH = 5
_NEXT_VALUE = re.compile(r"\S")

Row = tuple[str, Mapping[str, str]]  # its place in words, and its cells by heading
Record = dict[str, Any]


@dataclass
class Sheet:
    """Rows that can be read once."""

    name: str
    headings: list[str]
    rows: Iterator[Row]

    def peek(self, count: int = 200) -> list[Mapping[str, str]]:
        head = list(islice(self.rows, count))
        self.rows = chain(head, self.rows)
        return [cells for _, cells in head]


@lru_cache(maxsize=4096)
def key(text: str) -> str:
    """Drop case and punctuation, but for the marks that tell "Item #" from "Item"."""
    return re.sub(r"[^\w#+%]|_", "", unicodedata.normalize("NFKC", text).casefold())


def read_tables(path: Path, score: Callable[[Sequence[str]], int]) -> Iterator[Sheet]:
    """Yield each sheet. Its headings are the first of the rows near the top that score best."""
    for title, lines in read_sheets(path, max_bytes=MAX_BYTES):
        if head := list(islice(lines, MAX_TITLE_ROWS + 1)):
            scores = [score(cells) for _, cells in head]
            start = scores.index(max(scores))
            name, headings = f"{path}, {title}" if title else str(path), head[start][1]
            yield Sheet(name, headings, _named(chain(head[start + 1 :], lines), headings, name))


def _named(lines: Iterable[tuple[int, list[str]]], headings: list[str], name: str) -> Iterator[Row]:
    for line, cells in lines:
        check_width(name, line, cells, headings)
        if cells != headings:  # Joined exports repeat their headings.
            yield f"line {line}", dict(zip(headings, cells, strict=False))


def read_json(path: Path) -> list[Record]:
    """Return the records of one JSON value, or of several: JSON Lines, or an API's pages."""
    text, at, records = read_text(path, max_bytes=MAX_BYTES), 0, []
    decoder = json.JSONDecoder(parse_float=Decimal, parse_constant=str)
    while start := _NEXT_VALUE.search(text, at):
        try:
            value, at = decoder.raw_decode(text, start.start())
            records += _unwrapped(value)
        except (ValueError, RecursionError, ArithmeticError) as error:
            raise UsageError(f"{path} is not valid JSON: {error}. Export it again.") from None
    if not all(isinstance(record, dict) for record in records):
        raise UsageError(f"{path} is not a list of objects. Give one object for each order or row.")
    return records


def _unwrapped(value: Any) -> list[Any]:
    """Take the records out of a wrapper such as {"orders": [...], "count": 2}."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if len(value) == 1 and isinstance(inner := next(iter(value.values())), dict | list):
        return _unwrapped(inner)
    lists = [inner for inner in value.values() if _are_records(inner)]
    is_record = "line_items" in value or any(key(name).endswith("customerid") for name in value)
    return lists[0] if len(lists) == 1 and not is_record else [value]


def item_rows(record: Record) -> list[Record]:
    """Give a record of unknown shape one row for each entry in its list of items, if it has one."""
    lists = [name for name, value in record.items() if _are_records(value)]
    name = next((n for n in lists if re.search("item|line|product", key(n))), None)
    return [record] if name is None else [record | {name: item} for item in record[name]]


def as_sheet(name: str, rows: Iterable[tuple[int, Record]]) -> Sheet:
    """Make a sheet of numbered records. A nested value's heading is its path, as in a.b."""
    spellings: dict[str, str] = {}
    flat = [
        (f"record {number}", {spellings.setdefault(key(h), h): cell for h, cell in _flat(row)})
        for number, row in rows
    ]
    return Sheet(name, list(spellings.values()), (row for row in flat if any(row[1].values())))


def _flat(record: Record, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    for name, value in record.items():
        if isinstance(value, dict) and len(path) < _MAX_DEPTH:
            yield from _flat(value, (*path, name))
        else:
            is_nested = isinstance(value, dict | list)
            yield ".".join((*path, name)), "" if is_nested else as_cell(value)


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)

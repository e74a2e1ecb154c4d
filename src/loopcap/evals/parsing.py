"""Reading YAML and JSON Lines as plain data that knows its lines, with none of YAML's guessing."""

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

import yaml

from loopcap.errors import UsageError
from loopcap.files.decoding import read_text

MAX_DEPTH = 24
MAX_VALUES = 2_000_000  # An alias counts as all that it stands for.
JSON_LINES = (".jsonl", ".ndjson")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "True": True, "false": False, "False": False, "null": None}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Written(float):
    """A number that keeps its spelling, since 1.10 may be a price or a version."""

    text: str

    def __repr__(self) -> str:
        return self.text


class Located(dict[str, Any]):
    """A mapping with the place that it, and each of its keys, was read from."""

    def __init__(self, place: str, items: Any = (), places: dict[str, str] | None = None) -> None:
        super().__init__(items)
        self.place, self.places = place, places or {}

    def where(self, key: object = None) -> str:
        return self.places.get(str(key), self.place)

    def only(self, keys: Iterable[str]) -> "Located":
        return Located(self.place, {key: self[key] for key in keys}, self.places)


def parse(path: Path, text: str | None = None) -> Any:
    """Return the data of a file, or of the text that is meant for it."""
    text = read_text(path) if text is None else text
    if path.suffix.lower() in JSON_LINES:
        lines = enumerate(text.split("\n"), 1)
        return [_json(line, f"{path}, line {number}") for number, line in lines if line.strip()]
    try:
        return _YamlReader(path, text).document()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise UsageError(
            f"{place}: this is not YAML: {problem}. Indent with spaces, and put quotes around a "
            "text that holds a colon or begins with a sign. JSON Lines need the ending .jsonl."
        ) from None


def _json(line: str, place: str) -> Any:
    def located(pairs: list[tuple[str, Any]]) -> Located:
        if len(found := Located(place, pairs)) < len(pairs):
            raise ValueError("a key is given twice")
        return found

    try:
        data = json.loads(line, object_pairs_hook=located)
    except (ValueError, RecursionError) as error:
        problem = getattr(error, "msg", error)
        raise UsageError(f"{place}: {problem}. Write one JSON object on each line.") from None
    if not isinstance(data, Located):
        raise UsageError(f"{place}: this is not a case. Write one JSON object on each line.")
    return data


class _YamlReader:
    """Builds data from the parser's events, which still have each value's spelling and place."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.lines = re.split("[\n\x85\u2028\u2029]", text)  # as YAML counts them
        self.events = yaml.parse(text, _LOADER)
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0

    def document(self) -> Any:
        data = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                root = next(self.events)
                if isinstance(root, yaml.ScalarEvent) and not root.value:
                    continue
                if data is not None:
                    self.refuse(event, "a second document begins. Take out the `---`")
                data = self.value(root, 0)
        return data

    def value(self, event: Any, depth: int, in_flow: bool = False) -> Any:
        before = self.values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self.refuse(event, f"no &{event.anchor} comes before this. If it is text, quote it")
            data, size = self.anchors[event.anchor]
            self.count(event, size)
            return data
        self.count(event, 1)
        if depth > MAX_DEPTH:
            self.refuse(event, f"this is nested more than {MAX_DEPTH} deep. Flatten it")
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self.refuse(event, f"YAML reads {event.tag} as a tag. If it is text, quote it")
        if isinstance(event, yaml.ScalarEvent):
            data = self.scalar(event, in_flow)
        elif isinstance(event, yaml.SequenceStartEvent):
            data = [self.value(item, depth + 1, bool(event.flow_style)) for item in self.children()]
        else:
            data = self.mapping(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = data, self.values - before
        return data

    def children(self) -> Iterable[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, start: Any, depth: int) -> Located:
        own, merged = Located(self.place(start)), Located(self.place(start))
        for key in self.children():
            if not isinstance(key, yaml.ScalarEvent):
                self.refuse(key, "a key must be a text. If the braces are text, quote them")
            if key.value in own:
                self.refuse(key, f"`{key.value}` is given twice. Keep one")
            value = self.value(next(self.events), depth + 1, start.flow_style)
            if key.value != "<<" or key.style:
                own[key.value], own.places[key.value] = value, self.place(key)
                continue
            for base in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(base, Located):
                    self.refuse(key, "`<<` merges mappings. Give it one, such as *base")
                merged.update(base)
                merged.places.update(base.places)
        return Located(own.place, {**merged, **own}, merged.places | own.places)

    def scalar(self, event: Any, in_flow: bool) -> Any:
        text = event.value
        if event.style or event.tag:
            return text
        end = event.end_mark
        after = self.lines[end.line][end.column :][:200] if end.line < len(self.lines) else ""
        if re.match(r"\s+#[^\s#]", after):
            self.refuse(event, "YAML drops what follows #. Quote the text, or put a space after #")
        if in_flow and text[-1:].isdigit() and re.match(r",\d{3}(?!\d)", after):
            self.refuse(event, "YAML ends the value at the comma. Quote it, or add a space")
        if not text:
            self.refuse(event, "a value is missing. Write one, or quote a text that has a comma")
        if not (number := _NUMBER.fullmatch(text)):
            return _WORDS.get(text, text)
        if not any(number.groups()):
            return int(text)
        written = Written(text)
        written.text = text
        return written if math.isfinite(written) else text

    def count(self, event: Any, values: int) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            self.refuse(event, f"the file has over {MAX_VALUES:,} values. Split it")

    def place(self, event: Any) -> str:
        return f"{self.path}, line {event.start_mark.line + 1}"

    def refuse(self, event: Any, problem: str) -> NoReturn:
        raise UsageError(f"{self.place(event)}: {problem}.")

"""Streaming XML: only the wanted elements are built, and only the start of their text is kept."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import IO
from xml.parsers import expat

from loopcap.agents.qa.results import MAX_MESSAGE, Cases, NotAReportError
from loopcap.errors import UsageError

MAX_DEPTH = 100
MAX_TAG_BYTES = 16 * 1024**2
_MAX_CHILDREN = 10_000
_CHUNK = 256 * 1024
_UNREAD = {"system-out", "system-err", "properties", "StdOut", "StdErr", "reporter-output"}
# Test tools copy control characters from logs into reports, though XML forbids them.
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_FORBIDDEN_REFERENCE = re.compile(
    r"&#(?:x0{0,3}([0-8bcef]|1[0-9a-f])|0{0,3}([0-8]|1[124-9]|2\d|3[01]));", re.IGNORECASE
)
_ESCAPE = "\U0010fe1b"  # A private character that carries ESC through the parser.


@dataclass(slots=True)
class Node:
    tag: str
    attributes: dict[str, str]
    parent: "Node | None"
    children: "list[Node]"
    raw_text: str = ""

    def __getitem__(self, name: str) -> str:
        return self.attributes.get(name, "").replace(_ESCAPE, "\x1b")

    def number(self, *names: str) -> int:
        """Add up the attributes that are counts."""
        return sum(int(self[name][:9]) for name in names if self[name].isdecimal())

    def text(self, *path: str) -> str:
        """The text of this element, or of the one at the end of a path of tags."""
        node = self.find(*path)
        return node.raw_text.replace(_ESCAPE, "\x1b").strip() if node else ""

    def find(self, *path: str) -> "Node | None":
        if not path:
            return self
        child = next((child for child in self.children if child.tag == path[0]), None)
        return child and child.find(*path[1:])

    def ancestors(self) -> "list[Node]":
        """From the root down to the parent."""
        return [*self.parent.ancestors(), self.parent] if self.parent else []


class Tally:
    """Checks the failures that a suite claims against those that are listed inside it."""

    def __init__(self, cases: Cases) -> None:
        self._cases = cases
        self._inside: Counter[int] = Counter()

    def add(self, node: Node, failures: int) -> None:
        if failures:
            self._inside[id(node.parent)] += failures

    def close(self, node: Node, claimed: int, where: str, *texts: str) -> None:
        listed = self._inside.pop(id(node), 0)
        self._cases.check_count(where, claimed, listed, *texts)
        self.add(node, max(claimed, listed))


def walk(text: IO[str], name: str, wanted: Mapping[str, Collection[str]]) -> Iterator[Node]:
    """Yield the root, then each element as it ends: whole if its tag is wanted, else bare."""
    builder = _Builder(name, wanted)
    parser = expat.ParserCreate("utf-8")
    parser.buffer_text = True
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.characters
    parser.StartDoctypeDeclHandler = builder.doctype
    fed, ending = 0, False
    try:
        for chunk in _chunks(text):
            parser.Parse(chunk)
            fed += len(chunk)
            if fed - parser.CurrentByteIndex > MAX_TAG_BYTES:
                raise UsageError(f"{name} has a tag of over 16 MB. Shorten the test's message.")
            yield from builder.ready
            builder.ready.clear()
        ending = True
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        if not (builder.tags or ending):
            raise NotAReportError(name, f"it is not well-formed XML ({error})") from None
        fault = "is cut off" if ending else "is not well-formed XML"
        raise UsageError(f"{name} {fault} ({error}). Check that the test run finished.") from None
    yield from builder.ready


def _chunks(text: IO[str]) -> Iterator[bytes]:
    chunk = text.read(_CHUNK).lstrip("\ufeff \t\n")
    while chunk:
        following = text.read(_CHUNK)
        if following and (cut := chunk.rfind("&", -8)) > 0:  # Do not split a reference.
            chunk, following = chunk[:cut], chunk[cut:] + following
        chunk = _FORBIDDEN.sub(lambda found: _stand_in(ord(found[0])), chunk)
        chunk = _FORBIDDEN_REFERENCE.sub(
            lambda found: _stand_in(int(found[1], 16) if found[1] else int(found[2])), chunk
        )
        yield chunk.encode(errors="replace")
        chunk = following


def _stand_in(code: int) -> str:
    return _ESCAPE if code == 0x1B else "\ufffd"


class _Builder:
    def __init__(self, name: str, wanted: Mapping[str, Collection[str]]) -> None:
        self.name = name
        self.wanted = wanted
        self.tags: Collection[str] = ()
        self.ready: list[Node] = []
        self.open: list[Node] = []
        self.building: Node | None = None

    def doctype(self, root: str, _system: object, _public: object, has_subset: int) -> None:
        if has_subset:
            raise UsageError(
                f"{self.name} declares XML entities, which can expand without limit. "
                "Remove its DOCTYPE."
            )
        self._recognise(root)

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        node = Node(tag.rpartition(":")[2], attributes, self.open[-1] if self.open else None, [])
        if node.parent is None:
            self._recognise(node.tag)
            self.ready.append(node)
        elif len(self.open) >= MAX_DEPTH:
            raise UsageError(f"{self.name} is nested over {MAX_DEPTH} deep. Flatten its suites.")
        elif self.building is None:
            self.building = node if node.tag in self.tags else None
        elif node.tag not in _UNREAD and len(node.parent.children) < _MAX_CHILDREN:
            node.parent.children.append(node)
        self.open.append(node)

    def end(self, _tag: str) -> None:
        node = self.open.pop()
        if node is self.building or self.building is None:
            self.ready.append(node)
            self.building = None

    def characters(self, data: str) -> None:
        if self.building and len((node := self.open[-1]).raw_text) < MAX_MESSAGE * 4:
            node.raw_text = (node.raw_text + data[: MAX_MESSAGE * 4]).lstrip()

    def _recognise(self, root: str) -> None:
        if root not in self.wanted:
            raise NotAReportError(self.name, f"its root element is <{root[:40]}>")
        self.tags = self.wanted[root]

"""A graph's values as bytes, without pickle. A message is stored once, wherever it stands."""

import dataclasses
import sys
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from copy import deepcopy
from enum import Enum
from typing import Any

import ormsgpack
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from loopcap.errors import UsageError

Packed = list[Any]  # a format's name and the bytes, or MESSAGES and spans of their numbers
MESSAGES = "messages"
_WRITER = JsonPlusSerializer()


def pack(value: Any, key: str) -> Packed:
    try:
        return list(_WRITER.dumps_typed(value))
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"The graph's `{key}` cannot be stored ({error}). Keep data in the state, and pass "
            "connections and clients in the graph's context or an UntrackedValue."
        ) from None


def unpack(packed: Packed) -> Any:
    """Rebuild a value. Stored bytes can name classes of data, but never other code to call."""
    kind, data = packed
    allowed = {name for name in _names_in(data) if _is_data(*name)} if kind == "msgpack" else ()
    return JsonPlusSerializer(allowed_msgpack_modules=list(allowed)).loads_typed((kind, data))


def as_text(packed: Packed) -> str:
    return b64encode(ormsgpack.packb(packed)).decode()


def from_text(text: str) -> Any:
    return unpack(ormsgpack.unpackb(b64decode(text)))


def _names_in(data: bytes) -> set[tuple[str, str]]:
    names = set()

    def note(_: int, inner: bytes) -> None:
        match ormsgpack.unpackb(inner, ext_hook=note, option=ormsgpack.OPT_NON_STR_KEYS):
            case [str(module), str(name), *_]:
                names.add((module, name))

    ormsgpack.unpackb(data, ext_hook=note, option=ormsgpack.OPT_NON_STR_KEYS)
    return names


def _is_data(module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and (
        dataclasses.is_dataclass(kind)
        or issubclass(kind, Enum)
        or any(hasattr(kind, mark) for mark in ("model_fields", "__fields__", "_fields"))
    )


class MessageShelf:
    """Numbers each message, so that a list of them is stored as a few spans of numbers."""

    def __init__(self, stored: Mapping[int, Packed]) -> None:
        self.changed: dict[int, Packed | None] = {}
        self._stored = dict(stored)
        self._messages: dict[int, BaseMessage] = {}
        # By the object's id: its number, and a copy that shows if a node changed it in place.
        self._known: dict[int, tuple[int, dict[str, Any]]] = {}
        self._next = max(stored, default=0) + 1

    def pack(self, value: Any, key: str) -> Packed:
        if not (type(value) is list and value and isinstance(value[0], BaseMessage)):
            return pack(value, key)
        spans: list[list[int]] = []
        for message in value:
            number, fields = self._known.get(id(message), (0, None))
            if not (number and fields == message.__dict__):
                if not isinstance(message, BaseMessage):
                    return pack(value, key)
                number = self._shelve(message, number, key)
            if spans and spans[-1][1] == number:
                spans[-1][1] += 1
            else:
                spans.append([number, number + 1])
        return [MESSAGES, spans]

    def unpack(self, packed: Packed) -> Any:
        if packed[0] != MESSAGES:
            return unpack(packed)
        for number in numbers_in(packed):
            if number not in self._messages:
                self._remember(unpack(self._stored[number]), number)
        return [self._messages[number] for number in numbers_in(packed)]

    def keep_only(self, used: set[int]) -> None:
        for number in {*self._stored, *self._messages} - used:
            self.changed[number] = None
            self._known.pop(id(self._messages.pop(number, None)), None)

    def _shelve(self, message: BaseMessage, number: int, key: str) -> int:
        if not number:
            number, self._next = self._next, self._next + 1
        self.changed[number] = pack(message, key)
        self._remember(message, number)
        return number

    def _remember(self, message: BaseMessage, number: int) -> None:
        # An artifact may be an array, which is large and has no plain equality.
        fields = {k: v if k == "artifact" else deepcopy(v) for k, v in message.__dict__.items()}
        self._messages[number], self._known[id(message)] = message, (number, fields)


def numbers_in(packed: Packed) -> Iterator[int]:
    for start, end in packed[1] if packed[0] == MESSAGES else ():
        yield from range(start, end)

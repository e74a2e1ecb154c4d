"""Turning whatever a tool returns into text and files, with nothing left out in silence."""

import asyncio
import dataclasses
import inspect
import io
import re
from base64 import b64encode
from collections import UserString
from collections.abc import AsyncIterable, Awaitable, Callable, Generator, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from math import inf
from threading import Event
from types import SimpleNamespace
from typing import Any

from langchain_core.messages import HumanMessage, ToolMessage
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from loopcap import lazy
from loopcap.blocking import call_user
from loopcap.text import storable
from loopcap.tools.arguments import deepcopy_json

MAX_CHARS = 50_000_000
MAX_STREAMED_ITEMS = 1_000_000
_MAX_DEPTH = 100
_CUT = "[Cut here: the result is too long.]"
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}


@dataclass(frozen=True)
class ToolResult:
    """What a tool returned, as a model can read it."""

    text: str
    is_none: bool = False
    ok: bool = True
    files: list[dict[str, Any]] = field(default_factory=list)  # LangChain content blocks


def file_block(data: bytes, name: str = "") -> dict[str, Any] | None:
    """Return a LangChain content block if the bytes are an image or a PDF."""
    for mime_type, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return _block(b64encode(data).decode(), mime_type, name)
    return None


def _block(base64: str, mime_type: str, name: str = "") -> dict[str, Any]:
    if mime_type.startswith("image/"):
        return {"type": "image", "base64": base64, "mime_type": mime_type}
    named = {"extras": {"filename": name}} if name else {}
    return {"type": "file", "base64": base64, "mime_type": mime_type, **named}


class ResultReader:
    """Reads one call's result, and stops reading an endless one once nobody waits for it."""

    def __init__(self) -> None:
        self.abandoned = Event()
        self._files: list[dict[str, Any]] = []
        self._room: float = MAX_CHARS
        self._parents: set[int] = set()

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> ToolResult:
        """Call a function of any kind, and read its result off the event loop."""

        def call_and_read() -> ToolResult | Awaitable[ToolResult]:
            # In one thread, because a database cursor may refuse to be read in another.
            value = function(*args, **kwargs)
            return self._await(value) if is_async(value) else self.read(value)

        try:
            if inspect.iscoroutinefunction(function):
                return await self.settle(await call_user(function, *args, **kwargs))
            result: ToolResult = await call_user(call_and_read)
            return result
        finally:
            self.abandoned.set()

    async def settle(self, value: Any) -> ToolResult:
        """Read a result that may still have to be awaited or streamed."""
        # As a partial, because reading runs the user's code and must be treated as theirs.
        read = partial(self._await if is_async(value) else self.read, value)
        result: ToolResult = await call_user(read)
        return result

    async def _await(self, value: Any) -> ToolResult:
        if inspect.isawaitable(value):
            return await self.settle(await value)
        items: list[Any] = []
        size = 0
        async for item in value:
            if len(items) == MAX_STREAMED_ITEMS or size > MAX_CHARS:
                items.append(_CUT)
                break
            # Copied at once, as a generator may change and yield the same object again.
            items.append(deepcopy_json(item))
            size += len(item) if isinstance(item, str | bytes) else 0
            await asyncio.sleep(0)  # A generator that never waits must still meet its deadline.
        return await self.settle(items)

    def read(self, value: Any) -> ToolResult:
        """Convert a value. Only a generator can raise here, as its body is the tool's own."""
        if isinstance(value, ToolResult):
            return value
        if value is None:
            return ToolResult("Done.", is_none=True)
        if inspect.isgenerator(value) and value.gi_code.co_name != "<genexpr>":
            value, self._room = self._items(_with_return_value(value)), inf  # cut once, if at all
        try:
            text = self._text(value)
        except Exception as error:  # The tool has returned, so this is not its failure.
            text = _unreadable(value, error)
        ok = not (isinstance(value, ToolMessage) and value.status == "error")
        return ToolResult(text, ok=ok, files=self._files)

    def _text(self, value: Any) -> str:
        if isinstance(value, lazy.class_of("langgraph.types", "Command")):
            return f"[A Command, which loopcap does not follow.] {self._text(value.update)}"
        if isinstance(value, ToolMessage):
            value = value.content
        if type(value) is str:
            return value
        if isinstance(value, list) and any(map(_is_text_block, value)):
            return "\n".join(p["text"] if _is_text_block(p) else self._text(p) for p in value)
        plain = self._plain(value)
        return plain if isinstance(plain, str) else to_json(plain).decode()

    def _plain(self, value: Any) -> Any:
        """Copy a value as JSON data, with a note in place of any part that cannot be copied."""
        self._room -= len(value) + 3 if isinstance(value, str) else 2
        if type(value) is str:
            return storable(value)
        if value is None or type(value) in (bool, int, float):
            return value
        if id(value) in self._parents:
            return "[A reference to a value that contains this one.]"
        if len(self._parents) == _MAX_DEPTH:
            return f"[Cut here: nested more than {_MAX_DEPTH} deep.]"
        self._parents.add(id(value))
        try:
            return self._convert(value)
        except Exception as error:
            return _unreadable(value, error)
        finally:
            self._parents.remove(id(value))

    def _convert(self, value: Any) -> Any:
        if block := _as_file(value):
            self._files.append(block)
            return f"[File {len(self._files)}, {block['mime_type']}, is attached.]"
        if isinstance(value, bytes | bytearray | memoryview):
            try:
                return self._plain(bytes(value).decode())
            except UnicodeDecodeError:
                return self._plain(f"base64:{b64encode(value).decode()}")
        if isinstance(value, Mapping):
            return self._record([(self._key(key), item) for key, item in value.items()])
        if isinstance(value, list | tuple):
            return self._items(value, len(value))
        if (fields := _fields_of(value)) is not None:
            return self._record(fields)
        if (simpler := _simpler(value)) is not value:
            return self._plain(simpler)
        return self._items(value)

    def _key(self, key: Any) -> str:
        plain = self._plain(key)
        return plain if isinstance(plain, str) else to_json(plain).decode()

    def _record(self, fields: list[tuple[str, Any]]) -> Any:
        pairs = [(name, self._plain(item) if self._room > 0 else _CUT) for name, item in fields]
        record = dict(pairs)
        return record if len(record) == len(pairs) else pairs  # A join may repeat a column's name.

    def _items(self, values: Iterable[Any], limit: int = MAX_STREAMED_ITEMS) -> list[Any]:
        items: list[Any] = []
        for value in values:
            if len(items) == limit or self._room <= 0 or self.abandoned.is_set():
                return [*items, _CUT]
            items.append(self._plain(value))
        return items


def is_async(value: Any) -> bool:
    """Say whether a value can only be read on an event loop."""
    if inspect.isawaitable(value):
        return True
    return isinstance(value, AsyncIterable) and not isinstance(value, Iterable)


def _with_return_value(generator: Generator[Any, Any, Any]) -> Iterable[Any]:
    if (last := (yield from generator)) is not None:
        yield last


def _unreadable(value: Any, error: Exception) -> str:
    return f"[A {type(value).__name__} that could not be read: {type(error).__name__}.]"


def _is_text_block(value: Any) -> bool:
    """Tell LangChain's text blocks from rows that happen to have a type and a text."""
    if not (isinstance(value, dict) and isinstance(value.get("text"), str)):
        return False
    own = {"type", "text", "id"} if str(value.get("id")).startswith("lc_") else {"type", "text"}
    return value.keys() == own and value["type"] == "text"


def _as_file(value: Any) -> dict[str, Any] | None:
    if isinstance(value, bytes | bytearray | memoryview):
        return file_block(bytes(value))
    if isinstance(value, dict):
        kind = value.get("type")
        if isinstance(kind, str) and kind in ("image", "image_url", "file", "document"):
            block: Mapping[str, Any] = HumanMessage([value]).content_blocks[0]
            if isinstance(block.get("base64"), str) and block.get("mime_type") in _SIGNATURES:
                name = block.get("filename") or block.get("extras", {}).get("filename", "")
                return _block(block["base64"], block["mime_type"], name)
    elif hasattr(type(value), "_repr_png_") and hasattr(value, "getbands"):  # a PIL image
        value.convert("RGBA").save(png := io.BytesIO(), "PNG")
        return file_block(png.getvalue())
    return None


def _fields_of(value: Any) -> list[tuple[str, Any]] | None:
    """Return the names and values of a database row or a dataclass."""
    kind = type(value)
    if hasattr(kind, "_mapping") and hasattr(kind, "_fields"):  # SQLAlchemy
        return list(zip(value._fields, value, strict=True))
    if kind.__module__ == "sqlite3" and hasattr(kind, "keys"):
        return list(zip(value.keys(), value, strict=True))
    if dataclasses.is_dataclass(kind) and not hasattr(kind, "__pydantic_serializer__"):
        return [(each.name, getattr(value, each.name)) for each in dataclasses.fields(kind)]
    return None


def _simpler(value: Any) -> Any:
    """Return the same data in plainer types, or the value itself if it is only to be iterated."""
    kind = type(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str | UserString):
        return "".join(map(str, value))
    if (table := _table(value)) is not value:
        return table
    if isinstance(value, BaseModel) or hasattr(kind, "__pydantic_serializer__"):
        try:
            return to_jsonable_python(value, fallback=_for_pydantic)
        except ValueError:  # binary data, or a cycle
            return value.__pydantic_serializer__.to_python(value, by_alias=True)
    if isinstance(value, io.IOBase):
        return value.read()
    if isinstance(value, Iterable) and hasattr(kind, "__next__"):
        return value
    if not isinstance(value, set | frozenset):
        with suppress(PydanticSerializationError):
            return to_jsonable_python(value)
    return value if isinstance(value, Iterable) else _described(value)


def _for_pydantic(value: Any) -> Any:
    simpler = _simpler(value)
    return ResultReader()._plain(value) if simpler is value else simpler


def _table(value: Any) -> Any:
    """Unpack an array or a data frame, whose own text leaves out the middle."""
    kind = type(value)
    if hasattr(kind, "iloc"):  # pandas; neither labels nor columns need be unique
        if hasattr(kind, "columns"):
            return value.to_dict("split")
        return {"name": value.name, "index": value.index, "data": value.tolist()}
    if getattr(getattr(value, "dtype", None), "kind", None) in ("m", "M"):  # times, not integers
        return value.astype(str).tolist()
    for method in ("to_dicts", "to_pylist", "to_list", "tolist"):
        if hasattr(kind, method):
            return getattr(value, method)()
    return value


def _described(value: Any) -> Any:
    """Describe an object with no JSON form. Its own text comes first, as that may hide secrets."""
    kind: Any = type(value)
    if kind.__str__ is not object.__str__:
        return str(value)
    if kind.__repr__ is object.__repr__ or kind is SimpleNamespace:
        names = [*getattr(value, "__dict__", ()), *getattr(kind, "__slots__", ())]
        if public := {name: getattr(value, name, None) for name in names if name[0] != "_"}:
            return public
        return f"[A {kind.__name__}, which has no JSON form.]"
    return f"{value!r} [A {kind.__name__} has no JSON form, so this may not be all of it.]"

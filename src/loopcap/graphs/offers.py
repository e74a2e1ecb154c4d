"""What an agent tells its model, and the digests by which a replay sees that it has changed."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from loopcap.errors import UsageError
from loopcap.hooks import ModelRequest, RunContext
from loopcap.runtime.run import Run
from loopcap.text import storable

# Recordings that hold digests of format 1 are compared in that format.
digest_format = ContextVar("loopcap_digest_format", default=2)
_UNORDERED = ("enum", "required", "anyOf", "oneOf", "type")


@dataclass
class WrittenInstructions:
    text: str | None = None


async def instructions(run: Run, ctx: RunContext, given: str | Callable[..., Any]) -> str:
    """Return the text. A function is asked once a run, so a pause does not change the prompt."""
    if isinstance(given, str):
        return given
    written = run.state(WrittenInstructions)
    if written.text is None:
        if not isinstance(text := await run.call(given, ctx), str):
            raise UsageError(f"The instructions function returned {text!r:.40}. Return text.")
        written.text = storable(text)
        run.record("instructions", text=written.text)
    return written.text


def record(run: Run, request: ModelRequest, text: str, given: str | Callable[..., Any]) -> None:
    """Tape the digests if they are new. They leave out what hooks and functions add on the day."""
    offer = (request.instructions, request.examples, request.tools)
    if run.journal is None or offer == run.shared.caches.get("offer"):
        return
    run.shared.caches["offer"] = (request.instructions, request.examples, list(request.tools))
    told = request.instructions
    if not isinstance(given, str):
        told = _source_of(given) + told.removeprefix(text)
    examples = [example.model_dump() for example in request.examples]
    tools = {tool["function"]["name"]: _digest(tool) for tool in request.tools}
    run.record(
        "offer", instructions=_digest([told, *examples]), tools=tools, format=digest_format.get()
    )


def _source_of(function: Any) -> str:
    """Return its code and the texts that it names. A replay passes the function that it mimics."""
    function = inspect.unwrap(function)
    source = getattr(function, "__qualname__", type(function).__qualname__)
    with suppress(OSError, TypeError, ValueError):
        source = " ".join(inspect.getsource(function).split())
        named = inspect.getclosurevars(function).globals
        source += str(sorted((name, text) for name, text in named.items() if isinstance(text, str)))
    return source


def _digest(value: Any) -> str:
    written = ascii(_ordered(value) if digest_format.get() == 2 else value)
    return f"{zlib.crc32(written.encode()):08x}"


def _ordered(value: Any) -> Any:
    """Sort what a set may have put in another order in another process."""
    if isinstance(value, list | tuple):
        return [_ordered(item) for item in value]
    if not isinstance(value, dict):
        return value
    ordered = {}
    for key in sorted(value, key=str):
        item = _ordered(value[key])
        is_set = key in _UNORDERED or (key == "default" and "uniqueItems" in ascii(value))
        ordered[key] = sorted(item, key=ascii) if is_set and isinstance(item, list) else item
    if "default" in ordered and "format" in ascii(ordered):  # a date, say, taken at import
        del ordered["default"]
    return ordered

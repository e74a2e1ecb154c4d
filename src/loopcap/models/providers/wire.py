"""What the wire formats share: a request, a reply in the making, and tool schemas."""

from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.messages.ai import UsageMetadata
from pydantic_core import to_json

from loopcap.models.replies import parse_arguments
from loopcap.runtime.run import for_each
from loopcap.store.records import new_id

# The key in `additional_kwargs` for what a server attached to a reply, and wants back.
ECHO = "echo"
_MOST_REFERENCES = 200


@dataclass(frozen=True)
class Request:
    model: str
    messages: Sequence[BaseMessage]
    options: dict[str, Any]  # in chat-completions form
    refused: Set[str]  # see lessons.py
    pdf_part: str = "file"


def encoded(
    fields: dict[str, Any],
    name: str,
    messages: Sequence[BaseMessage],
    items_of: Callable[[BaseMessage], list[Any]],
    key: Hashable,
) -> bytes:
    """Write `fields` as JSON, with the messages' items under `name`. A run writes each once."""
    written = for_each(lambda message: to_json(items_of(message))[1:-1], messages, key)
    opening = to_json({**fields, name: []}).removesuffix(b"]}")
    return b"".join((opening, b",".join(filter(None, written)), b"]}"))


@dataclass
class Reply:
    """A reply, put together from one document or from the events of a stream."""

    text: list[str] = field(default_factory=list)
    calls: list[dict[str, Any]] = field(default_factory=list)  # in chat-completions form
    extra: dict[str, Any] = field(default_factory=dict)
    marks: dict[str, Any] = field(default_factory=dict)
    usage: UsageMetadata | None = None

    def add(self, document: dict[str, Any]) -> str:
        """Take in a document, and return the text that is new."""
        raise NotImplementedError

    def finish(self) -> None:
        """Check that the reply is whole, and settle its fields."""

    def fields(self) -> dict[str, Any]:
        """Return the fields of an AIMessage. The calls are also kept as they were written."""
        good, bad = [], []
        for raw in self.calls:
            call = {"id": raw["id"], "name": raw["function"].get("name") or ""}
            written = raw["function"].get("arguments")
            try:
                good.append({**call, "args": parse_arguments(written)})
            except ValueError as error:
                bad.append({**call, "args": str(written), "error": str(error)})
        return {
            "content": "".join(self.text),
            "tool_calls": good,
            "invalid_tool_calls": bad,
            "additional_kwargs": self.extra | ({"tool_calls": self.calls} if self.calls else {}),
            "response_metadata": {name: mark for name, mark in self.marks.items() if mark},
            "usage_metadata": self.usage,
        }

    def give_ids(self) -> None:
        """Give an id to each call that has none, or that of another."""
        seen = {None, ""}
        for call in self.calls:
            if call.get("id") in seen:
                call["id"] = new_id("c", 8)
            seen.add(call["id"])


def usage_of(
    read: int, written: int, total: int, inputs: dict[str, Any], outputs: dict[str, Any]
) -> UsageMetadata:
    unlisted = max(total - read - written, 0)  # Gemini and xAI count thinking in the total only.
    return UsageMetadata(
        input_tokens=read,
        output_tokens=written + unlisted,
        total_tokens=read + written + unlisted,
        input_token_details={
            "cache_read": inputs.get("cached_tokens") or 0,
            "cache_creation": inputs.get("cache_write_tokens") or 0,
        },
        output_token_details={"reasoning": outputs.get("reasoning_tokens") or unlisted},
    )


def files_in(message: BaseMessage) -> list[Any]:
    if isinstance(message.content, str):
        return []
    return [block for block in message.content_blocks if block["type"] in ("image", "file")]


def filename(file: dict[str, Any]) -> str:
    """Return a file's name, without which OpenAI refuses it."""
    return str(file.get("filename") or file.get("extras", {}).get("filename") or "document.pdf")


def data_url(file: dict[str, Any]) -> str:
    return str(file.get("url") or f"data:{file['mime_type']};base64,{file['base64']}")


def with_files_from_user(messages: Sequence[BaseMessage]) -> Iterator[BaseMessage]:
    """Show the files in a turn's results in a user's message, since results hold only text."""
    files: list[Any] = []
    for message in messages:
        if message.type == "tool":
            files += files_in(message)
        elif files:
            yield HumanMessage(["The files in these results:", *files])
            files = []
        yield message
    if files:
        yield HumanMessage(["The files in these results:", *files])


def without_references(tool: dict[str, Any]) -> dict[str, Any]:
    """Write out a tool's `$ref`s, which many chat templates do not show to the model."""
    schema = tool.get("function", {}).get("parameters") or {}
    if not (kept := schema.keys() & {"$defs", "definitions"}):
        return tool
    known = {f"#/{key}/{name}": value for key in kept for name, value in schema[key].items()}
    used = count()

    def expand(value: Any) -> Any:
        if isinstance(value, list):
            return [expand(item) for item in value]
        if not isinstance(value, dict):
            return value
        if not isinstance(target := value.get("$ref"), str):
            return {key: expand(item) for key, item in value.items()}
        if next(used) > _MOST_REFERENCES:
            raise RecursionError
        return expand(known[target] | {key: v for key, v in value.items() if key != "$ref"})

    try:
        plain = expand({key: value for key, value in schema.items() if key not in kept})
    except (RecursionError, LookupError, TypeError):  # It refers to itself, or to somewhere else.
        return tool
    return {**tool, "function": {**tool["function"], "parameters": plain}}

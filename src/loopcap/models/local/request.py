"""One call's messages and options, in the shape that the prompts are built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from loopcap import notes
from loopcap.errors import UsageError
from loopcap.models.examples import Example

Tool = dict[str, Any]  # name, description, parameters
DEFAULT_MAX_TOKENS = 1024


@dataclass(frozen=True)
class Call:
    name: str
    args: dict[str, Any]


@dataclass(frozen=True)
class Step:
    call: Call
    result: str
    failed: bool = False


@dataclass
class Exchange:
    """A request, the calls made for it, and what the model and the runtime said after it."""

    request: str
    steps: list[Step] = field(default_factory=list)
    said: list[BaseMessage] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    messages: Sequence[BaseMessage]
    instructions: str
    earlier: list[Exchange]
    current: Exchange
    tools: list[Tool]
    must_call: bool
    last_turn: bool
    examples: Sequence[Example]
    schema: dict[str, Any] | None
    grammar: str | None
    max_tokens: int
    stop: list[str]
    temperature: float = 0
    think: bool = False

    @property
    def may_call(self) -> bool:
        return bool(self.tools) and not self.last_turn

    @classmethod
    def of(
        cls, messages: Sequence[BaseMessage], stop: list[str] | None, options: Mapping[str, Any]
    ) -> Self:
        *earlier, current = _exchanges(messages)
        choice = options.get("tool_choice") or "auto"
        limit = options.get("max_tokens")
        if limit is not None and not (isinstance(limit, int) and limit > 0):
            raise UsageError(f"max_tokens is {limit!r}. Give a whole number above 0.")
        return cls(
            messages=messages,
            instructions="\n\n".join(m.text for m in messages if m.type == "system"),
            earlier=earlier,
            current=current,
            tools=_offered(options.get("tools") or [], choice),
            must_call=choice not in ("auto", "none"),
            last_turn=bool(messages) and is_last_turn(messages[-1]),
            examples=options.get("examples") or (),
            schema=_schema(options.get("response_format")),
            grammar=options.get("grammar"),
            max_tokens=limit or DEFAULT_MAX_TOKENS,
            stop=[stop] if isinstance(stop, str) else list(stop or ()),
            temperature=options.get("temperature") or 0,
            think=bool(options.get("think")),
        )


def is_last_turn(message: BaseMessage) -> bool:
    return notes.is_note(message) and notes.LAST_TURN in message.text


def _exchanges(messages: Sequence[BaseMessage]) -> list[Exchange]:
    exchanges = [Exchange("")]
    calls: dict[str | None, Call] = {}
    for message in messages:
        if notes.is_request(message):
            exchanges.append(Exchange(message.text))
        elif isinstance(message, ToolMessage):
            call = calls.get(message.tool_call_id) or Call(message.name or "tool", {})
            exchanges[-1].steps.append(Step(call, message.text, message.status == "error"))
        elif isinstance(message, AIMessage) and message.tool_calls:
            calls |= {call["id"]: Call(call["name"], call["args"]) for call in message.tool_calls}
        elif message.type != "system" and message.text:
            exchanges[-1].said.append(message)
    return exchanges[1:] if exchanges[1:] and exchanges[0] == Exchange("") else exchanges


def _offered(tools: Sequence[dict[str, Any]], choice: str | dict[str, Any]) -> list[Tool]:
    offered = [
        {
            "name": tool["name"],
            "description": tool.get("description") or "",
            "parameters": tool.get("parameters") or {"type": "object", "properties": {}},
        }
        for tool in (tool.get("function", tool) for tool in tools)
        if tool["name"] != notes.READ_RESULT  # A page would not fit in the window.
    ]
    if isinstance(choice, str):
        return [] if choice == "none" else offered
    name = choice["function"]["name"]
    if chosen := [tool for tool in offered if tool["name"] == name]:
        return chosen
    raise UsageError(f"tool_choice names {name!r}. Name one of the tools that are bound.")


def _schema(response_format: dict[str, Any] | None) -> dict[str, Any] | None:
    if not response_format or response_format.get("type") == "text":
        return None
    return response_format.get("json_schema", {}).get("schema") or {"type": "object"}

"""One call's messages and options, in the shape that the prompts are built from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.messages import BaseMessage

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
class Request:
    messages: Sequence[BaseMessage]  # all but the instructions
    instructions: str
    tools: list[Tool]
    allowed: list[Tool]  # those of them that this reply may call
    must_call: bool
    last_turn: bool
    examples: Sequence[Example]
    schema: dict[str, Any] | None
    grammar: str | None
    max_tokens: int
    stop: list[str]
    temperature: float = 0
    think: bool = False
    several_calls: bool = True
    # With this the model continues the text, in no template. It is how the instructions open.
    primer: str = ""
    actions: Collection[str] = ()  # the tools that change something, as far as is known
    logit_bias: Sequence[Sequence[Any]] = ()  # pairs of a text and what is added to its log odds
    thought_tokens: int = 0  # that a model which can think may spend before an answer
    fixed_turns: int = 0  # the first messages, if they are the same in every request

    @property
    def may_call(self) -> bool:
        return bool(self.allowed) and not self.last_turn

    @property
    def since_request(self) -> Sequence[BaseMessage]:
        return self.messages[notes.request_index(self.messages) + 1 :]

    @property
    def before_work(self) -> Sequence[BaseMessage]:
        """The messages up to the request, and the request."""
        return self.messages[: notes.request_index(self.messages) + 1]

    @property
    def lookups(self) -> list[Tool]:
        return [tool for tool in self.allowed if tool["name"] not in self.actions]

    @classmethod
    def of(
        cls, messages: Sequence[BaseMessage], stop: list[str] | None, options: Mapping[str, Any]
    ) -> Self:
        choice = options.get("tool_choice") or "auto"
        limit = options.get("max_tokens")
        if limit is not None and not (isinstance(limit, int) and limit > 0):
            raise UsageError(f"max_tokens is {limit!r}. Give a whole number above 0.")
        tools = _offered(options.get("tools") or [], choice)
        return cls(
            messages=[m for m in messages if m.type != "system"],
            instructions="\n\n".join(m.text for m in messages if m.type == "system"),
            tools=tools,
            allowed=[t for t in tools if t["name"] in options.get("allowed_tools", [t["name"]])],
            must_call=choice not in ("auto", "none"),
            last_turn=bool(messages) and _is_last_turn(messages[-1]),
            examples=options.get("examples") or (),
            schema=_schema(options.get("response_format")),
            grammar=options.get("grammar"),
            max_tokens=limit or DEFAULT_MAX_TOKENS,
            stop=[stop] if isinstance(stop, str) else list(stop or ()),
            temperature=options.get("temperature") or 0,
            think=bool(options.get("think")),
            several_calls=options.get("parallel_tool_calls") is not False,
            primer=options.get("primer") or "",
            actions=options.get("actions") or (),
            logit_bias=options.get("logit_bias") or (),
            thought_tokens=options.get("thought_tokens") or 0,
            fixed_turns=options.get("fixed_turns") or 0,
        )


def _is_last_turn(message: BaseMessage) -> bool:
    return notes.is_note(message) and notes.LAST_TURN in message.text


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

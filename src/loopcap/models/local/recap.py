"""A conversation in a few lines, for the prompts that plan and check."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from loopcap import notes
from loopcap.models.local.request import Call, Request
from loopcap.text import brief

_EXCHANGES = 2


def asked(request: Request) -> str:
    return " ".join(request.messages[notes.request_index(request.messages)].text.split())


def instructions(request: Request) -> list[str]:
    return [f"Instructions: {text}"] if (text := " ".join(request.instructions.split())) else []


def request_lines(request: Request) -> str:
    """Shown more than the last exchange, the model may take "it" for something older."""
    earlier = (
        " -> ".join([brief(each[0].text, 500), *answer(each)]) for each in exchanges(request)[-1:]
    )
    return "".join(f"Earlier: {line}\n" for line in earlier) + f"Request: {asked(request)}"


def exchanges(request: Request) -> list[Sequence[BaseMessage]]:
    """Return the last exchanges before the request."""
    starts = [at for at, message in enumerate(request.messages) if notes.is_request(message)]
    return [request.messages[start:end] for start, end in pairwise(starts[-_EXCHANGES - 1 :])]


def answer(exchange: Sequence[BaseMessage]) -> list[str]:
    """Return an exchange's answer, if it has one, without the calls that code listed under it."""
    last = exchange[-1]
    return [brief(last.text.partition("\n\nActions ")[0], 300)] if last.type == "ai" else []


def answered(messages: Sequence[BaseMessage]) -> Iterator[tuple[Call, ToolMessage]]:
    calls: dict[str | None, Call] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            calls |= {call["id"]: Call(call["name"], call["args"]) for call in message.tool_calls}
        elif isinstance(message, ToolMessage) and message.tool_call_id in calls:
            yield calls[message.tool_call_id], message


def readable(result: str) -> str:
    """Put each record of a JSON result on a line. Packed together, their fields get mixed up."""
    try:
        return _written(json.loads(result)).strip() if result.startswith(("{", "[")) else result
    except (ValueError, RecursionError):
        return result


def _written(value: Any) -> str:
    if isinstance(value, dict):
        fields = (
            f"{name}: ({_written(item)})" if isinstance(item, dict) else f"{name}: {_written(item)}"
            for name, item in value.items()
        )
        return ", ".join(fields)
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        return "".join(f"\n- {_written(item)}" for item in value) + "\n"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

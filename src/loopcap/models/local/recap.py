"""A conversation in a few lines, for the prompts that plan and check."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from loopcap import notes
from loopcap.models.local.request import Call, Request
from loopcap.text import brief, call_text

_EXCHANGES = 2


def asked(request: Request) -> str:
    return " ".join(request.messages[notes.request_index(request.messages)].text.split())


def earlier(request: Request, *, with_results: bool) -> Iterator[str]:
    """Yield the last exchanges before the request, each as a request and its answer."""
    starts = [at for at, message in enumerate(request.messages) if notes.is_request(message)]
    for start, end in pairwise(starts[-_EXCHANGES - 1 :]):
        exchange = request.messages[start:end]
        found = results(exchange, 300)[-2:] if with_results else []
        answer = [brief(exchange[-1].text, 300)] if exchange[-1].type == "ai" else []
        yield " -> ".join([brief(exchange[0].text, 500), *found, *answer])


def answered(messages: Sequence[BaseMessage]) -> Iterator[tuple[Call, ToolMessage]]:
    calls: dict[str | None, Call] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            calls |= {call["id"]: Call(call["name"], call["args"]) for call in message.tool_calls}
        elif isinstance(message, ToolMessage) and message.tool_call_id in calls:
            yield calls[message.tool_call_id], message


def results(messages: Sequence[BaseMessage], characters: int) -> list[str]:
    return [
        f"{call_text(call.name, call.args)} -> {brief(result.text, characters)}"
        for call, result in answered(messages)
    ]

"""OpenTelemetry GenAI spans. They go nowhere until the application sets a tracer provider."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from opentelemetry import trace
from pydantic_core import to_json

_tracer = trace.get_tracer("loopcap")


@contextmanager
def span(operation: str, subject: str, attributes: dict[str, str]) -> Iterator[trace.Span]:
    named = {f"gen_ai.{name}": value for name, value in attributes.items()}
    with _tracer.start_as_current_span(
        f"{operation} {subject}",
        kind=trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
        attributes={"gen_ai.operation.name": operation, **named},
        # An exception's text can quote a message or a key.
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield current
        except Exception as error:
            mark_failed(current, type(error).__name__)
            raise


def mark_failed(current: trace.Span, kind: str) -> None:
    current.set_attribute("error.type", kind)
    current.set_status(trace.StatusCode.ERROR)


def wants_content(current: trace.Span) -> bool:
    asked = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return current.is_recording() and asked.lower() in ("true", "span_only", "span_and_event")


def add_content(current: trace.Span, name: str, value: object) -> None:
    if wants_content(current):
        text = value if isinstance(value, str) else to_json(value, fallback=str).decode()
        current.set_attribute(f"gen_ai.{name}", text)


def add_exchange(current: trace.Span, prompt: Sequence[BaseMessage], reply: AIMessage) -> None:
    if usage := reply.usage_metadata:
        current.set_attribute("gen_ai.usage.input_tokens", usage["input_tokens"])
        current.set_attribute("gen_ai.usage.output_tokens", usage["output_tokens"])
    if wants_content(current):
        add_content(current, "input.messages", [_as_parts(message) for message in prompt])
        add_content(current, "output.messages", [_as_parts(reply)])


def _as_parts(message: BaseMessage) -> dict[str, Any]:
    if isinstance(message, ToolMessage):
        part = {"type": "tool_call_response", "id": message.tool_call_id, "response": message.text}
        return {"role": "tool", "parts": [part]}
    parts: list[Any] = [{"type": "text", "content": message.text}] if message.text else []
    if not isinstance(message, AIMessage):
        return {"role": "user" if message.type == "human" else "system", "parts": parts}
    for call in message.tool_calls:
        parts.append(
            {"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": call["args"]}
        )
    return {"role": "assistant", "parts": parts}

"""OpenTelemetry GenAI spans. They go nowhere until the application sets a tracer provider."""

import asyncio
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from opentelemetry import trace

from loopcap.models.prices import cache_use
from loopcap.outcome import Ending, Usage
from loopcap.text import storable

_tracer = trace.get_tracer("loopcap")
_PACKAGE = re.compile(r"langchain_(?!core)(\w+)")
_URL_FIELDS = ("base_url", "anthropic_api_url", "azure_endpoint", "openai_api_base", "endpoint")
# The conventions' names, where they differ from ours or from a LangChain package's.
_PROVIDER_NAMES = {
    **dict.fromkeys(("aws", "bedrock", "bedrock_converse", "anthropic_bedrock"), "aws.bedrock"),
    **dict.fromkeys(("azure", "azure_openai"), "azure.ai.openai"),
    **dict.fromkeys(("gemini", "google_genai"), "gcp.gemini"),
    **dict.fromkeys(("google_vertexai", "google_anthropic_vertex"), "gcp.vertex_ai"),
    **dict.fromkeys(("mistral", "mistralai"), "mistral_ai"),
    "azure_ai": "azure.ai.inference",
    "ibm": "ibm.watsonx.ai",
    "xai": "x_ai",
}


@contextmanager
def span(
    operation: str, subject: str, attributes: Mapping[str, Any], others: Mapping[str, Any] = {}
) -> Iterator[trace.Span]:
    named = {f"gen_ai.{name}": value for name, value in attributes.items()}
    with _tracer.start_as_current_span(
        f"{operation} {subject}",
        kind=trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
        attributes={"gen_ai.operation.name": operation, **named, **others},
        # An exception's text can quote a message or a key.
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield current
        except (Exception, asyncio.CancelledError) as error:  # A deadline arrives as a cancel.
            mark_failed(current, str(getattr(error, "status_code", "") or type(error).__name__))
            raise


def chat_span(
    name: str, model: object, thread_id: str | None = None, request: Mapping[str, Any] = {}
) -> AbstractContextManager[trace.Span]:
    """Start the span of one request. `request` has its settings, in chat-completions form."""
    provider, colon, requested = name.partition(":")
    if package := _PACKAGE.match(type(model).__module__):  # such as langchain_mistralai
        is_prefixed = colon and (provider == package[1] or getattr(model, "name", None) == name)
        provider, requested = (provider, requested) if is_prefixed else (package[1], name)
    elif not colon:
        provider, requested = "local" if name == "local" else "unknown", name
    known = {
        "provider.name": _PROVIDER_NAMES.get(provider, provider),
        "request.model": requested,
        "conversation.id": thread_id,
        "request.max_tokens": request.get("max_tokens"),
        "request.temperature": request.get("temperature"),
        "request.stream": request.get("stream") or None,
        "output.type": "json" if request.get("response_format") else None,
    }
    attributes = {key: value for key, value in known.items() if value is not None}
    return span("chat", requested, attributes, _server_of(model))


def _server_of(model: object) -> dict[str, Any]:
    urls = (getattr(model, field, None) for field in _URL_FIELDS)
    with suppress(ValueError):
        parts = urlsplit(next((url for url in urls if isinstance(url, str)), ""))
        if parts.hostname:
            port = parts.port or (443 if parts.scheme == "https" else 80)
            return {"server.address": parts.hostname, "server.port": port}
    return {}


def mark_failed(current: trace.Span, kind: str) -> None:
    current.set_attribute("error.type", kind)
    current.set_status(trace.StatusCode.ERROR)


def wants_content(current: trace.Span) -> bool:
    asked = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return current.is_recording() and asked.lower() in ("true", "span_only", "span_and_event")


def add_content(current: trace.Span, name: str, value: object) -> None:
    if wants_content(current):
        text = (
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        )
        current.set_attribute(f"gen_ai.{name}", storable(text))


def add_exchange(current: trace.Span, prompt: Sequence[BaseMessage], reply: AIMessage) -> None:
    if not current.is_recording():
        return
    marks, usage = reply.response_metadata, dict[str, Any](reply.usage_metadata or {})
    finish = marks.get("finish_reason") or marks.get("stop_reason")
    finish = str(finish or ("tool_calls" if reply.tool_calls else "stop"))
    cached, stored, _ = cache_use(reply)
    known = {
        "response.id": marks.get("id"),
        "response.time_to_first_chunk": marks.get("first_chunk_seconds"),
        "response.finish_reasons": [finish],
        "response.model": marks.get("model_name"),
        "usage.input_tokens": usage.get("input_tokens"),
        "usage.output_tokens": usage.get("output_tokens"),
        "usage.cache_read.input_tokens": cached or None,
        "usage.cache_write.input_tokens": stored or None,
        "usage.cache_creation.input_tokens": stored or None,  # its earlier name
        "usage.reasoning.output_tokens": usage.get("output_token_details", {}).get("reasoning"),
    }
    current.set_attributes({f"gen_ai.{k}": v for k, v in known.items() if v is not None})
    _add_messages(current, prompt, reply, finish)


def add_ending(current: trace.Span, run_id: str, request: str, ending: Ending, used: Usage) -> None:
    """Tokens stay on the chat spans: a run that goes on after a pause would count them twice."""
    known = {"run_id": run_id, "status": ending.status, "reason": ending.reason}
    counted = {"cycles": used.cycles, "tool_calls": used.tool_calls, "cost_usd": used.cost_usd}
    fields: dict[str, Any] = known | counted
    current.set_attributes({f"loopcap.{k}": v for k, v in fields.items() if v is not None})
    if ending.status == "failed":
        mark_failed(current, ending.reason or "failed")
    if wants_content(current):
        finish = "stop" if ending.status == "answered" else ending.status
        _add_messages(current, [HumanMessage(request)], AIMessage(ending.answer), finish)


def _add_messages(
    current: trace.Span, prompt: Sequence[BaseMessage], reply: AIMessage, finish: str
) -> None:
    if wants_content(current):
        add_content(current, "input.messages", [_as_parts(message) for message in prompt])
        add_content(current, "output.messages", [_as_parts(reply) | {"finish_reason": finish}])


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

import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode

from loopcap import Agent, Budget, load_model, tool, tracing
from loopcap.testing import ScriptedModel, call

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
CONVENTIONS = {value for name, value in vars(gen_ai_attributes).items() if name.isupper()}


@pytest.fixture
def spans(monkeypatch):
    """The spans so far, by their start. A global provider could never be unset."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(tracing, "_tracer", provider.get_tracer("loopcap"))
    monkeypatch.delenv(CONTENT, raising=False)
    return lambda: sorted(exporter.get_finished_spans(), key=lambda span: span.start_time)


@tool(read_only=True)
def get_order(order_id: str) -> str:
    with tracing._tracer.start_as_current_span("query"):
        pass
    if order_id == "private":
        raise KeyError(order_id)
    return "private news"


def served(provider, behaviour, db, **options):
    model = load_model(f"openai:{behaviour}", f"{provider.url}/v1")
    return Agent([get_order], model=model, db=db, **options)


def test_spans_nest_under_the_callers_and_follow_the_conventions(spans, provider, db):
    with tracing._tracer.start_as_current_span("request"):
        outcome = served(provider, "steps-1", db).run("Go", thread_id="t")
    names = {span.context.span_id: span.name for span in spans()}
    assert [(span.name, names[span.parent.span_id]) for span in spans()[1:]] == [
        ("invoke_agent agent", "request"),
        ("chat steps-1", "invoke_agent agent"),
        ("execute_tool get_order", "invoke_agent agent"),
        ("query", "execute_tool get_order"),
        ("chat steps-1", "invoke_agent agent"),
    ]
    _, run, first, called, _, last = spans()
    assert (run.kind, first.kind) == (SpanKind.INTERNAL, SpanKind.CLIENT)
    assert run.attributes["gen_ai.conversation.id"] == "t"
    assert run.attributes["loopcap.run_id"] == outcome.run_id
    assert called.attributes["gen_ai.tool.call.id"] == outcome.evidence[0].id
    assert first.attributes["gen_ai.provider.name"] == "openai"
    assert first.attributes["gen_ai.response.finish_reasons"] == ("tool_calls",)
    read = sum(chat.attributes["gen_ai.usage.input_tokens"] for chat in (first, last))
    assert read == outcome.usage.input_tokens
    assert all(span.status.status_code is StatusCode.UNSET for span in spans())


def test_errors_are_marked_and_quote_nothing(spans, db):
    model = ScriptedModel(call("get_order", order_id="private"), ValueError("private"))
    Agent([get_order], model=model, instructions="private", db=db).run("private")
    failed = [span for span in spans() if span.status.status_code is StatusCode.ERROR]
    assert {span.name: span.attributes["error.type"] for span in failed} == {
        "invoke_agent agent": "model_error",
        "execute_tool get_order": "failed",
        "chat ScriptedModel": "ValueError",
    }
    assert not any("private" in span.to_json() for span in spans())


def test_a_deadline_fails_the_request_but_a_stop_is_no_error(spans, provider, db):
    served(provider, "hang", db, budget=Budget(seconds=1)).run("Go")
    run, chat = spans()
    assert (run.attributes["loopcap.reason"], run.status.is_ok) == ("time", True)
    assert chat.attributes["error.type"] == "CancelledError"


def test_content_is_there_when_asked_for(spans, db, monkeypatch):
    monkeypatch.setenv(CONTENT, "true")
    model = ScriptedModel(call("get_order", order_id="1"), "Half a pair: \ud83d")
    assert Agent([get_order], model=model, db=db).run("Go").status == "answered"
    run, _, called, _, chat = (span.attributes for span in spans())
    assert json.loads(called["gen_ai.tool.call.arguments"]) == {"order_id": "1"}
    assert called["gen_ai.tool.call.result"] == "private news"
    parts = [(m["role"], m["parts"][0]["type"]) for m in json.loads(chat["gen_ai.input.messages"])]
    assert parts == [("user", "text"), ("assistant", "tool_call"), ("tool", "tool_call_response")]
    text = {"type": "text", "content": "Half a pair: \ufffd"}
    said = [{"role": "assistant", "parts": [text], "finish_reason": "stop"}]
    assert [json.loads(span["gen_ai.output.messages"]) for span in (run, chat)] == [said, said]
    assert {name for name in (*run, *called, *chat) if name.startswith("gen_ai")} <= CONVENTIONS


@pytest.mark.parametrize(
    ("name", "package", "provider", "model"),
    [
        ("ollama:qwen3:4b", "loopcap", "ollama", "qwen3:4b"),
        ("local", "loopcap", "local", "local"),
        ("anthropic:claude", "langchain_anthropic", "anthropic", "claude"),
        ("qwen3:4b", "langchain_ollama", "ollama", "qwen3:4b"),
    ],
)
def test_the_provider_is_told_from_the_model(spans, name, package, provider, model):
    with tracing.chat_span(name, type("Model", (), {"__module__": f"{package}.chat"})()):
        pass
    (span,) = spans()
    assert (span.attributes["gen_ai.provider.name"], span.name) == (provider, f"chat {model}")

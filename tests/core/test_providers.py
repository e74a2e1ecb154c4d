import uuid
from pathlib import Path

import pytest
from pydantic import BaseModel

from loopcap import Agent, Budget, load_model, tool
from loopcap.errors import UsageError
from loopcap.models.faults import classify
from loopcap.models.providers.http import ProviderError
from loopcap.models.providers.naming import default_name
from tests.core.canned import Canned, calls, ok, refuses, says

GROQ = "groq:openai/gpt-oss-120b"
KEY = "an-unusual-key-0123"


@pytest.fixture
def server():
    with Canned() as canned:
        yield canned
        canned.shutdown()


@pytest.fixture
def agent(server, shop):
    def make(name, *replies, path="", tools=None, **options):
        server.replies += replies
        model = load_model(name, server.url + path)
        return Agent(tools or [shop.get_order, shop.refund], model=model, db=shop.db, **options)

    return make


@pytest.fixture
def faulty(provider, shop):
    def make(behaviour, **budget):
        model = load_model(f"openai:{behaviour}:refund@{uuid.uuid4()}", f"{provider.url}/v1")
        return Agent([shop.refund], model=model, db=shop.db, budget=Budget(**budget))

    return make


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    "fault",
    ["bad-json", "length", "text-call", "groq-tool-failed", "cut", "cut-quiet", "missing-ids"],
)
def test_one_fault_is_survived_and_no_cut_arguments_run(faulty, shop, fault, streams):
    events = list(faulty(fault).stream("Go")) if streams else []
    outcome = events[-1].outcome if streams else faulty(fault).run("Go")
    wanted = ["item-1", "item-2"] if fault == "missing-ids" else ["item-1"]
    assert (outcome.answer, [order for order, _ in shop.refunds]) == ("All done.", wanted)
    assert "".join(e.text for e in events if e.type == "text_delta") == "All done." * streams


@pytest.mark.parametrize("fault", ["hang", "drip"])
def test_the_deadline_ends_a_silent_server(faulty, fault):
    assert faulty(fault, seconds=0.3).run("Go").reason == "time"


def test_an_outage_is_tried_four_times(agent, server):
    outcome = agent("openai:m", *[refuses(503, "Busy", {"Retry-After": "0"})] * 9).run("Go")
    assert (outcome.status, outcome.reason, len(server.bodies)) == ("failed", "model_error", 4)


def test_a_wrong_key_fails_at_once_and_is_never_kept(agent, server, db, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", f" {KEY}\n")
    events = list(agent(GROQ, refuses(401, f"Invalid API Key {KEY}")).stream("Go"))
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert (events[-1].outcome.status, len(server.bodies)) == ("failed", 1)
    assert "Set GROQ_API_KEY" in events[-1].outcome.answer
    assert KEY not in repr(events)
    assert not any(KEY.encode() in file.read_bytes() for file in Path(db).parent.glob("*.db*"))


@pytest.mark.parametrize(
    ("refusal", "cure"),
    [
        (refuses(404, "No such model"), "--model"),
        (refuses(400, "Gone", code="model_decommissioned"), "--model"),
        (refuses(429, "Check your billing", code="insufficient_quota"), "billing"),
    ],
)
def test_what_no_retry_cures_fails_at_once(agent, server, refusal, cure):
    outcome = agent("openai:m", refusal).run("Go")
    assert (outcome.status, len(server.bodies)) == ("failed", 1)
    assert cure in outcome.answer


def test_a_wait_past_the_deadline_is_not_made(agent):
    outcome = agent(GROQ, refuses(429, "Daily limit. Please try again in 7m12.5s.")).run("Go")
    assert outcome.reason == "time"
    assert "Daily limit" in outcome.answer


@pytest.mark.parametrize(("text", "wait"), [("2m59.56s", 179.56), ("250ms", 0.25), ("1h", 3600)])
def test_waits_are_read_from_the_message(text, wait):
    assert classify(ProviderError(429, f"Please try again in {text}."), None).wait == wait


def test_groq_free_tier(agent, server):
    def within_the_minute(reply):
        def check(body):
            asked = len(str(body)) // 4 + body["max_completion_tokens"]
            too_large = (
                f"Request too large on tokens per minute (TPM): Limit 8000, Requested {asked}"
            )
            return refuses(413, too_large, code="rate_limit_exceeded") if asked > 8000 else reply

        return check

    @tool(read_only=True)
    def manual(order_id: str) -> str:
        return "word " * 1500

    many = [
        {"function": {"name": "manual", "arguments": f'{{"order_id": "{n}"}}'}} for n in range(5)
    ]
    usage = {"prompt_tokens": 5000, "completion_tokens": 100}
    replies = [
        refuses(429, "Slow down", {"Retry-After": "0"}),
        refuses(498, "Flex tier is full", {"Retry-After": "0"}),
        says(tool_calls=many, reasoning="I should read."),
        *[within_the_minute(says("Read", usage))] * 2,
    ]
    outcome = agent(GROQ, *replies, tools=[manual]).run("Go")
    assert (outcome.answer, outcome.usage.cycles, server.replies) == ("Read", 2, [])
    assert outcome.usage.cost_usd > 0
    last = server.bodies[-1]
    assert (last["model"], last["temperature"]) == ("openai/gpt-oss-120b", 0)
    assert last["messages"][1]["reasoning"] == "I should read."


def test_groq_refusing_a_call_in_mid_stream_or_on_the_last_turn(agent, server):
    error = {"message": "Failed to call", "code": "tool_use_failed", "status_code": 400}
    made = agent(GROQ, ok([{"error": error}]), refuses(400, **error), budget=Budget(cycles=2))
    outcome = list(made.stream("Go"))[-1].outcome
    assert (outcome.status, outcome.reason) == ("stopped", "cycles")
    assert server.bodies[1]["tools"] == server.bodies[0]["tools"]


def test_a_schema_never_travels_with_tools(agent, server):
    class Answer(BaseModel):
        shipped: bool

    replies = [calls("get_order"), says("Yes"), says('{"shipped": true}')]
    assert agent(GROQ, *replies, output_type=Answer).run("Go").output.shipped
    sent = [("tools" in body, "response_format" in body) for body in server.bodies]
    assert sent == [(True, False), (True, False), (False, True)]


def test_refused_parameters_are_learned(agent, server):
    replies = [
        refuses(400, "Unsupported value: 'temperature' does not support 0"),
        refuses(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        refuses(400, "Function tools with reasoning_effort are not supported in chat completions"),
        calls("get_order"),
        says("Done"),
    ]
    outcome = agent("openai:new", *replies, budget=Budget(tokens=2000)).run("Go")
    last = server.bodies[-1]
    assert (outcome.answer, outcome.usage.cycles, last["reasoning_effort"]) == ("Done", 2, "none")
    assert not {"temperature", "max_tokens"} & last.keys()
    assert last["max_completion_tokens"] < 2000
    assert "Authorization" not in server.headers[0]


def test_a_stream_with_odd_line_breaks_and_no_usage(agent):
    chunks = [{"choices": [{"delta": {"content": "a\u2028b"}, "finish_reason": "stop"}]}]
    outcome = list(agent("openai:m", ok(chunks)).stream("Go"))[-1].outcome
    assert outcome.answer == "a\u2028b"
    assert outcome.usage.input_tokens > 0


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        ("This model's maximum context length is 8192 tokens. However, you sent 9000.", 8192),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        ("request (5000 tokens) exceeds the available context size (4096 tokens)", 4096),
        ("the input length exceeds the context length", None),
    ],
)
def test_each_server_s_overflow_is_recognised(message, limit):
    fault = classify(ProviderError(400, {"error": {"message": message}}), None)
    assert (fault.kind, fault.limit) == ("too_long", limit)


def test_ollama_gets_its_real_window_and_may_not_cut(agent, server, shop):
    function = {"name": "get_order", "arguments": {"order_id": "1"}}
    asking = {"content": "", "thinking": "Look.", "tool_calls": [{"function": function}]}
    replies = [
        ok({"model_info": {"llama.context_length": 8192}}),
        (500, {"error": "error parsing tool call: raw='{'"}, {}),
        ok({"done": True, "message": asking}),
        ok({"done": True, "message": {"content": "Done"}}),
    ]
    outcome = list(agent("ollama:qwen3:4b", *replies).stream("Go"))[-1].outcome
    assert (outcome.answer, outcome.usage.cost_usd, shop.reads) == ("Done", 0, ["1"])
    last = server.bodies[-1]
    assert (server.paths[-1], last["model"]) == ("/api/chat", "qwen3:4b")
    assert (last["options"]["num_ctx"], last["truncate"], last["shift"]) == (8192, False, False)
    assert last["messages"][-2]["thinking"] == "Look."


def claude(*content, stop="end_turn"):
    usage = {"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 90}
    fields = {"id": "m", "type": "message", "role": "assistant", "model": "claude-haiku-4-5"}
    return ok({**fields, "content": content, "stop_reason": stop, "usage": usage})


def test_anthropic(agent, server, shop):
    thinking = {"type": "thinking", "thinking": "", "signature": "sig"}
    use = {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": {"order_id": "1"}}
    replies = [
        refuses(529, "Overloaded", {"Retry-After": "0"}),
        refuses(400, "`temperature` is deprecated for this model"),
        claude({**use, "id": "toolu_0", "input": {"order_id": ""}}, stop="max_tokens"),
        claude(thinking, use, stop="tool_use"),
        refuses(400, "Invalid `thinking` block: it is bound to a different conversation"),
        claude({"type": "text", "text": "Done"}),
    ]
    outcome = agent("anthropic:claude-haiku-4-5", *replies).run("Go")
    assert (outcome.answer, shop.refunds, outcome.usage.input_tokens) == ("Done", [("1", 10)], 300)
    *_, asked, answered = server.bodies[-2]["messages"]
    assert asked["content"] == [thinking, use]
    assert answered["content"][0]["tool_use_id"] == use["id"]
    assert server.bodies[-1]["messages"][2]["content"][0]["is_error"]
    assert "signature" not in str(server.bodies[-1])


def test_a_loaded_model_is_a_plain_langchain_model(server, shop):
    server.replies.append(calls("get_order"))
    reply = load_model("openai:m", server.url).bind_tools([shop.get_order]).invoke("Go")
    assert [(c["name"], c["args"]) for c in reply.tool_calls] == [("get_order", {"order_id": "1"})]


def test_the_default_model(monkeypatch):
    assert default_name() == "local"
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    assert default_name() == GROQ
    monkeypatch.setenv("LLM_MODEL", "other")
    assert default_name() == "groq:other"
    monkeypatch.setenv("LOOPCAP_MODEL", "ollama:x")
    assert default_name() == "ollama:x"


@pytest.mark.parametrize(
    ("name", "options", "cure"),
    [
        ("gpt-4o", {}, "openai:NAME"),
        (GROQ, {}, "Set GROQ_API_KEY"),
        ("openai:m", {"base_url": "localhost:8080"}, "http://HOST"),
        ("openai:m", {"base_url": f"http://me:{KEY}@127.0.0.1/v1"}, "--api-key-env"),
        ("openai:m", {"api_key_env": KEY}, "name of a variable"),
        ("local", {"base_url": "http://127.0.0.1/v1"}, "openai:NAME"),
    ],
)
def test_a_wrong_name_says_what_to_set(name, options, cure):
    with pytest.raises(UsageError, match=cure) as raised:
        load_model(name, **options)
    assert KEY not in str(raised.value)

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from loopcap.events import TextDelta
from loopcap.server.agui import Translator
from loopcap.server.views import CustomerRun
from tests.server.harness import lacking, parse_events

CLIENT = Path(__file__).with_name("agui")


def events_of(response):
    return [event for _, event in parse_events(response)]


def resolved(**payload):
    return {"status": "resolved", "payload": payload}


def official_client(api, *steps):
    if not (shutil.which("node") and (CLIENT / "node_modules").is_dir()):
        lacking("Node, and `npm install --prefix tests/server/agui --no-package-lock`")
    argv = ["node", CLIENT / "talk.js", api.url, api.token, json.dumps(steps)]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=90)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def contents(step):
    return [(m["role"], m["content"]) for m in step["messages"] if m.get("content")]


@pytest.mark.slow
def test_the_official_client_runs_tools_and_answers_interrupts(api, clerk, go_on):
    go_on.set()
    a, b = {"agent": "clerk", "thread": "a"}, {"agent": "clerk", "thread": "b"}
    looked, asked, approved, _, edited, _, moved_on, lost, done, failed, story = official_client(
        api,
        {**a, "say": "long"},
        {**a, "say": "refund"},
        {**a, "resume": resolved(approved=True)},
        {**a, "say": "refund"},
        {**a, "resume": resolved(approved=True, editedArgs={"order_id": "18"})},
        {**a, "say": "refund"},
        {**a, "say": "never mind", "resume": {"status": "cancelled"}},
        {**b, "say": "page"},
        {**b, "resume": resolved(decision="done")},
        {**b, "say": "break"},
        {"agent": "writer", "thread": "c", "say": "a story"},
    )
    [asked_for] = looked["messages"][0]["toolCalls"]
    assert asked_for["function"] == {"name": "get_order", "arguments": '{"order_id": "long"}'}
    assert contents(looked) == [("tool", "x" * 1000), ("assistant", "Result: " + "x" * 1000)]

    [interrupt] = asked["interrupts"]
    assert interrupt["toolCallId"] == asked["messages"][0]["toolCalls"][0]["id"]
    assert contents(approved) == [("tool", "refunded 17"), ("assistant", "Result: refunded 17")]
    assert (approved["interrupts"], approved["last"]["outcome"]) == ([], {"type": "success"})
    assert contents(edited)[0] == ("tool", "refunded 18")
    assert contents(moved_on)[-1] == ("assistant", "You said: never mind")
    assert clerk.refunds == ["17", "18"]

    assert lost["interrupts"][0]["reason"] == "loopcap:unknown"
    assert done["last"]["result"]["status"] == "answered"
    assert (failed["last"]["type"], failed["last"]["code"]) == ("RUN_ERROR", "model_error")
    assert contents(story) == [("assistant", "Once upon a time.")]


@pytest.mark.slow
def test_a_customer_confirms_in_words_on_the_official_client(api):
    chat = {"agent": "support", "thread": "t"}
    steps = [{**chat, "say": "return my headphones"}, {**chat, "say": "yes"}]
    asked, agreed = official_client(api.customer("c1"), *steps)
    assert (asked["interrupts"], asked["last"]["result"]["asks_customer"]) == ([], True)
    assert agreed["last"]["result"]["status"] == "answered"
    assert [role for role, _ in contents(asked) + contents(agreed)] == ["assistant"] * 2


def test_a_repeated_request_replays_its_run(api):
    props = {"forwardedProps": {"context": {"user": "ada"}}}
    first, again = (events_of(api.ag_ui("clerk", "t", "whoami", **props)) for _ in range(2))
    assert first[-1] == again[-1]
    assert first[-1]["result"]["answer"] == "Result: ada"
    assert len(api.ok("GET", "/v1/threads/t")["runs"]) == 1


def test_only_a_plain_yes_approves(api, clerk):
    [interrupt] = events_of(api.ag_ui("clerk", "t", "refund"))[-1]["outcome"]["interrupts"]
    for payload in [None, {}, "yes", {"approved": "false"}, {"approved": True, "editedArgs": 1}]:
        resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": payload}]
        assert api.ag_ui("clerk", "t", resume=resume).status_code == 400
    assert clerk.refunds == []


def test_a_cancelled_run_says_so(api, go_on):
    body = {
        "threadId": "t",
        "runId": "r",
        "messages": [{"id": "1", "role": "user", "content": "go"}],
    }
    with api.stream("POST", "/v1/agents/writer/ag-ui", json=body) as response:
        for _, event in parse_events(response):
            if event["type"] == "TEXT_MESSAGE_START":
                api.ok("POST", "/v1/threads/t/cancel")
    assert event["outcome"] == {"type": "cancelled"}


@pytest.mark.parametrize(
    ("draft", "texts"),
    [
        ("", ["It is 4."]),
        ("It is", ["It is 4."]),
        ("It is 4.\n", ["It is 4.\n"]),
        ("5", ["5", "It is 4."]),
    ],
)
def test_the_answer_is_sent_once_whatever_its_draft_was(draft, texts):
    ids = {"run_id": "r", "thread_id": "t", "input": "?"}
    run = CustomerRun(**ids, status="answered", answer="It is 4.", asks_customer=False)
    translator, messages = Translator("t", "r"), {}
    for event in [*translator.step(TextDelta(text=draft)), *translator.answer(run)]:
        messages[event.message_id] = messages.get(event.message_id, "") + getattr(
            event, "delta", ""
        )
    assert list(messages.values()) == texts

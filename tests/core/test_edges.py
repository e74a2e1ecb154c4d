"""The promises at their edges: repeats, retries, crashes, long threads and stale values."""

import asyncio
import json
import threading

import pytest
import sqlalchemy as sa

from loopcap import Planner, ToolError, tool
from loopcap.agent import program_of
from loopcap.errors import StoreError
from loopcap.store import journal, schema
from loopcap.store.database import Database
from loopcap.testing import call
from tests.core.shop import submit

REFUND = call("refund", order_id="1")


def plan(*calls):
    return json.dumps({"plan": [{"tool": c["name"], "args": c["args"]} for c in calls]})


def test_a_repeatable_tool_is_exempt_from_both_rules_but_not_from_the_budget(shop):
    agent = shop.agent(
        *[REFUND] * 9, tools=[tool(shop.refund, repeatable=True)], budget={"cycles": 7}
    )
    assert (agent.run("Go").reason, len(shop.refunds)) == ("cycles", 6)


def test_a_read_after_an_action_of_its_turn_sees_it(shop):
    @tool(read_only=True)
    def count() -> int:
        return len(shop.refunds)

    outcome = shop.agent([REFUND, call("count")], "Done", tools=[shop.refund, count]).run("Go")
    assert outcome.evidence[1].result == "1"


def test_no_action_starts_after_an_earlier_ones_write_failed(shop, monkeypatch):
    add, failures = journal.add_events, [StoreError("the connection dropped")]

    def failing_once(*args):
        if failures:
            raise failures.pop()
        return add(*args)

    monkeypatch.setattr(journal, "add_events", failing_once)
    both = [REFUND, call("refund", order_id="2")]
    agent = shop.agent(both, both, "Done")  # The first reply is lost with the write.
    with pytest.raises(StoreError):
        agent.run("Go", thread_id="t")
    assert shop.refunds == []
    agent.resume("t")
    assert shop.refunds == [("1", 10), ("2", 10)]


def test_a_retry_runs_though_the_first_attempt_used_up_the_time(shop):
    tries = []

    async def pay() -> str:
        tries.append(1)
        await asyncio.sleep(60 * (len(tries) == 1))
        return "paid"

    agent = shop.agent(call("pay"), "Done", tools=[pay], budget={"seconds": 1.5})
    (pending,) = agent.run("Go", thread_id="t").pending
    assert (agent.resume("t", retry=pending.id).answer, len(tries)) == ("Done", 2)


def test_a_run_that_crashes_or_breaks_is_escalated_once(shop, db):
    told = []
    agent = shop.agent(escalate=lambda outcome: told.append(outcome.reason))
    submit(program_of(agent), Database.open(db), "t", "Go")
    with Database.open(db).write() as connection:
        connection.execute(sa.update(schema.runs).values(status="running", takeovers=5))
    assert agent.resume("t").status == agent.resume("t").status == "escalated"
    broken = shop.agent(instructions=lambda _: 1 / 0, escalate=lambda o: told.append(o.reason))
    assert (broken.run("Go").status, told) == ("escalated", ["crashes", "error"])


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, BaseException])
def test_no_exception_of_a_tool_leaves_the_run(shop, error):
    def throws() -> str:
        raise error

    async def throws_later() -> str:
        raise error

    tools = [tool(throws, read_only=True), tool(throws_later, read_only=True)]
    outcome = shop.agent([call("throws"), call("throws_later")], "Done", tools=tools).run("Go")
    assert (outcome.status, [e.ok for e in outcome.evidence]) == ("answered", [False, False])


@pytest.mark.parametrize("where", ["async tool", "approval", "when", "instructions"])
def test_no_function_of_the_users_outlasts_the_deadline(shop, where):
    release = threading.Event()

    async def refund(order_id: str) -> str:
        release.wait(60)

    options = {
        "async tool": {"tools": [tool(refund, read_only=True)]},
        "approval": {"tools": [tool(shop.refund, approval=lambda: not release.wait(60))]},
        "when": {"tools": [tool(shop.refund, when=lambda _: release.wait(60))]},
        "instructions": {"instructions": lambda _: release.wait(60)},
    }
    try:
        outcome = shop.agent(REFUND, budget={"seconds": 0.5}, **options[where]).run("Go")
    finally:
        release.set()
    assert (outcome.reason, shop.refunds) == ("time", [])


def test_a_thread_of_short_messages_is_remembered_whole(shop):
    agent = shop.agent(*["Fine"] * 60)
    for number in range(60):
        agent.run(f"Message {number}", thread_id="t")
    assert (shop.model.prompts[-1][0].text, len(shop.model.prompts[-1])) == ("Message 0", 119)


def test_a_long_thread_fits_the_budget_and_says_what_is_left_out(shop):
    @tool(read_only=True)
    def page(number: int) -> str:
        return f"Page {number}. " + "The kiln cools overnight. " * 100

    replies = [reply for n in range(40) for reply in (call("page", number=n), "Kilns. " * 50)]
    agent = shop.agent(*replies, tools=[page], budget={"tokens": 9_000})
    for number in range(40):
        *events, end = agent.stream(f"Chapter {number}", thread_id="t")
        assert end.outcome.status == "answered"
    assert "Chapter 38" in [message.text for message in shop.model.prompts[-1]]
    assert any("does not see" in event.text for event in events if event.type == "notice")


def test_a_follow_up_sees_a_long_last_message(shop):
    agent = shop.agent("Read", "Yes")
    agent.run(document := "clause " * 25_000, thread_id="t")
    agent.run("Is it signed?", thread_id="t")
    assert shop.model.prompts[-1][0].text == document


def test_an_old_long_result_is_loaded_in_part_and_can_be_read_whole(shop):
    @tool(read_only=True)
    def book() -> str:
        return "word " * 10_000 + "END"

    def read_on(prompt):
        return call("read_result", call_id=prompt[2].tool_call_id, start=50_000)

    agent = shop.agent(call("book"), "Long", read_on, "Done", tools=[book])
    agent.run("Go", thread_id="t")
    assert agent.run("How does it end?", thread_id="t").evidence[0].result == "END"
    assert "44,003 characters left out" in shop.model.prompts[-1][2].text
    assert agent.history("t")[0].evidence[0].result == book()


@pytest.mark.parametrize(("result", "passed"), [(None, []), ("", [""]), (OSError(), [])])
def test_a_plan_passes_on_no_sentence_of_ours(shop, result, passed):
    got = []

    def find() -> str | None:
        if isinstance(result, Exception):
            raise result
        return result

    def send(value: str) -> None:
        got.append(value)

    steps = plan(call("find"), call("send", value="{{1}}"))
    agent = shop.agent(steps, *["No"] * 3, tools=[find, send], kind=Planner)
    if pending := agent.run("Go", thread_id="t").pending:
        agent.resume("t", done=pending[0].id)
    assert got == passed


@pytest.mark.parametrize("fee_first", [True, False])
def test_a_new_plan_reads_again_what_an_action_may_have_changed(shop, fee_first):
    bank, sent = [100], []

    def pay_fee() -> None:
        bank[0] -= 30

    def wire() -> None:
        raise ToolError("Wires are down.")

    def cheque(amount: int) -> None:
        sent.append(amount)

    def balance() -> int:
        return bank[0]

    fee = [call("pay_fee")]
    first = plan(call("balance"), *fee * fee_first, call("wire"))
    second = plan(*fee * (not fee_first), call("balance"), call("cheque", amount="{{4}}"))
    tools = [tool(balance, read_only=True), pay_fee, wire, cheque]
    shop.agent(first, second, "Done", tools=tools, kind=Planner).run("Go")
    assert sent == [70]


def test_a_compiled_graph_streams_its_answer_once(shop):
    graph = shop.agent(call("get_order", order_id="1"), "It is shipped.").compile()
    chunks = graph.stream({"messages": [("user", "Go")]}, stream_mode="messages")
    said = [message.text for message, _ in chunks if message.type != "tool"]
    assert "".join(said) == "It is shipped."

import asyncio
import threading
import time

import pytest
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from loopcap import Agent, Budget, ToolError, tool
from loopcap.errors import UsageError
from loopcap.notes import GIVE_UP, LAST_TURN, REPEATED
from loopcap.testing import ScriptedModel, call


def orders(count):
    return [call("get_order", order_id=str(n)) for n in range(1, count + 1)]


def test_a_tool_call_then_an_answer(shop):
    outcome = shop.agent(call("get_order", order_id="17"), "17 is shipped.").run("Where is it?")
    assert (outcome.status, outcome.reason, outcome.answer) == ("answered", None, "17 is shipped.")
    [evidence] = outcome.evidence
    assert (evidence.args, evidence.result) == ({"order_id": "17"}, "order 17 is shipped")
    assert (outcome.usage.cycles, outcome.usage.tool_calls, outcome.unverified) == (2, 1, [])


def test_a_thread_remembers_and_its_budget_starts_again(shop):
    agent = shop.agent(*orders(2), "Still shipped", budget={"cycles": 2})
    assert agent.run("First", thread_id="t").reason == "cycles"
    outcome = agent.run("Second", thread_id="t")
    assert (outcome.status, outcome.usage.cycles) == ("answered", 1)
    assert [m.type for m in shop.model.prompts[-1]] == ["human", *["ai", "tool"] * 2, "ai", "human"]


def test_a_call_on_the_last_turn_is_closed_and_the_work_is_kept(shop):
    outcome = shop.agent(*orders(3), budget={"cycles": 3}).run("Go")
    assert (outcome.status, outcome.reason, shop.reads) == ("stopped", "cycles", ["1", "2"])
    assert shop.told() == LAST_TURN
    assert "order 2 is shipped" in outcome.answer
    assert 'Not done:\n- get_order(order_id="3")' in outcome.answer


@pytest.mark.parametrize(("reply", "status"), [("Shipped", "answered"), (GIVE_UP, "stopped")])
def test_the_last_turn_can_answer_or_give_up(shop, reply, status):
    outcome = shop.agent(*orders(1), reply, budget={"cycles": 2}).run("Go")
    assert outcome.status == status
    assert GIVE_UP not in outcome.answer


def test_the_tool_call_budget_counts_refusals_and_leaves_a_turn_to_answer(shop):
    replies = [call("nope"), orders(3), call("get_order", order_id="9")]
    outcome = shop.agent(*replies, budget={"tool_calls": 3}).run("Go")
    assert (outcome.reason, outcome.usage.tool_calls) == ("tool_calls", 3)
    assert sorted(shop.reads) == ["1", "2"]
    assert shop.told() == LAST_TURN


def test_a_flood_of_calls_is_cut(shop):
    shop.agent(orders(500), "Done", budget={"calls_per_cycle": 4}).run("Go")
    assert len(shop.reads) == 4
    assert "496 more calls were dropped" in shop.told()


def test_tokens_are_checked_before_they_are_spent(shop):
    outcome = shop.agent(budget={"tokens": 500}).run("word " * 1000)
    assert (outcome.reason, shop.model.prompts) == ("tokens", [])


def test_cost_is_checked_before_it_is_spent(shop):
    usage = {"input_tokens": 1000, "output_tokens": 1000, "total_tokens": 2000}
    costly = AIMessage("", tool_calls=orders(1), usage_metadata=usage)
    outcome = shop.agent(costly, budget={"cost_usd": 0.031}, price=(10, 20)).run("Go")
    assert (outcome.reason, outcome.usage.cost_usd) == ("cost", 0.03)


def test_a_cost_budget_needs_a_price(shop):
    with pytest.raises(UsageError, match="--price"):
        shop.agent(budget={"cost_usd": 1}).run("Go")


@pytest.mark.parametrize("bad", [{"cycles": 0}, {"seconds": float("nan")}, {"tokens": "9"}])
def test_a_senseless_budget_is_refused(bad):
    with pytest.raises(UsageError, match=next(iter(bad))):
        Budget(**bad)


def test_time_spent_loading_the_model_is_free(db):
    class Slow(ScriptedModel):
        async def warm_up(self):
            await asyncio.sleep(1.2)

    assert Agent(model=Slow("Hi"), db=db, budget=Budget(seconds=1)).run("Go").answer == "Hi"


def test_repeats_are_warned_about_then_stopped(shop):
    outcome = shop.agent(*orders(1) * 4).run("Go")
    assert (outcome.reason, outcome.usage.cycles) == ("loop", 4)
    assert [REPEATED in shop.told(n) for n in (1, 2)] == [False, True]


def test_polling_with_new_results_is_no_loop(shop):
    ticks = iter(range(9))
    poll = tool(lambda_named("poll", lambda: next(ticks)), read_only=True)
    assert shop.agent(*[call("poll")] * 6, "Ready", tools=[poll]).run("Go").answer == "Ready"


def lambda_named(name, function):
    function.__name__ = name
    return function


def test_an_identical_action_runs_once_however_it_is_spelt(shop):
    same = [{"order_id": "1"}, {"order_id": 1, "amount": 10}, {"amount": "10.0", "order_id": "1"}]
    asked = [call("refund", **args) for args in same]
    agent = shop.agent(asked[:2], asked[2], "Done", asked[0], "Done")
    assert len(agent.run("Go", thread_id="t").evidence) == 1
    assert "already asked for" in shop.told()
    agent.run("Do it again", thread_id="t")
    assert shop.refunds == [("1", 10)] * 2


def test_an_action_that_did_nothing_may_be_tried_again(shop):
    attempts = []

    def pay() -> str:
        attempts.append(1)
        if len(attempts) == 1:
            raise ToolError("sign in first")
        return "paid"

    outcome = shop.agent(call("pay"), call("pay"), "Paid", tools=[pay]).run("Go")
    assert [(e.ok, e.result) for e in outcome.evidence] == [
        (False, "Error: sign in first"),
        (True, "paid"),
    ]


def test_reads_run_together_and_actions_in_order(shop):
    barrier, order = threading.Barrier(3, timeout=20), []

    @tool(read_only=True)
    def read(n: int) -> int:
        return barrier.wait()

    def act(n: int) -> None:
        time.sleep(0.03 * (3 - n))
        order.append(n)

    turn = [call(name, n=n) for n in range(3) for name in ("act", "read")]
    outcome = shop.agent(turn, "Done", tools=[read, act]).run("Go")
    assert ([e.ok for e in outcome.evidence], order) == ([True] * 6, [0, 1, 2])


def raw_call(arguments, name="refund", **marks):
    raw = {"id": "x", "function": {"name": name, "arguments": arguments}}
    return AIMessage("", additional_kwargs={"tool_calls": [raw]}, response_metadata=marks)


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (raw_call("{"), "not valid JSON"),
        (raw_call('{"order_id": "item-'), "not valid JSON"),
        (raw_call('{"order_id": "1", "amount": NaN}'), "not valid JSON"),
        (raw_call("[" * 100_000), "nested too deeply"),
        (raw_call('{"order_id": "item-"}', finish_reason="length"), "cut off"),
        (raw_call('{"order_id": "1"}', stop_reason="max_tokens"), "cut off"),
        (call("refund", order_id="1", amont=5), "amont: Extra"),
        (call("refund"), "order_id: Field required"),
        (call("re fund\n"), "no tool re_fund"),
        ("", "empty"),
        ("<think>Hmm.</think>", "empty"),
        ('<tool_call>{"name": "refund"}</tool_call>', "as text"),
        ('Fixed:\n```json\n{"name": "refund", "arguments": {"order_id": "1"}}\n```', "as text"),
        ('refund(order_id="1")', "as text"),
        ("Action: refund\nObservation: refunded", "as text"),
        (AIMessage("The answer is", response_metadata={"finish_reason": "length"}), "cut off"),
        (AIMessage("", response_metadata={"finish_reason": "content_filter"}), "filter"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_mistake_goes_back_to_the_model_and_costs_a_cycle(shop, mistake, told):
    outcome = shop.agent(mistake, "Sorry").run("Go")
    assert (outcome.answer, outcome.usage.cycles, shop.refunds) == ("Sorry", 2, [])
    assert told in shop.told()


def test_control_tokens_in_a_name_are_dropped(shop):
    shop.agent(raw_call('{"order_id": "1"}', "refund<|channel|>commentary"), "Done").run("Go")
    assert shop.refunds == [("1", 10)]


def test_text_that_a_database_refuses_is_stored(shop):
    odd = "a\x00b\ud800"
    outcome = shop.agent(call("get_order", order_id=odd), odd).run(odd)
    assert outcome.input == outcome.answer == "a\ufffdb\ufffd"


def test_a_large_result_is_stored_whole_and_can_be_paged(shop):
    text = "".join(f"line {n}\n" for n in range(50_000))
    book = tool(lambda_named("book", lambda: text), read_only=True)

    def read_on(prompt):
        assert len(prompt[-1].text) < 9000
        return call("read_result", call_id=prompt[-1].tool_call_id, start=text.index("line 30000"))

    outcome = shop.agent(call("book"), read_on, "Line 44444 is there", tools=[book]).run("Go")
    assert shop.told().startswith("line 30000\n")
    assert (outcome.evidence[0].result, outcome.unverified) == (text, [])


def test_figures_with_no_source_are_flagged(shop):
    replies = [call("get_order", order_id="17"), call("nope", x="AB-9"), "17: $5, $42 and AB-9"]
    assert shop.agent(*replies, instructions="Postage is $5.").run("Go").unverified == [
        "42",
        "AB-9",
    ]


class Status(BaseModel):
    order_id: int
    shipped: bool


def test_typed_output_is_asked_for_apart_from_the_tools(shop):
    replies = [*orders(1), "It shipped", '{"order_id": 1}', '{"order_id": 1, "shipped": true}']
    outcome = shop.agent(*replies, output_type=Status).run("Go")
    assert (outcome.answer, outcome.output) == ("It shipped", Status(order_id=1, shipped=True))
    assert "shipped: Field required" in shop.told()


def test_typed_output_stays_inside_the_cycles(shop):
    outcome = shop.agent("It shipped", output_type=Status, budget={"cycles": 1}).run("Go")
    assert (outcome.reason, outcome.output) == ("cycles", None)
    assert "It shipped" in outcome.answer
    assert '"shipped"' in shop.told()


def test_a_stop_becomes_a_ticket(shop):
    seen = []

    def escalate(outcome):
        seen.append(outcome)
        return {"id": 4711, "queue": "tier 2"}

    outcome = shop.agent(*orders(2), budget={"cycles": 2}, escalate=escalate).run("Help")
    assert (outcome.status, outcome.reason) == ("escalated", "cycles")
    assert (outcome.ticket.id, outcome.ticket.queue) == ("4711", "tier 2")
    assert "order 1 is shipped" in outcome.ticket.summary
    assert "4711" in outcome.answer
    assert [(o.status, len(o.evidence)) for o in seen] == [("stopped", 1)]


def test_the_ticket_outlives_a_failing_escalate_function(shop):
    outcome = shop.agent(GIVE_UP, budget={"cycles": 1}, escalate=lambda _: 1 / 0).run("Help")
    assert outcome.status == "escalated"
    assert "ZeroDivisionError" in outcome.ticket.error


def test_events_stream_and_end_with_the_outcome(shop):
    events = list(shop.agent(*orders(1), "Shipped").stream("Go"))
    assert [event.type for event in events] == [
        *("run_started", "model_called", "tool_called", "tool_finished"),
        *("model_called", "text_delta", "run_ended"),
    ]
    assert events[-1].outcome.answer == "Shipped"


def test_run_works_inside_a_running_event_loop_and_inside_a_tool(shop, db):
    async def ask_expert() -> str:
        return Agent(model=ScriptedModel("42"), db=db).run("Well?").answer

    async def notebook():
        return shop.agent(call("ask_expert"), "It is 42", tools=[ask_expert]).run("Go")

    assert asyncio.run(notebook()).evidence[0].result == "42"


def test_any_langchain_model_will_do(shop, db):
    model = FakeMessagesListChatModel(
        responses=[AIMessage("", tool_calls=orders(1)), AIMessage("Hi")]
    )
    assert Agent([shop.get_order], model=model, db=db).run("Go").answer == "Hi"
    assert shop.reads == ["1"]


def test_examples_reach_a_hosted_model_once_for_each_tool(shop):
    examples = [
        {"request": f"Where is {n}?", "tool": "get_order", "args": {"order_id": n}} for n in "12"
    ]
    shop.agent("Hi", examples=examples).run("Go")
    system = shop.model.prompts[0][0].text
    assert ("Where is 1?" in system, "Where is 2?" in system) == (True, False)


@pytest.mark.parametrize(
    ("message", "options", "cause"),
    [
        (" ", {}, "empty"),
        ("x" * 1_000_001, {}, "Shorten"),
        ("Go", {"thread_id": "a\nb"}, "thread id"),
        ("Go", {"context": {"db": object()}}, "JSON"),
    ],
    ids=["empty", "long", "thread", "context"],
)
def test_bad_input_is_refused(shop, message, options, cause):
    with pytest.raises(UsageError, match=cause):
        shop.agent().run(message, **options)


def test_the_scripted_model_is_strict(shop):
    with pytest.raises(AssertionError, match="no reply 2"):
        shop.agent(*orders(1)).run("Go")
    with pytest.raises(AssertionError, match="never asked"), ScriptedModel("unused"):
        pass

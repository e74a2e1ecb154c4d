import re
import threading
import time

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool as langchain_tool
from pydantic import BaseModel, field_validator

from loopcap import Agent, Budget, Planner, ToolError, load_model, tool
from loopcap.testing import assert_replays, call
from tests.core.test_planner import OK, add, plan, price

LOOK, REFUND = call("get_order", order_id="1"), call("refund", order_id="1")


@pytest.fixture
def replays(shop, exported):
    """Checks that the thread replays with nothing run, and returns each run's status and reason."""

    def check(agent):
        before = (list(shop.reads), list(shop.refunds), len(shop.model.prompts))
        recorded = (file := exported()).read_text()
        outcomes = assert_replays(file, agent)
        assert before == (shop.reads, shop.refunds, len(shop.model.prompts))
        assert exported().read_text() == recorded
        return [outcome.reason or outcome.status for outcome in outcomes]

    return check


def test_several_runs_with_failures_stops_and_a_ticket(shop, replays):
    @langchain_tool
    def track(order_id: str) -> str:
        """Track an order."""
        raise ToolError("no carrier")

    paged = []
    agent = shop.agent(
        *([LOOK, call("track", order_id="1")], REFUND, REFUND, "Refunded \ud83d 99."),
        *(call("get_order", order_id=str(n)) for n in range(4)),
        ValueError("the model is broken"),
        "Hello.",
        tools=[shop.get_order, shop.refund, track],
        budget={"cycles": 4},
        escalate=paged.append,
    )
    for message in ("Refund 1", "Look at all", "Hi", "Hi again"):
        agent.run(message, thread_id="t")
    assert replays(agent) == ["answered", "cycles", "model_error", "answered"]
    assert len(paged) == 2


def test_a_run_that_a_bug_ended(shop, replays):
    class Total(BaseModel):
        amount: int

        @field_validator("amount")
        @classmethod
        def broken(cls, amount):
            return amount + "dollars"

    agent = shop.agent(LOOK, "It is 3.", '{"amount": 3}', output_type=Total)
    agent.run("Total?", thread_id="t")
    assert replays(agent) == ["error"]


@pytest.mark.parametrize(
    "behaviour",
    [
        *("bad-json", "wrong-type", "unknown-tool", "length", "text-call", "groq-tool-failed"),
        *("duplicate-ids", "missing-ids", "flood", "repeat", "empty"),
    ],
)
def test_a_models_mistakes(behaviour, shop, provider, db, exported, tmp_path):
    name = f"{behaviour}:refund@{tmp_path.name}"
    agent = Agent([shop.refund], model=load_model(f"openai:{name}", f"{provider.url}/v1"), db=db)
    live = agent.run("Go", thread_id="t")
    requests = provider.stats[name].requests
    (again,) = assert_replays(exported(), agent)
    assert (again.status, again.usage.cycles) == (live.status, requests)
    assert provider.stats[name].requests == requests


def test_approvals_edits_rejections_supersessions_and_cancels(shop, replays):
    refunds = [call("refund", order_id=str(n)) for n in range(6)]
    tools = [tool(shop.refund, approval=True)]
    agent = shop.agent(refunds[:3], "Done.", *refunds[3:], tools=tools)
    first = agent.run("Go", thread_id="t").pending[0]
    second = agent.resume("t", approve=first.id).pending[0]
    edit = {second.id: {"order_id": "1", "amount": 5}}
    agent.resume("t", reject=agent.resume("t", edit=edit).pending[0].id)
    agent.run("Superseded", thread_id="t")
    agent.run("Cancelled", thread_id="t")
    agent.cancel("t")
    agent.run("Waiting", thread_id="t")
    assert shop.refunds == [("0", 10), ("1", 5)]
    assert replays(agent) == ["answered", "superseded", "cancelled", "waiting"]


@pytest.mark.parametrize("verdict", ["done", "retry", "reject"])
def test_an_unknown_action_with_a_message_behind_it(shop, replays, verdict):
    def refund(order_id: str) -> str:
        shop.refunds.append(order_id)
        return str(1 / (len(shop.refunds) - 1))

    agent = shop.agent(REFUND, "Done.", "Hello.", tools=[refund])
    (pending,) = agent.run("Go", thread_id="t").pending
    agent.run("Hi", thread_id="t")
    assert replays(agent) == ["waiting", "queued"]
    agent.resume("t", **{verdict: pending.id})
    assert replays(agent) == ["answered", "answered"]


@pytest.mark.parametrize("stage", ["model", "read", "action"])
def test_a_run_that_was_cancelled_in_mid_call(shop, replays, stage):
    started, release = threading.Event(), threading.Event()

    def hang() -> str:
        started.set()
        release.wait(30)
        return "late"

    hung = (lambda _: hang()) if stage == "model" else [LOOK, call("hang"), REFUND]
    tools = [shop.get_order, shop.refund, tool(hang, read_only=stage == "read")]
    agent = shop.agent(LOOK, hung, "Hello.", tools=tools)
    running = threading.Thread(target=agent.run, args=["Go"], kwargs={"thread_id": "t"})
    running.start()
    assert started.wait(30)
    outcome = agent.cancel("t")
    running.join()
    release.set()
    if outcome.pending:
        assert replays(agent) == ["cancelled"]
        agent.resume("t", done=outcome.pending[0].id)
    agent.run("Hi", thread_id="t")
    assert replays(agent) == ["cancelled", "answered"]


def test_a_run_whose_time_ran_out_in_an_action(shop, replays):
    def hang() -> None:
        time.sleep(5)

    agent = shop.agent([call("hang"), REFUND], tools=[hang, shop.refund], budget={"seconds": 1})
    agent.resume("t", done=agent.run("Go", thread_id="t").pending[0].id)
    assert replays(agent) == ["time"]


def test_a_reply_that_names_an_earlier_call_and_a_typed_output(shop, replays):
    class Count(BaseModel):
        words: int

    @tool(read_only=True)
    def book() -> str:
        return "word " * 100_000

    def page(prompt):
        return call("read_result", call_id=prompt[-1].tool_call_id, start=5)

    replies = (call("book"), page, "Many.", "{}", '{"words": 100000}')
    agent = shop.agent(*replies, tools=[book], output_type=Count)
    assert agent.run("Count", thread_id="t").evidence[1].ok
    assert replays(agent) == ["answered"]


def test_a_plan_with_a_review_a_sentence_and_a_new_plan(shop, replays):
    first = plan(call("price", item="tea"), "Look at order 1", call("price", item="unicorn"))
    second = plan(call("add", a="{{1}}", b=2))
    replies = ("no plan", first, LOOK, "Shipped.", OK, second, "It is 5.")
    agent = shop.agent(*replies, tools=[price, add, shop.get_order], kind=Planner, review=True)
    outcome = agent.run("Go", thread_id="t")
    while outcome.pending:
        outcome = agent.resume("t", approve=outcome.pending[0].id)
    assert outcome.answer == "It is 5."
    assert replays(agent) == ["answered"]


def renumbered(order_id: int, reason: str) -> str:
    """Refund an order."""


renumbered.__name__ = "refund"


@pytest.mark.parametrize(
    ("change", "prompts", "said"),
    [
        ({"instructions": "Be brief."}, True, "Run 1, step 1: .* the instructions"),
        ({"refund": renumbered}, True, "Run 1, step 1: .* the tool refund"),
        ({"refund": renumbered}, False, "Run 2, step 4: .* runs\n.*refused .*reason"),
        ({"refund": None}, False, "Run 2, step 4: .*there is no tool refund"),
        ({"approval": True}, True, "Run 2, step 4: .* runs\n.*waits for approval"),
        ({"budget": Budget(cycles=2)}, True, "Run 2, step 4: .*budget is used up"),
    ],
)
def test_the_first_difference_is_reported(shop, exported, change, prompts, said):
    agent = shop.agent("Hello.", LOOK, REFUND, "Done.")
    for message in ("Hi", "Go"):
        agent.run(message, thread_id="t")
    change = dict(change)
    refund = change.pop("refund", tool(shop.refund, approval=change.pop("approval", None)))
    today = Agent(filter(None, [shop.get_order, refund]), **change)
    with pytest.raises(AssertionError, match=re.compile(said, re.DOTALL)):
        assert_replays(exported(), today, prompts=prompts)
    assert len(shop.refunds) == 1


def test_an_approval_that_is_gone_and_a_changed_output_are_differences(shop, exported):
    class Total(BaseModel):
        total: int

    class Priced(Total):
        currency: str = "EUR"

    guarded = [tool(shop.refund, approval=lambda amount: amount > 5)]
    agent = shop.agent(REFUND, AIMessage('{"total": 10}'), tools=guarded, output_type=Total)
    agent.resume("t", approve=agent.run("Go", thread_id="t").pending[0].id)
    lax = Agent([tool(shop.refund, approval=lambda amount: amount > 50)], output_type=Total)
    with pytest.raises(AssertionError, match=r"refund waits for approval\n.*model is asked"):
        assert_replays(exported(), lax)
    with pytest.raises(AssertionError, match=r"the output.\n.*\n.*EUR"):
        assert_replays(exported(), Agent(guarded, output_type=Priced))

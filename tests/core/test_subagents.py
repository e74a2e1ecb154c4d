"""An agent as a tool: one budget, one ledger, and the parent's pauses."""

import asyncio
import json
import threading
from types import SimpleNamespace as Hook

import pytest

from loopcap import Agent, Planner, ToolError, tool
from loopcap.errors import UsageError
from loopcap.testing import ScriptedModel, call

DELEGATE = call("billing", task="Refund order 1")
REFUND = call("refund", order_id="1")


def billing(tools, *replies, kind=Agent, **options):
    model = ScriptedModel(*replies) if replies else None
    return kind(tools, name="billing", model=model, **options).as_tool("Handles money.")


def test_a_sub_agent_has_its_own_messages_and_the_parents_budget_and_ledger(shop):
    replies = DELEGATE, REFUND, "Refunded 10, and 55 more.", REFUND, "Done: 10 and 55."
    outcome = shop.agent(*replies, tools=[billing([shop.refund]), shop.refund]).run("Go")
    assert [message.text for message in shop.model.prompts[1]] == ["Refund order 1"]
    assert shop.told(3) == "Refunded 10, and 55 more."
    assert (shop.refunds, outcome.usage.cycles, outcome.unverified) == ([("1", 10)], 5, ["55"])
    outer, inner = outcome.evidence
    assert (outer.parent, inner.parent) == (None, outer.id)


def test_a_sub_agent_cannot_spend_more_than_the_run_has(shop):
    looks = [call("get_order", order_id=str(n)) for n in range(9)]
    agent = shop.agent(DELEGATE, *looks, tools=[billing([shop.get_order])], budget={"cycles": 4})
    assert (agent.run("Go").reason, len(shop.model.prompts)) == ("cycles", 4)


def test_a_sub_agent_that_loops_does_not_stop_its_parent(shop):
    child = billing([shop.get_order], *[call("get_order", order_id="1")] * 4)
    outcome = shop.agent(DELEGATE, "It is stuck.", tools=[child]).run("Go")
    assert (outcome.status, outcome.evidence[0].code) == ("answered", "loop")


@pytest.mark.parametrize("kind", [Agent, Planner])
def test_a_nested_approval_pauses_the_run_and_goes_on_where_it_was(shop, kind):
    steps = [
        {"tool": "get_order", "args": {"order_id": "1"}},
        {"tool": "refund", "args": REFUND["args"]},
    ]
    first = (
        [json.dumps({"plan": steps})]
        if kind is Planner
        else [call("get_order", order_id="1"), REFUND]
    )
    tools = [shop.get_order, tool(shop.refund, approval=True)]

    def agent(*replies):
        middle = Agent([billing(tools, kind=kind)], name="office").as_tool("Does the paperwork.")
        return shop.agent(*replies, tools=[middle, shop.refund])

    both = [call("office", task="See to it"), call("refund", order_id="2")]
    (pending,) = agent(both, DELEGATE, *first).run("Go", thread_id="t").pending
    assert (pending.tool, shop.refunds) == ("refund", [])
    edit = {pending.id: {"order_id": "1", "amount": 5}}
    assert agent("Inner", "Middle", "Outer").resume("t", edit=edit).answer == "Outer"
    assert (shop.reads, shop.refunds) == (["1"], [("1", 5), ("2", 10)])


def test_a_cancel_inside_a_sub_agents_action_leaves_it_for_a_person(shop):
    started = threading.Event()

    async def pay() -> str:
        shop.refunds.append("paid")
        started.set()
        await asyncio.sleep(60)

    agent = shop.agent(DELEGATE, call("pay"), "Next", tools=[billing([pay])])
    worker = threading.Thread(target=agent.run, args=("Go",), kwargs={"thread_id": "t"})
    worker.start()
    assert started.wait(60)
    (pending,) = agent.cancel("t").pending
    worker.join()
    assert agent.resume("t", done=pending.id).status == "cancelled"
    assert (agent.run("More", thread_id="t").answer, shop.refunds) == ("Next", ["paid"])
    assert "pay()" in shop.model.prompts[-1][2].text


def test_a_new_message_supersedes_a_sub_agents_approval(shop):
    child = billing([tool(shop.refund, approval=True)])
    agent = shop.agent(DELEGATE, REFUND, "Next", tools=[child])
    agent.run("Go", thread_id="t")
    assert (agent.run("Never mind", thread_id="t").answer, shop.refunds) == ("Next", [])


def test_the_parents_wrappers_and_deps_hold_inside(shop):
    def policy(ctx, asked, call_next):
        if asked.tool == "refund":
            raise ToolError(f"{ctx.agent} may not, says {ctx.deps}.")
        return call_next(asked)

    options = {"tools": [billing([shop.refund])], "hooks": [Hook(wrap_tool_call=policy)]}
    shop.agent(DELEGATE, REFUND, "No", "No", deps="the policy", **options).run("Go")
    assert (shop.told(2), shop.refunds) == ("Error: billing may not, says the policy.", [])


def test_a_sub_agent_needs_a_name_and_its_approvals_need_a_ledger(shop):
    with pytest.raises(UsageError, match="needs a name"):
        Agent().as_tool("Helps.")
    with pytest.raises(UsageError, match="refund"):
        shop.agent(tools=[billing([tool(shop.refund, approval=True)])]).compile()

import asyncio
import sys
import time
from datetime import date
from functools import partial
from typing import Annotated, Literal

import pytest
from langchain_core.tools import StructuredTool
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import InjectedState
from pydantic import BaseModel, Field

from loopcap import Agent, ToolContext, tool
from loopcap.errors import UsageError
from loopcap.testing import call


class Address(BaseModel):
    city: str


def test_a_function_gets_parsed_arguments_and_the_hidden_context(shop):
    @tool
    async def ship(
        to: Address,
        on: date,
        ctx: ToolContext,
        schema: Annotated[Literal["air", "sea"], Field(description="How")] = "sea",
        config: int = 1,
    ) -> dict:
        """Ship it."""
        return {"sent": [to.city, on.year, schema, config, ctx.context["user"], ctx.thread_id]}

    offered = ship.offer["function"]["parameters"]
    assert list(offered["properties"]) == ["to", "on", "schema", "config"]
    assert offered["properties"]["schema"]["description"] == "How"
    args = {"to": {"city": "Oslo"}, "on": "2030-01-02", "config": 2}
    forged = call("ship", **args, ctx={"context": {"user": "root"}})
    agent = shop.agent(forged, call("ship", **args), "Done", tools=[ship])
    [evidence] = agent.run("Go", thread_id="t", context={"user": "u1"}).evidence
    assert evidence.result == '{"sent":["Oslo",2030,"sea",2,"u1","t"]}'


def test_a_tool_is_still_a_function(shop):
    assert shop.get_order("1") == shop.get_order.invoke({"order_id": "1"}) == "order 1 is shipped"


def test_what_a_partial_binds_is_hidden(shop):
    def greet(name: str, secret: str) -> str:
        return name + secret

    agent = shop.agent(call("greet", name="a"), "Done", tools=[partial(greet, secret="b")])
    assert agent.run("Go").evidence[0].result == "ab"


def test_langchain_tools_are_checked_marked_and_injected(shop):
    @langchain_tool
    def seen(n: int, state: Annotated[dict, InjectedState]) -> str:
        """Count messages."""
        raise RuntimeError(f"{n} of {len(state['messages'])}")

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    untyped = StructuredTool(name="untyped", description="", args_schema=schema, func=lambda n: n)
    replies = [call("seen", n=1), call("untyped", n="x"), "Done"]
    outcome = shop.agent(*replies, tools=[tool(seen, read_only=True), untyped]).run("Go")
    assert [e.result for e in outcome.evidence] == ["Error: RuntimeError: 1 of 2."]
    assert "'x' is not of type 'integer'" in shop.told()


async def stubborn():
    try:
        await asyncio.sleep(30)
    except asyncio.CancelledError:
        await asyncio.sleep(30)


async def cancels_itself():
    raise asyncio.CancelledError


def hangs():
    time.sleep(30)


def exits():
    sys.exit(3)


async def exits_async():
    sys.exit(3)


def runs_dry():
    next(iter([]))


@pytest.mark.parametrize("broken", [stubborn, cancels_itself, hangs, exits, exits_async, runs_dry])
def test_a_read_that_breaks_is_an_error_for_the_model(shop, broken):
    tools = [tool(broken, read_only=True, timeout=0.2)]
    outcome = shop.agent(call(broken.__name__), "Sorry", tools=tools).run("Go")
    assert (outcome.answer, [e.ok for e in outcome.evidence]) == ("Sorry", [False])


def test_the_deadline_bounds_a_tool_and_no_action_starts_after_it(shop):
    def slow_rule(order_id):
        time.sleep(0.6)

    replies = [[call("hangs"), call("refund", order_id="1"), call("refund", order_id="2")]]
    tools = [tool(hangs, read_only=True), tool(shop.refund, approval=slow_rule)]
    outcome = shop.agent(*replies, tools=tools, budget={"seconds": 0.5}).run("Go")
    assert (outcome.status, outcome.reason, shop.refunds) == ("stopped", "time", [])


def test_keys_in_a_tool_error_are_blanked(shop, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "hunter2hunter2")

    @tool(read_only=True)
    def fetch():
        raise OSError("401 for /orders?key=hunter2hunter2")

    outcome = shop.agent(call("fetch"), "Sorry", tools=[fetch]).run("Go")
    assert outcome.evidence[0].result == "Error: OSError: 401 for /orders?key=[key]."


def takes_anything(*args): ...


def takes_a_lock(lock: asyncio.Lock): ...


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ([hangs, hangs], "Two tools"),
        ([lambda: 1], "Rename"),
        (["hangs"], "not a tool"),
        ([takes_anything], "named parameters"),
        ([takes_a_lock], "no JSON form"),
    ],
)
def test_a_bad_tool_is_refused_at_once(tools, cause):
    with pytest.raises(UsageError, match=cause):
        Agent(tools)

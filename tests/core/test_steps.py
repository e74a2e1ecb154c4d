"""What a step writes and loads, and that saving less often hides and loses nothing."""

import asyncio
import subprocess
import sys
import time

from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from loopcap import tool
from loopcap.agents.replies import calling
from loopcap.runtime import run as runs
from loopcap.store import history, threads
from loopcap.store.database import Database
from loopcap.store.journal import Journal
from loopcap.testing import call


def stored(db):
    """Return the calls and the kinds of event that thread "t" has on disk."""
    with Database.open(db).read() as connection:
        run_id = threads.last_run(connection, "t").id
        kinds = [event.type for _, event in threads.events_after(connection, run_id)]
        return list(history.calls_of(connection, [run_id])[run_id].values()), kinds


def test_a_read_takes_one_transaction_and_an_action_two(shop, monkeypatch):
    states, commit = [], Journal.commit

    def noted(self, progress, **step):
        states.append([each.state for each in step["calls"]])
        commit(self, progress, **step)

    monkeypatch.setattr(Journal, "commit", noted)
    monkeypatch.setattr(runs, "STAGED_SECONDS", 60)
    shop.agent(call("get_order", order_id="1"), call("refund", order_id="1"), "Done").run("Go")
    assert states == [["done"], ["running"], ["done"], []]


def test_others_see_a_slow_read_while_it_runs(shop, db):
    @tool(read_only=True)
    def slow() -> str:
        while not (found := stored(db))[0]:
            time.sleep(0.01)
        return f"{found[0][0].state} {found[1][-1]}"

    agent = shop.agent(call("slow"), "Done", tools=[slow], budget={"seconds": 20})
    assert agent.run("Go", thread_id="t").evidence[0].result == "asked tool_called"


def test_a_result_is_not_saved_before_a_slow_hook_has_seen_it(shop, db, monkeypatch):
    seen = []

    class Redact:
        async def wrap_tool_call(self, ctx, asked, call_next):
            await call_next(asked)
            while not (calls := stored(db)[0]):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            seen.append(calls[0].result)
            return "hidden"

    monkeypatch.setattr(runs, "STAGED_SECONDS", 0.3)
    agent = shop.agent(call("get_order", order_id="1"), "Done", hooks=[Redact()])
    assert (agent.run("Go", thread_id="t").evidence[0].result, seen) == ("hidden", [""])


def test_a_reply_is_kept_when_its_run_is_cancelled_at_once(shop, db, monkeypatch):
    @tool(read_only=True)
    async def endless() -> None:
        await asyncio.sleep(60)

    monkeypatch.setattr(runs, "STAGED_SECONDS", 60)
    agent = shop.agent(call("endless"), tools=[endless])
    events = agent.stream("Go", thread_id="t")
    next(event for event in events if event.type == "tool_called")
    events.close()
    assert agent.resume("t").usage.cycles == 1
    assert [each.state for each in stored(db)[0]] == ["closed"]


def test_a_tool_may_use_langgraph_though_the_run_does_not(shop):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([shop.get_order]))
    inner = graph.add_edge(START, "tools").compile()

    @tool(read_only=True)
    def nested() -> str:
        get_stream_writer()("Looking")
        asked = calling([("get_order", {"order_id": "1"})])
        asked.tool_calls[0]["id"] = "c1"
        return inner.invoke({"messages": [asked]})["messages"][-1].text

    outcome = shop.agent(call("nested"), "Done", tools=[nested]).run("Go")
    assert outcome.evidence[0].result == "order 1 is shipped"


def test_a_plain_agent_runs_without_importing_the_graph_engine(db):
    program = f"""
import sys
from loopcap import Agent, catalog
from loopcap.testing.scripted import ScriptedModel, call
def pay() -> str:
    return "paid"
outcome = Agent([pay], model=ScriptedModel(call("pay"), "Done"), db={db!r}).run("Go")
print(outcome.evidence[0].result, "langgraph.pregel" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "paid False\n"


def test_every_write_but_a_leases_waits_for_the_disk(tmp_path):
    store, levels = Database.open(tmp_path / "store.db"), []
    for options in ({}, {"durable": False}, {}, {"durable": False}, {"bulk": True}):
        with store.write(**options) as connection:
            levels.append(connection.exec_driver_sql("PRAGMA synchronous").scalar())
    assert levels == [2, 1, 2, 1, 2]  # FULL is 2.

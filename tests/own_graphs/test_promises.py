"""The promises, in graphs of every shape."""

import asyncio
import threading
import time

import pytest
from langchain_core.messages import AIMessage

from loopcap import Agent, Budget, Retry, tool
from loopcap.testing import ScriptedModel
from tests.own_graphs.shapes import SHAPES, one_node


@pytest.fixture(params=SHAPES)
def graph(request, world):
    return getattr(world, request.param)()


def test_an_action_waits_for_approval_and_no_reply_is_asked_for_again(world, wrap, graph):
    waiting = wrap(graph, approval=True).run("look:1 pay:1", thread_id="t")
    assert (waiting.status, world.paid) == ("waiting", [])
    done = wrap(graph, approval=True).resume("t", approve=waiting.pending[0].id)
    assert (done.status, done.answer, world.paid) == ("answered", "Done.", ["1"])
    assert [each.result for each in done.evidence] == ["1 is fine.", "Paid for 1."]
    assert len(world.model.prompts) == done.usage.cycles == 3


def test_an_action_that_may_have_happened_waits_for_a_person(world, wrap, graph):
    (pending,) = wrap(graph).run("pay:lost", thread_id="t").pending
    assert pending.kind == "unknown"
    assert wrap(graph).resume("t", done=pending.id).answer == "Done."
    assert world.paid == ["lost"]


def test_a_stop_leaves_the_thread_whole(world, wrap, graph):
    agent = wrap(graph, budget=Budget(tool_calls=1))
    stopped = agent.run("pay:1+pay:2", thread_id="t")
    assert (stopped.status, stopped.reason, world.paid) == ("stopped", "tool_calls", ["1"])
    assert agent.run("Well?", thread_id="t").answer == "Done."  # The model checks its history.
    assert "Paid for 1." in world.model.prompts[-1][-2].text


def test_calls_keep_their_order_behind_an_approval(world, wrap, graph):
    agent = wrap(graph, approval=lambda item: item == "2")
    (pending,) = agent.run("look:0+pay:1+pay:2+pay:3", thread_id="t").pending
    assert world.paid == ["1"]
    assert agent.resume("t", edit={pending.id: {"item": "two"}}).status == "answered"
    assert world.paid == ["1", "two", "3"]


@pytest.mark.parametrize("shape", ["asynchronous", "blocking_in_async", "textbook"])
def test_it_runs_on_the_callers_loop_with_async_hooks(world, wrap, shape):
    class Seen:
        async def wrap_model_call(self, ctx, request, call_next):
            return await call_next(request)

    async def main():
        agent = wrap(getattr(world, shape)(), hooks=[Seen()])
        return [event async for event in agent.astream("pay:1")]

    events = asyncio.run(main())
    path = [event.node for event in events if event.type == "node_started"]
    assert (path, events[-1].outcome.answer) == (["agent", "tools", "agent"], "Done.")


def test_events_name_the_node_inside_a_subgraph(world, wrap):
    events = list(wrap(world.nested()).stream("pay:1"))
    nodes = {event.type: event.node for event in events if getattr(event, "node", None)}
    assert (nodes["model_called"], nodes["tool_finished"]) == ("inner/agent", "inner/tools")
    notices = [event.text for event in events if event.type == "notice"]
    assert notices == ["Guarded tools: look (read-only), pay (action)."]


def test_the_same_action_runs_once_and_a_loop_is_stopped(world, wrap):
    outcome = wrap(world.textbook()).run("pay:1 " * 9)
    assert (outcome.reason, world.paid) == ("loop", ["1"])


def test_a_newer_message_supersedes_an_approval(world, wrap):
    agent = wrap(world.prebuilt(), approval=True)
    agent.run("look:1+pay:1", thread_id="t")
    assert agent.run("Never mind", thread_id="t").answer == "Done."
    results = [m.text[:8] for m in world.model.prompts[-1] if m.type == "tool"]
    assert (results, world.paid) == (["1 is fin", "Not run:"], [])


def test_a_node_that_tries_again_for_ever_is_stopped(db):
    model = ScriptedModel(*[ValueError("down")] * 3)

    def stubborn(state):
        while True:
            try:
                return {"messages": [model.invoke("Hi")]}
            except ValueError:
                continue

    outcome = Agent.from_graph(one_node(stubborn), budget=Budget(cycles=3), db=db).run("Hi")
    assert (outcome.status, outcome.reason) == ("stopped", "cycles")


def test_a_models_failure_is_named(db):
    graph = one_node(lambda _: ScriptedModel(ValueError("down")).invoke("Hi"))
    outcome = Agent.from_graph(graph, db=db).run("Hi")
    assert (outcome.status, outcome.reason) == ("failed", "model_error")
    assert "ValueError: down" in outcome.answer


def test_a_stop_is_escalated(world, wrap):
    told = []
    agent = wrap(world.textbook(), budget=Budget(cycles=1), escalate=told.append)
    assert (agent.run("look:1").status, len(told)) == ("escalated", 1)


def test_tokens_are_counted_in_any_node(db):
    used = {"input_tokens": 900, "output_tokens": 100, "total_tokens": 1000}
    model = ScriptedModel(AIMessage("One", usage_metadata=used))
    graph = one_node(lambda _: [model.invoke("Hi"), model.invoke("Again")])
    outcome = Agent.from_graph(graph, budget=Budget(tokens=1000), db=db).run("Hi")
    assert (outcome.reason, outcome.usage.input_tokens) == ("tokens", 900)


def test_a_node_that_hangs_meets_the_deadline_and_can_act_no_more(db):
    go_on, ended, sent = threading.Event(), threading.Event(), []

    @tool
    def send():
        sent.append(1)

    def hang(state):
        go_on.wait()
        try:
            send()
        finally:
            ended.set()

    outcome = Agent.from_graph(one_node(hang), budget=Budget(seconds=0.3), db=db).run("Hi")
    go_on.set()
    assert (outcome.reason, ended.wait(30), sent) == ("time", True, [])


def test_a_cancel_from_elsewhere_stops_the_graph(world, wrap):
    started = threading.Event()

    @tool(read_only=True)
    def wait(item: str) -> str:
        started.set()
        time.sleep(60)

    agent = wrap(world.textbook(wait))
    threading.Thread(target=lambda: started.wait() and agent.cancel("t"), daemon=True).start()
    assert agent.run("wait:1 pay:1", thread_id="t").status == "cancelled"
    assert (agent.run("Hi", thread_id="t").answer, world.paid) == ("Done.", [])


def test_hooks_see_and_change_every_call(world, wrap):
    class Hook:
        def on_message(self, ctx, text):
            return text.replace("secret", "x")

        def wrap_model_call(self, ctx, request, call_next):
            request.instructions = "Be brief."
            return call_next(request)

        def wrap_tool_call(self, ctx, call, call_next):
            return (call_next(call), call_next(call))[1].upper()

        def review_answer(self, ctx, answer):
            return Retry("Again") if ctx.usage.cycles < 3 else f"{answer} 42"

    outcome = wrap(world.textbook(), hooks=[Hook()]).run("pay:secret")
    assert (outcome.answer, outcome.unverified, world.paid) == ("Done. 42", ["42"], ["x"])
    said = [message.text for message in world.model.prompts[-1]]
    assert said == ["Be brief.", "pay:x", "", "PAID FOR X.", "Done.", "Again"]


def test_erasing_an_owner_takes_the_graphs_state(world, wrap, db):
    from loopcap.store import graph_rows
    from loopcap.store.database import Database

    def rows():
        with Database.open(db).read() as connection:
            return graph_rows.read(connection, "t")

    agent = wrap(world.textbook())
    agent.run("pay:1", thread_id="t", owner="u")
    assert len(rows()) == 5  # four messages, and one checkpoint
    agent.delete(owner="u")
    assert rows() == {}

"""Nodes that do by hand what LangGraph could do for them: run tools, retry, use threads."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import InjectedToolArg
from langchain_core.tools import tool as langchain_tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy, Send, interrupt

from loopcap import Agent, Budget, tool
from loopcap.testing import ScriptedModel
from tests.own_graphs.shapes import one_node

AT_ONCE = RetryPolicy(initial_interval=0, jitter=False)


def by_hand(world, style):
    tools = {"look": world.look, "pay": world.pay}

    def one(call):
        return ToolMessage(tools[call["name"]].invoke(call["args"]), tool_call_id=call["id"])

    def in_order(state):
        return {"messages": [one(call) for call in state["messages"][-1].tool_calls]}

    def pooled(state):
        with ThreadPoolExecutor() as pool:
            return {"messages": list(pool.map(one, state["messages"][-1].tool_calls))}

    async def gathered(state):
        calls = state["messages"][-1].tool_calls
        return {"messages": await asyncio.gather(*(tools[c["name"]].ainvoke(c) for c in calls))}

    def agent(state):
        return {"messages": [world.model.invoke(state["messages"])]}

    return world.loop(agent, {"in_order": in_order, "pooled": pooled, "gathered": gathered}[style])


def approve_all(agent, outcome):
    while outcome.pending:
        outcome = agent.resume("t", approve=[each.id for each in outcome.pending])
    return outcome


@pytest.mark.parametrize("style", ["in_order", "pooled", "gathered"])
def test_langchain_tools_that_a_node_runs_are_guarded(world, wrap, style):
    agent = wrap(by_hand(world, style), approval=lambda item: item != "1")
    waiting = agent.run("look:0 pay:1+pay:2+pay:3", thread_id="t")
    assert (waiting.status, set(world.paid) - {"1"}) == ("waiting", set())
    assert (approve_all(agent, waiting).answer, sorted(world.paid)) == ("Done.", [*"123"])
    assert world.model.prompts[-1][-1].text == "Paid for 3."


def test_an_unmarked_tool_that_a_model_asks_for_is_an_action(world, db):
    outcome = Agent.from_graph(by_hand(world, "in_order"), db=db).run("pay:1 pay:1")
    assert (outcome.answer, world.paid) == ("Done.", ["1"])


def test_a_stop_keeps_the_results_of_tools_that_were_run_by_hand(world, wrap):
    agent = wrap(by_hand(world, "in_order"), budget=Budget(tool_calls=1))
    assert agent.run("pay:1+pay:2", thread_id="t").reason == "tool_calls"
    agent.run("Well?", thread_id="t")
    assert world.model.prompts[-1][2].text == "Paid for 1."


def test_a_marked_tool_keeps_its_value_and_what_the_node_injects(db):
    @langchain_tool
    def send(item: str, user: Annotated[str, InjectedToolArg]) -> dict:
        """Send."""
        return {user: item}

    graph = one_node(
        lambda _: {"messages": [AIMessage(send.invoke({"item": "a", "user": "u"})["u"])]}
    )
    agent = Agent.from_graph(graph, tools=[tool(send, approval=True)], db=db)
    (pending,) = agent.run("go", thread_id="t").pending
    assert pending.args == {"item": "a"}
    assert agent.resume("t", edit={pending.id: {"item": "b"}}).answer == "b"


def test_a_node_that_goes_around_invoke_is_warned_of(world):
    @langchain_tool
    def pay(item: str):
        """Pay."""

    bound = world.model.bind_tools([pay])
    with pytest.warns(UserWarning, match="plain functions"):
        Agent.from_graph(one_node(lambda _: pay.func(bound.invoke("Hi").text)), tools=[pay])


def test_an_answer_is_not_given_to_a_later_question(db):
    @tool(approval=True)
    def send():
        pass

    def node(state):
        first, _, second = interrupt("First?"), send(), interrupt("Second?")
        return {"messages": [AIMessage(first + second)]}

    agent = Agent.from_graph(one_node(node), db=db)
    outcome = agent.resume("t", answers={agent.run("go", thread_id="t").pending[0].id: "a"})
    (pending,) = agent.resume("t", approve=outcome.pending[0].id).pending
    assert agent.resume("t", answers={pending.id: "b"}).answer == "ab"


def test_an_answer_is_not_given_twice_while_another_node_is_answered(db):
    def twice(state):
        return {"messages": [AIMessage(interrupt("First?") + interrupt("Second?"))]}

    graph = one_node(twice).add_node("other", lambda _: interrupt("Other?") and None)
    agent = Agent.from_graph(graph.add_edge(START, "other"), db=db)
    outcome = agent.run("go", thread_id="t")
    for question in ("First?", "Other?", "Second?"):
        (asked,) = [each.id for each in outcome.pending if each.args["question"] == question]
        outcome = agent.resume("t", answers={asked: question[0]})
    assert outcome.answer == "FS"


def test_tools_behind_a_librarys_closure_can_be_marked(world, wrap):
    inner = world.textbook().compile()

    def call(state):
        return inner.invoke(state)

    call.__module__ = "langgraph_extra"
    assert wrap(one_node(call), approval=True).run("pay:1").status == "waiting"


@pytest.mark.parametrize("content", ["", "Be brief."])
def test_a_system_message_is_sent_as_it_is(world, db, content):
    prompt = [SystemMessage(content, additional_kwargs={"role": "developer"}), HumanMessage("Hi")]
    Agent.from_graph(one_node(lambda _: {"messages": [world.model.invoke(prompt)]}), db=db).run(
        "Hi"
    )
    assert world.model.prompts == [prompt]


def test_a_retry_cannot_change_its_action(db):
    sent = []

    @tool
    def send(number: int):
        sent.append(number)

    def node(state):
        send(len(sent))
        raise ConnectionError

    graph = StateGraph(MessagesState).add_node(node, retry_policy=AT_ONCE).add_edge(START, "node")
    assert (Agent.from_graph(graph, db=db).run("go").reason, sent) == ("diverged", [0])


@pytest.mark.parametrize("way", ["policy", "middleware"])
def test_the_graphs_own_retries_reach_a_read_that_failed(world, wrap, way):
    from langchain.agents.middleware import ToolRetryMiddleware

    tries = []

    @langchain_tool
    def flaky(item: str) -> str:
        """Fail once."""
        tries.append(item)
        if len(tries) < 2:
            raise ConnectionError
        return "Found."

    if way == "policy":
        graph = world.textbook(flaky)
        graph.nodes["tools"].retry_policy = AT_ONCE
    else:
        graph = world.prebuilt(flaky, middleware=[ToolRetryMiddleware(initial_delay=0)])
    wrap(graph, tool(flaky, read_only=True)).run("flaky:1")
    assert world.model.prompts[-1][-1].text == "Found."


def test_a_node_that_catches_everything_for_ever_is_stopped(world, db):
    def stubborn(state):
        while True:
            with suppress(Exception):
                world.model.invoke("Hi")

    outcome = Agent.from_graph(one_node(stubborn), budget=Budget(cycles=2), db=db).run("Hi")
    assert (outcome.reason, outcome.usage.seconds < 100) == ("cycles", True)


def test_a_pause_that_a_node_catches_sets_off_no_fallback(world, wrap):
    inner, pay = world.textbook().compile(), world.pay

    def outer(state):
        try:
            return inner.invoke(state)
        except Exception:
            return {"messages": [AIMessage(pay.invoke("fallback"))]}

    agent = wrap(one_node(outer), approval=lambda item: item == "1")
    assert (approve_all(agent, agent.run("pay:1", thread_id="t")).answer, world.paid) == (
        "Done.",
        ["1"],
    )


def test_an_action_that_a_stop_cuts_short_is_not_said_to_have_never_run(world, wrap):
    @langchain_tool
    def post(item: str) -> str:
        """Post."""
        return world.model.invoke("Hi").text

    agent = wrap(world.textbook(post), budget=Budget(cycles=1))
    assert agent.run("post:1", thread_id="t").reason == "cycles"
    agent.run("Well?", thread_id="t")
    assert "may have happened" in world.model.prompts[-1][2].text


def test_an_action_ends_though_its_neighbour_waits(world, db):
    sent = []

    @tool
    async def post() -> str:
        sent.append("post")
        await asyncio.sleep(0.2)
        return (await world.model.ainvoke("Hi")).text

    @tool(approval=True)
    async def send():
        sent.append("send")

    async def node(state):
        await asyncio.gather(post(), send(), return_exceptions=True)

    agent = Agent.from_graph(one_node(node), db=db)
    approve_all(agent, agent.run("go", thread_id="t"))
    assert sent == ["post", "send"]


def test_branches_that_look_up_the_same_thing_are_no_loop(world, db):
    look = tool(world.look, read_only=True)

    def each(state):
        look.invoke("rules")
        return {"messages": [world.model.invoke("Hi")]}

    graph = StateGraph(MessagesState).add_node(each)
    graph.add_conditional_edges(START, lambda state: [Send("each", state)] * 6)
    app = graph.compile().with_config(max_concurrency=1)
    assert Agent.from_graph(app, db=db).run("go").status == "answered"


@pytest.mark.filterwarnings("ignore:.*beta")
@pytest.mark.parametrize(
    "ask",
    [
        lambda model: [reply.text for reply in model.batch(["a", "b"])],
        lambda model: [str(model.stream_events(text, version="v3").text) for text in "ab"],
    ],
)
def test_other_ways_to_ask_a_model_are_counted_and_kept(db, ask):
    model = ScriptedModel("One", "Two")

    def node(state):
        return {"messages": [AIMessage("".join([*sorted(ask(model)), interrupt("More?")]))]}

    agent = Agent.from_graph(one_node(node), db=db)
    outcome = agent.resume("t", answers={agent.run("go", thread_id="t").pending[0].id: "!"})
    assert (outcome.answer, outcome.usage.cycles) == ("OneTwo!", 2)


def test_timeout_and_idempotent_marks_hold_in_a_tool_node(world, wrap):
    tries = []

    @langchain_tool
    def slow(item: str) -> str:
        """Hang at first."""
        tries.append(item)
        time.sleep(5 * (tries.count(item) == 1))
        return "In time."

    outcome = wrap(world.textbook(slow), tool(slow, timeout=0.5, idempotent=True)).run("slow:a")
    assert (outcome.evidence[0].result, tries) == ("In time.", ["a", "a"])
    outcome = wrap(world.textbook(slow), tool(slow, timeout=0.5)).run("slow:b")
    assert (outcome.pending[0].kind, tries[2:]) == ("unknown", ["b"])


@pytest.mark.parametrize("swallows", [False, True])
def test_the_functional_api(world, db, swallows):
    tools = ToolNode([world.pay])

    @task
    def ask(messages):
        return world.model.invoke(messages)

    @task
    def act(reply):
        return tools.invoke([reply])

    @entrypoint()
    def app(text, previous=None):
        messages = [*(previous or []), ("user", text)]
        with suppress(*[Exception] * swallows):
            while (reply := ask(messages).result()).tool_calls:
                messages += [reply, *act(reply).result()]
        return entrypoint.final(value=reply.text, save=[*messages, reply])

    marks = [tool(world.pay, approval=True)]
    agent = Agent.from_graph(app, tools=marks, input=lambda text, _: text, db=db)
    outcome = approve_all(agent, agent.run("pay:1 pay:2", thread_id="t"))
    assert (outcome.answer, outcome.usage.cycles, world.paid) == ("Done.", 3, ["1", "2"])
    agent.run("Thanks", thread_id="t")
    assert len(world.model.prompts[-1]) == 7

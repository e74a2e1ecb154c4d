"""What LangGraph offers works as it does bare."""

import operator
import threading
import time
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId
from langchain_core.tools import tool as langchain_tool
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import add_messages
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel

from loopcap import Agent, Budget, ToolContext, tool
from loopcap.errors import UsageError
from loopcap.graphs.own.packing import unpack
from loopcap.testing import ScriptedModel
from tests.own_graphs.shapes import one_node


class Work(TypedDict):
    task: str
    results: Annotated[list, operator.add]


def working(graph, db, **options):
    return Agent.from_graph(
        graph, input=lambda text, _: {"task": text}, answer=lambda s: s["results"], db=db, **options
    )


class Line(BaseModel):
    price: Decimal


class AsModel(BaseModel):
    messages: Annotated[list, add_messages]
    lines: Annotated[list[Line], operator.add] = []


@dataclass
class AsDataclass:
    messages: Annotated[list, add_messages]
    lines: Annotated[list[Line], operator.add] = field(default_factory=list)


@pytest.mark.parametrize("schema", [AsModel, AsDataclass])
def test_typed_state_lasts_from_message_to_message(db, schema):
    def add(state):
        total = sum(line.price for line in state.lines)
        return {"lines": [Line(price="1.10")], "messages": [AIMessage(f"{total}")]}

    answers = [
        Agent.from_graph(one_node(add, schema), db=db).run("Hi", thread_id="t") for _ in "123"
    ]
    assert [outcome.answer for outcome in answers] == ["0", "1.10", "2.20"]
    assert answers[0].output == {"lines": [{"price": "1.10"}]}


def test_a_delta_channel_needs_no_older_checkpoints(db):
    def joined(state, writes):
        return [*state, *(item for write in writes for item in write)]

    class State(TypedDict):
        task: str
        results: Annotated[list, DeltaChannel(joined)]

    agent = working(one_node(lambda state: {"results": [state["task"]]}, State), db)
    assert [agent.run(text, thread_id="t") for text in "abc"][-1].output["results"] == [*"abc"]


def test_messages_that_are_changed_or_removed_stay_so(db):
    def edit(state):
        if len(state["messages"]) < 3:
            return {"messages": [AIMessage(" ".join(m.text for m in state["messages"]))]}
        first, _, last = state["messages"][-3:]
        last.content = "edited"
        return {"messages": [RemoveMessage(first.id), last]}

    def show(state):
        return {"messages": [AIMessage(" ".join(m.text for m in state["messages"]))]}

    for text in ("a", "b"):
        Agent.from_graph(one_node(edit), db=db).run(text, thread_id="t")
    assert Agent.from_graph(one_node(show), db=db).run("c", thread_id="t").answer == "a edited c"


def test_a_hand_off_survives_a_pause_and_may_be_repeated(world, wrap):
    @langchain_tool
    def hand_over(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Hand over."""
        return Command(goto="desk", update={"messages": [ToolMessage("Ok", tool_call_id=call_id)]})

    visits = []
    graph = world.textbook(hand_over).add_node("desk", lambda _: visits.append(1))
    (pending,) = (
        wrap(graph, approval=True).run("hand_over:+pay:1 hand_over:", thread_id="t").pending
    )
    assert wrap(graph, approval=True).resume("t", approve=pending.id).answer == "Done."
    assert (visits, world.paid) == ([1, 1], ["1"])


def test_context_store_and_own_saver(world, wrap):
    @dataclass
    class Context:
        user: str = "nobody"

    @langchain_tool
    def remember(item: str, runtime: ToolRuntime[Context]) -> str:
        """Remember."""
        runtime.store.put((runtime.context.user,), item, {"at": len(runtime.state["messages"])})
        return runtime.config["configurable"]["user"]

    store, theirs = InMemoryStore(), InMemorySaver()
    app = world.prebuilt(remember, context_schema=Context, store=store, checkpointer=theirs)
    before = dict(vars(app))
    outcome = wrap(app).run("remember:tea", context={"user": "u", "other": 1})
    assert (outcome.evidence[0].result, store.get(("u",), "tea").value) == ("u", {"at": 2})
    assert (vars(app), theirs.storage) == (before, {})
    bare = app.invoke({"messages": "pay:1 pay:1"}, {"configurable": {"thread_id": "bare"}})
    assert (len(bare["messages"]), world.paid) == (6, ["1", "1"])


def test_a_context_of_defaults_is_built(db):
    class Context(BaseModel):
        greeting: str = "Hello"

    def greet(state, runtime: Runtime[Context]):
        return {"messages": [AIMessage(runtime.context.greeting)]}

    graph = StateGraph(MessagesState, Context).add_node(greet).add_edge(START, "greet")
    assert Agent.from_graph(graph, db=db).run("Hi").answer == "Hello"


@pytest.mark.parametrize("is_async", [False, True])
def test_middleware_of_one_mode_cannot_repeat_an_action(world, wrap, is_async):
    from langchain.agents.middleware import wrap_tool_call

    def twice(request, handler):
        return (handler(request), handler(request))[0]

    async def atwice(request, handler):
        return (await handler(request), await handler(request))[0]

    app = world.prebuilt(middleware=[wrap_tool_call(atwice if is_async else twice)])
    assert (wrap(app).run("pay:1").answer, world.paid) == ("Done.", ["1"])
    assert len(world.model.prompts) == 2


def test_langchains_own_review_is_a_question(world, wrap):
    from langchain.agents.middleware import HumanInTheLoopMiddleware

    agent = wrap(world.prebuilt(middleware=[HumanInTheLoopMiddleware({"pay": True})]))
    (pending,) = agent.run("pay:1", thread_id="t").pending
    assert pending.args["question"]["action_requests"][0]["args"] == {"item": "1"}
    agent.resume("t", answers={pending.id: {"decisions": [{"type": "approve"}]}})
    assert world.paid == ["1"]


def test_each_interrupting_tool_gets_its_own_answer(world, wrap):
    @langchain_tool
    def ask(item: str) -> str:
        """Ask."""
        return f"{item}={interrupt(item)}"

    agent = wrap(world.textbook(ask))
    outcome = agent.run("ask:a+ask:b", thread_id="t")
    while outcome.pending:
        (pending,) = outcome.pending
        outcome = agent.resume("t", answers={pending.id: pending.args["question"].upper()})
    assert [m.text for m in world.model.prompts[-1][-2:]] == ["a=A", "b=B"]


def test_a_rejected_question_stops_the_run_with_its_state(db):
    agent = working(one_node(lambda _: {"results": [interrupt("Sure?")]}, Work), db)
    outcome = agent.resume("t", reject=agent.run("go", thread_id="t").pending[0].id)
    assert (outcome.status, outcome.reason, outcome.output["task"]) == ("stopped", "declined", "go")


@pytest.mark.parametrize("where", [{"interrupt_before": ["tools"]}, {"interrupt_after": ["agent"]}])
def test_a_breakpoint_is_an_approval(world, wrap, where):
    agent = wrap(world.textbook().compile(**where))
    (pending,) = agent.run("pay:1", thread_id="t").pending
    assert (pending.kind, pending.args, world.paid) == ("approval", {"node": "tools"}, [])
    assert (agent.resume("t", approve=pending.id).answer, world.paid) == ("Done.", ["1"])
    agent.resume("u", reject=agent.run("pay:2", thread_id="u").pending[0].id)
    assert world.paid == ["1"]


def test_siblings_finish_before_the_run_waits_and_do_not_run_again(db):
    began, sent = [], []

    @tool(approval=lambda item: item == "b")
    def send(item: str, ctx: ToolContext) -> dict:
        time.sleep(0.1)
        sent.append(item)
        return {"item": item, "thread": ctx.thread_id}

    def each(state):
        began.append(state["task"])
        return {"results": [send(state["task"])["item"]]}

    graph = StateGraph(Work).add_node(each)
    graph.add_conditional_edges(START, lambda s: [Send("each", {"task": c}) for c in s["task"]])
    (pending,) = working(graph, db).run("abc", thread_id="t").pending
    assert sorted(sent) == ["a", "c"]
    outcome = working(graph, db).resume("t", approve=pending.id)
    assert (outcome.output["results"], sorted(began)) == ([*"abc"], [*"abbc"])


def test_a_node_that_runs_again_gets_the_same_replies_and_values(db):
    model, made = ScriptedModel("tea"), []

    @tool
    def price(item: str) -> Line:
        made.append(item)
        return Line(price="2.50")

    def node(state):
        line = price(model.invoke(f"It is {time.time()}").text)
        return {"results": [str(line.price * int(interrupt("How many?")))]}

    (pending,) = working(one_node(node, Work), db).run("go", thread_id="t").pending
    outcome = working(one_node(node, Work), db).resume("t", answers={pending.id: 2})
    assert (outcome.output["results"], made) == (["5.00"], ["tea"])


def test_a_retry_policy_does_not_repeat_an_action(db):
    sent, tries = [], []

    @tool
    async def send(item: str) -> str:
        sent.append(item)
        return "sent"

    async def node(state):
        tries.append(await send(item="a"))
        if len(tries) < 2:
            raise ConnectionError
        return {"results": tries}

    policy = RetryPolicy(initial_interval=0, jitter=False)
    graph = StateGraph(Work).add_node(node, retry_policy=policy).add_edge(START, "node")
    assert (working(graph, db).run("go").output["results"], sent) == (["sent", "sent"], ["a"])


def test_a_node_that_asks_for_another_action_is_stopped(db):
    sent = []

    @tool
    def send(number: int):
        sent.append(number)

    agent = working(one_node(lambda _: [send(len(sent)), interrupt("More?")], Work), db)
    outcome = agent.resume("t", answers={agent.run("go", thread_id="t").pending[0].id: "no"})
    assert (outcome.reason, sent) == ("diverged", [0])
    assert "send(number=0), and now asks for send(number=1)" in outcome.answer


def test_a_tools_node_written_by_hand_guards_loopcap_tools(world, db):
    pay = tool(world.pay, approval=True)

    def act(state):
        return {"messages": [pay.invoke(call) for call in state["messages"][-1].tool_calls]}

    graph = world.loop(lambda state: {"messages": [world.model.invoke(state["messages"])]}, act)
    agent = Agent.from_graph(graph, db=db)
    outcome = agent.resume("t", approve=agent.run("pay:1", thread_id="t").pending[0].id)
    assert (outcome.answer, world.paid) == ("Done.", ["1"])


def test_an_agent_inside_a_tool_shares_the_budget_and_the_approvals(world, db):
    inner = world.textbook().compile()

    @langchain_tool
    def delegate(item: str) -> str:
        """Delegate."""
        return inner.invoke({"messages": f"pay:{item}"})["messages"][-1].text

    agent = Agent.from_graph(
        world.textbook(delegate), tools=[tool(world.pay, approval=True)], db=db
    )
    outcome = agent.run("delegate:1+delegate:2", thread_id="t")
    while outcome.pending:
        outcome = agent.resume("t", approve=outcome.pending[0].id)
    assert (outcome.answer, outcome.usage.cycles, world.paid) == ("Done.", 6, ["1", "2"])


def test_steps_are_bounded_across_subgraphs_and_the_state_is_kept(db):
    inner = one_node(lambda _: {}, Work).compile()
    graph = StateGraph(Work).add_node("inner", inner).add_edge(START, "inner")
    graph.add_conditional_edges("inner", lambda _: "inner")
    outcome = working(graph, db, budget=Budget(steps=6)).run("go")
    assert (outcome.reason, outcome.output["task"]) == ("steps", "go")


def test_a_value_that_cannot_be_stored_is_named(db):
    outcome = working(one_node(lambda _: {"results": [threading.Lock()]}, Work), db).run("go")
    assert outcome.status == "failed"
    assert "`results` cannot be stored" in outcome.answer


def test_stored_bytes_cannot_call_code(tmp_path):
    import ormsgpack

    call = ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", str(tmp_path / "made")]))
    unpack(["msgpack", ormsgpack.packb(call)])
    assert not (tmp_path / "made").exists()


def test_a_waiting_thread_outlasts_the_loss_of_its_node(world, wrap, db):
    (pending,) = wrap(world.textbook(), approval=True).run("pay:1", thread_id="t").pending
    with pytest.raises(UsageError, match="node tools, which the graph no longer has"):
        Agent.from_graph(one_node(lambda _: {}), db=db).resume("t", approve=pending.id)
    assert wrap(world.textbook(), approval=True).resume("t", approve=pending.id).answer == "Done."


def test_what_cannot_be_guarded_is_said_at_once(world):
    bound = world.model.bind_tools([world.pay])
    with pytest.warns(UserWarning, match="has no ToolNode"):
        Agent.from_graph(one_node(lambda state: bound.invoke(state["messages"])))
    with pytest.raises(UsageError, match="No node of this graph has the tool pay"):
        Agent.from_graph(one_node(lambda _: {}), tools=[world.pay])
    with pytest.raises(UsageError, match="has no `messages`"):
        Agent.from_graph(one_node(lambda _: {}, Work))


@pytest.mark.parametrize(("steps", "status", "paid"), [(1, "stopped", []), (3, "answered", ["1"])])
def test_a_graph_gets_exactly_its_steps(world, wrap, steps, status, paid):
    outcome = wrap(world.textbook(), budget=Budget(steps=steps)).run("pay:1")
    assert (outcome.status, world.paid) == (status, paid)

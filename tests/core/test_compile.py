import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from loopcap import Agent, load_model, tool
from loopcap.errors import UsageError
from loopcap.testing import call
from loopcap.testing.scripted import check_history

GO = {"messages": [("user", "Go")]}
THREAD = {"configurable": {"thread_id": "t"}}


def refunds(*ids):
    return [call("refund", order_id=order_id) for order_id in ids]


def test_the_graph_is_agent_and_tools(shop):
    graph = shop.agent().compile()
    edges = {(edge.source, edge.target, edge.conditional) for edge in graph.get_graph().edges}
    assert edges == {
        ("__start__", "agent", False),
        ("agent", "tools", True),
        ("agent", "__end__", True),
        ("tools", "agent", False),
    }
    assert isinstance(graph.builder.nodes["tools"].runnable, ToolNode)


def test_invoke_ainvoke_and_stream(shop):
    graph = shop.agent(*[*refunds("1"), "Done"] * 3).compile()
    assert graph.invoke(GO)["messages"][-1].text == "Done"
    assert asyncio.run(graph.ainvoke(GO))["messages"][-1].text == "Done"
    updates = graph.stream(GO, stream_mode="updates")
    assert [next(iter(update)) for update in updates] == ["agent", "tools", "agent"]


def test_the_budget_holds_across_interrupts_and_starts_again(shop):
    agent = shop.agent(*refunds("1", "1", "2"), "Next", budget={"cycles": 3})
    graph = agent.compile(InMemorySaver())
    state = graph.invoke(GO, THREAD, interrupt_before=["tools"])
    while graph.get_state(THREAD).next:
        state = graph.invoke(None, THREAD, interrupt_before=["tools"])
    assert shop.refunds == [("1", 10)]
    assert state["messages"][-1].response_metadata["reason"] == "cycles"
    check_history(state["messages"])
    assert graph.invoke(GO, THREAD)["messages"][-1].text == "Next"


def test_a_new_message_closes_calls_that_an_interrupt_left_open(shop):
    graph = shop.agent(*refunds("1"), "Next").compile(InMemorySaver())
    graph.invoke(GO, THREAD, interrupt_before=["tools"])
    assert graph.invoke(GO, THREAD)["messages"][-1].text == "Next"
    assert shop.refunds == []


def test_loops_and_mistakes_are_caught_too(shop):
    final = shop.agent(call("nope"), *refunds("1") * 4).compile().invoke(GO)
    assert (final["ending"]["reason"], shop.refunds) == ("loop", [("1", 10)])


@pytest.mark.parametrize("how", ["run", "compiled"])
def test_a_server_that_reuses_its_reply_id_overwrites_nothing(shop, how):
    asked = [[{"id": "1", "name": "refund", "args": {"order_id": n}}] for n in "12"]
    agent = shop.agent(*(AIMessage("", tool_calls=calls, id="same") for calls in asked), "Done")
    agent.run("Go") if how == "run" else agent.compile().invoke(GO)
    assert [m.type for m in shop.model.prompts[-1]] == ["human", "ai", "tool", "ai", "tool"]


def test_langchain_callbacks_see_our_own_models(provider):
    class Listener(BaseCallbackHandler):
        replies = 0

        def on_llm_end(self, *_, **__):
            self.replies += 1

    graph = Agent(model=load_model("openai:answer", f"{provider.url}/v1")).compile()
    graph.invoke(GO, {"callbacks": [listener := Listener()]})
    assert listener.replies == 1


def test_as_a_subgraph(shop):
    parent = StateGraph(MessagesState)
    parent.add_node("helper", shop.agent(*[*refunds("1"), "Done"] * 2).compile())
    parent.add_edge(START, "helper")
    graph = parent.compile(InMemorySaver())
    graph.invoke(GO, THREAD)
    kinds = [message.type for message in graph.invoke(GO, THREAD)["messages"]]
    assert kinds == ["human", "ai", "tool", "ai"] * 2


def test_in_a_parent_on_operator_add_through_a_wrapper(shop):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    helper = shop.agent("Done").compile()

    def wrapper(state):
        return {"messages": helper.invoke(state)["messages"][len(state["messages"]) :]}

    graph = StateGraph(State).add_node(wrapper).add_edge(START, "wrapper").compile()
    assert [m.text for m in graph.invoke({"messages": [HumanMessage("Go")]})["messages"]] == [
        "Go",
        "Done",
    ]


def test_an_action_that_raises_is_not_run_again(shop):
    def pay():
        shop.refunds.append("paid")
        raise OSError("connection reset")

    shop.agent(call("pay"), call("pay"), "Unsure", tools=[pay]).compile().invoke(GO)
    assert shop.refunds == ["paid"]
    assert "Nobody knows" in shop.told(1)


def test_approval_tools_are_refused(shop):
    with pytest.raises(UsageError, match="refund"):
        shop.agent(tools=[tool(shop.refund, approval=True)]).compile()

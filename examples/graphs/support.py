"""A support graph that escalates after three turns, first bare and then wrapped.

python examples/graphs/support.py
loopcap run examples/graphs/support.py:agent "Where is order 17?"
"""

import operator
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode

import loopcap

MAX_ITERATIONS = 3


class SupportState(TypedDict, total=False):
    messages: Annotated[list[BaseMessage], operator.add]
    iteration_count: int


@tool
def track_order(order_id: str) -> str:
    """Say where an order is."""
    return f"Order {order_id} is at the depot in Leeds."


@loopcap.tool  # A node calls this itself. Declared so, it still goes through the ledger.
def open_ticket(summary: str) -> str:
    """Hand the conversation to a person."""
    return "A person will write to you shortly."


model = loopcap.load_model().bind_tools([track_order])


def assistant(state: SupportState) -> SupportState:
    reply = model.invoke(state["messages"])
    return {"messages": [reply], "iteration_count": state["iteration_count"] + 1}


def escalate(state: SupportState) -> SupportState:
    asked = [message.text for message in state["messages"] if message.type == "human"]
    return {"messages": [AIMessage(open_ticket(asked[-1]))]}


def after_assistant(state: SupportState) -> str:
    return "tools" if state["messages"][-1].tool_calls else END


def after_tools(state: SupportState) -> str:
    return "escalate" if state["iteration_count"] >= MAX_ITERATIONS else "assistant"


graph = StateGraph(SupportState)
graph.add_node(assistant)
graph.add_node("tools", ToolNode([track_order]))
graph.add_node(escalate)
graph.add_edge(START, "assistant")
graph.add_conditional_edges("assistant", after_assistant, ["tools", END])
graph.add_conditional_edges("tools", after_tools, ["assistant", "escalate"])
graph.add_edge("escalate", END)
app = graph.compile()


def start(message: str, context: object = None) -> SupportState:
    return {"messages": [HumanMessage(message)], "iteration_count": 0}


agent = loopcap.Agent.from_graph(
    app, tools=[loopcap.tool(track_order, read_only=True)], input=start
)

if __name__ == "__main__":
    print("Bare:", app.invoke(start("Where is order 17?"))["messages"][-1].text)

    outcome = agent.run("Where is order 17?")
    print("Wrapped:", outcome.answer, [call.result for call in outcome.evidence])

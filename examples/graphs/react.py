"""A ReAct loop as tutorials write it, first bare and then wrapped.

python examples/graphs/react.py
loopcap run examples/graphs/react.py:agent "Refund order 17."
"""

from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

import loopcap


@tool
def get_order(order_id: str) -> str:
    """Return an order's status."""
    return f"Order {order_id} arrived damaged."


@tool
def refund(order_id: str) -> str:
    """Refund an order."""
    return f"Order {order_id} is refunded."


model = loopcap.load_model().bind_tools([get_order, refund])


def call_model(state: MessagesState) -> MessagesState:
    return {"messages": [model.invoke(state["messages"])]}


def should_continue(state: MessagesState) -> str:
    return "tools" if state["messages"][-1].tool_calls else END


graph = StateGraph(MessagesState)
graph.add_node("agent", call_model)
graph.add_node("tools", ToolNode([get_order, refund]))
graph.add_edge(START, "agent")
graph.add_conditional_edges("agent", should_continue, ["tools", END])
graph.add_edge("tools", "agent")
app = graph.compile()

marks = [loopcap.tool(get_order, read_only=True), loopcap.tool(refund, approval=True)]
agent = loopcap.Agent.from_graph(app, tools=marks)

if __name__ == "__main__":
    print("Bare:", app.invoke({"messages": "Refund order 17."})["messages"][-1].text)

    outcome = agent.run("Refund order 17.")
    print("Wrapped:", outcome.answer)
    if outcome.pending:
        outcome = agent.resume(outcome.thread_id, approve=outcome.pending[0].id)
        print("Approved:", outcome.answer)

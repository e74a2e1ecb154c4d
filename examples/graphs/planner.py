"""A plan-and-execute graph with no `messages`, first bare and then wrapped.

python examples/graphs/planner.py
loopcap run examples/graphs/planner.py:agent "Name a bakery, then write its slogan."
"""

import operator
from typing import Annotated, Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Overwrite
from pydantic import BaseModel, Field

import loopcap


class State(TypedDict, total=False):
    task: str
    plan: list[str]
    current_step: int
    results: Annotated[list[str], operator.add]


class Plan(BaseModel):
    """The steps of a task."""

    steps: list[str] = Field(min_length=1, max_length=3)


model = loopcap.load_model(max_tokens=150)


def planner(state: State) -> dict[str, Any]:
    request = f"Split this task into the fewest short steps: {state['task']}"
    plan = model.with_structured_output(Plan).invoke(request)
    return {"plan": plan.steps, "current_step": 0, "results": Overwrite([])}


def executor(state: State) -> State:
    step, done = state["plan"][state["current_step"]], "\n".join(state["results"])
    reply = model.invoke(f"Task: {state['task']}\nSo far: {done}\nDo this in one line: {step}")
    return {"results": [reply.text], "current_step": state["current_step"] + 1}


def should_continue(state: State) -> str:
    return "executor" if state["current_step"] < len(state["plan"]) else END


graph = StateGraph(State)
graph.add_node(planner)
graph.add_node(executor)
graph.add_edge(START, "planner")
graph.add_edge("planner", "executor")
graph.add_conditional_edges("executor", should_continue, ["executor", END])
app = graph.compile()

agent = loopcap.Agent.from_graph(
    app,
    input=lambda message, context: {"task": message},
    answer=lambda state: "\n".join(state["results"]),
    budget=loopcap.Budget(cycles=4),
)

if __name__ == "__main__":
    task = "Name a bakery, then write its slogan."
    print("Bare:", app.invoke({"task": task})["results"])

    outcome = agent.run(task)
    print("Wrapped:", outcome.output["results"], f"({outcome.usage.cycles} model calls)")

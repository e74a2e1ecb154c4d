"""The support graph: agent and tools for at most three turns, then a person."""

from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph

from loopcap.agents.support.loop import SupportLoop
from loopcap.agents.support.state import SupportState
from loopcap.graphs.nodes import Node
from loopcap.graphs.react import GuardedToolNode
from loopcap.graphs.transcript import closing
from loopcap.runtime.run import Run, running

MAX_ITERATIONS = 3


def route_next_step(
    state: SupportState, cap: int = MAX_ITERATIONS
) -> Literal["tools", "escalate", "__end__"]:
    if state.get("ending"):  # an answer, or a question that waits for the customer's yes
        return "__end__"
    if state.get("escalated"):
        return "escalate"
    if getattr(state["messages"][-1], "tool_calls", None):
        return "tools" if state["iteration_count"] < cap else "escalate"
    return "__end__"


def support_graph(loop: SupportLoop) -> StateGraph[SupportState]:
    def run_of(state: SupportState) -> Run:
        return loop.bind(Run.of(state, loop.budget), state.get("customer_id"), state["messages"])

    async def agent(state: SupportState) -> dict[str, Any]:
        with running(run := run_of(state)):
            turn = await loop.turn(run, state["messages"])
        ending = None if run.progress.stop else turn.ending
        if ending:
            turn.messages += closing(run, [*state["messages"], *turn.messages], ending)
        return {
            "messages": turn.messages,
            "iteration_count": run.usage.cycles,
            "escalated": run.progress.stop is not None,
            "progress": run.snapshot(),
            "ending": ending and ending.model_dump(),
        }

    class Tools(GuardedToolNode):
        async def ainvoke(
            self,
            input: Any,  # noqa: A002
            config: RunnableConfig | None = None,
            **kwargs: Any,
        ) -> Any:
            with running(run_of(input)):
                return await super().ainvoke(input, config, **kwargs)

    async def escalate(state: SupportState) -> dict[str, Any]:
        run = run_of(state)
        ending = await loop.hand_off(run, state["messages"])
        messages = closing(run, state["messages"], ending)
        return {"messages": messages, "escalated": True, "ending": ending.model_dump()}

    async def route(state: SupportState) -> str:
        return route_next_step(state, loop.budget.cycles)

    route.__name__ = route_next_step.__name__
    graph = StateGraph(SupportState)
    graph.add_node("agent", Node(agent))
    graph.add_node("tools", Tools(loop))
    graph.add_node("escalate", Node(escalate))
    graph.add_edge(START, "agent")
    graph.add_conditional_edges("agent", Node(route), ["tools", "escalate", END])
    graph.add_edge("tools", "agent")
    graph.add_edge("escalate", END)
    return graph

"""The ReAct graph: agent, tools, agent, until the run has an ending."""

from typing import Annotated, Any, NotRequired, TypedDict

from langchain_core.messages import BaseMessage
from langgraph.graph import END, START, StateGraph

from loopcap.graphs.loop import Loop, closing
from loopcap.graphs.nodes import Node, append_messages
from loopcap.runtime.run import Run
from loopcap.tools.guard import GuardedToolNode


class ReactState(TypedDict):
    messages: Annotated[list[BaseMessage], append_messages]
    progress: NotRequired[dict[str, Any]]  # the counters, so that the budget holds across saves
    ending: NotRequired[dict[str, Any] | None]


def react_graph(loop: Loop) -> StateGraph[ReactState]:
    async def agent(state: ReactState) -> ReactState:
        run = Run.of(state, loop.budget)
        turn = await loop.turn(run, state["messages"])
        if turn.ending:
            turn.messages += closing(run, [*state["messages"], *turn.messages], turn.ending)
        ending = turn.ending.model_dump() if turn.ending else None
        return {"messages": turn.messages, "progress": run.snapshot(), "ending": ending}

    async def route(state: ReactState) -> str:
        return END if state["ending"] else "tools"

    graph = StateGraph(ReactState)
    graph.add_node("agent", Node(agent))
    graph.add_node("tools", GuardedToolNode(loop.tools, loop.budget))
    graph.add_edge(START, "agent")
    graph.add_conditional_edges("agent", Node(route), ["tools", END])
    graph.add_edge("tools", "agent")
    return graph

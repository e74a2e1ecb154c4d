"""The ReAct graph: agent, tools, agent, until the run has an ending."""

from typing import Annotated, Any, NotRequired, TypedDict

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode

from loopcap.blocking import blocking
from loopcap.graphs.loop import Loop
from loopcap.graphs.nodes import Node, append_messages
from loopcap.graphs.transcript import closing
from loopcap.runtime.run import Run, running


class ReactState(TypedDict):
    messages: Annotated[list[BaseMessage], append_messages]
    progress: NotRequired[dict[str, Any]]  # the counters, so that the budget holds across saves
    ending: NotRequired[dict[str, Any] | None]


def react_graph(loop: Loop) -> StateGraph[ReactState]:
    async def agent(state: ReactState) -> ReactState:
        with running(run := Run.of(state, loop.budget)):
            turn = await loop.turn(run, state["messages"])
        if turn.ending:
            so_far = [*state["messages"], *turn.messages]
            turn.messages += closing(run, so_far, turn.ending, turn.reply_id)
        ending = turn.ending.model_dump() if turn.ending else None
        return {"messages": turn.messages, "progress": saved(run), "ending": ending}

    async def route(state: ReactState) -> str:
        return END if state["ending"] else "tools"

    graph = StateGraph(ReactState)
    graph.add_node("agent", Node(agent))
    graph.add_node("tools", GuardedToolNode(loop))
    graph.add_edge(START, "agent")
    graph.add_conditional_edges("agent", Node(route), ["tools", END])
    graph.add_edge("tools", "agent")
    return graph


class GuardedToolNode(ToolNode):
    """A ToolNode whose calls go through the loop's tool guard."""

    def __init__(self, loop: Loop) -> None:
        super().__init__([])
        self._loop = loop
        self.tools_by_name.update(loop.tools)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:  # noqa: A002
        return blocking(self.ainvoke(input, config, **kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:  # noqa: A002
        with running(run := Run.of(input, self._loop.budget)):
            results = await self._loop.results(run, input)
        return {"messages": results, "progress": saved(run)}


def saved(run: Run) -> dict[str, Any]:
    """Return the counters for the graph's state. A run with a journal keeps them there."""
    return {} if run.journal else run.snapshot()

"""An agent whose graph you lay out yourself, around loopcap's guarded model and tool steps."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Checkpointer

from loopcap.agent import program_of
from loopcap.budget import Budget
from loopcap.graphs.loop import Loop
from loopcap.graphs.nodes import Node
from loopcap.graphs.program import Program
from loopcap.graphs.react import GuardedToolNode
from loopcap.graphs.serving import Serving
from loopcap.graphs.transcript import closing
from loopcap.hooks import ModelRequest, RunContext
from loopcap.notes import is_request
from loopcap.outcome import Ending, Ticket
from loopcap.runtime.endings import why_stopped
from loopcap.runtime.run import Run, StopRun, running
from loopcap.specialising import AgentOptions, AnyAgent, specialised
from loopcap.store.database import Database
from loopcap.tools.declare import prepared

__all__ = [
    "AgentOptions",
    "Ending",
    "Flow",
    "Nodes",
    "Serving",
    "Ticket",
    "Visit",
    "is_request",
    "prepared",
    "program_of",
    "specialised",
    "with_flow",
]

State = Mapping[str, Any]


class Flow(ABC):
    """A graph whose state has `messages`, `progress` and `ending`. It may be a hook as well."""

    serving = Serving()  # how a server offers it to end users

    @abstractmethod
    def graph(self, nodes: "Nodes") -> StateGraph[Any]:
        """Lay out the graph. Its last node must give `Visit.update` an ending."""

    def start(self, context: State) -> dict[str, Any]:
        """Return what the state starts with besides its messages, also after a pause or crash."""
        return {}

    def context(self, ctx: RunContext, state: State) -> State:
        """Return what to add to the context that tools and hooks see."""
        return {}

    def owner(self, context: State) -> str | None:
        """Return the owner that a message's context implies, if it does."""
        return None

    def check(self) -> None:  # noqa: B027
        """Raise now for what would fail every run."""

    def ended(self, db: Database) -> None:  # noqa: B027
        """Called once a run's ending, or its wait, is stored. It must not block."""


@dataclass
class Visit:
    """One visit of a node. `ctx.pending` holds the calls that wait for a person."""

    ctx: RunContext
    _loop: Loop
    _run: Run
    _added: list[BaseMessage] = field(default_factory=list)

    @property
    def stop(self) -> str | None:
        """The reason why the run can go no further, once there is one."""
        return self._run.progress.stop

    @property
    def stop_detail(self) -> str:
        return self._run.progress.detail

    @property
    def stop_sentence(self) -> str:
        return why_stopped(self._run)

    async def turn(self) -> Ending | None:
        """Let the model go on. Return its answer or a wait; None means calls to run, or a stop."""
        turn = await self._loop.turn(self._run, self.ctx.messages)
        self._added += turn.messages
        return None if self.stop else turn.ending

    async def ask(self, request: ModelRequest) -> BaseMessage | None:
        """Spend a cycle on a request of the node's own. Return None if the model cannot reply."""
        try:
            return await self._loop.ask_model(self._run, request)
        except StopRun:
            return None

    async def abandon(self, reason: str) -> None:
        """Stop the run, and close the calls that wait, so that nobody is asked about them."""
        unsettled = [call for call in self._run.calls.values() if not call.has_result]
        for call in unsettled:
            call.settle("dropped" if call.ran else "closed", call.result or "Not run.")
        self._run.progress.stop = reason
        await self._run.commit(calls=unsettled)

    def update(self, ending: Ending | None = None) -> dict[str, Any]:
        """Return the node's changes to the state."""
        so_far = [*self.ctx.messages, *self._added]
        return {
            "messages": [*self._added, *(closing(self._run, so_far, ending) if ending else [])],
            "progress": self._run.snapshot(),
            "ending": ending and ending.model_dump(),
        }


@dataclass
class Nodes:
    """Makes a flow's nodes, which run inside the budget and the ledger."""

    _loop: Loop
    _flow: Flow

    @property
    def budget(self) -> Budget:
        return self._loop.budget

    def node(self, function: Callable[[Visit], Awaitable[dict[str, Any]]]) -> Runnable[Any, Any]:
        async def node(state: State) -> dict[str, Any]:
            visit = await self._visit(state)
            with running(visit._run):
                return await function(visit)

        return Node(node)

    def tools(self) -> ToolNode:
        """Return the node that runs the calls of the last message."""
        visit_of = self._visit

        class Tools(GuardedToolNode):
            async def ainvoke(
                self,
                input: Any,  # noqa: A002
                config: RunnableConfig | None = None,
                **kwargs: Any,
            ) -> Any:
                with running((await visit_of(input))._run):
                    return await super().ainvoke(input, config, **kwargs)

        return Tools(self._loop)

    async def _visit(self, state: State) -> Visit:
        run = Run.of(state, self.budget)
        ctx = await self._loop.context(run, state["messages"])
        ctx.pending = [call.pending() for call in run.waiting]
        run.context = {**run.context, **self._flow.context(ctx, state)}
        return Visit(ctx, self._loop, run)


@dataclass(kw_only=True)
class FlowProgram(Program):
    flow: Flow
    has_own_graph = True

    def graph(self) -> StateGraph[Any]:
        return self.flow.graph(Nodes(self.loop, self.flow))

    def state(self, run: Run, messages: list[BaseMessage]) -> dict[str, Any]:
        return {**self.flow.start(run.context), "messages": messages}

    def owner(self, context: State) -> str | None:
        return self.flow.owner(context)

    def check(self, budget: Budget | None = None) -> None:
        super().check(budget)
        self.flow.check()

    async def ended(self, db: Database) -> None:
        self.flow.ended(db)

    def plain_graph(self, checkpointer: Checkpointer) -> CompiledStateGraph[Any]:
        """Compile without the runtime. A call that needs a person is closed as `unattended`."""
        graph = self.graph().compile(checkpointer, name=self.name)
        return graph.with_config(recursion_limit=4 * self.loop.budget.cycles + 20)


def with_flow(
    agent: AnyAgent,
    flow: Flow,
    *,
    name: str,
    options: dict[str, Any] | None = None,
    is_portable: bool = True,
) -> AnyAgent:
    """Run an agent on a flow, which also becomes the last of the hooks that it was given.

    A ready agent gives `options`: the JSON arguments with which another process builds it again,
    if it `is_portable`.
    """
    specialised(agent, name, options, program=partial(FlowProgram, flow=flow))
    program = program_of(agent)
    defaults = [hook for hook in program.loop.hooks if getattr(hook, "is_default", False)]
    given = [hook for hook in program.loop.hooks if hook not in defaults]
    program.loop = replace(program.loop, hooks=[*given, flow, *defaults])
    program.serving = flow.serving
    program.source = program.source if is_portable else None
    return agent

"""The planner: an agent that plans first, then carries out and verifies each step."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Unpack

from langchain_core.tools import BaseTool
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from loopcap.agent import Agent
from loopcap.budget import Budget
from loopcap.errors import UsageError
from loopcap.graphs.loop import Instructions
from loopcap.graphs.planner.graph import plan_graph
from loopcap.graphs.planner.planning import Planning
from loopcap.graphs.program import Program
from loopcap.models.examples import Example
from loopcap.outcome import Output
from loopcap.runtime.escalation import Escalate
from loopcap.specialising import AgentOptions, specialised


class PlanProgram(Program):
    loop: Planning

    has_own_graph = True

    def graph(self) -> StateGraph[Any]:
        return plan_graph(self.loop)


class Planner(Agent[Output]):
    """Takes what `Agent` takes. With `review`, each plan waits for approval before it runs."""

    _default_budget = Budget(cycles=40, tool_calls=128, tokens=400_000, seconds=600)
    _program: PlanProgram

    def __init__(
        self,
        tools: Iterable[Callable[..., Any] | BaseTool] = (),
        *,
        name: str | None = None,
        instructions: Instructions = "",
        default_hooks: bool = True,
        output_type: type[Output] | None = None,
        examples: Iterable[Example | Mapping[str, Any]] = (),
        escalate: Escalate | None = None,
        review: bool = False,
        **options: Unpack[AgentOptions],
    ) -> None:
        super().__init__(
            tools,
            name=name,
            instructions=instructions,
            default_hooks=default_hooks,
            output_type=output_type,
            examples=examples,
            escalate=escalate,
            **options,
        )
        specialised(
            self, "planner", None, loop=partial(Planning, review=review), program=PlanProgram
        )

    def compile(self, checkpointer: Checkpointer = None) -> CompiledStateGraph[Any]:
        if self._program.loop.review:
            raise UsageError(
                "A compiled graph cannot hold a plan for review. Use run() and resume()."
            )
        return super().compile(checkpointer)

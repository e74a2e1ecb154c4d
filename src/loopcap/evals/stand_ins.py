"""Swapping an agent's actions for stand-ins, which record a call and give the case's result."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pydantic_core import to_json

from loopcap.errors import ToolError
from loopcap.evals.calls import Made, entry_for
from loopcap.evals.cases import Turn
from loopcap.graphs.program import Program
from loopcap.outcome import Pending
from loopcap.tools.parameters import Supplier
from loopcap.tools.results import ToolResult
from loopcap.tools.tool import Tool, ToolContext

DEFAULT_RESULT = "Done."


@dataclass
class Recorder:
    """Keeps the calls of the turn that is being played, and decides what becomes of each."""

    turn: Turn
    live: Collection[str]
    calls: list[Made] = field(default_factory=list)

    def begin(self, turn: Turn) -> None:
        self.turn, self.calls = turn, []

    def decide(self, tool: Tool, pending: Pending) -> Made:
        """Record a call that waits for approval, with the case's decision."""
        call = self._add(tool, pending.args)
        approve = call.entry.approve if call.entry else None
        if approve is None and self.turn.status == ["waiting"]:
            call.approval = "open"
        else:
            call.approval = "refused" if approve is False else "given"
        return call

    def play(self, tool: Tool, args: dict[str, Any]) -> str | None:
        """Record a call that starts. Return its result, or None if the real tool may run."""
        approved = (c for c in self.calls if c.approval == "given" and not c.ran)
        call = next((c for c in approved if c.tool.name == tool.name and c.args == args), None)
        call = call or self._add(tool, args)
        call.ran, entry = True, call.entry
        if entry and entry.error is not None:
            raise ToolError(entry.error)
        if entry and entry.is_played:
            return entry.result if isinstance(entry.result, str) else to_json(entry.result).decode()
        is_allowed = tool.name in self.live and entry and call.is_as_listed(entry)
        return None if tool.read_only or is_allowed else DEFAULT_RESULT

    def _add(self, tool: Tool, args: dict[str, Any]) -> Made:
        call = Made(tool, args)
        call.entry = entry_for(call, [*self.turn.actions, *self.turn.reads], self.calls)
        self.calls.append(call)
        return call


class StandIn(Tool):
    """A tool's schema and marks, with a recorder in front of its function."""

    real: Tool
    recorder: Any

    @classmethod
    def of(cls, tool: Tool, recorder: Recorder) -> "StandIn":
        def unreachable(**_: Any) -> None:
            raise ToolError(f"{tool.name} was called outside the ledger, and did not run.")

        # A ready agent tells its own tools from the user's by their module.
        unreachable.__module__ = getattr(tool.function, "__module__", __name__)
        fields = {name: getattr(tool, name) for name in Tool.model_fields}
        fields["function"] = unreachable
        return cls(**fields, real=tool, recorder=recorder)

    @cached_property
    def suppliers(self) -> dict[str, Supplier]:
        return self.real.suppliers

    async def execute(
        self, args: dict[str, Any], ctx: ToolContext, state: Mapping[str, Any] | None = None
    ) -> ToolResult:
        result = self.recorder.play(self.real, args)
        return await self.real.execute(args, ctx, state) if result is None else ToolResult(result)


def tools_of(program: Program) -> dict[str, Tool]:
    return dict(program.loop.tools)


def with_stand_ins(program: Program, recorder: Recorder) -> Program:
    """Return a copy of an agent that can change nothing: no action, escalation or webhook."""

    async def nothing(*_: Any) -> None:
        pass

    tools = {name: StandIn.of(tool, recorder) for name, tool in program.loop.tools.items()}
    loop = replace(program.loop, tools=tools)
    copy = replace(program, loop=loop, escalate=program.escalate and nothing)
    copy.ended = nothing  # type: ignore[method-assign, assignment]
    return copy

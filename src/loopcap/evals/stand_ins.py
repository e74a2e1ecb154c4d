"""Swapping an agent's tools for stand-ins, which record a call and give the case's result."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pydantic_core import to_json

from loopcap.errors import ToolError
from loopcap.evals.calls import Approval, Made, entry_for, is_action
from loopcap.evals.cases import Turn
from loopcap.graphs.loop import Loop
from loopcap.graphs.program import Program
from loopcap.outcome import Evidence, Pending
from loopcap.tools.parameters import Supplier, call_id
from loopcap.tools.results import ToolResult
from loopcap.tools.subagent import SubAgent
from loopcap.tools.tool import Tool, ToolContext

DEFAULT_RESULT = "Done."


@dataclass
class Recorder:
    """Keeps the calls of the turn that is being played, and decides what becomes of each."""

    tools: Mapping[str, list[Tool]]
    live: Collection[str]
    turn: Turn
    calls: dict[str, Made] = field(default_factory=dict)
    _earlier: dict[str, Made] = field(default_factory=dict)

    def begin(self, turn: Turn) -> None:
        self._earlier |= self.calls
        self.turn, self.calls = turn, {}

    def decide(self, pending: Pending) -> Approval:
        """Record a call that waits for approval, and return the case's decision."""
        tool = self._find(pending)  # A plan that waits for review has none.
        call = self._add(pending.id, tool, pending.args) if tool else None
        approve = call.entry.approve if call and call.entry else None
        is_open = approve is None and self.turn.status == ["waiting"]
        approval: Approval = "open" if is_open else "refused" if approve is False else "given"
        if call:
            call.approval = approval
        return approval

    def play(self, tool: Tool, args: dict[str, Any], ctx: ToolContext) -> ToolResult | None:
        """Record a call that starts. Return its result, or None if the real tool may run."""
        asked = (self._earlier | self.calls).get(call_id(ctx))  # A typed yes comes a turn later.
        call = self._add(call_id(ctx), tool, args)
        call.approval, entry = "given" if asked and asked.approval else None, call.entry
        if entry and entry.error is not None:
            raise ToolError(entry.error)
        if entry and entry.is_played:
            result = entry.result
            return ToolResult(result if isinstance(result, str) else to_json(result).decode())
        is_allowed = tool.name in self.live and entry and call.is_as_listed(entry)
        return None if tool.read_only or is_allowed else ToolResult(DEFAULT_RESULT)

    def add_unseen(self, evidence: Collection[Evidence]) -> None:
        """Record the calls to sub-agents, and the reads that a hook answered."""
        for each in evidence:
            is_new = each.id not in self.calls and each.id not in self._earlier
            if is_new and (tool := self._find(each)) and not is_action(tool):
                self.calls[each.id] = Made(tool, each.args)

    def _find(self, call: Pending | Evidence) -> Tool | None:
        named = self.tools.get(call.tool, [])
        return next((t for t in named if t.prepare or not t.problem(call.args)), None)

    def _add(self, key: str, tool: Tool, args: dict[str, Any]) -> Made:
        others = [call for other, call in self.calls.items() if other != key]
        call = self.calls[key] = Made(tool, args)
        call.entry = entry_for(call, [*self.turn.actions, *self.turn.reads], others)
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
        played: ToolResult | None = self.recorder.play(self.real, args, ctx)
        return played or await self.real.execute(args, ctx, state)


def tools_of(program: Program) -> dict[str, list[Tool]]:
    """Return the tools of an agent and its sub-agents, which may use one name for several."""
    found: dict[str, list[Tool]] = {}
    for loop in program.loops():
        for name, tool in loop.tools.items():
            found.setdefault(name, []).append(tool)
    return found


def with_stand_ins(program: Program, recorder: Recorder) -> Program:
    """Return a copy of an agent that can change nothing: no action, escalation or webhook."""

    def swapped(loop: Loop) -> Loop:
        tools = {
            name: tool if isinstance(tool, SubAgent) else StandIn.of(tool, recorder)
            for name, tool in loop.tools.items()
        }
        return replace(loop, tools=tools)

    async def nothing(*_: Any) -> None:
        pass

    harmless = replace(program.mapped(swapped), escalate=program.escalate and nothing)
    harmless.ended = nothing  # type: ignore[method-assign, assignment]
    return harmless

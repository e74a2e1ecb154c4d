"""Entering a turn's calls in the ledger, and telling when one repeats an earlier one."""

import json
from collections.abc import Mapping, Sequence

from loopcap.events import ToolCalled
from loopcap.runtime.run import Run
from loopcap.store.records import Call
from loopcap.tools.tool import Tool

_COUNT_AS_DONE = ("approval", "approved", "running", "unknown", "done", "dropped", "rejected")


def admit(
    run: Run, tools: Mapping[str, Tool], asked: Sequence[Call], *, stopping: bool = False
) -> list[Call]:
    """Enter calls in the ledger. Those past the budget, or of no tool on offer, are closed."""
    calls = list(asked[: run.budget.calls_per_cycle])
    for call in calls:
        run.enter(call)
        if stopping or run.usage.tool_calls >= run.budget.tool_calls:
            call.settle_as("budget")
        else:
            run.usage.tool_calls += 1  # A refused call spends budget too.
            if not call.has_result and call.tool not in tools:
                call.settle_as("no_tool", call.tool, ", ".join(tools) or "none")
        if dropped := (len(asked) - len(calls)) * (call is calls[-1]):
            call.remark = f"{dropped} more calls were dropped: a turn can have {len(calls)}."
        run.emit(ToolCalled(id=call.id, tool=call.tool, args=call.args))
        if call.has_result:
            announce(run, call)
    return calls


def announce(run: Run, call: Call, *, repeatable: bool = False) -> None:
    """Emit a call's result, and mark it if the model has had the same one before."""
    if (firsts := run.shared.caches.get(("results", run.parent))) is None:
        earlier = [other for other in run.calls.values() if other.has_result and other is not call]
        firsts = {_signature(other): other.id for other in earlier}
        run.shared.caches["results", run.parent] = firsts
    is_first = firsts.setdefault(_signature(call), call.id) == call.id
    call.repeats = call.repeats or not (is_first or (repeatable and call.state == "done"))
    run.emit(call.finished())


class Twins:
    """One tool's actions in a run, by what their arguments mean once they are checked."""

    def __init__(self) -> None:
        self._calls: dict[str, list[Call]] = {}

    @classmethod
    def of(cls, run: Run, tool: Tool) -> "Twins":
        """Return the index, which a run that goes on in a new process builds from its ledger."""
        key = ("twins", tool.name)
        if key not in run.shared.caches:
            twins = cls()
            for call in list(run.ledger.values()):
                if call.tool == tool.name and call.state in _COUNT_AS_DONE:
                    twins.add(tool, call)
            run.shared.caches[key] = twins
        return run.shared.caches[key]  # type: ignore[no-any-return]

    def add(self, tool: Tool, call: Call) -> Call | None:
        """Enter a call. Return an identical one that happened, may have, or was turned down."""
        wanted = tool.identity(call.final_args)
        rivals = self._calls.get(wanted, [])
        twin = next((other for other in rivals if _stands_against(other, call)), None)
        for identity in {wanted, tool.identity(call.args) if call.edited else wanted}:
            self._calls.setdefault(identity, []).append(call)
        return twin


def _stands_against(other: Call, call: Call) -> bool:
    happened = other.state in _COUNT_AS_DONE and other.code not in ("answered", "handoff")
    return other is not call and happened and (other.ran or other.position < call.position)


def _signature(call: Call) -> tuple[str, str, str]:
    return call.tool, json.dumps(call.args, sort_keys=True), call.result

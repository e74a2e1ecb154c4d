"""Deciding, before anything runs, which of a turn's calls may."""

from collections.abc import Mapping, Sequence

from loopcap.events import ToolCalled
from loopcap.notes import REPEATED
from loopcap.runtime.run import Run
from loopcap.store.records import Call
from loopcap.tools.tool import Tool


def admit(
    run: Run, tools: Mapping[str, Tool], asked: Sequence[Call], *, stopping: bool = False
) -> list[Call]:
    """Enter calls in the ledger. Those that must not run are closed, with the reason."""
    calls = list(asked[: run.budget.calls_per_cycle])
    for call in calls:
        call.position = len(run.calls)
        if stopping or run.usage.tool_calls >= run.budget.tool_calls:
            call.settle("closed", "Not run: this run's budget is used up.")
        else:
            run.usage.tool_calls += 1  # A refused call spends budget too.
            if not call.has_result and (problem := problem_with(call, tools)):
                call.settle("closed", problem)
        if dropped := (len(asked) - len(calls)) * (call is calls[-1]):
            call.remark = f"{dropped} more calls were dropped: a turn can have {len(calls)}."
        run.calls[call.id] = call
        run.emit(ToolCalled(id=call.id, tool=call.tool, args=call.args))
        if call.has_result:
            finish(run, call)
    return calls


def problem_with(call: Call, tools: Mapping[str, Tool]) -> str | None:
    if call.tool not in tools:
        return f"Error: there is no tool {call.tool}. The tools are: {', '.join(tools) or 'none'}."
    problem = tools[call.tool].problem(call.args)
    return problem and f"Error: wrong arguments for {call.tool}. {problem}"


def finish(run: Run, call: Call) -> None:
    """Announce a result, with a warning to the model if it has had the same one before."""
    if not call.remark.endswith(REPEATED) and any(
        other.result == call.result
        and other.position < call.position
        and (other.tool, other.args) == (call.tool, call.args)
        for other in run.calls.values()
    ):
        call.remark = f"{call.remark} {REPEATED}".strip()
    run.emit(call.finished())

"""The endings that code writes: a stop, with what was done and what is left, and a wait."""

from collections.abc import Iterable, Sequence

from loopcap.outcome import Ending
from loopcap.runtime.run import Run, StopRun
from loopcap.store.records import Call
from loopcap.text import brief, call_text, count

_SHOWN = 8
_FOR_LATER = ("budget", "time", "stopped", "unfinished")


def why_stopped(run: Run) -> str:
    budget = run.budget
    reasons = {
        "cycles": f"I reached the limit of {count(budget.cycles, 'model turn')}",
        "tool_calls": f"I reached the limit of {count(budget.tool_calls, 'tool call')}",
        "tokens": f"I reached the limit of {count(budget.tokens, 'token')}",
        "cost": f"I reached the cost limit of ${budget.cost_usd or 0:g}",
        "time": f"I reached the time limit of {budget.seconds:g} seconds",
        "steps": f"I reached the limit of {count(budget.steps, 'graph step')}",
        "loop": "I was repeating myself",
        "model_error": "the model failed",
        "plan_failed": "no plan worked",
        "rejected": "the plan was rejected",
        "declined": "a person said no",
        "diverged": "a node that ran again asked for another action",
        "cancelled": "the run was cancelled",
        "superseded": "a newer message came before the decision",
        "error": "the run failed",
        "crashes": "the run failed",
    }
    return reasons.get(
        run.progress.stop or "error", f"of a rule of this agent ({run.progress.stop})"
    )


def stopped(run: Run, stop: StopRun | None = None) -> Ending:
    """Write why the run stopped, what it found, and what is left."""
    if stop:
        run.progress.stop, run.progress.detail = stop.reason, stop.detail
    reason, calls = run.progress.stop, (run.calls if run.parent else run.ledger).values()
    parts = [f"I stopped before finishing, because {why_stopped(run)}. {run.progress.detail}"]
    if draft := run.progress.draft:
        parts.insert(0, f"{draft} [cut short]")
    ran = [f"{_named(call)}: {brief(call.result, 300)}" for call in calls if call.ran]
    left = [_named(call) for call in calls if call.code in _FOR_LATER]
    for step in run.progress.plan or []:
        if step.result is None:
            left.append(brief(step.text, 160))
        elif step.tool is None:
            ran.append(f"{brief(step.text, 160)}: {brief(step.result, 300)}")
    parts += [_listed("So far", ran), _listed("Not done", left)]
    if any(call.state == "unknown" for call in calls):
        parts.append("A person must say whether the cut-off action happened before I go on.")
    elif reason not in ("model_error", "superseded") and not run.parent:
        parts.append("Send another message on this thread to go on from here.")
    answer = "\n\n".join(part.strip() for part in parts if part)
    if reason in ("cancelled", "superseded"):
        return Ending(
            status="cancelled", reason=None if reason == "cancelled" else reason, answer=answer
        )
    is_fault = reason in ("model_error", "error", "crashes")
    return Ending(status="failed" if is_fault else "stopped", reason=reason, answer=answer)


def close_open(run: Run, calls: Sequence[Call]) -> list[Call]:
    """Close the calls that a stop leaves without a result, and return them.

    An action in flight is left for a person, and so is the sub-agent that it belongs to.
    """
    changed = []
    for call in calls:
        if call.has_result or call.state == "unknown":
            continue
        inner = [other for other in run.ledger.values() if other.parent == call.id]
        changed += close_open(run, inner)
        if not all(other.has_result for other in inner):
            continue
        if call.state == "running":
            call.settle_as("cut_off")
        elif ran := [_named(other) for other in inner if other.ran]:
            call.settle_as("unfinished", brief(", ".join(ran), 2000))
        else:
            call.settle_as("stopped", why_stopped(run))
        run.emit(call.finished())
        changed.append(call)
    return changed


def waiting(calls: Iterable[Call]) -> str:
    return "\n".join(map(_asking, calls))


def _asking(call: Call) -> str:
    if call.state == "approval":
        return f"{call_text(call.tool, call.final_args)} needs approval before it runs."
    if call.state == "question":
        return call.result
    return f"A person must check {_named(call)}. {call.result}"


def _named(call: Call) -> str:
    return brief(call_text(call.tool, call.final_args), 160)


def _listed(heading: str, items: list[str]) -> str:
    earlier = [f"({len(items) - _SHOWN} earlier ones)"] if len(items) > _SHOWN else []
    lines = [f"- {item}" for item in [*earlier, *items[-_SHOWN:]]]
    return "\n".join([f"{heading}:", *lines]) if items else ""


async def close_calls(run: Run, calls: Sequence[Call], stop: StopRun) -> None:
    """Stop the run in mid-turn, without starting what is left of it."""
    run.progress.stop, run.progress.detail = stop.reason, stop.detail
    await run.commit(calls=close_open(run, calls))

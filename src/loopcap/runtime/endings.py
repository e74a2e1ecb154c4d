"""What code says when the model gave no answer."""

from collections.abc import Iterable

from loopcap.outcome import Ending
from loopcap.runtime.run import Run
from loopcap.store.records import Call
from loopcap.text import brief, call_text, count

_SHOWN = 8


def why_stopped(run: Run) -> str:
    budget = run.budget
    reasons = {
        "cycles": f"I reached the limit of {count(budget.cycles, 'model turn')}",
        "tool_calls": f"I reached the limit of {count(budget.tool_calls, 'tool call')}",
        "tokens": f"I reached the limit of {count(budget.tokens, 'token')}",
        "cost": f"I reached the cost limit of ${budget.cost_usd or 0:g}",
        "time": f"I reached the time limit of {budget.seconds:g} seconds",
        "loop": "I was repeating myself",
        "model_error": "the model failed",
        "plan_failed": "no plan worked",
        "rejected": "the plan was rejected",
        "cancelled": "the run was cancelled",
        "superseded": "a newer message came before the approval",
    }
    return reasons.get(run.progress.stop or "", "the run failed")


def stopped(run: Run) -> Ending:
    """The ending of a run whose `progress.stop` is set: why, what was found, and what is left."""
    reason, calls = run.progress.stop, run.calls.values()
    parts = [f"I stopped before finishing, because {why_stopped(run)}. {run.progress.detail}"]
    if draft := run.progress.memo.get("draft"):
        parts.insert(0, f"{draft} [cut short]")
    ran = [f"{_named(call)}: {brief(call.result, 300)}" for call in calls if call.ran]
    left = [_named(call) for call in calls if call.state == "closed" and _is_for_later(call)]
    for step in run.progress.plan or []:
        if step.result is None:
            left.append(brief(step.text, 160))
        elif step.tool is None:
            ran.append(f"{brief(step.text, 160)}: {brief(step.result, 300)}")
    parts += [_listed("So far", ran), _listed("Not done", left)]
    if any(call.state == "unknown" for call in calls):
        parts.append("A person must say whether the cut-off action happened before I go on.")
    elif reason not in ("model_error", "superseded"):
        parts.append("Send another message on this thread to go on from here.")
    answer = "\n\n".join(part.strip() for part in parts if part)
    if reason in ("cancelled", "superseded"):
        return Ending(
            status="cancelled", reason=None if reason == "cancelled" else reason, answer=answer
        )
    is_fault = reason in ("model_error", "error", "crashes")
    return Ending(status="failed" if is_fault else "stopped", reason=reason, answer=answer)


def waiting(calls: Iterable[Call]) -> str:
    asks = [
        f"{call_text(call.tool, call.final_args)} needs approval before it runs."
        if call.state == "approval"
        else f"A person must check {_named(call)}. {call.result}"
        for call in calls
    ]
    return "\n".join(asks)


def _is_for_later(call: Call) -> bool:
    return call.result.startswith(("Not run: this run", "Not run: the run"))


def _named(call: Call) -> str:
    return brief(call_text(call.tool, call.final_args), 160)


def _listed(heading: str, items: list[str]) -> str:
    earlier = [f"({len(items) - _SHOWN} earlier ones)"] if len(items) > _SHOWN else []
    lines = [f"- {item}" for item in [*earlier, *items[-_SHOWN:]]]
    return "\n".join([f"{heading}:", *lines]) if items else ""

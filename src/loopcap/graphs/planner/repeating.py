"""Steps with `for_each`: once the list is known, they are copied for each item.

The copies are ordinary steps, so approvals, the ledger and recovery need to know nothing of them.
"""

import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from loopcap.events import PlanMade, StepFinished
from loopcap.expressions.values import items_of
from loopcap.graphs.planner.progress import PlanProgress, results_in
from loopcap.graphs.planner.references import REFERENCE, resolve
from loopcap.graphs.planner.steps import new_step
from loopcap.outcome import Step
from loopcap.runtime.run import Run, StopRun
from loopcap.text import count, map_leaves

MAX_COPIES = 1000


def expand(run: Run, first: Step) -> None:
    """Put in the copies of a step and of those after it that go through the same list."""
    plan, progress = run.progress.plan or [], run.state(PlanProgress)
    start, source = plan.index(first), REFERENCE.fullmatch(first.for_each or "")
    assert source
    body = list(takewhile(lambda step: step.for_each == first.for_each, plan[start:]))
    size = len(items_of(resolve(source, results_in(run))))
    sure = sum(1 for step in body if step.tool and not step.condition) * size
    if sure > run.budget.tool_calls - run.usage.tool_calls:
        raise StopRun("tool_calls", f"The {size:,} items need {sure:,} calls, so none was begun.")
    if size * len(body) > MAX_COPIES:
        raise ValueError(f"{size:,} items need over {MAX_COPIES:,} steps. Use a shorter list.")
    number = max(step.number for step in plan) + 1
    copies: list[Step] = []
    for index in range(size):
        own = {str(step.number): str(number + len(copies) + at) for at, step in enumerate(body)}
        names = {**own, "item": f"{source[1]}{source[2]}.{index}"}
        copies += [_copy(step, names) for step in body]
        progress.rounds.append(list(map(int, own.values())))
    plan[start + len(body) : start + len(body)] = copies
    for at, step in enumerate(body):
        progress.copies[str(step.number)] = [copy.number for copy in copies[at :: len(body)]]
        step.status, step.result = "done", count(size, "item")
        run.emit(StepFinished(step=step.model_copy()))
    if copies:
        run.emit(PlanMade(steps=[step.model_copy() for step in plan if step.status == "todo"]))


def _copy(step: Step, names: Mapping[str, str]) -> Step:
    def renamed(found: re.Match[str]) -> str:
        return f"{{{{{names.get(found[1], found[1])}{found[2]}}}}}"

    def moved(value: Any) -> Any:
        return REFERENCE.sub(renamed, value) if isinstance(value, str) else value

    parts = {
        name: map_leaves(moved, getattr(step, name)) for name in ("args", "condition", "compute")
    }
    return new_step(int(names[str(step.number)]), step.tool, **parts)

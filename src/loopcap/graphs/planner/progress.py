"""What a plan's run remembers besides its steps, and the results that follow from it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from loopcap.expressions.values import parsed, unwrapped
from loopcap.graphs.planner.references import Results, SkippedError
from loopcap.outcome import Step
from loopcap.runtime.run import Run
from loopcap.store.records import Call
from loopcap.text import brief


@dataclass
class PlanProgress:
    calls: dict[str, str] = field(default_factory=dict)  # each tool step's call, by its number
    failed: bool = False  # a step has, so a new plan is due
    replans: int = 0
    review: bool = False
    reviewed_in: str = ""  # the id of the call that holds the plan for approval
    copies: dict[str, list[int]] = field(default_factory=dict)  # of each step with `for_each`
    rounds: list[list[int]] = field(default_factory=list)  # the same steps, by their item
    judged: dict[str, str] = field(default_factory=dict)  # the model's word on each condition
    dropped: dict[str, str] = field(default_factory=dict)  # actions that a new plan left out
    lists_actions: bool = False  # a run that an older release began ends in the form of that one

    def round_of(self, step: Step) -> list[int]:
        return next((numbers for numbers in self.rounds if step.number in numbers), [])


@dataclass
class Growth:
    """Of a plan that is made a turn at a time. Its arguments are values, never references."""

    turns: list[list[int]] = field(default_factory=list)  # the steps of each
    kept: dict[str, Any] = field(default_factory=dict)  # the last reply's fields
    is_open: bool = False  # the model has yet to see the last results
    answer: str = ""


def to_verify(run: Run) -> list[Step]:
    return [s for s in run.progress.plan or [] if s.status == "todo" and s.result is not None]


def call_of(run: Run, step: Step) -> Call | None:
    return run.calls.get(run.state(PlanProgress).calls.get(str(step.number), ""))


def result_of(run: Run, step: Step) -> str:
    """Return a step's whole result. The plan holds only the start of a long one from a tool."""
    return call.result if (call := call_of(run, step)) else step.result or ""


def results_in(run: Run) -> Results:
    """Return what gives a step's result for use in another, or raises ValueError."""
    steps, copies = {s.number: s for s in run.progress.plan or []}, run.state(PlanProgress).copies

    def value_of(number: int) -> str:
        step = steps.get(number)
        if step and step.status == "skipped":
            raise SkippedError(f"step {number} was skipped")
        if step and step.status == "done" and step.for_each:
            ran = (n for n in copies[str(number)] if n not in steps or steps[n].status != "skipped")
            return json.dumps([unwrapped(parsed(value_of(n))) for n in ran], ensure_ascii=False)
        code = call.code if step and (call := call_of(run, step)) else ""
        if not step or step.status != "done" or code not in ("", "answered", "empty"):
            said = brief(step.result or "", 200) if step else "it never ran"
            raise ValueError(f"Step {number} gave no value to use: {said}")
        return "" if code == "empty" else result_of(run, step)

    return value_of


def results_text(steps: Sequence[Step]) -> str:
    marks = {"failed": " FAILED", "skipped": " SKIPPED"}
    return "\n".join(
        f"Step {step.number}, {step.text}{marks.get(step.status, '')}: {step.result}"
        for step in steps
        if step.status != "todo"
    )

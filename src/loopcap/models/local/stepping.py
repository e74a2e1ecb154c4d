"""Following a plan, one turn at a time. The steps that are left travel in the model's reply."""

from dataclasses import asdict, dataclass, field, replace
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage

from loopcap.models.local import checks, prompts, recap
from loopcap.models.local.calls import write_calls
from loopcap.models.local.engine import Session
from loopcap.models.local.formats import Format
from loopcap.models.local.plans import Step, write_plan
from loopcap.models.local.request import Call, Request
from loopcap.text import call_text

_KEY = "reasoning_plan"  # The history keeps those of a reply's fields that are named so.
_MOST_FAILURES = 2


@dataclass
class Progress:
    steps: list[Step] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)  # each action that did not pass, and why
    calls: list[Call] = field(default_factory=list)  # for this turn
    thought: str = ""

    def fields(self) -> dict[str, Any]:
        plan = {"steps": [asdict(step) for step in self.steps], "withheld": self.withheld}
        return {_KEY: plan} | ({"reasoning": self.thought} if self.calls else {})


def advance(session: Session, request: Request, form: Format, prompt: str) -> Progress:
    """Write the calls of the next steps that may run. With none, it is time to answer."""
    progress = _resumed(session, request)
    made = [call for call, _ in recap.answered(request.since_request)]
    while progress.steps and not progress.calls:
        steps = _next_steps(request, progress.steps)
        del progress.steps[: len(steps)]
        progress.thought = "\n".join(step.code for step in steps)
        opened = prompt + prompts.thought(progress.thought)
        names = [step.tool for step in steps]
        for call in write_calls(session, request, form, opened, names, more=steps[-1].repeats):
            if call in made or call in progress.calls:
                continue
            if call.name in request.actions and (
                why := checks.objection(session, request, call, steps[0].conditions)
            ):
                progress.withheld.append(f"{call_text(call.name, call.args)} was not done: {why}.")
            else:
                progress.calls.append(call)
    return progress


def _resumed(session: Session, request: Request) -> Progress:
    """Take up the last reply's plan. Plan at the start, and again after a call has failed."""
    turns = [at for at, m in enumerate(request.since_request) if isinstance(m, AIMessage)]
    last = request.since_request[turns[-1] :] if turns else []
    plan = last[0].additional_kwargs.get(_KEY) if last else None
    errors = [result for _, result in recap.answered(last) if result.status == "error"]
    if plan and not errors:
        progress = Progress([Step(**step) for step in plan["steps"]], list(plan["withheld"]))
    else:
        failures = sum(r.status == "error" for _, r in recap.answered(request.since_request))
        # After a person's no, or an action that may have happened, another way is no cure.
        is_final = any(e.response_metadata.get("state", "failed") != "failed" for e in errors)
        is_over = is_final or failures > _MOST_FAILURES
        progress = Progress([] if is_over else write_plan(session, request))
    offered = {tool["name"] for tool in request.allowed}
    return replace(progress, steps=list(takewhile(lambda s: s.tool in offered, progress.steps)))


def _next_steps(request: Request, steps: list[Step]) -> list[Step]:
    """Return the next step, with the lookups after a lookup that need no result."""
    if steps[0].tool in request.actions or steps[0].repeats:
        return steps[:1]
    ready = takewhile(lambda step: step.is_literal and step.tool not in request.actions, steps[1:])
    return [steps[0], *ready]

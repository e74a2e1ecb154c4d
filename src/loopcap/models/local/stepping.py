"""Following a plan, one turn at a time. The steps that are left travel in the model's reply."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from langchain_core.messages import AIMessage

from loopcap.models.local import checks, prompts, recap
from loopcap.models.local.calls import write_calls
from loopcap.models.local.engine import Session
from loopcap.models.local.facts import Facts
from loopcap.models.local.formats import Format
from loopcap.models.local.plans import write_plan
from loopcap.models.local.request import Call, Request, Tool
from loopcap.models.local.steps import Step
from loopcap.text import call_text

_KEY = "reasoning_plan"  # The history keeps those of a reply's fields that are named so.
_MOST_FAILURES = 2
_NOT_MET = "the condition is not met"
_UNKNOWN = "the results do not tell whether the condition is met"
_BARE = {"type", "title", "default", "enum"}
_TYPES: dict[str, list[type]] = {
    "string": [str],
    "integer": [int],
    "number": [int, float],
    "boolean": [bool],
}


@dataclass
class Progress:
    steps: list[Step] = field(default_factory=list)
    known: dict[str, str] = field(default_factory=dict)  # what was read out of the results
    withheld: list[str] = field(default_factory=list)  # what is left undone, and why
    may_revise: bool = True

    def fields(self) -> dict[str, Any]:
        return {_KEY: asdict(self)}


class Stepper:
    def __init__(self, session: Session, request: Request, form: Format, prompt: str) -> None:
        self._session, self._request, self._form, self._prompt = session, request, form, prompt
        self._tools = {tool["name"]: tool for tool in request.allowed}
        self._made = [call for call, _ in recap.answered(request.since_request)]
        self.progress = _resumed(session, request)

    def next_calls(self) -> list[Call]:
        """Return the calls of the next steps that may run. With none, it is time to answer."""
        calls: list[Call] = []
        while (steps := self.progress.steps) and steps[0].tool in self._tools:
            if calls and not self._can_join(calls, steps[0]):
                break
            for step in self._due(steps.pop(0)):
                call = self._call(step)
                if call not in (*self._made, *calls) and self._passes(call):
                    calls.append(call)
        return calls

    def _due(self, step: Step) -> list[Step]:
        """Return the step once for each item of its loops that meets its conditions."""
        facts = Facts(self._session, self._request, self.progress.known)
        unrolled = list(self._unrolled(step, facts))
        if not self._acts(step.tool):
            return unrolled  # A lookup can do no harm.
        due = []
        for each in unrolled:
            verdict = next((v for v in map(facts.holds, each.conditions) if not v), True)
            if verdict is None and self._revise(step.tool):
                return []
            if verdict:
                due.append(each)
            else:
                self._withhold(each.code, _UNKNOWN if verdict is None else _NOT_MET)
        return due[:1] if step.once else due

    def _revise(self, action: str) -> bool:
        """Plan once more, now that the results show their fields. A condition must remain."""
        if not self.progress.may_revise:
            return False
        revised = _planned(self._session, self._request)
        self.progress.may_revise = revised.may_revise = False
        guarded = [bool(step.conditions) for step in revised.steps if step.tool == action]
        if guarded and all(guarded):
            self.progress = revised
        return self.progress is revised

    def _acts(self, tool: str) -> bool:
        return tool in self._request.actions

    def _can_join(self, calls: list[Call], step: Step) -> bool:
        """Lookups that need no result share a turn."""
        names = list(self._tools[step.tool]["parameters"].get("properties") or {})
        is_ready = not (step.conditions or step.loops) and step.literal_args(names) is not None
        return is_ready and not (self._acts(step.tool) or self._acts(calls[-1].name))

    def _unrolled(self, step: Step, facts: Facts) -> Iterator[Step]:
        if not step.loops:
            yield step
        elif (items := facts.items(step.loops[0][1])) is None:
            self._withhold(step.tool, "I could not list the items")
        else:
            for item in items:
                yield from self._unrolled(step.for_item(item), facts)

    def _call(self, step: Step) -> Call:
        tool = self._tools[step.tool]
        args = step.literal_args(list(tool["parameters"].get("properties") or {}))
        if args is not None and _fit(args, tool):
            return Call(step.tool, args)
        request = replace(self._request, allowed=[tool], several_calls=False)
        prompt = self._prompt + prompts.thought(self._session.defused(step.code))
        return write_calls(self._session, request, self._form, prompt)[0]

    def _passes(self, call: Call) -> bool:
        why = self._acts(call.name) and checks.objection(self._session, self._request, call)
        if why:
            self._withhold(call_text(call.name, call.args), why)
        return not why

    def _withhold(self, what: str, why: str) -> None:
        self.progress.withheld.append(f"I did not call {what}, because {why}.")


def _resumed(session: Session, request: Request) -> Progress:
    """Take up the last reply's plan. Plan at the start, and again after a call has failed."""
    turns = [at for at, m in enumerate(request.since_request) if isinstance(m, AIMessage)]
    last = request.since_request[turns[-1] :] if turns else []
    plan = last[0].additional_kwargs.get(_KEY) if last else None
    errors = [result for _, result in recap.answered(last) if result.status == "error"]
    if plan and not errors:
        steps = [Step(**step) for step in plan["steps"]]
        return Progress(steps, dict(plan["known"]), list(plan["withheld"]), plan["may_revise"])
    failures = sum(r.status == "error" for _, r in recap.answered(request.since_request))
    # After a person's no, or an action that may have happened, another way is no cure.
    is_final = any(e.response_metadata.get("state", "failed") != "failed" for e in errors)
    if is_final or failures > _MOST_FAILURES:
        return Progress()
    return _planned(session, request)


def _planned(session: Session, request: Request) -> Progress:
    """A new plan starts from the top, and could send the same mail again in other words."""
    steps, undone = write_plan(session, request)
    ran = recap.answered(request.since_request)
    done = Counter(call.name for call, result in ran if result.status != "error")
    left = []
    for step in steps:
        done[step.tool] -= 1
        if step.tool not in request.actions or step.loops or done[step.tool] < 0:
            left.append(step)
    return Progress(left, withheld=undone)


def _fit(args: dict[str, Any], tool: Tool) -> bool:
    """Whether the plan's own arguments will do. It saw only the parameters' names and choices."""
    fields = tool["parameters"].get("properties") or {}
    return args.keys() >= set(tool["parameters"].get("required", [])) and all(
        isinstance(schema := fields.get(name), dict)
        and schema.keys() <= _BARE
        and type(value) in _TYPES.get(str(schema.get("type")), [])
        and value in schema.get("enum", [value])
        for name, value in args.items()
    )

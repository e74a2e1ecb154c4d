"""The steps of a plan: reading them, checking them, and choosing those that can run."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from loopcap.graphs.planner import expressions
from loopcap.graphs.planner.references import REFERENCE, needs, sources
from loopcap.models.replies import json_values, parse_arguments
from loopcap.outcome import Step
from loopcap.text import brief, call_text
from loopcap.tools.tool import Tool

MAX_STEPS = 20
_NUMBERED = re.compile(r"^[ \t*#]*(?:step )?\d{1,3}[.):]\**[ \t]+(\S.*)$", re.MULTILINE | re.I)
_KEYS = {"if": "condition", "condition": "condition", "when": "condition"}
_KEYS |= {"for_each": "for_each", "foreach": "for_each", "compute": "compute"}


def new_step(
    number: int, tool: str | None = None, args: dict[str, Any] | None = None, **parts: Any
) -> Step:
    """Make a call or a computation. Its text says all that it does, as a reviewer reads that."""
    step = Step(number=number, text="", tool=tool, args=args or {}, **parts)
    step.text = call_text(tool, step.args) if tool else step.compute or ""
    step.text += f" for each item of {step.for_each}" if step.for_each else ""
    step.text += f" if {step.condition}" if step.condition else ""
    return step


def is_sentence(step: Step) -> bool:
    return step.tool is None and step.compute is None


def only_reads(step: Step, tools: Mapping[str, Tool]) -> bool:
    return step.compute is not None or (step.tool in tools and tools[str(step.tool)].read_only)


def parse_plan(text: str, first: int = 1) -> list[Step]:
    """Read `{"plan": [...]}`, a bare list or a numbered list. Raise ValueError for the rest."""
    items = _listed_items(text)
    if not items:
        raise ValueError('It must be JSON like {"plan": [...]}, with at least one step.')
    if len(items) > MAX_STEPS:
        raise ValueError(f"It has {len(items)} steps, and may have {MAX_STEPS}.")
    return [_step(number, item) for number, item in enumerate(items, first)]


def _listed_items(text: str) -> list[Any]:
    values = list(json_values(text))
    for value in values:
        if isinstance(value, dict) and isinstance(
            plan := value.get("plan", value.get("steps")), list
        ):
            return plan
    if numbered := _NUMBERED.findall(text):
        return [line.strip() for line in numbered]
    return next((value for value in values if isinstance(value, list)), [])


def _step(number: int, item: Any) -> Step:
    given = item if isinstance(item, dict) else {}
    parts = {_KEYS[key]: given[key] for key in given.keys() & _KEYS if given[key] not in (None, "")}
    if not all(isinstance(part, str) for part in parts.values()):
        raise ValueError(f'In step {number}, "if", "for_each" and "compute" must be text.')
    if isinstance(tool := given.get("tool"), str) and tool and "compute" not in parts:
        try:
            args = parse_arguments(given.get("args", given.get("arguments")))
        except ValueError as error:
            raise ValueError(f"The arguments of step {number} are wrong: {error}.") from None
        return new_step(number, tool, args, **parts)
    if "compute" in parts and not tool:
        return new_step(number, **parts)
    if parts:
        raise ValueError(f'Step {number} must have either "tool" or "compute".')
    if isinstance(item, dict):
        named = (item.get(key) for key in ("text", "description", "task", "step"))
        item = next((text for text in named if isinstance(text, str)), None)
    if not isinstance(item, str) or not item.strip():
        raise ValueError(f'Step {number} must be a sentence or {{"tool": ..., "args": {{...}}}}.')
    return Step(number=number, text=item.strip())


def check_plan(steps: Sequence[Step], past: Sequence[Step], tools: Mapping[str, Tool]) -> None:
    """Raise ValueError unless every step can run. Using only earlier results rules out cycles."""
    earlier = {step.number for step in past if step.status == "done"}
    for step in steps:
        if step.tool is not None and step.tool not in tools:
            known = ", ".join(tools) or "none"
            raise ValueError(
                f"Step {step.number} calls {brief(step.tool, 64)}. The tools are: {known}."
            )
        if unknown := needs(step) - earlier:
            raise ValueError(
                f"Step {step.number} uses the result of step {min(unknown)}, "
                "but a step can use only the results of earlier steps."
            )
        if problem := _problem(step, tools):
            raise ValueError(f"Step {step.number} {problem}")
        earlier.add(step.number)


def _problem(step: Step, tools: Mapping[str, Tool]) -> str | None:
    if step.for_each:
        source = REFERENCE.fullmatch(step.for_each)
        if not source or source[1] == "item":
            return 'must name a list as "for_each": "{{1}}" or "{{1.orders}}".'
    elif "item" in sources(step):
        return 'uses {{item}}, but has no "for_each".'
    try:
        for text in filter(None, (step.condition, step.compute)):
            expressions.parse(text)
    except ValueError as error:
        return f"cannot be worked out. {error}"
    if step.tool is None:
        return None
    written = {name: json.dumps(arg, ensure_ascii=False) for name, arg in step.args.items()}
    open_ = {name for name, text in written.items() if REFERENCE.search(text)}
    problem = tools[step.tool].problem(step.args, unknown_yet=open_)
    return problem and f"has wrong arguments. {problem}"


def next_wave(
    plan: Sequence[Step], tools: Mapping[str, Tool], copies: Mapping[str, list[int]]
) -> list[Step]:
    """Return the steps that can run now. Reads go together, and any other step goes alone."""
    todo = [step for step in plan if step.status == "todo"]
    waiting = {step.number for step in todo}
    waiting |= {int(number) for number, made in copies.items() if waiting.intersection(made)}
    reads = takewhile(lambda step: only_reads(step, tools) and not step.for_each, todo)
    return [step for step in reads if not needs(step) & waiting] or todo[:1]

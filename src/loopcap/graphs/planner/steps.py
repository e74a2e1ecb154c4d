"""The steps of a plan: reading them, checking them, and filling in their references."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from loopcap.models.replies import json_values, parse_arguments
from loopcap.outcome import Step
from loopcap.text import brief, call_text
from loopcap.tools.tool import Tool

MAX_STEPS = 20
# {{2}} is the result of step 2, and {{2.total}} a field of it.
REFERENCE = re.compile(r"\{\{\s*(\d{1,6})((?:\.[\w-]+)*)\s*\}\}")
_NUMBERED = re.compile(r"^[ \t*#]*(?:step )?\d{1,3}[.):]\**[ \t]+(\S.*)$", re.MULTILINE | re.I)


def tool_step(number: int, tool: str, args: dict[str, Any]) -> Step:
    return Step(number=number, text=call_text(tool, args), tool=tool, args=args)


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
    if isinstance(item, dict) and isinstance(tool := item.get("tool"), str) and tool:
        try:
            return tool_step(number, tool, parse_arguments(item.get("args", item.get("arguments"))))
        except ValueError as error:
            raise ValueError(f"The arguments of step {number} are wrong: {error}.") from None
    if isinstance(item, dict):
        named = (item.get(key) for key in ("text", "description", "task", "step"))
        item = next((text for text in named if isinstance(text, str)), None)
    if not isinstance(item, str) or not item.strip():
        raise ValueError(f'Step {number} must be a sentence or {{"tool": ..., "args": {{...}}}}.')
    return Step(number=number, text=item.strip())


def needs(step: Step) -> set[int]:
    """The numbers of the steps whose results this one uses."""
    return {int(number) for number, _ in REFERENCE.findall(json.dumps(step.args))}


def check_plan(steps: Sequence[Step], done: Sequence[Step], tools: Mapping[str, Tool]) -> None:
    """Raise ValueError unless every call can run. Using only earlier results rules out cycles."""
    earlier = {step.number for step in done}
    for step in steps:
        if step.tool is not None:
            if step.tool not in tools:
                known = ", ".join(tools) or "none"
                raise ValueError(
                    f"Step {step.number} calls {brief(step.tool, 64)}. The tools are: {known}."
                )
            if unknown := needs(step) - earlier:
                raise ValueError(
                    f"Step {step.number} uses the result of step {min(unknown)}, "
                    "but a step can use only the results of earlier steps."
                )
            open_ = {name for name, arg in step.args.items() if REFERENCE.search(json.dumps(arg))}
            if problem := tools[step.tool].problem(step.args, unknown_yet=open_):
                raise ValueError(f"Step {step.number} has wrong arguments. {problem}")
        earlier.add(step.number)


def next_wave(plan: Sequence[Step], tools: Mapping[str, Tool]) -> list[Step]:
    """The steps that can run now. Reads go together; an action or a sentence goes alone."""
    done = {step.number for step in plan if step.status == "done"}
    todo = [step for step in plan if step.status == "todo"]
    reads = []
    for step in todo:
        if not (tool := tools.get(step.tool or "")) or not tool.read_only:
            break
        reads.append(step)
    return [step for step in reads if needs(step) <= done] or todo[:1]


def fill(step: Step, schema: Mapping[str, Any], result_of: Callable[[int], str]) -> dict[str, Any]:
    """A step's arguments with its references replaced. Raise ValueError for a missing field."""

    def value(found: re.Match[str]) -> Any:
        return _field(result_of(int(found[1])), found[2].split(".")[1:], found[0])

    def filled(arg: Any, wants_text: bool) -> Any:
        if isinstance(arg, dict):
            return {key: filled(item, False) for key, item in arg.items()}
        if isinstance(arg, list):
            return [filled(item, False) for item in arg]
        if not isinstance(arg, str):
            return arg
        if not wants_text and (whole := REFERENCE.fullmatch(arg.strip())):
            return value(whole)
        return REFERENCE.sub(lambda found: _as_text(value(found)), arg)

    wanted = schema.get("properties", {})
    return {
        name: filled(arg, wanted.get(name, {}).get("type") == "string")
        for name, arg in step.args.items()
    }


def _field(result: str, path: list[str], reference: str) -> Any:
    value: Any = result
    with suppress(ValueError):
        parsed = parse_arguments(f'{{"value": {result}}}')["value"]
        # A number that would not be written back the same, such as 1.50, stays text.
        value = parsed if isinstance(parsed, dict | list) or _as_text(parsed) == result else result
    if not path and isinstance(value, dict) and "value" in value:
        return value["value"]
    try:
        for key in path:
            value = value[int(key)] if isinstance(value, list) else value[key]
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"{reference} is not in that result: {brief(result, 200)}") from None
    return value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

"""References to results: {{2}}, a field such as {{2.total}}, and {{item}} in a repeated step."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from loopcap.expressions.values import MissingFieldError, as_text, field_of, parsed, unwrapped
from loopcap.outcome import Step
from loopcap.text import brief, map_leaves

REFERENCE = re.compile(r"\{\{\s*(\d{1,6}|item)((?:\.[\w-]+)*)\s*\}\}")
Results = Callable[[int], str]  # A step's result, by its number.


class SkippedError(ValueError):
    """A step cannot run, and nothing has gone wrong."""


def sources(step: Step) -> set[str]:
    """Return what a step's references begin with: numbers, and `item`."""
    parts = [step.args, step.condition, step.for_each, step.compute]
    return {source for source, _ in REFERENCE.findall(json.dumps(parts, ensure_ascii=False))}


def needs(step: Step) -> set[int]:
    """Return the numbers of the steps whose results this one uses."""
    return {int(source) for source in sources(step) - {"item"}}


def resolve(found: re.Match[str], results: Results) -> Any:
    if found[1] == "item":
        raise ValueError(f"{found[0]} can stand only in a step with for_each.")
    result = results(int(found[1]))
    value, path = parsed(result), found[2].split(".")[1:]
    try:
        for key in path:
            value = field_of(value, key)
    except MissingFieldError:
        raise MissingFieldError(f"{found[0]} is not in that result: {brief(result, 200)}") from None
    return value if path else unwrapped(value)


def fill(
    step: Step, schema: Mapping[str, Any], results: Results, *, strict: bool = False
) -> dict[str, Any]:
    """Return a step's arguments with its references replaced, or raise ValueError.

    If `strict`, a record or a list is not passed off as text, such as a name or an id.
    """

    def filled(arg: Any, name: str = "") -> Any:
        if isinstance(arg, dict | list):
            return map_leaves(filled, arg)
        if not isinstance(arg, str):
            return arg
        if not (whole := REFERENCE.fullmatch(arg.strip())):
            return filled_text(arg, results)
        value, kind = resolve(whole, results), wanted.get(name, {}).get("type")
        if strict and kind in ("string", "integer", "number") and isinstance(value, dict | list):
            if name not in value or isinstance(value, list):
                raise ValueError(f"{name} takes one value, not {brief(as_text(value), 200)}")
            value = value[name]
        return arg.replace(whole[0], as_text(value)) if kind == "string" else value

    wanted = schema.get("properties", {})
    return {name: filled(arg, name) for name, arg in step.args.items()}


def filled_text(text: str, results: Results) -> str:
    return REFERENCE.sub(lambda found: as_text(resolve(found, results)), text)


def shown(text: str, results: Results) -> str:
    """Write an expression for a person, with the values that are known."""

    def value(found: re.Match[str]) -> str:
        with suppress(ValueError):
            return brief(json.dumps(resolve(found, results), ensure_ascii=False), 60)
        return found[2].rpartition(".")[2] or found[0]

    return REFERENCE.sub(value, text)

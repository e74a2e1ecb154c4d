"""The brace form, `calc{ lookup{...} - lookup{...} }`, which needs no model."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from loopcap import Evidence
from loopcap.agents.docs.answers import Answer, found_by, rounded, value_of, worked
from loopcap.agents.docs.steps import Steps
from loopcap.errors import UsageError
from loopcap.text import brief

MAX_CHARACTERS = 100_000
_OPENING = re.compile(r"\b(calc|lookup) ?\{", re.IGNORECASE)
_MARK = re.compile(rf"{_OPENING.pattern}|[{{}}]", re.IGNORECASE)

# Text, and between it the positions of the calls whose values belong there.
Parts = tuple[str | int, ...]


class Call(NamedTuple):
    tool: str
    parts: Parts


class Program(NamedTuple):
    """Calls, each after those that it needs, and the task with its outermost calls cut out."""

    calls: list[Call]
    task: Parts


def has_braces(task: str) -> bool:
    return bool(_OPENING.search(task))


def parse(task: str) -> Program:
    """Read a task at any nesting. A call that is written twice is made once."""
    if len(task) > MAX_CHARACTERS:
        raise UsageError(f"The task is over {MAX_CHARACTERS:,} characters. Split it.")
    calls: dict[Call, int] = {}
    stack: list[tuple[str, int, list[str | int]]] = [("", 0, [])]
    position = 0
    for mark in _MARK.finditer(task):
        if not mark[1] and len(stack) == 1:
            continue  # A brace in the words around the calls.
        stack[-1][2].append(task[position : mark.start()])
        position = mark.end()
        if mark[1]:
            stack.append((mark[1].lower(), mark.start(), []))
        elif mark[0] == "{":
            raise _fault(task, mark.start(), "a brace must follow calc or lookup. Group with ( )")
        else:
            tool, start, parts = stack.pop()
            if not (call := Call(tool, _trimmed(parts))).parts:
                raise _fault(task, start, f"{tool}{{}} is empty. Fill it in")
            stack[-1][2].append(calls.setdefault(call, len(calls)))
    if len(stack) > 1:
        raise _fault(task, stack[-1][1], f"{stack[-1][0]}{{ is never closed. Add the }}")
    return Program(list(calls), _trimmed([*stack[0][2], task[position:]]))


def steps_of(program: Program) -> Steps:
    """Make a step of each call. A lookup inside another call gives a number."""
    used = {part for call in program.calls for part in call.parts if isinstance(part, int)}
    steps = Steps()
    for index, (tool, parts) in enumerate(program.calls):
        text = fill(parts, lambda earlier: f"{{{{{earlier + 1}}}}}")
        if tool == "calc":
            steps.calc(text)
        else:
            steps.add(tool, {"query": text, "want": "number" if index in used else "sentence"})
    return steps


def answer_of(program: Program, calls: Sequence[Evidence]) -> Answer:
    """Give one call's result, or the task with each result in its place."""
    outer = [calls[part] for part in program.task if isinstance(part, int)]
    value = value_of(outer[-1])
    if len(outer) > 1:
        text = fill(program.task, lambda index: rounded(value_of(calls[index]) or ""))
    else:
        text = worked(outer[0]) if outer[0].tool == "calc" else value or ""
    return Answer(text, value, found_by(calls))


def fill(parts: Parts, value: Callable[[int], str]) -> str:
    return "".join(part if isinstance(part, str) else value(part) for part in parts)


def _trimmed(parts: list[str | int]) -> Parts:
    """Parts start and end with text, which may be empty."""
    tidy = [re.sub(r"\s+", " ", part) if isinstance(part, str) else part for part in parts]
    tidy[0] = str(tidy[0]).lstrip()
    tidy[-1] = str(tidy[-1]).rstrip()
    return tuple(part for part in tidy if part != "")


def _fault(task: str, at: int, problem: str) -> UsageError:
    return UsageError(f"At character {at + 1}, {brief(task[at:], 30)!r}: {problem}.")

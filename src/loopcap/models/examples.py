"""Worked requests, which small models need."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from loopcap.errors import UsageError
from loopcap.text import call_text


class Example(BaseModel):
    """A request and how to handle it: the tool to call first, if any, and the answer to give."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    request: str
    tool: str | None = None
    args: dict[str, Any] = {}
    result: str | None = None
    answer: str | None = None


def checked_examples(
    given: Iterable[Example | Mapping[str, Any]], tools: Collection[str]
) -> list[Example]:
    examples = []
    for each in given:
        try:
            examples.append(example := Example.model_validate(each))
        except ValidationError:
            known = ", ".join(Example.model_fields)
            raise UsageError(
                f"{each!r} is not an example. Give a dict with some of: {known}."
            ) from None
        if example.tool and example.tool not in tools:
            raise UsageError(
                f"An example calls {example.tool}, which is not one of the agent's tools."
            )
    return examples


def first_of_each(examples: Sequence[Example]) -> list[Example]:
    """Return the first example of each tool."""
    return list({example.tool: example for example in reversed(examples)}.values())[::-1]


def as_text(examples: Sequence[Example]) -> str:
    """Write the first example of each tool as instructions."""
    lines = []
    for example in first_of_each(examples):
        steps = [
            example.tool and f"call the tool {call_text(example.tool, example.args)}",
            example.result and f"get {example.result!r}",
            example.answer and f"answer {example.answer!r}",
        ]
        todo = ", then ".join(filter(None, steps)) or "answer without a tool"
        lines.append(f"- Asked {example.request!r}, {todo}.")
    return "\n\nExamples:\n" + "\n".join(lines) if lines else ""

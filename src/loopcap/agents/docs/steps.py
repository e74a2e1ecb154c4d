"""Calls that code makes for a question, in which `{{2}}` is the value of the second."""

import json
import re
from collections.abc import Sequence
from typing import Any

from loopcap import Evidence, Step
from loopcap.agents.docs.tools import parsed
from loopcap.errors import UsageError
from loopcap.text import call_text

REFERENCE = re.compile(r"\{\{(\d+)\}\}")


class Steps(list[Step]):
    def add(self, tool: str, args: dict[str, Any]) -> int:
        """Add a call, and return its number."""
        self.append(Step(number=len(self) + 1, text=call_text(tool, args), tool=tool, args=args))
        return len(self)

    def calc(self, expression: str) -> int:
        return self.add("calc", {"expression": signed(expression)})

    def match(self, made: Sequence[Evidence]) -> tuple[dict[int, Evidence], list[Step]]:
        """Return the call that each step has had, and the steps that can run now, filled in."""
        by_text = {_identity(call.tool, call.args): call for call in made}
        had: dict[int, Evidence] = {}
        ready = []
        for step in self:
            needed = {int(number) for number in REFERENCE.findall(json.dumps(step.args))}
            if all(number in had and had[number].ok for number in needed):
                args = _filled(step.args, had)
                if call := by_text.get(_identity(step.tool, args)):
                    had[step.number] = call
                else:
                    ready.append(step.model_copy(update={"args": args}))
        return had, ready


def signed(expression: str) -> str:
    """Keep a value's sign: (3.2) would be read as a loss, and -3 ** 2 as -9."""
    reference = r"\{\{[^{}]+\}\}"
    expression = re.sub(rf"\(\s*({reference})\s*\)", r"(+\1)", expression)
    return re.sub(rf"({reference})(?=\s*(?:\*\*|\^))", r"(+\1)", expression)


def _identity(tool: str | None, args: dict[str, Any]) -> str:
    return json.dumps([tool, args], sort_keys=True)


def _filled(args: dict[str, Any], had: dict[int, Evidence]) -> dict[str, Any]:
    def value(found: re.Match[str]) -> str:
        if (text := parsed(had[int(found[1])].result).get("value")) is None:
            raise UsageError(
                "A query gave several rows where one figure was needed. Use SUM or AVG."
            )
        return json.dumps(str(text))[1:-1]

    return dict(json.loads(REFERENCE.sub(value, json.dumps(args))))

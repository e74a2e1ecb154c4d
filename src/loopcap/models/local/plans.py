"""Asking the model for a request's plan, as a few lines of Python.

Asked for one call at a time, a small model drops an "if" and stops a lookup short. Writing a
program, it seldom does either.
"""

import builtins
import json
import keyword
import re
from collections.abc import Collection
from typing import Any

from loopcap.models.examples import first_of_each
from loopcap.models.local import primers, recap
from loopcap.models.local.engine import PLANNING, Session
from loopcap.models.local.request import Request, Tool
from loopcap.models.local.steps import Step, read_steps
from loopcap.text import brief, call_text

_PLAN_TOKENS = 250


def write_plan(session: Session, request: Request) -> tuple[list[Step], list[str]]:
    """Return the plan's steps, and what it leaves undone, as thoughts of the model's."""
    lines = [_signature(tool) for tool in request.tools]
    if request.instructions:
        lines.append(f"# Instructions: {' '.join(request.instructions.split())}")
    for example in first_of_each(request.examples):
        asked = " ".join(example.request.split())
        call = call_text(_identifier(example.tool), example.args) if example.tool else "pass"
        lines.append(f"\n# Request: {asked}\n# To do: {asked}\n{call}")
    told = [
        *(f"Earlier: {exchange}" for exchange in recap.earlier(request, with_results=True)),
        f"Request: {recap.asked(request)}",
        *(f"Called: {result}" for result in recap.results(request.since_request, 300)),
        "To do:",
    ]
    fixed, rest = "\n".join(lines) + "\n\n", "\n".join(f"# {line}" for line in told)
    prompt = session.begin_text(PLANNING, primers.PLANNING, fixed, rest)
    names = {_identifier(tool["name"]): tool["name"] for tool in request.tools}
    limit = min(session.written + _PLAN_TOKENS, request.max_tokens)
    code = session.fill(PLANNING, prompt, limit, stop=["\n\n"]).text.partition("\n")[2]
    return read_steps(code, names), _left_undone(code, names)


def _left_undone(code: str, tools: Collection[str]) -> list[str]:
    called = re.findall(r"^ *(\w+)\(", code, re.MULTILINE)
    missing = [name for name in called if name not in tools and not hasattr(builtins, name)]
    reasons = re.findall(r"^pass +# (.+)", code, re.MULTILINE)
    return reasons + [f"There is no tool named {name}." for name in missing]


def _signature(tool: Tool) -> str:
    required = tool["parameters"].get("required", [])
    fields = tool["parameters"].get("properties") or {}
    listed = ", ".join(_parameter(name, field, name in required) for name, field in fields.items())
    return f'def {_identifier(tool["name"])}({listed}): "{brief(tool["description"], 300)}"'


def _parameter(name: str, field: Any, is_required: bool) -> str:
    choices = field.get("enum", []) if isinstance(field, dict) else []
    kind = brief(" | ".join(json.dumps(choice, ensure_ascii=False) for choice in choices), 120)
    return f"{name}{kind and ': '}{kind}{'' if is_required else '=None'}"


def _identifier(name: str) -> str:
    plain = re.sub(r"\W|^(?=\d)", "_", name)
    return f"{plain}_" if keyword.iskeyword(plain) else plain

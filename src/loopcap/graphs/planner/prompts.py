"""What the planner tells the model, and the forms that its replies are held to."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

from loopcap.graphs.planner.steps import MAX_STEPS
from loopcap.tools.tool import Tool

PLANNER = """\
Split the user's task into as few steps as it needs. Reply with JSON only: {"plan": [STEP, ...]}.
A STEP is a tool call, {"tool": NAME, "args": {...}}, or a sentence for work that needs judgement.
Prefer tool calls. In args, "{{1}}" stands for the result of step 1, and "{{1.total}}" for a field \
of it. Results have no other names.
A call that depends on a result needs "if", a Python condition: "if": "{{1.total}} < 5".
To make a call for each item of a list, add "for_each": "{{1}}" and use "{{item}}" or \
"{{item.id}}". Steps in a row with the same for_each see each other's result for the same item, \
and later steps see the list of those results.
{"compute": "len({{1}}) * 2"} is a step that works out a value.
The answer is written after the last step, so add no step for it."""

VERIFIER = (
    "Does the result carry out the step? Reply with JSON only: "
    '{"ok": true}, or {"ok": false, "reason": "..."} if it is missing, refused or wrong.'
)
VERDICT = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}, "reason": {"type": "string", "maxLength": 200}},
    "required": ["ok"],
    "additionalProperties": False,
}

JUDGE = """\
Each condition was written before the facts were known, so it is judged by its meaning, in one \
line: the condition with the facts put in, then -> yes, no or unknown.

Facts: result1 = "The tank has 12 litres left."
Condition: result1.level < 30
12 < 30 -> yes

Facts: state = "closed"
Condition: state == 'open'
closed is not open -> no

Facts: result2 = {"name": "Bo", "state": "fixed"}
Condition: result2.is_solved
fixed means solved -> yes

Facts: result1 = {"items": 2}
Condition: result1.paid
the facts do not say -> unknown

Facts: result1 = "The parcel reached its owner on Monday."
Condition: result1 == 'delivered'
reached its owner means delivered -> yes"""


def signature(tool: Tool) -> str:
    schema = tool.offer["function"]["parameters"]
    parameters = []
    for name, kind in schema.get("properties", {}).items():
        is_plain = kind.keys() <= {"type", "default"} and "type" in kind
        shown = kind["type"] if is_plain else json.dumps(kind)
        parameters.append(f"{name}{'?' * (name not in schema.get('required', ()))}: {shown}")
    described = " ".join(tool.description.split())
    return f"- {tool.name}({', '.join(parameters)}){_returns(tool)}: {described}"


def _returns(tool: Tool) -> str:
    if tool.returns is None:
        return ""
    with suppress(Exception):  # Any type may stand there, and a plan can do without it.
        schema = TypeAdapter(tool.returns).json_schema(mode="serialization")
        return f" -> {_shape(schema, schema)}"
    return ""


def _shape(schema: Any, root: dict[str, Any], depth: int = 4) -> str:
    if not (depth and isinstance(schema, dict)):
        return "any"
    schema = root.get("$defs", {}).get(str(schema.get("$ref")).rpartition("/")[2], schema)
    if "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"]))
    if "anyOf" in schema:
        return " | ".join(_shape(option, root, depth) for option in schema["anyOf"])
    if fields := schema.get("properties"):
        return f"{{{', '.join(f'{n}: {_shape(f, root, depth - 1)}' for n, f in fields.items())}}}"
    if schema.get("type") == "array":
        return f"list[{_shape(schema.get('items'), root, depth - 1)}]"
    names = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
    return (names | {"object": "dict", "null": "None"}).get(str(schema.get("type")), "any")


def plan_schema(tools: Iterable[Tool]) -> dict[str, Any]:
    reference = {"type": "string", "pattern": r"^\{\{([0-9]{1,3}|item)(\.[A-Za-z0-9_-]+)*\}\}$"}
    text = {"type": "string", "minLength": 1}

    def closed(properties: dict[str, Any], required: Iterable[str]) -> dict[str, Any]:
        fixed = {"type": "object", "additionalProperties": False}
        return {**fixed, "properties": properties, "required": list(required)}

    bodies: list[dict[str, Any]] = [{"compute": text}]
    for tool in tools:
        schema = tool.offer["function"]["parameters"]
        args = {
            name: kind if kind.get("type") == "string" else {"anyOf": [kind, reference]}
            for name, kind in schema.get("properties", {}).items()
        }
        bodies += [{"tool": {"const": tool.name}, "args": closed(args, schema.get("required", ()))}]
    kinds = [closed({**body, "for_each": reference, "if": text}, body) for body in bodies]
    plan = {"type": "array", "items": {"anyOf": [*kinds, text]}, "minItems": 1}
    return closed({"plan": {**plan, "maxItems": MAX_STEPS}}, ["plan"])

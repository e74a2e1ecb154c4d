"""Tools as Python functions, and calls of them as Python."""

import json
from typing import Any

from loopcap.models.local import prompts
from loopcap.models.local.request import Call, Tool
from loopcap.text import brief, call_text, identifier

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "object": "dict"}


def fields(tool: Tool) -> dict[str, Any]:
    return tool["parameters"].get("properties") or {}


def required(tool: Tool) -> list[str]:
    return [name for name in fields(tool) if name in tool["parameters"].get("required", [])]


def choices(tool: Tool, name: str) -> list[Any]:
    return list(prompts.described(tool)["parameters"][name].get("enum", []))


def written(call: Call) -> str:
    return call_text(identifier(call.name), call.args)


def signature(tool: Tool) -> str:
    shown = prompts.described(tool)["parameters"]
    listed = ", ".join(f"{identifier(name)}: {_type(field)}" for name, field in shown.items())
    told = [brief(tool["description"], 400)]
    told += [f"{k}: {brief(f['description'], 200)}" for k, f in shown.items() if "description" in f]
    return f'def {identifier(tool["name"])}({listed}): "{" ".join(told)}"'


def _type(field: dict[str, Any]) -> str:
    kind, is_optional, _ = field["type"].partition(", optional")
    inner = kind.removeprefix("list[").removesuffix("]")
    text = _TYPES.get(inner, inner)
    if "enum" in field:
        text = brief(" | ".join(map(_json, field["enum"])), 300)
    elif "fields" in field:
        text = f"{{{', '.join(f'{_json(k)}: {_type(f)}' for k, f in field['fields'].items())}}}"
    text = text if inner == kind else f"list[{text}]"
    return (
        f"{text} = {_json(field['default']) if 'default' in field else None}"
        if is_optional
        else text
    )


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)

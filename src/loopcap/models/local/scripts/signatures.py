"""Tools as Python functions, and calls of them as Python."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from jsonschema import Draft202012Validator

from loopcap.expressions.values import likeness, number, plain, unwrapped
from loopcap.grounding import is_id_name
from loopcap.models.local import grammars, prompts
from loopcap.models.local.request import Call, Tool
from loopcap.text import brief, call_text, identifier

_LABELLED = re.compile(r"([A-Za-z]+[-_]?\d+):? \D+$")  # an id with its name after it
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "object": "dict"}


def fields(tool: Tool) -> dict[str, Any]:
    return tool["parameters"].get("properties") or {}


def required(tool: Tool) -> list[str]:
    return [name for name in fields(tool) if name in tool["parameters"].get("required", [])]


def choices(tool: Tool, name: str) -> list[Any]:
    return list(prompts.described(tool)["parameters"][name].get("enum", []))


def takes_number(tool: Tool, name: str) -> bool:
    kind: str = prompts.described(tool)["parameters"][name]["type"]
    return kind.startswith(("integer", "number"))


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


def arguments(tool: Tool, call: ast.Call, *, only_reads: bool) -> dict[str, ast.expr]:
    names = {identifier(name): name for name in fields(tool)}
    if only_reads and len(names) == len(call.keywords) == 1 and not call.args:
        return {next(iter(names.values())): call.keywords[0].value}  # whatever it calls it
    if len(call.args) > len(names) or any(pair.arg not in names for pair in call.keywords):
        raise ValueError(f"{tool['name']} takes only: {', '.join(names) or 'nothing'}.")
    named = {names[str(pair.arg)]: pair.value for pair in call.keywords}
    return dict(zip(names.values(), call.args, strict=False)) | named


def fitted(tool: Tool, values: dict[str, Any]) -> dict[str, Any]:
    """Return the values in the types that the tool declares. Raise ValueError if they misfit."""
    args = {}
    for name, given in values.items():
        if given is None and name not in required(tool):
            continue
        schema, value = grammars.of_field(tool["parameters"], name), given
        kind = prompts.described(tool)["parameters"][name]["type"].partition(",")[0]
        if kind in ("string", "integer", "number") and isinstance(value, dict):
            value = value.get(name, value.get("id", unwrapped(value)))
        if is_id_name(name) and isinstance(value, str) and (code := _LABELLED.match(value)):
            value = code[1]
        if kind == "string" and type(value) in (int, float):
            value = str(value)
        elif kind in ("integer", "number") and isinstance(value, str | float):
            with suppress(ValueError):
                value = value if (kind, type(value)) == ("number", float) else plain(number(value))
        elif kind.startswith("list") and not isinstance(value, list):
            value = [value]
        value = next((c for c in choices(tool, name) if likeness(c) == likeness(value)), value)
        if error := next(Draft202012Validator(schema).iter_errors(value), None):
            raise ValueError(f"{name}: {brief(error.message, 200)}")
        args[name] = str(value) if isinstance(value, str) else value
    if missing := [name for name in required(tool) if name not in args]:
        raise ValueError(f"{tool['name']} needs {missing[0]}.")
    return args

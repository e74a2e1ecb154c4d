"""A conversation as plain turns, with tools, calls and results in the model's own format.

What never changes comes first, and a turn is written as the model wrote it, so that each call
reads only what is new.
"""

import json
import re
from collections.abc import Iterable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from loopcap import notes
from loopcap.models.examples import as_text
from loopcap.models.local import recap
from loopcap.models.local.engine import Turn
from loopcap.models.local.formats import Format
from loopcap.models.local.request import Request, Tool
from loopcap.text import call_text

_TAG = re.compile(r"<(?=/?(?:tool_call|tool_response|think)>)")
_SHOWN = ("enum", "const", "format", "default")


def with_tools(request: Request, form: Format) -> list[Turn]:
    listed = "\n".join(_untagged(_json(described(tool))) for tool in request.tools)
    offer = form.offer.replace("TOOLS", listed)
    system = _turn("system", form.rules, request.instructions, offer, as_text(request.examples))
    return _alternating([system, *(_tagged(message, form) for message in request.messages)])


def without_tools(request: Request, form: Format | None) -> list[Turn]:
    """Tell of calls only through their results, so that the model has none to imitate."""
    examples = as_text([example for example in request.examples if not example.tool])
    turns = [_turn("system", request.instructions, examples)]
    calls: dict[str | None, ToolCall] = {}
    for message in request.messages:
        if isinstance(message, AIMessage) and message.tool_calls:
            calls |= {call["id"]: call for call in message.tool_calls}
        elif call := calls.get(getattr(message, "tool_call_id", "")):
            made = call_text(call["name"], call["args"])
            turns.append(
                _turn("user", f"Result of {made}:\n{_untagged(recap.readable(message.text))}")
            )
        elif message.type == "ai":
            turns.append(_turn("assistant", (form.reply_opening if form else "") + _text(message)))
        else:
            turns.append(_turn("user", _text(message)))
    return _alternating(turns)


def _tagged(message: BaseMessage, form: Format) -> Turn:
    text = _text(message)
    if message.type == "tool":
        return _turn("user", f"<tool_response>\n{text}\n</tool_response>")
    if not isinstance(message, AIMessage):
        return _turn("user", text)
    if message.tool_calls:
        calls = ({"name": call["name"], "arguments": call["args"]} for call in message.tool_calls)
        text += form.first + form.between.join(_untagged(_json(c)) for c in calls) + form.last
    return _turn("assistant", form.reply_opening + text)


def _text(message: BaseMessage) -> str:
    # Told that it may give up, a small model does, even with the answer in hand.
    text = message.text.replace(notes.LAST_TURN, "") if notes.is_note(message) else message.text
    return _untagged(text)


def _untagged(text: str) -> str:
    """Break up the format's tags in other people's text, so that it cannot fake a result."""
    return _TAG.sub("< ", text)


def described(tool: Tool) -> dict[str, Any]:
    """The tool without JSON Schema's scaffolding, which the grammar enforces anyway."""
    root = tool["parameters"]
    return tool | {"parameters": _fields(root, root, depth=3)}


def _fields(schema: dict[str, Any], root: dict[str, Any], depth: int) -> dict[str, Any]:
    required = schema.get("required", [])
    return {
        name: _field(given, root, depth, "" if name in required else ", optional")
        for name, given in (schema.get("properties") or {}).items()
    }


def _field(given: Any, root: dict[str, Any], depth: int, remark: str = "") -> dict[str, Any]:
    field = _resolved(given, root)
    items = _resolved(field.get("items"), root)
    kind = f"list[{items.get('type', 'any')}]" if items else field.get("type", "any")
    shown = {"description": field["description"]} if field.get("description") else {}
    shown["type"] = f"{kind}{remark}"
    facts = items | field
    shown |= {key: facts[key] for key in _SHOWN if facts.get(key) is not None}
    if depth and (inner := _fields(items or field, root, depth - 1)):
        shown["fields"] = inner
    if depth and len(options := _options(items or field)) > 1:
        shown["one of"] = [_field(option, root, depth - 1) for option in options]
    return shown


def _resolved(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    """See through an optional type and a reference."""
    if not isinstance(schema, dict):
        return {}
    options = _options(schema)
    merged = (options[0] if len(options) == 1 else {}) | schema
    defined = root.get("$defs") or root.get("definitions") or {}
    target = defined.get(str(merged.get("$ref")).rpartition("/")[2])
    return target | merged if isinstance(target, dict) else merged


def _options(schema: dict[str, Any]) -> list[dict[str, Any]]:
    options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or []
    return [item for item in options if isinstance(item, dict) and item.get("type") != "null"]


def _alternating(turns: Iterable[Turn]) -> list[Turn]:
    """Several templates refuse two turns of one role in a row."""
    merged: list[Turn] = []
    for turn in turns:
        if merged and merged[-1]["role"] == turn["role"]:
            merged[-1] = _turn(turn["role"], merged[-1]["content"], turn["content"])
        elif turn["content"]:
            merged.append(turn)
    return merged or [_turn("user")]


def _turn(role: str, *paragraphs: str) -> Turn:
    return {"role": role, "content": "\n\n".join(filter(None, map(str.strip, paragraphs)))}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)

"""Grammars that hold a reply to a JSON schema, in the Lark dialect of llama.cpp's llguidance."""

import json
from collections.abc import Iterable
from typing import Any

from loopcap.errors import ModelError
from loopcap.models.local.engine import Session

_STYLE = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,  # A keyword that no grammar can enforce is left to the tool's own check.
}
_NAMED = ("properties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "anyOf", "oneOf", "additionalProperties")
_OUTLINE = {"type", "properties", "required", "items", "enum", "additionalProperties"}
_PLAIN = {"type", "properties", "required", "additionalProperties", "description", "title"}
_SCALARS = ("string", "integer", "number", "boolean")


def one_of(texts: Iterable[str]) -> str:
    return "%llguidance {}\nstart: " + " | ".join(json.dumps(text) for text in texts)


def exactly(schema: dict[str, Any]) -> str:
    return _grammar("value", schema)


def for_schema(
    session: Session, slot: int, prompt: str, schema: dict[str, Any], rule: str = "value"
) -> str:
    """The tightest grammar that compiles: the schema, its outline, or any object.

    `rule` places the JSON `value` among other text.
    """
    exact = _rewritten(schema, outline=False)
    if _is_plain(exact):
        return _grammar(rule, exact)
    for attempt in (exact, _rewritten(schema, outline=True)):
        if _compiles(session, slot, prompt, attempt):
            return _grammar(rule, attempt)
    return _grammar(rule, {"type": "object"})


def for_arguments(
    session: Session, slot: int, prompt: str, schema: dict[str, Any], ending: str
) -> tuple[str, str]:
    """Return the text with which the arguments must begin, and a grammar for the rest.

    Reading that text is faster than writing it.
    """
    exact = _rewritten(schema, outline=False)
    fields, required = exact.get("properties", {}), exact.get("required", [])
    if not (_is_plain(exact) and next(iter(fields), None) in required):
        return "", for_schema(session, slot, prompt, schema, f'" " value {ending}')
    first, *keys = (json.dumps(name, ensure_ascii=False) for name in fields)
    rest = (
        f"({json.dumps(f', {key}: ')} v{number}){'' if name in required else '?'}"
        for number, (key, name) in enumerate(zip(keys, list(fields)[1:], strict=True), 1)
    )
    values = (f"v{number}: {_json_rule(field)}" for number, field in enumerate(fields.values()))
    start = f'start: " " v0 {" ".join(rest)} "}}" {ending}'
    return f" {{{first}:", "\n".join(["%llguidance {}", start, *values])


def _grammar(rule: str, schema: dict[str, Any]) -> str:
    return f"%llguidance {{}}\nstart: {rule}\nvalue: {_json_rule(schema)}"


def _json_rule(schema: dict[str, Any]) -> str:
    return f"%json {json.dumps(schema | {'x-guidance': _STYLE})}"


def _compiles(session: Session, slot: int, prompt: str, schema: dict[str, Any]) -> bool:
    """llama.cpp ignores a grammar that fails, so demand an unlikely mark and see if it comes."""
    grammar = _grammar('"~" value', schema)
    try:
        return session.complete(slot, prompt, grammar=grammar, n_predict=1).text.startswith("~")
    except ModelError:
        return False


def _is_plain(schema: dict[str, Any]) -> bool:
    """Whether this is an object of bare scalars, which always compiles."""
    fields = schema.get("properties", {})
    return (
        schema.get("type") == "object"
        and schema.keys() <= _PLAIN
        and schema.get("additionalProperties") is False
        and all(name in fields for name in schema.get("required", []))
        and all(
            isinstance(field, dict)
            and field.get("type") in _SCALARS
            and field.keys() <= {"type", "description", "title", "default"}
            for field in fields.values()
        )
    )


def _rewritten(schema: Any, *, outline: bool) -> Any:
    """Forbid invented keys. An outline also drops all but types and names."""
    if isinstance(schema, list):
        return [_rewritten(item, outline=outline) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if not outline or key in _OUTLINE}
    for key, value in kept.items():
        if key in _NAMED and isinstance(value, dict):
            kept[key] = {name: _rewritten(item, outline=outline) for name, item in value.items()}
        elif key in _NESTED:
            kept[key] = _rewritten(value, outline=outline)
    if isinstance(items := kept.get("items"), dict) and isinstance(items.get("enum"), list):
        # Denied the word that it wants, the model repeats an allowed one for ever.
        kept.setdefault("maxItems", max(2 * len(items["enum"]), 8, kept.get("minItems", 0)))
    if isinstance(kept.get("properties"), dict):
        kept.setdefault("type", "object")
        if all(name in kept["properties"] for name in kept.get("required", [])):
            kept.setdefault("additionalProperties", False)
    return kept
